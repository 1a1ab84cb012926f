"""Asking for files without a nested event loop, so that replies and the API go on meanwhile."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from app.i18n import _

Paths = Callable[[list[Path]], object]


def choose_files(parent: QWidget, title: str, filters: str, then: Paths) -> None:
    dialog = QFileDialog(parent, title, "", filters)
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
    dialog = QFileDialog(parent, title, str(Path.home()), f"*{suffix}")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(name)
    _open(dialog, lambda chosen: then(chosen[0]))


def _open(dialog: QFileDialog, then: Paths) -> None:
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    # Qt's Chinese catalogue lacks these two. A system's own dialog ignores them.
    dialog.setLabelText(QFileDialog.DialogLabel.LookIn, _("&Look in:"))
    dialog.setLabelText(QFileDialog.DialogLabel.FileType, _("Files of &type:"))
    dialog.filesSelected.connect(lambda names: then([Path(name) for name in names]))
    dialog.open()
