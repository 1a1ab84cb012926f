"""The window's commands, with their shortcuts and their places in the menu bar."""

from functools import partial

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QMenuBar

Key = QKeySequence.StandardKey
Role = QAction.MenuRole

_TEXT_COMMANDS = (
    ("&Undo", Key.Undo),
    ("&Redo", Key.Redo),
    ("Cu&t", Key.Cut),
    ("&Copy", Key.Copy),
    ("&Paste", Key.Paste),
    ("Select &All", Key.SelectAll),
)


class Actions(QObject):
    """Ctrl is ⌘ on a Mac."""

    def __init__(self, window: QObject) -> None:
        super().__init__(window)
        new = self._action
        self.new_chat = new("&New Chat", "Ctrl+N")
        self.attach = new("&Attach Files…", "Ctrl+O")
        self.import_files = new("&Import Chats…")
        self.import_folder = new("Import from &LM Studio or a Folder…")
        self.export_all_markdown = new("As &Markdown…")
        self.export_all_json = new("As &JSON…")
        self.settings = new("&Settings…", "Ctrl+,", role=Role.PreferencesRole)
        self.close = new("&Close Window", "Ctrl+W")
        self.quit = new("&Quit", "Ctrl+Q", role=Role.QuitRole)
        self.search = new("&Search Chats", "Ctrl+F", "Ctrl+K")
        self.undo_delete = new("Restore &Deleted Chat", "Ctrl+Shift+T")
        self.write = new("&Write a Message", "Ctrl+L")
        self.stop = new("&Stop", "Ctrl+.")
        self.regenerate = new("&Regenerate", "Ctrl+R")
        self.chat_options = new("Chat &Options…", "Ctrl+I")
        self.rename = new("Re&name", "F2")
        self.pin = new("&Pin", checkable=True)
        self.export_markdown = new("Export as &Markdown…", "Ctrl+Shift+E")
        self.export_json = new("Export as &JSON…")
        self.delete = new("&Delete", "Ctrl+Shift+Backspace")
        self.previous_chat = new("Pre&vious Chat", "Ctrl+[", "Ctrl+PgUp")
        self.next_chat = new("Ne&xt Chat", "Ctrl+]", "Ctrl+PgDown")
        self.switch_model = new("&Switch Model…", "Ctrl+Shift+M")
        self.library = new("Model &Library…", "Ctrl+Shift+L")
        self.unload = new("&Unload Model")
        self.kflash = new("Use &KFlash", "Ctrl+Shift+K", checkable=True)
        self.compare = new("&Compare On and Off…")
        self.sidebar = new("&Chats", "Ctrl+B", checkable=True)
        self.panel = new("KFlash &Panel", "Ctrl+J", checkable=True)
        self.tint = new("&Tint Drafted Text", checkable=True)
        self.zoom_in = new("Zoom &In", "Ctrl++", "Ctrl+=")
        self.zoom_out = new("Zoom &Out", "Ctrl+-")
        self.zoom_reset = new("&Actual Size", "Ctrl+0")
        self.doctor = new("&Doctor Report…")
        self.show_log = new("Show the &Log Folder")
        self.about = new("&About KFlash Chat", role=Role.AboutRole)

    def fill(self, bar: QMenuBar) -> None:
        file = _fill(bar.addMenu("&File"), [self.new_chat, self.attach])
        _fill(file, [self.import_files, self.import_folder])
        _fill(file.addMenu("&Export All Chats"), [self.export_all_markdown, self.export_all_json])
        _fill(file, [self.settings], [self.close, self.quit])
        text = [self._text_action(*command) for command in _TEXT_COMMANDS]
        _fill(bar.addMenu("&Edit"), text[:2], text[2:], [self.search, self.undo_delete])
        _fill(
            bar.addMenu("&Chat"),
            [self.write, self.stop, self.regenerate, self.chat_options],
            [self.rename, self.pin, self.export_markdown, self.export_json, self.delete],
            [self.previous_chat, self.next_chat],
        )
        _fill(
            bar.addMenu("&Model"),
            [self.switch_model, self.library, self.unload],
            [self.kflash, self.compare],
        )
        _fill(
            bar.addMenu("&View"),
            [self.sidebar, self.panel, self.tint],
            [self.zoom_in, self.zoom_out, self.zoom_reset],
        )
        _fill(bar.addMenu("&Help"), [self.doctor, self.show_log], [self.about])

    def _action(
        self, text: str, *keys: str | Key, checkable: bool = False, role: Role = Role.NoRole
    ) -> QAction:
        action = QAction(text, self, checkable=checkable, menuRole=role)
        action.setShortcuts([QKeySequence(key) for key in keys])
        return action

    def _text_action(self, text: str, key: Key) -> QAction:
        action = self._action(text, key)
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
