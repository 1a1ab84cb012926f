import pytest

from app.chats.store import ChatStore


@pytest.fixture
def store():
    with ChatStore(pytest.fail) as opened:
        yield opened


@pytest.fixture
def other_store(tmp_path):
    with ChatStore(pytest.fail, tmp_path / "other") as opened:
        yield opened
