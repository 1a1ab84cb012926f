"""Starting and stopping, on a loop of its own and on the window's."""

import asyncio

import openai
import psutil
import pytest
import qasync

from app.api.server import ApiServer, Served
from app.engine.options import Sampling
from app.errors import UserError
from tests.api.harness import HELLO


def test_it_listens_on_loopback_only(service):
    sockets = psutil.Process().net_connections()
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening if address.port == service.port] == ["127.0.0.1"]


def test_a_port_in_use_is_a_clear_error(service, engine):
    second = ApiServer(engine.worker, lambda: None)
    with pytest.raises(UserError, match=f"Port {service.port} is in use"):
        service.run(second.start(service.port))
    assert second.url is None
    assert service.ask().choices


def test_starting_again_applies_a_new_key_on_the_same_port(service):
    service.run(service.server.start(service.port, "new"))
    assert service.refusal({"messages": HELLO})[0] == 401
    assert service.raw({"messages": HELLO}, {"Authorization": "Bearer new"})[0] == 200


def test_it_runs_on_the_windows_loop(qapp, engine):
    jobs = []
    server = ApiServer(engine.worker, lambda: Served("model", Sampling()), jobs.append)

    def ask():
        with openai.OpenAI(base_url=server.url, api_key="-") as client:
            stream = client.chat.completions.create(
                model="model", messages=HELLO, max_tokens=5, stream=True
            )
            return "".join(chunk.choices[0].delta.content or "" for chunk in stream)

    async def serve_one():
        await server.start(0)
        try:
            return await asyncio.to_thread(ask)
        finally:
            await server.stop()

    with qasync.QEventLoop(qapp) as loop:
        text = loop.run_until_complete(serve_one())
    assert text == engine.journal.wait(*jobs).text
