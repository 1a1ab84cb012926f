"""The panel and the comparison, fed by a real engine on a tiny model."""

import threading

import pytest
from PySide6.QtWidgets import QProgressBar

from app import wording
from app.engine.events import Cancelled, FinalEvent
from app.engine.jobs import Load, Prompt, Task
from app.engine.options import ModelSpec, Sampling, Speculation
from app.engine.scheduler import Scheduler
from app.engine.worker import Worker
from app.messages import Message
from app.ui.panel.compare import CompareDialog
from app.ui.panel.tree_layout import State
from tests.engine import scripted
from tests.engine.tiny_models import write_tiny_model
from tests.ui.panel import reading
from tests.ui.panel.reading import control, settle, show, view_of, visible_text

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
    reply = scripted.write(Scheduler(model, drafter(plain)), job)
    show(panel, reply.events)
    assert "· 19 tokens" in visible_text(panel)
    scripted_states = set()
    for place, round_ in enumerate(reply.rounds):
        panel.player.seek(place)
        settle(panel)
        view = view_of(panel)
        reading.assert_tree_shows(view.tree, round_)
        reading.assert_tree_is_clean(view.tree)
        reading.assert_budget_shows(view.budget, panel.player.recording[place])
        assert view.reason.text() == wording.reason(panel.player.recording[place])
        drawn = zip(view.tree.nodes, round_.nodes, strict=False)
        scripted_states |= {item.state for item, node in drawn if node.source == "scripted"}
    if drafter is scripted.always_wrong:
        assert scripted_states and State.ACCEPTED not in scripted_states
    elif rows:
        assert scripted_states == {State.ACCEPTED}


def test_the_comparison_shows_two_bars_and_a_verdict(qtbot, worker, themes):
    dialog = open_comparison(qtbot, worker, themes)
    qtbot.waitUntil(lambda: "The text was identical" in visible_text(dialog), timeout=60_000)
    off, on = (bar for bar in dialog.findChildren(QProgressBar) if bar.isVisible())
    speeds = [float(bar.accessibleName().split()[2]) for bar in (off, on)]
    assert on.value() / off.value() == pytest.approx(speeds[1] / speeds[0], rel=0.05)
    control(dialog, "Close").click()
    assert not dialog.isVisible()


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
