import json

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog

from app import __version__
from tests.ui.window.user import name_of


def give_file(user, path):
    dialog = user.dialog(QFileDialog)
    user.press("Ctrl+A")
    user.type(str(path))
    dialog.accept()
    user.activate(user.window)


def tab_stops(window):
    stops = []
    for _ in range(80):
        QTest.keyClick(window.focusWidget(), Qt.Key.Key_Tab)
        stops.append(QApplication.focusWidget())
    return set(stops[40:])  # by now a loop that leaves controls out has caught the focus


def assert_accessible(window):
    stops = tab_stops(window)
    assert [widget for widget in stops if not name_of(widget)] == []
    for button in window.findChildren(QAbstractButton):
        plain = button.parent().inherits("QLineEdit") or button.autoExclusive() or button.group()
        if button.isVisible() and button.isEnabled() and button.window() is window and not plain:
            assert button in stops, name_of(button)


def test_every_control_has_a_name_and_is_reached_by_tab(user):
    assert_accessible(user.window)
    user.exchange("Hello", "Hi")
    assert_accessible(user.window)
    user.choose("Settings")
    dialog = user.dialog()
    for page in "KFlash", "Replies", "Presets", "Tools", "Appearance", "Network", "Local API":
        user.click(page, dialog)
        assert_accessible(dialog)
    user.press("Ctrl+W")
    assert (dialog.isVisible(), user.window.isVisible()) == (False, True)


def test_no_two_commands_share_a_shortcut(user):
    keys = [key.toString() for action in user.window.menu.children() for key in action.shortcuts()]
    assert len(keys) == len(set(keys))


def test_the_edit_menu_acts_on_the_focused_field(user):
    user.type("twice")
    for command in "Select All", "Cut", "Paste", "Paste":
        user.choose(command)
    assert user.editor.toPlainText() == "twicetwice"


def test_the_panel_floats_and_hides_and_the_layout_is_kept(user, launch):
    user.click("Float the panel")
    assert user.panel.window() is not user.window
    user.click("Dock the panel")
    assert user.panel.window() is user.window
    user.click("Show or hide the KFlash panel")
    assert not user.panel.isVisible()
    user.quit()
    again = launch()
    assert not again.panel.isVisible()
    again.press("Ctrl+J")
    assert again.panel.isVisible()
    again.press("Ctrl+B")
    assert not again.chat_list.isVisible()


def test_the_chats_keep_their_width_when_the_panel_gives_way(user):
    usual = user.window.sidebar.width()
    user.press("Ctrl+B")
    user.press("Ctrl+B")
    user.window.resize(800, 700)
    QApplication.processEvents()
    assert (user.panel.isVisible(), user.window.sidebar.width()) == (False, usual)


def test_every_problem_of_an_import_can_be_read(user, tmp_path):
    files = [tmp_path / f"cut-{number}.json" for number in range(7)]
    for file in files:
        file.write_text("[{")
    user.session.transfer.import_files(files)
    user.until(lambda: "2 more problems" in user.banners)
    user.click("Show all")
    report = user.find("Report", user.dialog()).toPlainText()
    assert all(file.name in report for file in files)


def test_a_narrow_window_gives_way_and_gets_its_sides_back(user, launch):
    def sides():
        QApplication.processEvents()
        assert user.window.layout().minimumSize().width() <= user.window.width()
        return user.chat_list.isVisible(), user.panel.isVisible()

    user.window.resize(800, 700)
    assert sides() == (False, True) and user.window.size().toTuple() == (800, 700)
    assert user.panel.width() == 379
    user.press("Ctrl+B")
    assert sides() == (True, False)
    user.window.resize(500, 700)
    assert sides() == (False, False)
    user.press("Ctrl+J")
    assert sides() == (False, True)
    user.window.resize(1200, 700)
    assert sides() == (True, True) and user.panel.width() == 420
    user.window.resize(790, 700)
    user.quit()
    user = launch()
    user.window.resize(1200, 700)
    assert sides() == (True, True)


def test_a_floating_panel_comes_back_without_taking_the_focus(user, launch):
    user.click("Float the panel")
    user.quit()
    again = launch()
    assert again.panel.isVisible()
    assert again.panel.window() is not again.window
    again.until(lambda: QApplication.focusWidget() is again.editor)


def test_export_and_import_through_the_menus(user, tmp_path):
    user.exchange("Hello", "Hi")
    user.choose("Export as Markdown")
    give_file(user, tmp_path / "chat.md")
    user.until(lambda: "Exported 1 chat" in user.banners)
    assert "Hi" in (tmp_path / "chat.md").read_text()

    turns = [
        {
            "versions": [
                {"type": "singleStep", "role": "user", "content": [{"type": "text", "text": "Yo"}]}
            ]
        }
    ]
    chat = {"name": "From elsewhere", "createdAt": 1_700_000_000_000, "messages": turns}
    (tmp_path / "1.conversation.json").write_text(json.dumps(chat))
    user.choose("Import Chats")
    give_file(user, tmp_path / "1.conversation.json")
    user.open_chat("From elsewhere")
    assert user.messages == ["Yo"]

    user.choose("Import Chats")
    give_file(user, tmp_path / "chat.md")
    user.until(lambda: "chat.md" in user.banners)


def test_about_and_the_doctor_without_a_model(make_model, launch):
    user = launch()
    user.choose("About")
    about = user.dialog()
    assert __version__ in user.text(about)
    about.close()
    user.choose("Doctor Report")
    user.click("Copy", user.dialog())
    assert "No model is loaded." in QApplication.clipboard().text()


def test_a_long_banner_does_not_widen_the_window(user):
    width = user.window.width()
    user.session.notices.warn("/very" * 300)
    user.find("Dismiss")
    QApplication.processEvents()
    assert user.window.width() == width
