"""What the panel says about a reply, and how it moves through the rounds."""

import json
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QImage
from PySide6.QtWidgets import QFileDialog, QMessageBox, QScrollBar

from app import paths, wording
from app.chats.recording import Recording
from app.engine.events import Loaded, ModelInfo, Prefill, Problem, Started
from app.engine.options import Speculation
from app.settings import Settings
from app.ui.panel.panel import SAMPLE
from app.ui.panel.player import Step
from benchmarks.synthetic_rounds import recorded, synthetic_rounds
from tests.ui.panel import reading
from tests.ui.panel.reading import ENDED, bars, boxes, control, settle, show, visible_text

ROUNDS = synthetic_rounds(30, size=6)


def timed(tokens, ms, count, **fields):
    """Rounds that each write this many tokens in this time, where a plain one takes 40 ms."""
    like = next(r for r in synthetic_rounds(200, size=6) if len(r.tokens) == tokens)
    times = {"plain_ms": 40.0, "draft_ms": 0.0, "verify_ms": ms, "commit_ms": 0.0}
    return [replace(like, **times, **fields)] * count


def plain(ms, count, rule="off", reason="off"):
    (round_,) = timed(1, ms, 1, rule=rule, reason=reason, rows=1, options=())
    return [replace(round_, nodes=round_.nodes[:1])] * count


def sample():
    return list(Recording.unpack(paths.asset(SAMPLE).read_bytes()))


def action(panel, start):
    return next(each for each in panel.findChildren(QAction) if each.text().startswith(start))


def test_pyqtgraph_is_imported_after_the_first_paint_and_on_another_thread():
    script = """
import sys, threading
from PySide6.QtWidgets import QApplication
from app.ui.panel.panel import KFlashPanel
from app.ui.theme import Themes
def note(event, details):
    if event == "import" and details[0] == "pyqtgraph":
        print(threading.current_thread() is threading.main_thread())
sys.addaudithook(note)
app = QApplication([]); panel = KFlashPanel(Themes()); panel.show(); panel.repaint()
print({'pyqtgraph', 'numpy', 'mlx'} & set(sys.modules))
while panel.view is None:
    app.processEvents(); threading.Event().wait(0.002)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.returncode) == ("set()\nFalse\n", 0), result.stderr


def test_each_reply_has_its_own_figures(panel):
    for rounds, expected in (
        (
            timed(4, 50.0, 10),  # 40 tokens in 0.5 s, against 1.6 s
            "≈3.2×\n80.0 tokens a second\nas fast\n"
            "4.0 tokens a pass, and a pass takes 1.2× as long.\n"
            "With KFlash\n10 passes × 50 ms\nWithout\n40 passes × 40 ms",
        ),
        (
            timed(2, 100.0, 6),  # 12 tokens in 0.6 s, against 0.48 s
            "≈0.8×\n20.0 tokens a second\nas fast\n"
            "2.0 tokens a pass, and a pass takes 2.5× as long.\n"
            "With KFlash\n6 passes × 100 ms\nWithout\n12 passes × 40 ms",
        ),
        (
            plain(80.0, 5),
            "1×\n12.5 tokens a second\nwithout KFlash\nOne token a pass, with KFlash off.\n"
            "Without\n5 passes × 80 ms",
        ),
    ):
        for events, place in (rounds, None), ([*rounds, ENDED], None), ([*rounds, ENDED], 0):
            show(panel, events, place)
            assert visible_text(panel.view.headline) == expected
            assert expected.splitlines()[1] in panel.accessibleDescription()


def test_switching_off_in_a_reply_shows_a_step(panel):
    recording = show(panel, [*timed(4, 50.0, 20), *plain(40.0, 20)])
    assert "Since KFlash went off: 25.0 tokens a second." in visible_text(panel)
    assert "55.6 tokens a second" in visible_text(panel)  # 100 tokens in 1.8 s
    assert bars(panel.view.strip.kept) == [2] * 20 + [0] * 20  # doublings
    assert "KFlash off" in visible_text(panel.view.strip)
    recording.feed(ENDED)
    settle(panel)
    assert "KFlash was off for 20 of them." in visible_text(panel)


@pytest.mark.parametrize("reason", ["no_guesses", "unlikely", "costly", "fixed", "unsupported"])
def test_it_says_why_kflash_is_not_speculating(panel, reason):
    panel.resize(379, 672)
    show(panel, plain(40.0, 9, "unsupported" if reason == "unsupported" else "rate", reason))
    assert f"Not speculating: {wording.why_plain(reason)}." in visible_text(panel)


def test_a_finished_reply_rests_on_its_summary(panel):
    def credited(rounds, source):
        return [replace(r, nodes=tuple(n._replace(source=source) for n in r.nodes)) for r in rounds]

    rounds = [*credited(timed(4, 50.0, 5), "lookup"), *credited(timed(2, 50.0, 3), "grammar")]
    show(panel, [*rounds, *timed(1, 50.0, 4), ENDED])
    summary = panel.view.summary
    assert "60% of this reply was guessed" in visible_text(summary)
    assert "30 tokens took 12 passes" in panel.accessibleDescription()
    assert "Text in this chat\n15\nThe required format\n3\nThe model itself\n12" in visible_text(
        summary
    )
    lengths = reading.drawn_parts(summary)[-1]
    assert bars(lengths.none) + bars(lengths.some) == [4, 3, 0, 5, 0, 0, 0, 0, 0]


def test_it_follows_a_reply_from_the_prompt_to_its_summary(panel, qtbot):
    assert "The same reply, sooner" in visible_text(panel)
    recording = Recording()
    panel.show_reply(recording)
    for events, expected in (
        ([Started(1, 900, 400, 2048, 0, False), Prefill(1, 128, 500)], "528 of 900 tokens"),
        (ROUNDS, "Round 30 of 30"),
        ([ENDED], "Summary"),
    ):
        for event in events:
            recording.feed(event)
            panel.handle(event)
        qtbot.waitUntil(lambda text=expected: text in panel.accessibleDescription(), timeout=20_000)
        assert expected in visible_text(panel)


def test_the_first_round_is_laid_out_in_the_room_that_the_prompts_progress_leaves(panel):
    recording, view = Recording(), panel.view.round
    panel.show_reply(recording)
    recording.feed(Started(1, 900, 400, 2048, 0, False))
    recording.feed(Prefill(1, 128, 500))
    rooms, show_round = [], view.tree.show_round
    settle(panel)
    view.tree.show_round = lambda *shown: rooms.append(shown[-1]) or show_round(*shown)
    recording.feed(ROUNDS[0])
    settle(panel)
    settle(panel)
    assert len(rooms) == 1


def test_a_round_is_held_through_its_steps_while_the_totals_go_on(panel):
    first = next(r for r in ROUNDS if len(r.path) > 1 and r.rows < 6)
    recording, notes = show(panel, [first]), []
    tree = panel.view.round.tree
    places = dict(tree.boxes)
    for number, round_ in enumerate(ROUNDS[:3], 2):
        recording.feed(round_)
        settle(panel)
        assert f"Round 1 of {number}" in visible_text(panel)
        assert f"{number} passes ×" in visible_text(panel)
        assert len(bars(panel.view.strip.own)) == number
        assert tree.boxes == places
        notes.append(boxes(tree)[first.path[1]][1])
        panel.player.advance()
    assert notes == [f"{first.nodes[first.path[1]].path_p:.0%} likely", "checking", "✓ right"]
    settle(panel)
    assert "Round 4 of 4" in visible_text(panel)  # the newest, whatever it holds


def test_reduced_motion_shows_each_round_whole(panel, qtbot):
    with qtbot.waitSignal(panel.motion_toggled) as toggled:
        action(panel, "Reduce motion").trigger()
    assert toggled.args == [True]
    panel.show_settings(Settings(reduce_motion=True))
    recording = show(panel, ROUNDS[:1])
    for round_ in ROUNDS[1:3]:
        recording.feed(round_)
        panel.player.advance()
        settle(panel)
        reading.assert_tree_shows(panel.view.round.tree, round_)


def test_a_real_reply_plays_without_moving_the_columns_the_text_or_the_axes(panel):
    rounds = sample()
    recording, view = show(panel, rounds[:1]), panel.view
    columns, sizes, layouts, budget_axes, strip_axes = set(), set(), set(), [], []
    for round_ in rounds[1:]:
        recording.feed(round_)
        panel.player.follow()
        panel.player.step = Step.KEEP
        settle(panel)
        reading.assert_tree_shows(view.round.tree, round_)
        columns |= {
            (box.left(), box.width(), box.height()) for box in view.round.tree.boxes.values()
        }
        sizes |= {each.style.size for each in view.round.tree.sketch.texts}
        parts = view.headline, view.round, view.round.tree, view.budget, view.strip
        layouts.add(tuple((part.mapTo(panel, part.pos()), part.size()) for part in parts))
        budget_axes.append(view.budget.axes)
        strip_axes.append((view.strip.axes, view.strip.group))
    assert len(rounds) > 40
    assert (len(columns), sizes, len(layouts)) == (4, {12}, 1)
    for axes in budget_axes, strip_axes:
        assert sum(a != b for a, b in pairwise(axes)) <= 2


def test_nothing_is_clipped_in_a_small_window(panel):
    panel.resize(379, 672)  # what a window of 800 × 700 leaves it
    rounds = sample()
    show(panel, [*rounds, ENDED])
    for place, step in [(None, None), *((at, Step(at % 3)) for at in range(0, len(rounds), 4))]:
        if step is not None:
            panel.player.seek(place, step)
            settle(panel)
        reading.assert_legible(panel)
        assert not any(bar.isVisible() for bar in panel.findChildren(QScrollBar))
        for part in reading.drawn_parts(panel):
            if part.accessibleName() not in ("Tree of guesses", "The reply so far"):
                assert [each.whole for each in part.sketch.texts if each.text != each.whole] == []


def test_pausing_holds_the_round_on_show_while_the_reply_goes_on(panel):
    recording = show(panel, ROUNDS[:3])
    recording.feed(ROUNDS[3])
    control(panel, "Pause").click()
    for round_ in ROUNDS[4:10]:
        recording.feed(round_)
    settle(panel)
    assert "Round 3 of 10" in visible_text(panel)
    reading.assert_tree_shows(panel.view.round.tree, ROUNDS[2])
    control(panel, "Guess").click()
    settle(panel)
    assert "likely" in visible_text(panel.view.round.tree)
    control(panel, "Go live").click()
    settle(panel)
    assert "Round 10 of 10" in visible_text(panel)


def test_keys_and_buttons_step(panel, qtbot):
    show(panel, [*ROUNDS, ENDED])
    key = Qt.Key
    for keys, title in (
        ([key.Key_Left, key.Key_Left], "Round 29 of"),
        ([key.Key_PageUp], "Round 19 of"),
        ([key.Key_Home, key.Key_Left], "Round 1 of"),
        ([key.Key_Right], "Round 2 of"),
        ([key.Key_End], "Summary"),
        ([key.Key_Left, key.Key_Right], "Summary"),
    ):
        for each in keys:
            qtbot.keyClick(panel.view.strip, each)
        settle(panel)
        assert panel.accessibleDescription().startswith(title)
    control(panel, "Previous").click()
    settle(panel)
    assert "Round 30 of" in visible_text(panel)


def test_a_replay_visits_every_step_and_ends_on_the_summary(panel, qtbot, monkeypatch):
    monkeypatch.setattr("app.ui.panel.player.STEP_MS", (1, 1, 1))
    show(panel, [*ROUNDS[:2], ENDED])
    player, visited = panel.player, []
    player.moved.connect(lambda: visited.append((player.place, player.step)))
    qtbot.keyClick(panel, Qt.Key.Key_Space)
    qtbot.waitUntil(lambda: player.at_summary, timeout=20_000)
    assert visited[:-1] == [(place, step) for place in (0, 1) for step in Step]


def test_a_character_of_a_stored_reply_leads_to_its_round(panel):
    panel.show_reply(Recording.unpack(recorded(ROUNDS).pack()))
    panel.show_character(sum(len(round_.text) for round_ in ROUNDS[:11]))
    settle(panel)
    reading.assert_tree_shows(panel.view.round.tree, ROUNDS[11])


def test_the_reply_so_far_leads_up_to_the_round(panel):
    texts = ("The sky", 0), (" is\n  very blue", 10), (".", 0)
    pairs = zip(ROUNDS, texts, strict=False)
    show(panel, [replace(r, text=text, drafted_chars=drafted) for r, (text, drafted) in pairs], 1)
    assert "The sky\nis ↵ very\nblue" in visible_text(panel)


def test_a_recording_of_the_first_format_plays(panel):
    data = (Path(__file__).parents[2] / "chats" / "real-reply-v1.kfr").read_bytes()
    panel.show_reply(recording := Recording.unpack(data))
    settle(panel)
    assert "Summary" in visible_text(panel) and "Not recorded" not in visible_text(panel)
    assert (recording[3].rule, recording[30].rule) == ("ratio", "rate")
    for place in 3, 30:
        panel.player.seek(place)
        settle(panel)
        reading.assert_tree_shows(panel.view.round.tree, recording[place])
    reading.assert_budget_shows(panel.view.budget, recording[30])


def test_the_shipped_reply_plays_labelled_as_a_recording(panel):
    control(panel, "Play a recorded reply").click()
    panel.show_reply(None)
    settle(panel)
    assert "Recording" in visible_text(panel)
    assert "Round 1 of" in visible_text(panel) and panel.player.moving


def test_the_introduction_stays_within_reach(panel):
    show(panel, ROUNDS)
    control(panel, "How KFlash works").click()
    settle(panel)
    assert "The same reply, sooner" in visible_text(panel)
    control(panel, "Back to the reply").click()
    settle(panel)
    assert "Round 30 of 30" in visible_text(panel) and "sooner" not in visible_text(panel)


def test_the_switch(panel, qtbot):
    with qtbot.waitSignal(panel.kflash_toggled) as toggled:
        control(panel, "KFlash").click()
    assert toggled.args == [False]
    with qtbot.assertNotEmitted(panel.kflash_toggled):
        panel.show_settings(Settings(speculation=Speculation(enabled=False)))
    settle(panel)
    assert "KFlash is off" in visible_text(panel)


def test_a_model_that_cannot_use_it_is_explained(panel):
    refusal = Problem("no_trees", cause="it has <no> RoPE")
    info = ModelInfo("m", "gpt2", "8-bit", 1024, "stock", "lookup", refusal, False, ())
    panel.handle(Loaded(1, info))
    settle(panel)
    assert wording.problem(refusal) in visible_text(panel)


def test_a_round_whose_tree_was_dropped_says_so(panel):
    show(panel, [replace(ROUNDS[0], nodes=(), path=(), options=(), text="Hi", drafted_chars=0)])
    assert "only its latest trees" in visible_text(panel) and "\nHi\n" in visible_text(panel)


def test_a_hidden_panel_draws_nothing_and_catches_up(panel):
    recording = show(panel, ROUNDS[:1])
    panel.hide()
    recording.feed(ROUNDS[1])
    panel.handle(ROUNDS[1])
    settle(panel)
    assert panel.accessibleDescription().startswith("Round 1 of 1")
    panel.show()
    assert panel.accessibleDescription().startswith("Round 2 of 2")


def test_a_new_theme_recolours_what_is_drawn(panel, themes):
    show(panel, ROUNDS, 3)
    light = themes.current
    themes.set_mode("dark")
    settle(panel)
    inks = {each.colour for part in reading.drawn_parts(panel) for each in part.sketch.texts}
    assert themes.current.text in inks and not inks & {light.text, light.muted}
    plot = panel.view.budget
    corner = plot.mapTo(panel, plot.axes[0].bottomRight().toPoint())
    assert panel.grab().toImage().pixelColor(corner.x(), corner.y() - 4).lightness() < 60


@pytest.mark.qt_log_ignore("propagateSizeHints")  # the offscreen platform, on any message box
@pytest.mark.parametrize("folder_is_a_file", [False, True])
def test_exports(panel, tmp_path, monkeypatch, folder_is_a_file):
    show(panel, ROUNDS)
    folder = tmp_path / "out"
    if folder_is_a_file:
        folder.touch()
    for start, name in ("Export rounds", "a.jsonl"), ("Save the view", "a.png"):
        chosen = str(folder / name), ""
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, chosen=chosen: chosen)
        action(panel, start).trigger()
    if folder_is_a_file:
        texts = [box.text()[:14] for box in panel.findChildren(QMessageBox)]
        assert texts == ["Could not save"] * 2
        return
    lines = (folder / "a.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(line)["text"] for line in lines] == [round_.text for round_ in ROUNDS]
    assert QImage(str(folder / "a.png")).size() == panel.size()
