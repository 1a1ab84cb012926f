"""Edits a message where it stands."""

from PySide6.QtCore import QEvent, QMimeData, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from app.chats.records import Draft
from app.i18n import _
from app.ui.attachments.tray import AttachmentTray, can_attach
from app.ui.controls import STRETCH, ElidedLabel, IconButton, button, column, row, styled
from app.ui.transcript.entry import Entry
from app.ui.transcript.shared import Shared

FEWEST_LINES, MOST_LINES = 2, 16
GAP = 8


class _Field(QPlainTextEdit):
    """With a tray, it hands that the files that are dropped or pasted."""

    tray: AttachmentTray | None = None

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return bool(self.tray and can_attach(source)) or super().canInsertFromMimeData(source)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if self.tray and can_attach(source):
            self.tray.take(source)
        else:
            super().insertFromMimeData(source)


class Editor(QWidget):
    changed = Signal(object)  # a Draft
    submitted = Signal(object)
    cancelled = Signal(object)

    def __init__(self, shared: Shared, entry: Entry, edit: Draft, parent: QWidget) -> None:
        super().__init__(parent)
        self._shared, self._id, self._busy = shared, entry.id, False
        self._field = styled(_Field(), "field")
        self._field.setAccessibleName(_("Edited message"))
        self._field.setTabChangesFocus(True)
        self._field.setFont(shared.look.body)
        self._field.installEventFilter(self)
        self._tray = AttachmentTray(shared.themes, shared.background)
        attach = IconButton(shared.themes, "attach", _("Attach files to this message"))
        is_question = entry.role == "user"
        self._field.tray = self._tray if is_question else None
        self._submit = button(_("Send") if is_question else _("Save"), self._finish, "primary")
        hint = ElidedLabel(_("The original is kept as an earlier version."), "caption")
        actions = row(attach, hint, STRETCH, button(_("Cancel"), self._cancel), self._submit)
        self.setLayout(column(self._tray, self._field, actions, spacing=GAP))
        attach.setVisible(is_question)
        self.show_edit(edit, busy=False)
        attach.clicked.connect(self._tray.choose_files)
        self._field.textChanged.connect(self._follow_change)
        self._tray.changed.connect(self._follow_change)
        self._tray.resized.connect(shared.resized, Qt.ConnectionType.QueuedConnection)
        self._tray.removed.connect(self.focus_field)
        self._tray.opened.connect(shared.attachment_opened)

    @property
    def edit(self) -> Draft:
        raw = self._field.document().toRawText()  # `toPlainText` would change no-break spaces
        return Draft(raw.replace("\u2029", "\n").replace("\u2028", "\n"), self._tray.attachments)

    def show_edit(self, edit: Draft, busy: bool) -> None:
        self._busy = busy
        if edit.text != self.edit.text:
            self._field.blockSignals(True)
            self._field.setPlainText(edit.text)
            self._field.moveCursor(QTextCursor.MoveOperation.End)
            self._field.blockSignals(False)
        self._tray.set_attachments(edit.attachments, self._id)
        is_ready = bool(edit.text.strip() or edit.attachments) and not self._tray.is_reading
        self._submit.setEnabled(is_ready and not busy)

    def focus_field(self) -> None:
        self._field.setFocus()

    def leave(self) -> None:
        """It is about to be deleted. A file that is still being read will join the edit later."""
        if self._tray.is_reading:
            self._tray.changed.disconnect(self._follow_change)
            self._tray.read_late.connect(self._shared.attached_late)
            self._tray.setParent(self._shared.parked)
            self._tray.set_attachments(())

    def fit(self, width: int) -> int:
        if self._field.font() != self._shared.look.body:
            self._field.setFont(self._shared.look.body)
        metrics = self._field.fontMetrics()
        paragraphs = self.edit.text.split("\n", MOST_LINES)
        lines = sum(
            1 + metrics.horizontalAdvance(p[:4000]) // max(width - 60, 1) for p in paragraphs
        )
        lines = min(max(lines, FEWEST_LINES), MOST_LINES)
        self._field.setFixedHeight(lines * (metrics.lineSpacing() + 1) + 26)
        tray = 0 if self._tray.isHidden() else self._tray.height() + GAP
        self.resize(width, tray + self._field.height() + GAP + self._submit.sizeHint().height())
        return self.height()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent):
            return False
        if self._field.textCursor().block().layout().preeditAreaText():
            return False  # the key belongs to an input method
        if event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            return False
        if event.key() == Qt.Key.Key_Escape:
            act = self._cancel
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            act = self._submit.click
        elif self._field.tray and event.matches(QKeySequence.StandardKey.Open):
            act = self._tray.choose_files
        else:
            return False
        if event.type() == QEvent.Type.KeyPress:
            act()
        event.accept()  # also keeps the key from the window's shortcuts
        return True

    def _follow_change(self) -> None:
        self.show_edit(self.edit, self._busy)
        self.changed.emit(self.edit)

    def _finish(self) -> None:
        self.submitted.emit(self.edit)

    def _cancel(self) -> None:
        self.cancelled.emit(self.edit)
