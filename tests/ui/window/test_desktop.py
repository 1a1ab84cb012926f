"""Closing and quitting, on Linux and with a Mac's conventions switched on."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QMessageBox

from app.ui import actions
from app.ui.shell.desktop import Desktop
from tests.models.conftest import hub  # noqa: F401
from tests.models.folders import model_files


@pytest.fixture(params=[False, True], ids=["linux", "mac"])
def user(request, monkeypatch, make_model, launch):
    """`user.ended` is not empty once the app would have exited."""
    monkeypatch.setattr(actions, "ON_MAC", request.param)
    user = launch(make_model("Alpha"))
    user.wait_for_model()
    desktop = Desktop(user.window, user.session.bridge, user.session.library.downloads)
    user.ended = []
    desktop.ended.connect(lambda: user.ended.append(True))
    yield user
    desktop.quit_now()


on_linux = pytest.mark.parametrize("user", [False], indirect=True)
on_a_mac = pytest.mark.parametrize("user", [True], indirect=True)


def start_a_reply(user):
    reply = user.ask("Hello")
    reply.say("Hi")
    user.until(lambda: user.messages[-1] == "Hi")
    return reply


def test_quitting_asks_only_while_a_reply_is_being_written(user):
    reply = start_a_reply(user)
    user.choose("Quit")
    assert "A reply is being written" in user.text(user.dialog(QMessageBox))
    user.press("Escape")
    assert (user.ended, user.window.isVisible(), reply.over) == ([], True, False)
    user.finish(reply, "!")
    user.choose("Quit")
    assert user.ended and not user.window.isVisible()


@on_linux
def test_closing_the_window_asks_while_a_model_downloads(user, hub):  # noqa: F811
    hub.repos["maker/model"] = model_files(weight_bytes=300_000)
    hub.bytes_left, hub.stall = 1000, True
    user.session.library.download("maker/model")
    user.window.close()
    question = user.dialog(QMessageBox)
    assert "being downloaded" in user.text(question) and not user.ended
    user.click("Quit", question)
    assert user.ended and not user.window.isVisible()
    user.session.library.close()  # while the hub is still there


@on_a_mac
def test_on_a_mac_closing_leaves_the_reply_running_and_the_dock_brings_the_window_back(user):
    reply = start_a_reply(user)
    user.press("Ctrl+W")
    assert (user.window.isVisible(), user.ended, reply.over) == (False, [], False)
    reply.say(" there")
    QApplication.instance().applicationStateChanged.emit(Qt.ApplicationState.ApplicationActive)
    assert user.window.isVisible()
    user.until(lambda: user.messages[-1] == "Hi there")
    user.window.close()
    user.choose("Quit")
    user.click("Quit", user.dialog(QMessageBox))
    assert user.ended


@on_a_mac
def test_a_mac_has_a_window_menu_and_edit_commands_for_native_dialogs(user):
    user.press("Ctrl+M")
    assert user.window.isMinimized()
    user.choose("KFlash Chat")
    assert not user.window.isMinimized()
    native = QAction.MenuRole.TextHeuristicRole
    texts = [each.iconText() for each in user.window.menu.children() if each.menuRole() == native]
    assert texts == ["Cut", "Copy", "Paste", "Select All"]
