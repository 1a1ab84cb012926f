import json

import pytest

from app import __version__
from app.cli.main import run
from app.settings import Settings, SettingsFile
from tests.engine.tiny_models import write_tiny_model


@pytest.fixture(autouse=True)
def no_models_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("LOGNAME", "alice")


def report(capsys, *arguments):
    assert run(["doctor", "--json", *arguments]) == 0
    return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)


def test_with_no_model_it_reports_the_rest_and_downloads_nothing(capsys, tmp_path):
    found = report(capsys)
    assert found["versions"]["kflash-chat"] == __version__
    assert found["machine"]["cores"] >= 1
    assert found["kernels"]["why"]
    assert found["model"] is found["self_check"] is found["costs"] is None
    assert "is not downloaded" in found["notices"][0]
    assert not list(tmp_path.glob("hub/*"))


def test_it_examines_the_last_model_with_the_saved_settings(capsys, tmp_path):
    model = write_tiny_model("qwen3_5", tmp_path / "hybrid")
    SettingsFile().store(Settings(model=str(model.path), bits="none", kernels="stock"))
    found = report(capsys)
    assert (found["model"]["family"], found["kernels"]["name"]) == ("qwen3_5", "stock")
    assert found["self_check"]["passed"]
    assert float(found["self_check"]["score"]) <= float(found["self_check"]["limit"])
    assert found["costs"]["passes"][0]["rows"] == 1


def test_a_model_that_cannot_use_trees_gets_its_reason_and_one_cost(capsys, tmp_path):
    model = write_tiny_model("mamba", tmp_path / "mamba")
    assert run(["doctor", "--model", str(model.path)]) == 0
    text = capsys.readouterr().out
    assert "decodes plainly" in text
    assert text.count("×") == 1


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_named_model_that_fails_still_gets_a_report_without_the_user(capsys, tmp_path, form):
    folder = tmp_path / "alice" / "models" / "broken"
    folder.mkdir(parents=True)
    assert run(["doctor", "--model", str(folder), *form]) == 1
    out, err = capsys.readouterr()
    assert "~/models/broken cannot be used" in out
    assert "alice" not in out
    assert len(err.splitlines()) == 1
