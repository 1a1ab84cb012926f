"""The window's commands, with their shortcuts and their places in the menu bar."""

import sys
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QMenuBar

from app.i18n import _

Key = QKeySequence.StandardKey
Role = QAction.MenuRole

ON_MAC = sys.platform == "darwin"


class Actions(QObject):
    """Ctrl is ⌘ on a Mac."""

    def __init__(self, window: QObject) -> None:
        super().__init__(window)
        new = self._action
        self.new_chat = new(_("&New Chat"), "Ctrl+N")
        self.new_folder = new(_("New &Folder…"), "Ctrl+Shift+N")
        self.attach = new(_("&Attach Files…"), "Ctrl+O")
        self.import_files = new(_("&Import Chats…"))
        self.import_folder = new(_("Import from &LM Studio or a Folder…"))
        self.export_all_markdown = new(_("As &Markdown…"))
        self.export_all_json = new(_("As &JSON…"))
        self.settings = new(_("&Settings…"), "Ctrl+,", role=Role.PreferencesRole)
        self.close = new(_("&Close Window"), "Ctrl+W")
        self.quit = new(_("&Quit"), "Ctrl+Q", role=Role.QuitRole)
        for action in self.close, self.quit:  # also while the settings or the library are in front
            action.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
        self.find = new(_("&Find in This Chat"), "Ctrl+F")
        self.find_next = new(_("Find &Next"), "Ctrl+G")
        self.find_previous = new(_("Find Pre&vious"), "Ctrl+Shift+G")
        self.search = new(_("&Search Chats"), "Ctrl+K", "Ctrl+Shift+F")
        self.undo_delete = new(_("Restore What Was &Deleted"), "Ctrl+Shift+T")
        self.write = new(_("&Write a Message"), "Ctrl+L")
        self.stop = new(_("&Stop"), "Ctrl+.")
        self.regenerate = new(_("&Regenerate"), "Ctrl+R")
        self.chat_options = new(_("Chat &Options…"), "Ctrl+I")
        self.choose_preset = new(_("&Choose a Preset…"), "Ctrl+Shift+P")
        self.edit_presets = new(_("&Edit Presets…"))
        self.rename = new(_("Re&name"), "F2")
        self.pin = new(_("&Pin"), checkable=True)
        self.move = new(_("Move to &Folder…"), "Ctrl+Shift+O")
        self.export_markdown = new(_("Export as &Markdown…"), "Ctrl+Shift+E")
        self.export_json = new(_("Export as &JSON…"))
        self.delete = new(_("&Delete"), "Ctrl+Shift+Backspace")
        self.previous_chat = new(_("Pre&vious Chat"), "Ctrl+[", "Ctrl+PgUp")
        self.next_chat = new(_("Ne&xt Chat"), "Ctrl+]", "Ctrl+PgDown")
        self.switch_model = new(_("&Switch Model…"), "Ctrl+Shift+M")
        self.library = new(_("Model &Library…"), "Ctrl+Shift+L")
        self.unload = new(_("&Unload Model"))
        self.kflash = new(_("Use &KFlash"), "Ctrl+Shift+K", checkable=True)
        self.compare = new(_("&Compare On and Off…"))
        self.sidebar = new(_("&Chats"), "Ctrl+B", checkable=True)
        self.panel = new(_("KFlash &Panel"), "Ctrl+J", checkable=True)
        self.tint = new(_("&Tint Drafted Text"), checkable=True)
        self.zoom_in = new(_("Zoom &In"), "Ctrl++", "Ctrl+=")
        self.zoom_out = new(_("Zoom &Out"), "Ctrl+-")
        self.zoom_reset = new(_("&Actual Size"), "Ctrl+0")
        self.minimize = new(_("&Minimize"), "Ctrl+M")  # these three are in a Mac's Window menu
        self.maximize = new(_("&Zoom"))
        self.show_window = new(_("&KFlash Chat"), "Ctrl+1")
        self.doctor = new(_("&Doctor Report…"))
        self.show_log = new(_("Show the &Log Folder"))
        self.about = new(_("&About KFlash Chat"), role=Role.AboutRole)

    def fill(self, bar: QMenuBar) -> None:
        file = _fill(bar.addMenu(_("&File")), [self.new_chat, self.new_folder, self.attach])
        _fill(file, [self.import_files, self.import_folder])
        _fill(
            file.addMenu(_("&Export All Chats")), [self.export_all_markdown, self.export_all_json]
        )
        _fill(file, [self.settings], [self.close, self.quit])
        text = self._text_action
        history = [text(_("&Undo"), Key.Undo), text(_("&Redo"), Key.Redo)]
        # On a Mac, this role is what lets them work in a native file dialog too.
        native = partial(text, role=Role.TextHeuristicRole)
        clipboard = [native(_("Cu&t"), Key.Cut), native(_("&Copy"), Key.Copy)]
        clipboard += [native(_("&Paste"), Key.Paste), native(_("Select &All"), Key.SelectAll)]
        finding = [self.find, self.find_next, self.find_previous, self.search]
        _fill(bar.addMenu(_("&Edit")), [*history, self.undo_delete], clipboard, finding)
        _fill(
            bar.addMenu(_("&Chat")),
            [self.write, self.stop, self.regenerate],
            [self.chat_options, self.choose_preset, self.edit_presets],
            [self.rename, self.pin, self.move],
            [self.export_markdown, self.export_json, self.delete],
            [self.previous_chat, self.next_chat],
        )
        _fill(
            bar.addMenu(_("&Model")),
            [self.switch_model, self.library, self.unload],
            [self.kflash, self.compare],
        )
        _fill(
            bar.addMenu(_("&View")),
            [self.sidebar, self.panel, self.tint],
            [self.zoom_in, self.zoom_out, self.zoom_reset],
        )
        if ON_MAC:
            _fill(bar.addMenu(_("&Window")), [self.minimize, self.maximize], [self.show_window])
        _fill(bar.addMenu(_("&Help")), [self.doctor, self.show_log], [self.about])

    def _action(
        self, text: str, *keys: str | Key, checkable: bool = False, role: Role = Role.NoRole
    ) -> QAction:
        action = QAction(text, self, checkable=checkable, menuRole=role)
        action.setShortcuts([QKeySequence(key) for key in keys])
        return action

    def _text_action(self, text: str, key: Key, role: Role = Role.NoRole) -> QAction:
        action = self._action(text, key, role=role)
        action.triggered.connect(partial(_press, key))
        return action


def _press(key: Key, _checked: bool = False) -> None:
    """Hands the key to the focused widget directly: a sent event would be a shortcut again."""
    if widget := QApplication.focusWidget():
        keys = QKeySequence(key)[0]  # type: ignore[index]
        widget.event(QKeyEvent(QEvent.Type.KeyPress, keys.key(), keys.keyboardModifiers()))


def _fill(menu: QMenu, *groups: list[QAction]) -> QMenu:
    for group in groups:
        if not menu.isEmpty():
            menu.addSeparator()
        menu.addActions(group)
    return menu
