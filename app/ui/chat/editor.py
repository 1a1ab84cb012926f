"""The field in which a message is typed."""

import math

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit

from app.i18n import _
from app.ui.attachments.tray import can_attach
from app.ui.controls import styled
from app.ui.theme import Themes, ui_font

MOST_LINES = 10


class MessageEditor(QPlainTextEdit):
    """Grows with its text. Enter submits; Shift+Enter breaks the line."""

    submitted = Signal()
    files_given = Signal(QMimeData)  # files or a picture, dropped or pasted
    edit_last_requested = Signal()

    def __init__(self, themes: Themes) -> None:
        super().__init__()
        styled(self, "bare")
        self._themes = themes
        self.setAccessibleName(_("Message"))
        self.setAccessibleDescription(_("Enter sends. Shift+Enter starts a new line."))
        self.setPlaceholderText(_("Send a message"))
        self.setTabChangesFocus(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        themes.changed.connect(self._restyle)
        self._restyle()

    @property
    def text(self) -> str:
        """Exactly as typed: toPlainText would turn no-break spaces into spaces."""
        return self.document().toRawText().replace("\u2029", "\n")

    def set_text(self, text: str) -> None:
        if text != self.text:
            self.setPlainText(text)
            self.moveCursor(QTextCursor.MoveOperation.End)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if self.textCursor().block().layout().preeditAreaText():
                return  # this Enter belongs to the input method
            if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
                self.insertPlainText("\n")
                self.ensureCursorVisible()
            else:
                self.submitted.emit()
        elif event.key() == Qt.Key.Key_Up and self.document().isEmpty():
            self.edit_last_requested.emit()
        else:
            super().keyPressEvent(event)

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return can_attach(source) or super().canInsertFromMimeData(source)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if can_attach(source):
            self.files_given.emit(source)
        else:
            super().insertFromMimeData(source)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _restyle(self) -> None:
        self.setFont(ui_font(self._themes.current.reading_font_size * self._themes.zoom))
        self._fit()

    def _fit(self) -> None:
        lines = self.document().size().height()  # a plain-text layout measures in lines
        shown = max(1, min(lines, MOST_LINES / max(self._themes.zoom, 1) // 1))
        margins = 2 * self.document().documentMargin()
        self.setFixedHeight(math.ceil(shown * (self.fontMetrics().lineSpacing() + 1) + margins) + 2)
