import pytest
from huggingface_hub import constants

from app.models import catalogue, machine
from app.models import download as download_module
from tests.models.mock_hub import running_hub


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty Hugging Face cache, no token and an empty home, on a Linux machine with 16 GiB."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "user" / "token"))
    for variable in "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN":
        monkeypatch.delenv(variable, raising=False)
    for module in (machine, catalogue):
        monkeypatch.setattr(module, "this_machine", lambda: machine.Machine(False, 16 * 2**30))
    return tmp_path / "hub"


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(download_module, "RETRY_WAITS_S", (0,))
    with running_hub(monkeypatch) as running:
        yield running
