"""A button that copies, and shows that it did."""

from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from app.i18n import _
from app.ui.controls import IconButton
from app.ui.theme import Themes

ICON_SIZE = 16
CONFIRMATION_MS = 1500


class CopyButton(IconButton):
    def __init__(
        self, themes: Themes, label: str, text: Callable[[], str], parent: QWidget
    ) -> None:
        super().__init__(themes, "copy", label, size=ICON_SIZE)
        self._label, self._text = label, text
        self.setParent(parent)
        self.resize(self.minimumSize())
        self.clicked.connect(self._copy)

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self._text())
        self.set_icon("check", _("Copied"))
        QTimer.singleShot(CONFIRMATION_MS, self, self._reset)

    def _reset(self) -> None:
        self.set_icon("copy", self._label)
