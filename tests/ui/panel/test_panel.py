import json
import subprocess
import sys
from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QImage
from PySide6.QtWidgets import QFileDialog, QMessageBox

from app import wording
from app.chats.recording import Recording
from app.engine.events import Failed, Loaded, ModelInfo, Prefill, Problem, Started
from app.ui.panel.round_view import RoundView
from benchmarks.synthetic_rounds import recorded, synthetic_rounds
from tests.ui.panel import reading
from tests.ui.panel.reading import control, settle, show, view_of, visible_text

ROUNDS = synthetic_rounds(30, size=6)
ENDED = Failed(1, "", "internal")


def wait_for(qtbot, panel, text):
    qtbot.waitUntil(lambda: text in visible_text(panel), timeout=20_000)


def action(panel, start):
    return next(each for each in panel.findChildren(QAction) if each.text().startswith(start))


def test_pyqtgraph_is_not_needed_for_the_first_paint():
    script = (
        "import sys; from PySide6.QtWidgets import QApplication; app = QApplication([]);"
        "from app.ui.theme import Themes; from app.ui.panel.panel import KFlashPanel;"
        "panel = KFlashPanel(Themes()); panel.show(); panel.repaint();"
        "print({'pyqtgraph', 'numpy', 'mlx'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "set()\n", result.stderr


def test_it_follows_a_reply_from_the_prompt_to_its_last_round(panel, qtbot):
    assert "The same reply, sooner" in visible_text(panel)
    recording = Recording()
    panel.show_reply(recording)
    for events, expected in (
        ([Started(1, 900, 400, 2048, 0, False), Prefill(1, 128, 500)], "128 of 500 tokens"),
        (ROUNDS, f"Round 30 of 30 · {sum(len(r.tokens) for r in ROUNDS)} tokens"),
    ):
        for event in events:
            recording.feed(event)
            panel.handle(event)
        wait_for(qtbot, panel, expected)
        assert expected in panel.accessibleDescription()
    last = ROUNDS[-1]
    reading.assert_tree_shows(view_of(panel).tree, last)
    plain_ms = sum(len(each.tokens) * min(each.plain_ms, each.total_ms) for each in ROUNDS)
    speed_up = plain_ms / sum(each.total_ms for each in ROUNDS)
    assert f"≈{speed_up:.1f}×\nest. speed-up" in visible_text(panel)
    assert wording.reason(last) in panel.accessibleDescription()


def test_pausing_holds_the_round_on_show_while_the_reply_goes_on(panel):
    recording = show(panel, ROUNDS[:3])
    recording.feed(ROUNDS[3])  # arrived, but not drawn yet
    control(panel, "Pause").click()
    for round_ in ROUNDS[4:10]:
        recording.feed(round_)
    settle(panel)
    assert "Round 3 of 10" in visible_text(panel)
    reading.assert_tree_shows(view_of(panel).tree, ROUNDS[2])
    control(panel, "Follow the reply").click()
    settle(panel)
    assert "Round 10 of 10" in visible_text(panel)


def test_keys_and_buttons_step(panel, qtbot):
    show(panel, [*ROUNDS, ENDED])
    key = Qt.Key
    for keys, number in (
        ([key.Key_Left, key.Key_Left], 28),
        ([key.Key_PageUp], 18),
        ([key.Key_Home, key.Key_Left], 1),
        ([key.Key_Right], 2),
        ([key.Key_End], 30),
    ):
        for each in keys:
            qtbot.keyClick(view_of(panel).tree, each)
        wait_for(qtbot, panel, f"Round {number} of")
    control(panel, "Previous").click()
    wait_for(qtbot, panel, "Round 29 of")


def test_a_replay_visits_every_round_and_stops_at_the_end(panel, qtbot):
    show(panel, [*ROUNDS[:3], ENDED])
    control(panel, "Replay speed").click()
    control(panel, "Replay speed").click()
    visited = []
    panel.player.moved.connect(lambda: visited.append(panel.player.place))
    qtbot.keyClick(panel, Qt.Key.Key_Space)
    qtbot.waitUntil(lambda: not panel.player.moving, timeout=20_000)
    assert visited == [0, 1, 2, 2]


def test_a_character_of_a_stored_reply_leads_to_its_round(panel):
    panel.show_reply(Recording.unpack(recorded(ROUNDS).pack()))
    panel.show_character(sum(len(round_.text) for round_ in ROUNDS[:11]))
    settle(panel)
    reading.assert_tree_shows(view_of(panel).tree, ROUNDS[11])


def test_the_reply_so_far_leads_up_to_the_round(panel):
    texts = ("The sky", 0), (" is\n  very blue", 10), (".", 0)
    pairs = zip(ROUNDS, texts, strict=False)
    show(panel, [replace(r, text=text, drafted_chars=drafted) for r, (text, drafted) in pairs])
    panel.player.seek(1)
    settle(panel)
    parts = [" ".join(part.split()) for part in view_of(panel).written.parts]
    assert parts == ["The sky", "is ↵ very", "blue"]


def test_the_shipped_reply_plays_labelled_as_a_recording(panel, qtbot):
    control(panel, "Play a recorded reply").click()
    panel.show_reply(None)
    wait_for(qtbot, panel, "Recording\nA real reply")
    assert panel.player.moving
    panel.player.seek(5)
    settle(panel)
    reading.assert_tree_shows(view_of(panel).tree, panel.player.recording[5])


def test_the_switch_and_the_off_page(panel, qtbot):
    with qtbot.waitSignal(panel.kflash_toggled) as toggled:
        control(panel, "KFlash").click()
    assert toggled.args == [False]
    with qtbot.assertNotEmitted(panel.kflash_toggled):
        panel.set_kflash(False)
    show(panel, [replace(ROUNDS[0], rule="off", options=())])
    assert "KFlash is off" in visible_text(panel) and "Round 1 of 1" in visible_text(panel)
    with qtbot.waitSignal(panel.kflash_toggled) as toggled:
        control(panel, "Turn KFlash on").click()
    assert toggled.args == [True]


def test_a_model_that_cannot_use_it_is_explained(panel, qtbot):
    refusal = Problem("no_trees", cause="it has <no> RoPE")
    info = ModelInfo("m", "gpt2", "8-bit", 1024, "stock", "lookup", refusal, False, ())
    panel.handle(Loaded(1, info))
    wait_for(qtbot, panel, "This model cannot use KFlash\n" + wording.problem(refusal))


def test_a_round_whose_tree_was_dropped_says_so(panel):
    show(panel, [replace(ROUNDS[0], nodes=(), path=(), options=(), text="Hi")])
    assert "This tree was not kept" in visible_text(panel) and "“Hi”" in visible_text(panel)


def test_a_hidden_panel_draws_nothing_and_catches_up(panel):
    recording = show(panel, ROUNDS[:1])
    tree = view_of(panel).tree
    panel.hide()
    recording.feed(ROUNDS[1])
    panel.handle(ROUNDS[1])
    settle(panel)
    assert panel.accessibleDescription().startswith("Round 1 of 1")
    panel.show()
    reading.assert_tree_shows(tree, ROUNDS[1])


def test_a_new_theme_recolours_the_plots_and_keeps_the_view(panel, themes, qtbot):
    show(panel, ROUNDS)
    view_of(panel).tabs.setCurrentIndex(1)
    themes.set_mode("dark")
    qtbot.waitUntil(lambda: len(panel.findChildren(RoundView)) == 1, timeout=20_000)
    settle(panel)
    view = view_of(panel)
    assert view.by_rows.isVisible()
    assert view.tree.grab().toImage().pixelColor(1, 1).name() == themes.current.surface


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
        assert [box.text()[:14] for box in panel.findChildren(QMessageBox)] == [
            "Could not save"
        ] * 2
        return
    lines = (folder / "a.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(line)["text"] for line in lines] == [round_.text for round_ in ROUNDS]
    assert QImage(str(folder / "a.png")).size() == panel.size()
