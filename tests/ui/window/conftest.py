import json

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file

from tests.ui.window.scripted_worker import ScriptedWorker
from tests.ui.window.user import User


@pytest.fixture
def make_model(tmp_path, monkeypatch):
    """Folders that pass for models, on a machine that has no others."""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))

    def make(name, vocabulary=("a", "b"), weights=4, **generation):
        folder = tmp_path / "models" / name
        folder.mkdir(parents=True, exist_ok=True)
        config = {"model_type": "llama", "vocab_size": len(vocabulary)}
        tokenizer = {"model": {"vocab": {word: id_ for id_, word in enumerate(vocabulary)}}}
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        (folder / "generation_config.json").write_text(json.dumps(generation))
        save_file({"weight": np.zeros(weights, np.float16)}, folder / "model.safetensors")
        return str(folder)

    return make


@pytest.fixture
def launch(qtbot):
    users = []

    def start(model=None, worker=None, drafter=None):
        users.append(User(qtbot, worker or ScriptedWorker(), model, drafter))
        return users[-1]

    yield start
    for user in users:
        user.quit()


@pytest.fixture
def user(make_model, launch):
    user = launch(make_model("Alpha"))
    user.wait_for_model()
    return user
