"""The panel and the comparison, fed by a real engine on a tiny model."""

import threading
from statistics import geometric_mean
from unittest.mock import Mock

import pytest

from app.bench.agreement import Agreement
from app.bench.results import CaseResult, Comparison, Figures, Outcome, WideCheck, Written
from app.engine.events import Cancelled, Done, FinalEvent
from app.engine.jobs import Load, Prompt, Task
from app.engine.options import ModelSpec, Sampling, Speculation
from app.engine.scheduler import Scheduler
from app.engine.worker import Worker
from app.messages import Message
from app.ui.panel.compare import CompareDialog
from tests.engine import scripted
from tests.engine.tiny_models import write_tiny_model
from tests.ui.panel import reading
from tests.ui.panel.reading import control, settle, show, visible_text

PROMPT = Prompt((Message.of("user", "Count: 1 2 3"),))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_tiny_model("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture
def worker(checkpoint):
    worker = Worker()
    worker.submit(Load(ModelSpec(checkpoint, bits="none")))
    yield worker
    worker.close()


def open_comparison(qtbot, worker, themes):
    dialog = CompareDialog(worker, themes, PROMPT, Sampling())
    qtbot.addWidget(dialog)
    dialog.show()
    return dialog


@pytest.mark.parametrize("rows", [6, None])
@pytest.mark.parametrize("drafter", [scripted.always_right, scripted.always_wrong])
def test_every_real_round_is_plotted_as_the_engine_posted_it(panel, checkpoint, drafter, rows):
    model = scripted.load(checkpoint, bits="none")
    length = {"max_tokens": 19, "ignore_eos": True}
    plain = scripted.write(Scheduler(model), scripted.ask("Hi", speculation=scripted.OFF, **length))
    job = scripted.ask("Hi", speculation=Speculation(rows=rows), **length)
    # In real time, one stall dwarfs a tiny pass, and the scores outgrow their 16 stored bits.
    timed, clock = scripted.with_clock(model, lambda rows: 35 + 5 * rows)
    reply = scripted.write(Scheduler(timed, drafter(plain), clock=clock), job)
    recording, stats = show(panel, reply.events), reply.events[-1].stats
    assert f"19 tokens took {stats.rounds} pass" in visible_text(panel)
    assert recording.stats().decode_tok_s == pytest.approx(stats.decode_tok_s, rel=1e-3)
    notes, tree = set(), panel.view.round.tree
    for place, round_ in enumerate(reply.rounds):
        panel.player.seek(place)
        settle(panel)
        reading.assert_tree_shows(tree, round_)
        reading.assert_budget_shows(panel.view.budget, recording[place])
        own = [row for row, node in enumerate(round_.nodes) if node.source == "scripted"]
        notes |= {lines[1] for row, lines in reading.boxes(tree).items() if row in own}
    if drafter is scripted.always_wrong:
        assert notes and "✓ right" not in notes
    elif rows:
        assert "✓ right" in notes and "× wrong" not in notes


def test_the_comparison_races_its_own_runs(qtbot, worker, themes):
    results = []
    worker.subscribe(lambda event: isinstance(event, Done) and results.append(event.result))
    dialog = open_comparison(qtbot, worker, themes)
    qtbot.waitUntil(lambda: not dialog.running, timeout=60_000)
    assert "identical" not in visible_text(dialog)
    control(dialog, "Skip").click()
    qtbot.waitUntil(lambda: "The text was identical" in visible_text(dialog))
    off, on = (lane.text.toPlainText() for lane in dialog.lanes)
    assert off == on != ""
    for outcome in results[0].overall.modes.values():
        speeds = [1000 * sum(w.tokens for w in line) / line[-1].ms for line in outcome.timelines]
        assert speeds == pytest.approx(outcome.speeds)
    control(dialog, "Close").click()
    assert not dialog.isVisible()


def measured(off_ms, on_ms):
    """Six letters, written singly with KFlash off and in threes with it on, in these times."""
    same = Agreement("identical", None, None, 0.0)

    def outcome(times, pieces):
        steps = list(enumerate(pieces, 1))
        lines = [[Written(ms * n / len(steps), len(p), p) for n, p in steps] for ms in times]
        speed_up = geometric_mean(off_ms) / geometric_mean(times)
        return Outcome(Figures(*[1.0] * 9), tuple(6000 / ms for ms in times), speed_up, same, lines)

    modes = {"off": outcome(off_ms, "abcdef"), "on": outcome(on_ms, ["abc", "def"])}
    return Comparison(None, "", None, (CaseResult("", modes, WideCheck(32, same)),), ())


@pytest.mark.parametrize(
    ("on_ms", "title"),
    [
        ((300, 300), "KFlash was 2.00× as fast"),
        ((300, 500), "The machine was too busy to tell"),
        ((560, 600), "KFlash made no clear difference here"),
    ],
)
def test_the_race_follows_the_measured_times_and_ends_on_a_verdict(qtbot, themes, on_ms, title):
    dialog = open_comparison(qtbot, Mock(), themes)
    dialog.show_result(measured((600, 600), on_ms))
    dialog.show_at(310)
    finished = on_ms[0] == 300
    assert [lane.text.toPlainText() for lane in dialog.lanes] == [
        "abc",
        "abcdef"[: 3 + 3 * finished],
    ]
    assert [bar.value() for bar in dialog.lanes[0].bars] == [3, 3]
    assert title not in visible_text(dialog)
    dialog.show_at(600)
    assert title in visible_text(dialog) and not dialog.racing
    assert ("as fast" in visible_text(dialog)) == ("as fast" in title)


def test_cancelling_the_comparison_stops_its_task(qtbot, worker, themes):
    endings, release = [], threading.Event()
    worker.subscribe(lambda event: isinstance(event, FinalEvent) and endings.append(event))
    worker.submit(Task(lambda scheduler, report: release.wait(60)))
    control(open_comparison(qtbot, worker, themes), "Cancel").click()
    release.set()
    qtbot.waitUntil(lambda: any(isinstance(event, Cancelled) for event in endings), timeout=60_000)


def test_a_failed_comparison_says_why(qtbot, themes):
    worker = Worker()
    dialog = open_comparison(qtbot, worker, themes)
    qtbot.waitUntil(lambda: "No model is loaded" in visible_text(dialog), timeout=60_000)
    worker.close()
