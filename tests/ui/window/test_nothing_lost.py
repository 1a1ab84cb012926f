"""What was typed or chosen survives a visit to another chat, a restart and a kill."""

import shutil
import threading

import pytest
from PySide6.QtWidgets import QApplication, QFileDialog

from app.chats.store import ChatStore
from app.settings import SettingsFile
from app.ui.attachments import tray


@pytest.fixture(params=["switch", "restart", "kill"])
def come_back(request, launch, home, tmp_path, monkeypatch):
    """Takes the user, and a test of whether the disk has caught up. Gives the user who is back."""

    def leave_and_return(user, is_saved):
        if request.param == "switch":
            chat = user.session.conversation.chat
            user.open_chat("Other")
            assert user.messages[0] == "Other"
            user.open_chat(user.session.store.chat(chat).title) if chat else user.press("Ctrl+N")
            return user
        if request.param == "kill":  # the files as they are, with nothing closed or flushed
            with ChatStore(pytest.fail) as store:
                user.until(lambda: is_saved(store))
            chat = user.session.conversation.chat
            user.until(lambda: SettingsFile().load(pytest.fail).open_chat == chat)
            shutil.copytree(home, tmp_path / "killed", ignore=shutil.ignore_patterns("cache"))
            monkeypatch.setenv("KFLASH_CHAT_HOME", str(tmp_path / "killed"))
        user.quit()
        again = launch()
        again.wait_for_model()
        return again

    return leave_and_return


@pytest.fixture
def user(user):
    user.exchange("Other", "chat")
    user.until(lambda: (SettingsFile().load(pytest.fail) or user).__dict__.get("model"))
    user.press("Ctrl+N")
    return user


def choose_file(user, path):
    dialog = user.dialog(QFileDialog)
    QApplication.focusWidget().setText(str(path))
    dialog.accept()
    user.activate(user.window)


def test_an_edit_and_its_files(user, come_back, tmp_path):
    (tmp_path / "old.txt").write_text("old")
    (tmp_path / "new.txt").write_text("new")
    user.press("Ctrl+O")
    choose_file(user, tmp_path / "old.txt")
    user.find("Attachment old.txt")
    user.until(lambda: user.session.conversation.draft.attachments)
    user.exchange("Hello", "Hi")
    user.press("Up")
    user.click("Remove old.txt")
    user.press("Ctrl+O")
    choose_file(user, tmp_path / "new.txt")
    user.until(lambda: "Reading" not in user.text() and user.all("Remove new.txt"))
    user.find("Edited message").setFocus()
    user.type(" there")
    user = come_back(user, lambda store: "there" in str(store.edits(store.chats()[0].id)))
    assert user.session.conversation.draft.attachments == ()
    user.find("Edited message").setFocus()
    user.press("Return")
    (sent,) = user.worker.replies[-1].job.prompt.messages
    assert (sent.text, [file.text for file in sent.attachments]) == ("Hello there", ["new"])
    user.finish(user.worker.replies[-1], "Hi again")
    user.click("Previous version")
    assert (user.messages, user.all("Edited message")) == (["Hello", "Hi"], [])


def test_a_new_chats_system_prompt(user, come_back):
    user.type("Bonjour")
    user.press("Ctrl+I")
    dialog = user.dialog()
    user.find("System prompt", dialog).setFocus()
    user.type("Be brief.")
    assert user.session.conversation.options.system_prompt == "Be brief."  # before it is closed
    dialog.reject()
    user.activate(user.window)
    user = come_back(user, lambda store: store.new_chat_options())
    reply = user.ask("!")
    assert reply.turns == [("system", "Be brief."), ("user", "Bonjour!")]
    user.finish(reply, "Salut")
    user.press("Ctrl+N")
    assert user.ask("Next").turns == [("user", "Next")]


def test_looking_at_a_hit_does_not_change_the_branch(user, come_back):
    user.exchange("Animals", "A fox")
    for answer in "A cat", "A dog":
        user.press("Ctrl+R")
        user.finish(user.worker.replies[-1], answer)
    user.press("Ctrl+K")
    user.type("fox")
    user.until(lambda: user.sidebar == ["Animals"])
    user.press("Return")
    assert user.messages == ["Animals", "A fox"]
    assert "another version" in user.banners
    user.press("Escape")
    user = come_back(user, lambda store: True)
    assert (user.messages, user.banners) == (["Animals", "A dog"], "")


def test_writing_under_a_hit_chooses_its_branch(user):
    user.exchange("Animals", "A fox")
    user.press("Ctrl+R")
    user.finish(user.worker.replies[-1], "A cat")
    user.press("Ctrl+K")
    user.type("fox")
    user.until(lambda: user.sidebar == ["Animals"])
    user.press("Return")
    user.click("Back to yours")
    assert user.messages == ["Animals", "A cat"]
    user.press("Return")
    user.exchange("More", "A vixen")
    assert (user.messages, user.banners) == (["Animals", "A fox", "More", "A vixen"], "")


def test_an_edit_cancelled_by_mistake_can_be_had_back(user):
    user.exchange("Hello", "Hi")
    user.press("Up")
    user.type(" there")
    user.press("Escape")
    assert user.all("Edited message") == []
    user.click("Undo")
    assert user.find("Edited message").toPlainText() == "Hello there"
    user.chat_list.setFocus()
    user.press("Down")
    assert QApplication.focusWidget() is user.chat_list  # the editor that went did not take it


def test_a_file_that_is_still_being_read_joins_the_edit_that_was_left(user, tmp_path, monkeypatch):
    go, read = threading.Event(), tray.read_attachment
    monkeypatch.setattr(tray, "read_attachment", lambda *given: go.wait(60) and read(*given))
    (tmp_path / "slow.txt").write_text("slow")
    user.exchange("Hello", "Hi")
    user.press("Up")
    user.click("Attach files to this message")
    choose_file(user, tmp_path / "slow.txt")
    user.open_chat("Other")
    user.qtbot.wait(1)
    user.open_chat("Hello")
    go.set()
    user.find("Remove slow.txt")
    assert user.session.conversation.draft.attachments == ()


def test_a_deleted_chat_is_not_reopened(user, launch):
    user.open_chat("Other")
    user.session.store.delete(user.session.conversation.chat)
    user.quit()
    again = launch()
    assert (again.messages, again.banners) == ([], "")
    assert "What’s on your mind?" in again.text()
