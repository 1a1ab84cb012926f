import json
from statistics import geometric_mean

import mlx.core as mx
import pytest

from app import wording
from app.bench.compare import compare
from app.bench.plan import Plan, batch_modes, group, shape_modes
from app.bench.trial import run_trial
from app.cli.main import run
from app.engine.jobs import Prompt
from app.engine.options import Sampling, Speculation
from app.engine.scheduler import Scheduler
from app.errors import CancelledError, UserError
from app.messages import Message
from tests.engine.scripted import ask, load, write
from tests.engine.tiny_models import write_tiny_model

TEXTS = ["one two one two one", "abc abd abc", "hello"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_tiny_model("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture
def scheduler(checkpoint):
    return Scheduler(load(checkpoint, bits="none"))


def plan(modes=None, size=1, temperature=0.0, tokens=8, repeats=2):
    named = [(text, Prompt((Message.of("user", text),))) for text in TEXTS[: max(size, 2)]]
    modes = modes or shape_modes(Speculation(rows=4))
    return Plan(group(named, size), modes, Sampling(temperature), tokens, repeats)


def quiet(stage, fraction):
    pass


@pytest.mark.parametrize("temperature", [0.0, 0.8])
def test_modes_are_interleaved_and_agree(scheduler, temperature):
    reports = []
    result = compare(
        plan(temperature=temperature), scheduler, lambda *report: reports.append(report)
    )
    runs = [text for text, _ in dict.fromkeys((wording.stage(s), done) for s, done in reports)]
    runs = [text for text in runs if text.startswith(TEXTS[0])]
    order = ["off", "chain", "tree", "tree", "chain", "off", "rows"]
    assert [stage.split()[-1] for stage in runs] == order
    fractions = [fraction for _, fraction in reports]
    assert fractions == sorted(fractions) and 0.9 < fractions[-1] < 1
    assert result.agreement.verdict == "identical"
    assert result.overall.wide.rows == 32
    assert result.overall.modes["off"].figures.tokens_per_round == 1
    speed_ups = [case.modes["tree"].speed / case.modes["off"].speed for case in result.cases]
    assert result.overall.modes["tree"].speed_up == pytest.approx(geometric_mean(speed_ups))


def test_a_repeat_gains_nothing_from_the_one_before(scheduler):
    job = ask(TEXTS[0], speculation=Speculation(rows=4), max_tokens=8, ignore_eos=True)
    trials = [run_trial(scheduler, [job], lambda: None, cold=cold) for cold in (True, True, False)]
    first, second, warm = (trial.witnesses[0].stats for trial in trials)
    assert (second.rounds, second.reused_tokens) == (first.rounds, 0)
    assert warm.rounds < first.rounds and warm.reused_tokens > 0


def test_the_users_budget_and_cache_are_left_alone(scheduler):
    job = ask(TEXTS[2], max_tokens=4)
    write(scheduler, job)
    before = json.dumps(scheduler.rounds.budget.to_json())
    compare(plan(shape_modes(Speculation()), repeats=1), scheduler, quiet)
    assert json.dumps(scheduler.rounds.budget.to_json()) == before
    assert write(scheduler, job).started.reused_tokens > 0


def test_a_pass_that_is_wrong_only_for_wide_trees_is_a_fault(scheduler, monkeypatch):
    verify = scheduler.model.verify

    def broken(feeds):
        outputs = verify(feeds)
        if len(feeds[0].tree) > 16:
            outputs[0].logits = mx.roll(outputs[0].logits, 1, axis=0)
        return outputs

    monkeypatch.setattr(scheduler.model, "verify", broken)
    result = compare(plan(repeats=1), scheduler, quiet)
    assert result.overall.modes["tree"].agreement.verdict == "identical"
    assert result.agreement.verdict == result.overall.wide.agreement.verdict == "fault"


def test_a_batch_has_the_logits_of_its_replies_alone(scheduler):
    result = compare(plan(batch_modes(Speculation(rows=3)), 3, 0.8, repeats=1), scheduler, quiet)
    (case,) = result.cases
    assert case.modes["match"].agreement.verdict == "identical"
    assert case.modes["ratio"].agreement.verdict in ("identical", "resampled")
    assert result.agreement.max_logit_difference < 1e-3
    figures = case.modes["match"].figures
    assert figures.total_tok_s * figures.total_ms / 1000 == pytest.approx(3 * 8)


def test_a_stop_leaves_the_decoder_usable(scheduler):
    def stop(stage, fraction):
        if fraction > 0.3:
            raise CancelledError

    with pytest.raises(CancelledError):
        compare(plan(), scheduler, stop)
    assert len(write(scheduler, ask("hi", max_tokens=3, ignore_eos=True)).tokens) == 3


def test_what_cannot_be_compared_is_refused_before_any_run(scheduler, tmp_path):
    with pytest.raises(UserError, match="do not fit in the context"):
        compare(plan(tokens=scheduler.info.context_limit), scheduler, pytest.fail)
    with pytest.raises(UserError, match="nothing to compare"):
        compare(plan(), Scheduler(load(write_tiny_model("gpt2", tmp_path), "none")), pytest.fail)


def test_the_command_prints_a_table_or_json(checkpoint, tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("=== [bold]x\nHello there")
    arguments = ["bench", "--model", str(checkpoint.path), "--prompts", str(tmp_path / "mine.txt")]
    arguments += ["--max-tokens", "6", "--bits", "none"]
    assert run(arguments) == 0
    printed = capsys.readouterr()
    assert "[bold]x" in printed.out and "Speed-up" in printed.out and "Warming up" in printed.err
    assert run([*arguments, "--json", "--concurrent", "2", "--repeats", "1"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert list(report["modes"]) == ["off", "on", "match", "ratio"]
    assert (report["concurrent"], report["sampling"]["temperature"]) == (2, 0.7)
    assert report["modes"]["match"]["verdict"] == "identical"


@pytest.mark.parametrize(
    ("flags", "status"),
    [("--repeats 0", 2), ("--concurrent 5", 2), ("--kflash off", 2), ("--prompts absent", 1)],
)
def test_bad_flags_get_one_line(flags, status, capsys):
    assert run(["bench", *flags.split()]) == status
    assert capsys.readouterr().err.count("\n") == 1
