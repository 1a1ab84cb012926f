from contextlib import closing

import pytest

from app.assistant.servers import Servers


@pytest.fixture
def servers():
    with closing(Servers()) as servers:
        yield servers


@pytest.fixture
def start(servers):
    def start(config):
        server = servers.start(config)
        server.settled.result(120)
        return server

    return start
