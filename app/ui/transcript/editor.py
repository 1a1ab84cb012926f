"""Edits a message where it stands."""

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from app.ui.controls import STRETCH, ElidedLabel, button, column, row, styled
from app.ui.transcript.entry import Entry
from app.ui.transcript.stage import Stage

FEWEST_LINES, MOST_LINES = 2, 16


class Editor(QWidget):
    submitted = Signal(str)
    cancelled = Signal()

    def __init__(self, stage: Stage, entry: Entry, parent: QWidget) -> None:
        super().__init__(parent)
        self._stage, self._may_be_empty, self._busy = stage, bool(entry.message.attachments), False
        self._field = styled(QPlainTextEdit(), "field")
        self._field.setAccessibleName("Edited message")
        self._field.setTabChangesFocus(True)
        self._field.setFont(stage.look.body)
        self._field.setPlainText(entry.message.last_said)
        self._field.moveCursor(QTextCursor.MoveOperation.End)
        self._field.installEventFilter(self)
        self._submit = button("Send" if entry.role == "user" else "Save", self._finish, "primary")
        hint = ElidedLabel("The original is kept as an earlier version.", "caption")
        actions = row(hint, STRETCH, button("Cancel", self.cancelled.emit), self._submit)
        self.setLayout(column(self._field, actions))
        self._field.textChanged.connect(self._follow_text)

    def focus_field(self) -> None:
        self._field.setFocus()

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self._submit.setEnabled(not busy and (self._may_be_empty or bool(self._text().strip())))

    def fit(self, width: int) -> int:
        if self._field.font() != self._stage.look.body:
            self._field.setFont(self._stage.look.body)
        metrics = self._field.fontMetrics()
        paragraphs = self._text().split("\n", MOST_LINES)
        lines = sum(
            1 + metrics.horizontalAdvance(p[:4000]) // max(width - 60, 1) for p in paragraphs
        )
        lines = min(max(lines, FEWEST_LINES), MOST_LINES)
        self._field.setFixedHeight(lines * (metrics.lineSpacing() + 1) + 26)
        self.resize(width, self._field.height() + 8 + self._submit.sizeHint().height())
        return self.height()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent):
            return False
        if self._field.textCursor().block().layout().preeditAreaText():
            return False  # the key belongs to an input method
        escape = event.key() == Qt.Key.Key_Escape
        enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if not (escape or enter) or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            return False
        if event.type() == QEvent.Type.KeyPress:
            (self.cancelled.emit if escape else self._submit.click)()
        event.accept()  # also keeps Escape from the window's Stop shortcut
        return True

    def _text(self) -> str:
        """`toPlainText` would turn no-break spaces into spaces."""
        return self._field.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def _follow_text(self) -> None:
        self.set_busy(self._busy)
        self._stage.resized.emit()

    def _finish(self) -> None:
        self.submitted.emit(self._text())
