from app.cli.main import run
from app.models.resolve import resolve_spec
from tests.models.folders import model_files, write_cached

LARGE, SMALL = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_pull_fetches_a_model_and_its_drafter_and_then_needs_no_network(hub, capsys):
    hub.repos = {LARGE: model_files(), SMALL: model_files()}
    assert run(["pull", "smollm2-1.7b"]) == 0
    spec, notices = resolve_spec(LARGE)
    assert (spec.drafter.name, notices) == ("SmolLM2 135M", [])
    hub.refusal = (503, {}, b"")
    assert run(["pull", LARGE]) == 0
    assert capsys.readouterr().err == ""


def test_pull_succeeds_without_the_drafter_but_not_without_the_model(hub, capsys):
    hub.repos = {LARGE: model_files()}
    assert run(["pull", LARGE]) == 0
    assert "works without its drafter" in capsys.readouterr().err
    assert run(["pull", "no/such"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "has no model no/such" in line


def test_models_lists_the_catalogue_and_the_disk(cache, capsys):
    write_cached(cache, SMALL, model_files())
    write_cached(cache, "maker/half", {"config.json": model_files()["config.json"]})
    assert run(["models"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "smollm2-135m 272 MB fits quick start, downloaded" in lines
    assert "smollm2-1.7b 3.4 GB fits recommended" in lines
    assert lines[-1].endswith("cannot be used: its download is incomplete; `pull` resumes it")
