import subprocess
import sys

import pytest

from app.bench import doctor, pass_costs
from app.engine.generation import Request
from app.engine.jobs import Generate, Prompt
from app.engine.metal.verdicts import Timing, Verdict, VerdictFile
from app.engine.model.loading import load_model
from app.engine.scheduler import Scheduler
from app.engine.stock.kernels import StockKernels
from app.errors import CancelledError
from app.messages import Message
from tests.engine.tiny_models import write_tiny_model


def carry_on(stage, fraction):
    pass


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    checkpoint = write_tiny_model("llama", tmp_path_factory.mktemp("llama"))
    return load_model(checkpoint, "none", StockKernels(("The extension is missing.",)), carry_on)


def test_a_report_after_a_chat_has_the_costs_and_none_of_its_text(model, monkeypatch):
    monkeypatch.setattr(pass_costs, "PATIENCE_MS", float("inf"))
    scheduler = Scheduler(model, name="Tiny")
    secret = Generate(Prompt((Message.of("user", "xyzzy"),)), max_tokens=4)
    scheduler.run([Request(1, secret, lambda event: None)])
    diagnosis = doctor.examine(scheduler, carry_on)
    costs = diagnosis.as_json()["costs"]
    assert (costs["context"], [each["rows"] for each in costs["passes"]]) == (
        256,
        [rows for rows in (1, 2, 4, 8, 16, 32) if rows in model.row_counts],
    )
    assert diagnosis.kernels["why"] == "The extension is missing."
    assert "xyzzy" not in diagnosis.as_text()


def test_a_very_slow_model_is_timed_on_less(model, monkeypatch):
    monkeypatch.setattr(pass_costs, "_ms_since", lambda started: 10_000.0)
    assert [each.rows for each in pass_costs.measure_pass_costs(model, carry_on).passes] == [1]


def test_it_can_be_stopped(model):
    def stop(stage, fraction):
        raise CancelledError

    with pytest.raises(CancelledError):
        doctor.examine(Scheduler(model), stop)


def test_it_shows_what_the_metal_checks_found(home):
    (home / "cache").unlink()
    timings = (Timing(8, 64, False, 0.25, 0.1), Timing(8, 512, False, 0.25, 0.5))
    for verdict in (
        Verdict("tree attention", "bfloat16", "M4", "right", "error 1e-3", timings),
        Verdict("Gated DeltaNet", "bfloat16", "M4", "failed", "error: no type"),
    ):
        VerdictFile.of(verdict.kernel, verdict.variant).store(verdict)
    text = doctor.without_model("No model is loaded.").as_text()
    assert "tree attention (bfloat16) is right (error 1e-3) and faster at 1 of 2 sizes" in text
    assert "tree  of  8, ours/stock ms:  0.25/0.10 after 64  0.25/0.50 after 512" in text
    assert "Gated DeltaNet (bfloat16) could not run (error: no type)" in text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("in /Users/max/models/a.", "in ~/models/a."),
        ("in /Users/maxine/a", "in /Users/maxine/a"),
        ("in /Volumes/My Disk/max/a", "in /Volumes/My Disk/<user>/a"),
        ("'/tmp/max-models/a'", "'/tmp/<user>-models/a'"),
        ("an M3 max with mlx/max", "an M3 max with mlx/max"),
    ],
)
def test_the_user_is_taken_out_of_paths_and_nothing_else(monkeypatch, text, shown):
    monkeypatch.setenv("HOME", "/Users/max")
    monkeypatch.setenv("LOGNAME", "max")
    diagnosis = doctor.without_model(text)
    assert diagnosis.as_json()["notices"] == [shown]
    assert diagnosis.as_text().endswith(shown)


def test_the_window_can_make_a_report_without_importing_mlx():
    script = "from app.bench import doctor; doctor.without_model('').as_text(); import sys; "
    script += "sys.exit('mlx.core' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
