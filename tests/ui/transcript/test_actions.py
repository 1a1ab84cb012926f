import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QInputMethodEvent, QShortcut
from PySide6.QtWidgets import QApplication

from app.chats.records import Draft
from app.messages import Text
from tests.ui.finding import click, find, labels
from tests.ui.transcript.helpers import prompt, reply, shown, stream


def test_the_footer_tells_model_speed_and_ending(open_transcript):
    transcript = open_transcript(reply("Hi", model="org/Tiny", speed=41.26, ending="cancelled"))
    assert "Stopped  ·  Tiny  ·  41.3 tok/s" in labels(transcript)


def test_copy_gives_the_source_of_the_answer(open_transcript):
    click(open_transcript(reply("<think>Hmm</think>\n**Yes**\xa0<b>")), "Copy message")
    assert QGuiApplication.clipboard().text() == "**Yes**\xa0<b>"


@pytest.mark.parametrize(
    ("name", "signal", "arguments"),
    [
        ("Regenerate", "retry_requested", [2]),
        ("Continue", "continue_requested", [2]),
        ("Previous version", "version_requested", [2, -1]),
        ("Next version", "version_requested", [2, 1]),
    ],
)
def test_buttons_ask_unless_a_reply_is_running(open_transcript, qtbot, name, signal, arguments):
    transcript = open_transcript(reply("Cut", ending="length", version=2, versions=3))
    assert "2/3" in labels(transcript)
    with qtbot.waitSignal(getattr(transcript, signal)) as asked:
        click(transcript, name)
    assert asked.args == arguments
    transcript.set_busy(True)
    assert not find(transcript, name).isEnabled()


def test_the_keyboard_steps_through_versions_without_losing_its_place(open_transcript, qtbot):
    versions = [reply(f"Take {n}", n, version=n, versions=3) for n in (1, 2, 3)]
    transcript = open_transcript(versions[0])
    transcript.version_requested.connect(
        lambda id, step: transcript.set_entries([versions[id - 1 + step]], keep_position=True)
    )
    find(transcript, "Next version").setFocus()
    for expected in ("Take 2", "Take 3", "Take 2"):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Space)
        assert shown(transcript) == [expected]


def test_only_a_last_reply_that_was_cut_off_can_be_continued(open_transcript):
    transcript = open_transcript(reply("Cut", ending="length"), reply("Whole", 3, ending="stop"))
    assert find(transcript, "Continue") is None


def test_editing_in_place(open_transcript, qtbot):
    transcript = open_transcript(prompt("a\xa0b"))
    click(transcript, "Edit message")
    field = QApplication.focusWidget()
    qtbot.keyClick(field, Qt.Key.Key_Return, Qt.KeyboardModifier.ShiftModifier)
    qtbot.keyClicks(field, "c")
    with qtbot.waitSignal(transcript.edit_submitted) as submitted:
        qtbot.keyClick(field, Qt.Key.Key_Return)
    assert submitted.args == [1, Draft("a\xa0b\nc")]
    assert find(transcript, "Edited message") is None


def test_escape_leaves_the_editor_and_is_not_the_windows_shortcut(open_transcript, qtbot):
    transcript = open_transcript(prompt("Kept"))
    stop = QShortcut(Qt.Key.Key_Escape, transcript.window())
    transcript.edit(1)
    with qtbot.assertNotEmitted(transcript.edit_submitted), qtbot.assertNotEmitted(stop.activated):
        qtbot.keyClicks(QApplication.focusWidget(), " not")
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Escape)
    assert shown(transcript) == ["Kept"]


def test_an_input_methods_enter_and_an_empty_edit_send_nothing(open_transcript, qtbot):
    transcript = open_transcript(prompt("x"))
    transcript.edit(1)
    field = find(transcript, "Edited message")
    with qtbot.assertNotEmitted(transcript.edit_submitted):
        qtbot.keyClick(field, Qt.Key.Key_Backspace)
        qtbot.keyClick(field, Qt.Key.Key_Return)
        qtbot.keyClicks(field, "y")
        QApplication.sendEvent(field, QInputMethodEvent("ni", []))
        qtbot.keyClick(field, Qt.Key.Key_Return)


def test_waiting_gives_way_to_text_and_then_to_the_footer(open_transcript, qtbot):
    transcript = open_transcript(reply("", streaming=True))
    transcript.set_waiting(2, "Reading the prompt", 0.25)
    assert labels(transcript) == ["Reading the prompt  25%"]
    transcript.append(2, [Text("Hel")])
    transcript.append(2, [Text("lo")])
    qtbot.waitUntil(lambda: shown(transcript) == ["Hello"])
    assert labels(transcript) == []
    transcript.append(2, [Text("!")])
    transcript.set_entries([reply("Hello!", ending="stop")])
    assert [entry.text for entry in transcript.entries] == shown(transcript) == ["Hello!"]
    assert labels(transcript) == ["Finished"]


def test_a_failed_reply_keeps_its_text_above_the_error(open_transcript):
    transcript = open_transcript(reply("", streaming=True))
    stream(transcript, 2, ["Half"])
    transcript.set_entries([reply("Half", ending="failed", error="Out of <b>memory</b>.")])
    assert shown(transcript) == ["Half"]
    assert "Out of <b>memory</b>." in labels(transcript)


def test_attachments_and_dropped_are_shown(open_transcript):
    transcript = open_transcript(prompt("a"), reply("b"), prompt("", 3, attachments=("<i>.txt",)))
    transcript.set_dropped(2)
    marker = "The 2 messages above are left out of the prompt to fit the context"
    assert {"<i>.txt", marker} <= set(labels(transcript))
    transcript.set_dropped(0)
    assert marker not in labels(transcript)


def test_a_very_long_prompt_is_folded_until_asked_for(open_transcript):
    text = "word " * 2000 + "end"
    transcript = open_transcript(prompt(text))
    assert shown(transcript)[0].endswith("…")
    click(transcript, "Show all 10,003 characters")
    assert shown(transcript) == [text]


def test_tab_reads_through_the_chat_and_every_stop_has_a_name(open_transcript, qtbot):
    answer = reply("<think>a</think>```\nb\n```", ending="length", versions=2)
    transcript = open_transcript(prompt("Hi"), answer)
    transcript.setFocus()
    names = []
    for _ in range(13):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        names.append(
            QApplication.focusWidget().accessibleName() or QApplication.focusWidget().text()
        )
    assert names == [
        *("Your message", "More actions", "Copy message", "Edit message"),
        *("Reasoning", "Reply", "Copy code", "Next version", "Copy message", "Edit message"),
        *("Regenerate", "Continue", "More actions"),
    ]
