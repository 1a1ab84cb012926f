"""The window speaks one language throughout, and nothing but the window does."""

import os
import re
import subprocess
import sys
from gettext import NullTranslations

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QDialog,
    QGraphicsScene,
    QMenu,
    QTabBar,
    QWidget,
)

from app import i18n
from app.assistant.config import SavedServers, ServersFile
from app.chats.exchange.exporting import export_to_file
from app.chats.records import ChatOptions, Draft, ServerChoice
from app.i18n import _
from app.messages import File
from app.models import catalogue
from app.settings import Settings, SettingsFile
from app.ui.panel.drawing import Sketch
from app.ui.shell.language import preferred
from app.ui.transcript import cards
from tests.assistant.plain import Plain
from tests.ui.window.test_application import MAIN
from tests.ui.window.test_settings import open_settings
from tests.ui.window.test_tools import answer, calling, next_step, results

HAN = re.compile(r"[\u4e00-\u9fff]")
TEXT_PROPERTIES = (
    "text",
    "title",
    "windowTitle",
    "toolTip",
    "placeholderText",
    "specialValueText",
    "accessibleName",
    "accessibleDescription",
)
LIST_ROLES = Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleDescriptionRole
# The same in every language: names, units, keys, addresses and markup.
UNTRANSLATED = re.compile(
    r"KFlash( Chat)?|Hugging Face|English|Top-[pk]|Min-p|\b[kMG]B\b|\d-bit|\bstock\b|\blookup\b"
    r"|\b(Ctrl|Shift)\b(\+\w+)*|\S*/\S*|<[^>]*>|\{.*\}"
    r"|^notes$|^python3 |^API_KEY="  # the example of a server
)

# The real entry point, up to the first paint.
SPEAKING = """
import os
from PySide6.QtCore import QDate, QLocale
from PySide6.QtWidgets import QApplication, QDialogButtonBox
from app.cli.main import main
from app.ui.state.session import Session

def start(session, *arguments):
    (window,) = (each for each in QApplication.topLevelWidgets() if hasattr(each, "sidebar"))
    box = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
    day = QLocale().toString(QDate(2025, 1, 6), "dddd")
    print(window.sidebar.search.accessibleName(), box.buttons()[0].text(), day, sep="|", flush=True)
    os._exit(0)

Session.start = start
main()
"""


class WideLetters(NullTranslations):
    """Translates into ｗｉｄｅ letters, so that any plain one has bypassed gettext."""

    def gettext(self, message):
        def widen(found):
            return chr(ord(found[0]) + 0xFEE0) if len(found[0]) == 1 else found[0]

        return re.sub(r"\{[^}]*\}|[A-Za-z]", widen, message)

    def ngettext(self, one, many, count):
        return self.gettext(many)


def texts_in(window):
    """Of hidden widgets and closed menus too."""
    for thing in window, *window.findChildren(QWidget), *window.findChildren(QAction):
        is_qts = thing.objectName().startswith(("qt_", "_q_", "Scroll"))
        if not (is_qts or isinstance(thing.parent(), QGraphicsScene)):  # pyqtgraph's unused menu
            yield from (thing.property(name) for name in TEXT_PROPERTIES)
        if isinstance(thing, QTabBar):
            yield from map(thing.tabText, range(thing.count()))
        if isinstance(thing, QAbstractItemView) and (model := thing.model()):
            rows = [model.index(row, 0) for row in range(model.rowCount())]
            yield from (row.data(role) for row in rows for role in LIST_ROLES)


def say(user, text, *attachments):
    before = len(user.worker.replies)
    user.session.conversation.set_draft(Draft(text, attachments))
    user.click(_("Send"))
    return user.until(lambda: user.worker.replies[before:])[0]


def test_no_text_bypasses_gettext(make_model, launch, monkeypatch):
    """What the user and the model write here is Greek, so that only our own text is Latin."""
    monkeypatch.setattr(i18n, "_catalogue", WideLetters())
    seen, draw = set(), Sketch.text
    monkeypatch.setattr(Sketch, "text", lambda *a, **k: seen.add(a[1]) or draw(*a, **k))
    user = launch()

    def look():
        QApplication.processEvents()
        user.window.grab()
        seen.update(text for text in texts_in(user.window) if isinstance(text, str))

    def visit(opener):
        opener()
        dialog = user.dialog()
        look()
        dialog.reject()

    user.until(lambda: _("Welcome to KFlash Chat") in user.text())
    look()
    user.session.model.load(make_model("Άλφα"))
    user.wait_for_model()
    look()
    reply = say(user, "Γεια", File("αρχείο", "κείμενο"))
    look()
    reply.say("<think>", "σκέψη", "</think>", "Καλημέρα")
    look()
    reply.finish("length")
    user.find(_("Continue"))
    look()
    visit(lambda: user.click(_("Attachment {name}").format(name="αρχείο")))
    user.click(_("Edit message"))
    menu = user.window.menu
    menu.find.trigger()
    for action in (
        *(menu.settings, menu.chat_options, menu.library, menu.new_folder),
        *(menu.compare, menu.doctor, menu.about),
    ):
        visit(action.trigger)
    menu.settings.trigger()
    settings = user.dialog()
    user.click(_("Tools"), settings)
    user.click(_("Add server…"), settings)
    for each in user.window.findChildren(QMenu):
        each.aboutToShow.emit()
    look()
    for dialog in user.window.findChildren(QDialog):
        dialog.reject()

    names = "|".join(re.escape(entry.name) for entry in catalogue.entries())
    plain = {text for text in seen if re.search("[A-Za-z]{2}", _without(names, text))}
    assert len(seen) > 300
    assert not plain, f"Put these through `_`, and not at import: {sorted(plain)}"


def _without(names, text):
    return UNTRANSLATED.sub("", re.sub(names, "", text))


@pytest.mark.parametrize(
    ("tags", "language"),
    [
        (["zh-Hans-CN", "zh-CN", "zh"], "zh_CN"),
        (["zh-Hans-US", "en-US"], "zh_CN"),
        (["zh-SG"], "zh_CN"),
        (["en-GB", "zh-Hans-CN"], "en"),
        (["de-DE", "de", "zh-CN"], "zh_CN"),
        (["zh-Hant-TW", "zh-TW", "zh"], None),
        (["C"], None),
    ],
)
def test_the_first_known_language_of_the_system_is_taken(tags, language):
    assert preferred(tags) == language


@pytest.mark.skipif(sys.platform != "linux", reason="a Mac does not take its language from LANG")
@pytest.mark.parametrize(
    ("system", "setting", "shown"),
    [
        ("zh_CN", "system", "搜索对话|取消|星期一"),
        ("en_US", "zh_CN", "搜索对话|取消|星期一"),
        ("zh_CN", "en", "Search chats|Cancel|Monday"),
    ],
)
def test_our_text_qts_text_and_dates_follow_the_system_or_the_setting(system, setting, shown):
    SettingsFile().store(Settings(language=setting))
    assert run_in(system, sys.executable, "-c", SPEAKING).stdout.strip() == shown


def run_in(locale, *command):
    variables = {"LC_ALL": f"{locale}.UTF-8", "LANGUAGE": locale, "PYTHONUTF8": "1"}
    environment = os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_the_setting_is_saved_and_says_when_it_applies(user):
    dialog = open_settings(user, "Appearance")
    user.pick("Language", "简体中文", dialog)
    assert "the next time KFlash Chat opens" in user.text(dialog)
    user.quit()
    assert SettingsFile().load(pytest.fail).language == "zh_CN"


def test_commands_stay_english(tmp_path):
    SettingsFile().store(Settings(language="zh_CN"))
    (empty := tmp_path / "empty.txt").touch()
    result = run_in("zh_CN", *MAIN, "read", str(empty))
    assert "empty.txt is empty" in result.stderr


def test_the_model_and_the_exports_get_english(chinese, make_model, launch, tmp_path, monkeypatch):
    monkeypatch.setattr(cards, "ARMING_MS", 0)
    ServersFile().store(SavedServers((Plain(tmp_path).config,)))
    user = launch(make_model("Alpha"))
    user.wait_for_model()
    user.session.conversation.set_options(ChatOptions(tools=(ServerChoice("plain"),)))
    reply = calling(say(user, "Hello"), "echo", text="no")
    answer(user, "拒绝")
    reply = calling(next_step(user, reply), "die")
    answer(user, "允许一次")
    reply = next_step(user, reply)
    denied, failed = results(reply)
    assert "denied" in denied and "is not working" in failed
    assert not HAN.search(repr(reply.job))
    reply.say("Sorry")
    reply.finish("length")
    user.until(lambda: "已达到长度上限" in user.text())
    for kind in "md", "json":
        export_to_file(user.session.store, kind, file := tmp_path / f"chats.{kind}")
        assert "is not working" in file.read_text() and not HAN.search(file.read_text())
