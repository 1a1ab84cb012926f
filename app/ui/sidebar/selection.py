"""What can be done to several chats at once: the bar under the list, and its menu of folders."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QPoint, Signal
from PySide6.QtWidgets import QFrame, QMenu, QWidget

from app.chats.titles import shortened
from app.i18n import _, ngettext
from app.ui.controls import STRETCH, ElidedLabel, IconButton, column, menu_text, row, styled
from app.ui.dialogs import NameDialog
from app.ui.state.chats import Chats
from app.ui.theme import Themes


def ask_for_folder(control: Chats, parent: QWidget, chats: Sequence[int] = ()) -> None:
    """Makes a folder, with these chats in it."""
    NameDialog(_("New folder"), partial(control.create_folder, chats=chats), parent).open()


def add_folders(menu: QMenu, control: Chats, chats: Sequence[int], parent: QWidget) -> None:
    """Fills a menu with the places to which these chats can be moved."""
    present = control.folders_of(chats).keys()
    for folder in control.folders():
        move = partial(control.move, chats, folder.id)
        action = menu.addAction(menu_text(shortened(folder.name)), move)
        action.setCheckable(True)
        action.setChecked(present == {folder.id})
    menu.addSeparator()
    if present - {None}:
        menu.addAction(_("No Folder"), partial(control.move, chats, None))
    menu.addAction(_("New Folder…"), partial(ask_for_folder, control, parent, chats))


class SelectionBar(QFrame):
    """Hidden unless several chats are selected."""

    move_requested = Signal(QPoint)  # where a menu can open
    export_requested = Signal(QPoint)
    delete_requested = Signal()
    cleared = Signal()

    def __init__(self, themes: Themes) -> None:
        super().__init__()
        styled(self, "card")
        self._count = ElidedLabel(kind="strong")
        self._move = IconButton(themes, "folder", _("Move the selected chats"))
        self._export = IconButton(themes, "export", _("Export the selected chats"))
        delete = IconButton(themes, "trash", _("Delete the selected chats"))
        clear = IconButton(themes, "close", _("Clear the selection"), size=14)
        self._move.clicked.connect(self._ask_to_move)
        self._export.clicked.connect(self._ask_to_export)
        delete.clicked.connect(self.delete_requested)
        clear.clicked.connect(self.cleared)
        above = row(6, self._count, STRETCH, clear, spacing=0)
        below = row(self._move, self._export, delete, STRETCH, spacing=4)
        self.setLayout(column(above, below, spacing=0, margins=6))
        self.hide()

    def show_count(self, count: int) -> None:
        text = ngettext("{count:,} chat selected", "{count:,} chats selected", count)
        self._count.setText(text.format(count=count))
        self.setVisible(count > 1)

    def _ask_to_move(self) -> None:
        self.move_requested.emit(self._move.mapToGlobal(self._move.rect().bottomLeft()))

    def _ask_to_export(self) -> None:
        self.export_requested.emit(self._export.mapToGlobal(self._export.rect().bottomLeft()))
