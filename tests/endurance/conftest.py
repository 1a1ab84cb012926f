import pytest
from safetensors.numpy import load_file, save_file

from app.engine.options import Sampling
from app.engine.worker import Worker
from app.settings import Settings, SettingsFile
from tests.engine.tiny_models import write_tiny_model
from tests.ui.window.conftest import launch  # noqa: F401 - a fixture


@pytest.fixture(scope="session")
def endless_model(tmp_path_factory):
    """Its greedy replies go on until they are stopped: only ASCII is ever the likeliest."""
    folder = tmp_path_factory.mktemp("models") / "Endless"
    write_tiny_model("llama", folder, tie_word_embeddings=False, max_position_embeddings=2**17)
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"][128:] = 0
    save_file(weights, folder / "model.safetensors")
    return str(folder)


@pytest.fixture(autouse=True)
def last_used_model(home, endless_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    SettingsFile().store(Settings(model=endless_model, bits="none", sampling=Sampling()))


@pytest.fixture
def open_window(launch):  # noqa: F811
    """The real window and engine in this process, for tests that need no process to end."""

    def start():
        user = launch(worker=Worker())
        user.wait_for_model()
        return user

    return start
