"""Folders, several chats at once, presets, deleting and branching messages, find, and titles."""

import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog

from app.chats.records import ChatOptions, Draft
from app.chats.store import ChatStore
from app.engine import events, jobs
from app.messages import File
from app.ui.dialogs import NameDialog
from app.ui.state import titles
from tests.chats.samples import converse
from tests.ui.window.user import name_of

LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def three_chats(make_model, launch):
    with ChatStore(pytest.fail) as store:
        for title in "CBA":
            converse(store, title)
    return launch()


def tab_to(user, name, keys="Tab"):
    for _ in range(60):
        user.press(keys)
        if name_of(QApplication.focusWidget()) == name:
            return
    pytest.fail(f"{keys} does not reach {name}")


def pick(user, text):
    """From the open menu, by the arrow keys."""
    menu = user.until(QApplication.activePopupWidget)
    for _ in menu.actions():
        if not (menu.activeAction() and menu.activeAction().text() == text):
            QTest.keyClick(menu, Qt.Key.Key_Down)
    assert menu.activeAction().text() == text
    window = menu.parentWidget().window()
    QTest.keyClick(menu, Qt.Key.Key_Return)
    if not QApplication.activeModalWidget():
        user.activate(window)


def name_it(user, name):
    dialog = user.dialog(NameDialog)
    parent = dialog.parentWidget()
    user.type(name)
    user.press("Return")
    user.activate(parent)


def click_row(user, title, modifier=Qt.KeyboardModifier.NoModifier):
    QTest.mouseClick(user.chat_list.viewport(), LEFT, modifier, user.row_area(title).center())


def test_without_folders_or_presets_nothing_new_is_shown(user):
    user.exchange("Hello", "Hi")
    user.until(lambda: user.sidebar == ["Today", "Hello"])
    for name in "Preset", "Find in this chat", "Move the selected chats", "Get a reply":
        assert user.all(name) == []


def test_a_chat_is_filed_by_keyboard_and_found_after_a_restart(user, launch):
    file = File("Q3 budget.txt", "figures")
    user.session.conversation.set_draft(Draft("", (file,)))
    user.exchange("Hello", "Hi")
    user.press("Ctrl+Shift+O")
    name_it(user, "<b>R&D")
    user.until(lambda: user.sidebar == ["Folders", "<b>R&D", "Hello"])
    tab_to(user, "Chats")
    user.press("Up")
    user.press("Left")
    assert user.sidebar == ["Folders", "<b>R&D"]
    user.press("F2")
    user.type("Work")
    user.press("Return")
    user.press("Ctrl+N")
    user.quit()
    user = launch()
    assert user.sidebar == ["Folders", "Work"]
    user.press("Ctrl+K")
    user.type("budg")
    user.until(lambda: user.sidebar == ["Hello"])
    user.press("Return")
    assert user.messages == ["Hello", "Hi"]
    user.press("Escape")
    user.press("Ctrl+F")
    user.type("q3")
    assert user.find("Attachment Q3 budget.txt").property("found")
    user.press("Escape")
    user.press("F2")  # opens its folder
    assert user.sidebar == ["Folders", "Work", "Hello"]


def test_several_chats_are_moved_exported_and_deleted_by_keyboard(three_chats, tmp_path):
    user = three_chats
    user.press("Ctrl+]")
    tab_to(user, "Chats")
    user.press("Ctrl+Down")
    user.press("Ctrl+Down")
    user.press("Space")
    user.session.chats.changed.emit()  # as when a reply ends in the background
    user.qtbot.wait(5)
    assert ("2 chats selected" in user.text(), user.messages) == (True, ["A"])
    tab_to(user, "Move the selected chats")
    user.press("Space")
    name_it(user, "Work")
    user.until(lambda: user.sidebar == ["Folders", "Work", "A", "C", "Today", "B"])
    tab_to(user, "Export the selected chats")
    user.press("Space")
    pick(user, "Export as JSON…")
    dialog = user.dialog(QFileDialog)
    QApplication.focusWidget().setText(str(tmp_path / "two.json"))
    dialog.accept()
    user.activate(user.window)
    user.until(lambda: "Exported 2 chats" in user.banners)
    exported = json.loads((tmp_path / "two.json").read_text())["chats"]
    assert [(chat["title"], chat["folder"]) for chat in exported] == [("A", "Work"), ("C", "Work")]
    tab_to(user, "Delete the selected chats")
    user.press("Space")
    user.until(lambda: user.sidebar == ["Folders", "Work", "No chats yet", "Today", "B"])
    assert "selected" not in user.text()
    user.press("Ctrl+Shift+T")
    user.until(lambda: user.sidebar == ["Folders", "Work", "A", "C", "Today", "B"])


def test_chats_are_selected_and_dragged_by_mouse_and_a_folder_is_deleted(three_chats):
    user, viewport = three_chats, three_chats.chat_list.viewport()
    user.press("Ctrl+Shift+N")
    name_it(user, "Work")
    user.row_area("Work")
    click_row(user, "A")
    click_row(user, "C", Qt.KeyboardModifier.ShiftModifier)
    click_row(user, "B", Qt.KeyboardModifier.ControlModifier)
    target = user.row_area("Work").center()
    QTest.mousePress(viewport, LEFT, pos=user.row_area("C").center())
    QTest.mouseMove(viewport, target)
    QTest.mouseRelease(viewport, LEFT, pos=target)
    filed = ["Folders", "Work", "A", "C", "Today", "B"]
    user.until(lambda: user.sidebar == filed)
    assert user.messages == ["A"]
    user.click_row_button("Work")
    pick(user, "Delete Folder")
    user.until(lambda: user.sidebar == ["Today", "A", "B", "C"])
    user.click("Undo")
    user.until(lambda: user.sidebar == filed)


def test_select_all_takes_the_chats_that_were_not_listed_yet(three_chats):
    user = three_chats
    for _ in range(210):
        user.session.store.create_chat()
    user.session.chats.changed.emit()
    user.until(lambda: "A" not in user.sidebar)
    user.chat_list.setFocus()
    user.press("Ctrl+A")
    assert "213 chats selected" in user.text()
    user.press("Escape")
    assert "selected" not in user.text()


def test_a_preset_is_made_by_keyboard_and_begins_new_chats(user, launch):
    user.press("Ctrl+Shift+P")
    settings = user.dialog()
    tab_to(user, "New preset…")
    user.press("Space")
    name_it(user, "Terse")
    user.until(lambda: name_of(QApplication.focusWidget()) == "System prompt")
    user.type("Be brief.")
    for name, value in ("Longest reply", "64"), ("Temperature", "0.3"):
        tab_to(user, name)
        user.type(value)
    tab_to(user, "Use for new chats", "Shift+Tab")
    user.press("Space")
    user.click("Delete preset", settings)
    user.click("Undo", settings)
    user.quit()
    user = launch()
    user.wait_for_model()
    assert user.find("Preset").accessibleDescription() == "Terse"
    reply = user.ask("Hello")
    assert reply.turns[0] == ("system", "Be brief.")
    assert (reply.job.max_tokens, reply.job.sampling.temperature) == (64, 0.3)
    user.finish(reply, "Hi")
    (preset,) = user.session.presets.all
    user.session.presets.set_options(preset.id, ChatOptions("Be briefer."))
    assert user.find("Preset").accessibleDescription() == "Terse (changed)"
    assert user.ask("More").turns[0] == ("system", "Be brief.")


def test_a_chats_options_become_a_preset_and_choosing_one_can_be_undone(user):
    user.session.presets.create("Poet", ChatOptions("Rhyme.", max_tokens=0))
    user.press("Ctrl+I")
    options = user.dialog()
    user.enter("System prompt", "Mine.", options)
    user.click("Save as preset…", options)
    naming = user.dialog(NameDialog)
    user.type("Poet")
    user.press("Return")
    assert "called “Poet” already" in user.text(naming)
    assert "Saved as" not in user.text(options)
    name_it(user, " 2")
    assert "Saved as the preset “Poet 2”." in user.text(options)
    user.enter("System prompt", "Mine, changed.", options)
    assert "Saved as" not in user.text(options)
    user.enter("System prompt", "Mine.", options)
    user.click("Done", options)
    user.activate(user.window)
    picker, conversation = user.find("Preset"), user.session.conversation
    assert picker.accessibleDescription() == "Poet 2"
    conversation.set_options(ChatOptions("By hand."))
    user.press("Ctrl+Shift+P")
    pick(user, "Poet")
    user.session.presets.set_options(user.session.presets.all[0].id, ChatOptions("Scan."))
    assert (picker.accessibleDescription(), conversation.options.system_prompt) == ("Poet", "Scan.")
    user.click("Undo")
    assert user.ask("Hello").turns[0] == ("system", "By hand.")


def test_a_message_is_deleted_with_undo_and_a_chat_is_branched(user):
    user.exchange("One", "1")
    user.exchange("Two", "2")
    tab_to(user, "More actions", "Shift+Tab")
    user.press("Space")
    pick(user, "Delete Message")
    assert user.messages == ["One", "1", "Two"]
    user.find("Get a reply")
    user.press("Ctrl+Shift+T")
    assert user.messages == ["One", "1", "Two", "2"]
    user.all("More actions")[2].click()
    pick(user, "Delete Message")
    assert user.messages == ["One", "1", "2"]
    user.all("More actions")[1].click()
    pick(user, "Branch into a New Chat")
    user.until(lambda: user.sidebar == ["Today", "Branch: One", "One"])
    assert QApplication.focusWidget() is user.editor
    assert user.ask("Three").turns == [("user", "One"), ("assistant", "1"), ("user", "Three")]


def test_an_edited_reply_is_labelled_and_continued(user):
    user.exchange("Count", "<think>Hm</think>One")
    tab_to(user, "Edit message", "Shift+Tab")
    user.press("Space")
    user.type(", two")
    user.press("Return")
    assert "Edited  ·  Alpha" in user.text()
    tab_to(user, "Continue", "Shift+Tab")
    user.press("Space")
    reply = user.worker.replies[-1]
    assert reply.job.prompt.continue_last
    user.finish(reply, ", three")
    assert user.messages == ["Count", "<think>Hm</think>One, two, three"]
    assert ("Edited" in user.text(), user.all("Continue")) == (True, [])


def test_find_steps_through_the_open_chat(user):
    user.exchange("A fox?", "<think>A FOX.</think>Yes.")
    user.exchange("Go on", "Words.\n\n" * 80 + "The fox (c++).")
    user.press("Ctrl+F")
    user.type("fox")
    assert "3 of 3" in user.text()
    user.press("Return")
    assert "1 of 3" in user.text()
    assert not user.all("Your message")[0].visibleRegion().isEmpty()
    user.press("Ctrl+G")
    assert len(user.all("Reasoning")) == 2  # the fold, and now its text
    user.press("Shift+Return")
    assert "1 of 3" in user.text()
    for query, said in (" (c++", "1 of 1"), ("think", "No matches"):
        user.find("Find in this chat").setText(query)
        assert said in user.text()
    user.press("Escape")
    assert (user.all("Find in this chat"), QApplication.focusWidget()) == ([], user.editor)


@pytest.mark.parametrize("renamed", [False, True])
def test_the_model_names_a_chat_once_it_is_idle_but_never_over_the_user(user, renamed, monkeypatch):
    monkeypatch.setattr(titles, "AFTER_WORK_MS", 0)
    reply = user.ask("Hi! My bread is always dense. Please explain how yeast works.")
    reply.say("It ")
    user.row_area("How yeast works")
    assert user.worker.of(jobs.Task) == []
    user.finish(reply, "ferments.")
    (task,) = user.until(lambda: user.worker.of(jobs.Task))
    if renamed:  # to the very same words
        user.press("F2")
        user.press("Return")
        user.until(lambda: QApplication.focusWidget() is user.editor)
    user.worker.post(events.Done(user.worker.jobs.index(task) + 1, "Dense bread"))
    user.qtbot.wait(60)
    user.until(lambda: user.sidebar[1] == ("How yeast works" if renamed else "Dense bread"))
