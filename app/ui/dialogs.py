"""Asking for files or a name. No nested event loop runs, so replies and the API go on meanwhile."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QLineEdit, QWidget

from app.chats.limits import TITLE_CHARS
from app.errors import UserError
from app.i18n import _
from app.ui.controls import STRETCH, Label, button, column, row

Paths = Callable[[list[Path]], object]

_last_folder = str(Path.home())  # where the user last chose a file


def choose_files(parent: QWidget, title: str, filters: str, then: Paths) -> None:
    dialog = QFileDialog(parent, title, _last_folder, filters)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    _open(dialog, then)


def choose_folder(parent: QWidget, title: str, then: Paths, start: Path | None = None) -> None:
    dialog = QFileDialog(parent, title, str(start if start and start.is_dir() else Path.home()))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    _open(dialog, then)


def choose_destination(
    parent: QWidget, title: str, name: str, then: Callable[[Path], object]
) -> None:
    suffix = Path(name).suffix
    dialog = QFileDialog(parent, title, _last_folder, f"*{suffix}")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(name)
    _open(dialog, lambda chosen: then(chosen[0]))


def _open(dialog: QFileDialog, then: Paths) -> None:
    def take(names: list[str]) -> None:
        global _last_folder
        _last_folder = str(Path(names[0]).parent)
        then([Path(name) for name in names])

    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    # Qt's Chinese catalogue lacks these two. A system's own dialog ignores them.
    dialog.setLabelText(QFileDialog.DialogLabel.LookIn, _("&Look in:"))
    dialog.setLabelText(QFileDialog.DialogLabel.FileType, _("Files of &type:"))
    dialog.filesSelected.connect(take)
    dialog.open()


class NameDialog(QDialog):
    """Asks for a new thing's name. If `create` raises UserError, it stays open and says why."""

    def __init__(self, title: str, create: Callable[[str], object], parent: QWidget) -> None:
        super().__init__(parent.window())
        self._create = create
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._name = QLineEdit(placeholderText=_("Name"), maxLength=TITLE_CHARS)
        self._name.setAccessibleName(_("Name"))
        self._name.setMinimumWidth(300)
        self._problem = Label(kind="danger", wrap=True)
        self._problem.hide()
        done = button(_("Create"), self._submit, "primary")
        done.setDefault(True)
        buttons = row(STRETCH, button(_("Cancel"), self.reject), done)
        heading = Label(title, "title")
        self.setLayout(column(heading, self._name, self._problem, buttons, spacing=12, margins=20))

    def _submit(self) -> None:
        try:
            self._create(self._name.text())
        except UserError as error:
            self._problem.setText(str(error))
            self._problem.show()
            self._name.setAccessibleDescription(str(error))
            self._name.setFocus()
        else:
            self.accept()
