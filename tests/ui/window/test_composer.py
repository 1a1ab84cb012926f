from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QInputMethodEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QMenu

from app.chats.records import Draft
from app.ui.chat.editor import MessageEditor
from app.ui.theme import Themes
from tests.ui.window.scripted_worker import ScriptedWorker


def drop(widget, *files):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(file) for file in files])
    how = Qt.DropAction.CopyAction, data, Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(widget, QDragEnterEvent(QPoint(5, 5), *how))
    QApplication.sendEvent(widget, QDropEvent(QPointF(5, 5), *how))


def test_it_has_the_focus_and_enter_sends_and_shift_enter_breaks_the_line(user):
    assert QApplication.focusWidget() is user.editor
    user.type("Use Map<K, V>")
    user.press("Shift+Return")
    reply = user.ask("please")
    assert reply.turns == [("user", "Use Map<K, V>\nplease")]
    assert user.editor.toPlainText() == ""


def test_an_input_methods_enter_does_not_send(user):
    user.type("say ")
    QApplication.sendEvent(user.editor, QInputMethodEvent("にほん", []))
    user.press("Return")
    assert user.messages == []
    commit = QInputMethodEvent()
    commit.setCommitString("日本")
    QApplication.sendEvent(user.editor, commit)
    assert user.ask("").turns == [("user", "say 日本")]


def test_an_empty_message_is_refused_in_words(user):
    assert not user.find("Send").isEnabled()
    user.send("   ")
    assert "The message is empty" in user.banners
    assert user.sidebar == []


def test_enter_during_a_reply_keeps_the_text(user):
    user.ask("one")
    user.send("two")
    assert user.editor.toPlainText() == "two"
    assert len(user.worker.replies) == 1


def test_each_chat_keeps_its_draft_across_launches(user, launch):
    user.exchange("First", "Yes")
    user.type("for the first")
    user.press("Ctrl+N")
    assert user.editor.toPlainText() == ""
    user.type("for a new one")
    user.quit()
    again = launch()
    assert again.editor.toPlainText() == "for a new one"
    again.open_chat("First")
    assert again.editor.toPlainText() == "for the first"


def test_a_starter_prompt_edits_code(user):
    user.click("Edit some code")
    assert "```python" in user.worker.replies[0].turns[0][1]


def test_a_starter_does_not_send_or_lose_what_was_typed(user):
    user.type("my words")
    user.click("Make a plan")
    assert user.editor.toPlainText().startswith("my words\n\nPlan five")
    assert user.worker.replies == []


@pytest.mark.filterwarnings("ignore:.*QDragEnterEvent")  # Qt 6.8 lacks the newer constructor
def test_dropped_files_go_with_the_message_and_a_binary_one_is_refused(user, tmp_path):
    for name, content in (
        ("a.txt", b"apples"),
        ("b.py", b"bananas"),
        ("c.bin", bytes(range(256)) * 9),
    ):
        (tmp_path / name).write_bytes(content)
    drop(user.window.page, tmp_path / "a.txt", tmp_path / "c.bin")
    drop(user.editor.viewport(), tmp_path / "b.py")
    user.find("Remove a.txt")
    user.until(lambda: "c.bin is a binary file" in user.text())
    user.click("Remove b.py")
    (message,) = user.ask("Sum up").job.prompt.messages
    (file,) = message.attachments
    assert (file.name, "apples" in file.text, message.text) == ("a.txt", True, "Sum up")
    assert user.find("Attachment a.txt")


def test_the_attach_button_asks_for_files(user, tmp_path):
    (tmp_path / "notes.md").write_text("# Notes")
    user.click("Attach files")
    dialog = user.dialog(QFileDialog)
    user.type(str(tmp_path / "notes.md"))
    dialog.accept()
    user.find("Remove notes.md")
    assert user.find("Send").isEnabled()


def test_the_meter_counts_the_chat_and_the_draft_and_warns_in_words(user):
    user.exchange("one two", "three")
    user.type("four five")
    user.until(lambda: user.all("Context used") and "5 / 1.0k" in user.text())
    user.session.conversation.set_draft(Draft("word " * 1200))
    user.until(lambda: "Too long: 1.2k / 1.0k" in user.text())
    user.press("Return")
    assert "takes 1,203 tokens, and the model’s context holds 1,000" in user.banners
    assert user.editor.toPlainText() == "word " * 1200


def test_the_thinking_switch_shows_only_for_models_that_have_one(user, make_model, launch):
    assert user.all("Think before answering") == []
    user.quit()
    worker = ScriptedWorker()
    worker.info = replace(worker.info, can_think=True)
    thinker = launch(make_model("Thinker"), worker)
    thinker.click("Think before answering")
    assert thinker.find("Think before answering").text() == "Thinking off"
    assert thinker.ask("Hi").job.prompt.thinking is False


def test_a_model_with_levels_offers_them_and_thinks_with_its_own_sampling(make_model, launch):
    worker = ScriptedWorker()
    levels = {"efforts": ("low", "medium", "xhigh"), "default_effort": "xhigh"}
    worker.info = replace(worker.info, can_think=True, reasons=True, **levels)
    user = launch(make_model("Thinker"), worker)
    button, jobs = user.find("Think before answering"), []
    assert button.text() == "Thinking: Very high"
    for level in ("Low", "Off"):
        user.click("Think before answering")
        user.choose(level, button.findChild(QMenu))
        jobs.append(user.ask(level).job)
        user.finish(worker.replies[-1], "Yes")
    assert [(job.prompt.thinking, job.prompt.effort) for job in jobs] == [
        (True, "low"),
        (False, "low"),
    ]
    assert [job.sampling.is_greedy for job in jobs] == [False, True]


def test_a_reply_that_kept_repeating_says_so_and_can_be_continued(user):
    user.session.preferences.update(max_tokens=900)
    reply = user.ask("Go")
    assert (reply.job.stop_repeating, reply.job.max_tokens) == (True, 900)
    user.finish(reply, "again again", reason="repeating")
    user.until(lambda: "kept repeating" in user.text())
    user.click("Continue")
    assert user.worker.replies[-1].job.prompt.continue_last


@given(st.text(st.characters(exclude_categories=["Cs", "Zp"], exclude_characters="\r\ufdd0\ufdd1")))
def test_the_editor_gives_back_every_character(qapp, text):
    editor = MessageEditor(Themes("light"))
    editor.set_text(text + "\u00a0")
    assert editor.text == text + "\u00a0"


def test_typing_in_the_chat_goes_to_the_composer(user):
    user.exchange("First", "Yes")
    user.find("Reply").setFocus()
    user.press("Ctrl+U")
    assert not user.editor.hasFocus()
    user.type("A")
    user.type("nd then?")
    assert user.editor.toPlainText() == "And then?"
    assert user.editor.hasFocus()


def test_shift_tab_goes_from_the_composer_to_the_newest_reply_and_tab_comes_back(user):
    for question in ("First", "Second"):
        user.exchange(question, "Yes")
        user.until(lambda: user.find("Regenerate").isEnabled())
        user.press("Backtab")
        assert QApplication.focusWidget() is user.find("More actions")
        user.press("Tab")
        assert user.editor.hasFocus()


def test_a_refused_file_is_not_held_against_the_next_chat(user, tmp_path):
    (tmp_path / "c.bin").write_bytes(bytes(range(256)) * 9)
    user.exchange("First", "Yes")
    user.window.page.composer.tray.read_files([tmp_path / "c.bin"])
    user.until(lambda: "c.bin is a binary file" in user.text())
    user.press("Ctrl+N")
    assert "c.bin" not in user.text()


def test_the_starters_are_whole_in_the_smallest_window(user):
    user.session.notices.warn("Something to read.")
    user.window.resize(user.window.minimumSizeHint())
    for _ in range(3):  # a layout settles one level at a time
        QApplication.processEvents()
    for title in ("Edit some code", "Make a plan"):
        card = user.find(title)
        assert card.visibleRegion().boundingRect() == card.rect()
