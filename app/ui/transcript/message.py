"""What a prompt and a reply have in common: a marker, a body or its editor, and a footer."""

from dataclasses import dataclass

from PySide6.QtCore import QEvent, QRect
from PySide6.QtGui import QEnterEvent
from PySide6.QtWidgets import QWidget

from app.chats.records import Draft
from app.messages import Attachment
from app.ui.attachments.chips import Chip
from app.ui.transcript.editor import Editor
from app.ui.transcript.entry import Entry, Range
from app.ui.transcript.footer import Footer
from app.ui.transcript.parts import DroppedMarker
from app.ui.transcript.prose import Prose
from app.ui.transcript.shared import Shared

MARGIN = 8  # around the column, for what overhangs it
FOOTER_HEIGHT = 32


@dataclass(frozen=True)
class State:
    """How a message is to be shown, beyond what it says."""

    last: bool = False
    busy: bool = False
    tinted: bool = False
    dropped_above: int = 0
    matches: tuple[Range, ...] = ()
    current_match: Range | Attachment | None = None
    edit: Draft | None = None  # it is shown in its editor
    waiting: tuple[str, float | None] = ("", None)


class MessageView(QWidget):
    """Stacks its parts by hand: text whose height follows its width is slow in a QLayout."""

    def __init__(self, shared: Shared, entry: Entry, parent: QWidget) -> None:
        super().__init__(parent)
        self.shared, self.entry, self.state = shared, entry, State()
        self.body = QWidget(self)
        self.footer: Footer | None = None
        self._editor: Editor | None = None
        self._marker: DroppedMarker | None = None

    @property
    def in_use(self) -> bool:
        """It holds something that the user would lose if it were dropped."""
        return self._editor is not None or self.holds_focus

    @property
    def holds_focus(self) -> bool:
        focus = self.window().focusWidget()
        return focus is not None and self.isAncestorOf(focus)

    def show_entry(self, entry: Entry, state: State) -> None:
        marked = self.state.current_match
        self.entry, self.state = entry, state
        self.show_body()
        if marked or state.current_match:
            self._show_current_match()
        if state.dropped_above:
            self._marker = self._marker or DroppedMarker(self.shared.themes, self)
            self._marker.set_count(state.dropped_above)
        if self._marker:
            self._marker.setVisible(state.dropped_above > 0)
        self._show_editor()
        self._show_footer()

    def fit(self, width: int) -> int:
        """Lays it out for a column of this width, and returns its height."""
        y = 0
        if self._marker and self.state.dropped_above:
            self._marker.setGeometry(MARGIN, 0, width, self._marker.height())
            y = self._marker.height() + 12
        if self._editor:
            self._editor.move(MARGIN, y)
            y += self._editor.fit(width) + 12
        else:
            height = self.fit_body(width)
            self.body.setGeometry(0, y, width + 2 * MARGIN, height)
            y += height + 4
            if self.footer:
                self.footer.setGeometry(QRect(2, y, width + 2 * MARGIN - 4, FOOTER_HEIGHT))
            y += FOOTER_HEIGHT
        self.resize(width + 2 * MARGIN, y + 10)
        return self.height()

    def focus_editor(self) -> None:
        if self._editor:
            self._editor.focus_field()
            for y in (self.height() - FOOTER_HEIGHT, -MARGIN):  # its top wins if it is too tall
                self.shared.reached.emit(self, y)

    def leave(self) -> None:
        """It is about to be deleted."""
        if self._editor:
            self._editor.leave()

    def enterEvent(self, event: QEnterEvent) -> None:
        if self.footer:
            self.footer.update()

    def leaveEvent(self, event: QEvent) -> None:
        if self.footer:
            self.footer.update()

    def focus_body(self) -> None:
        """Not a focus proxy: that would be a second Tab stop, outside the reading order."""
        raise NotImplementedError

    def show_body(self) -> None:
        raise NotImplementedError

    def fit_body(self, width: int) -> int:
        raise NotImplementedError

    def uncover(self, offset: int) -> None:
        """Unfolds what hides a character of the source."""
        raise NotImplementedError

    def height_of(self, offset: int) -> int:
        raise NotImplementedError

    def _show_footer(self) -> None:
        shown = not self.entry.streaming and self._editor is None
        if shown:
            if self.footer is None:
                self.footer = Footer(self.shared, self.entry, self)
            self.footer.show_entry(self.entry, self.state.busy, self.state.last)
        if self.footer:
            self.footer.setVisible(shown)

    def _show_current_match(self) -> None:
        where = self.state.current_match
        for prose in self.body.findChildren(Prose):
            prose.set_current_match(where if isinstance(where, tuple) else None)
        for chip in self.body.findChildren(Chip):
            chip.setProperty("found", chip.attachment == where)
            chip.style().polish(chip)

    def _show_editor(self) -> None:
        edit = self.state.edit
        if edit is not None:
            if self._editor is None:
                self._editor = Editor(self.shared, self.entry, edit, self)
                self._editor.changed.connect(self._report_edit)
                self._editor.submitted.connect(self._submit)
                self._editor.cancelled.connect(self._cancel)
                self._editor.show()
                self.body.hide()
            self._editor.show_edit(edit, self.state.busy)
        elif self._editor:
            editor, self._editor = self._editor, None
            self.body.show()
            if self.holds_focus:
                self.focus_body()
            editor.hide()
            editor.deleteLater()
            self.update()

    def _report_edit(self, edit: Draft | None) -> None:
        self.shared.edit_changed.emit(self.entry.id, edit)

    def _submit(self, edit: Draft) -> None:
        self._report_edit(None)
        if edit != self.entry.unedited or self.entry.role == "user":
            self.shared.edit_submitted.emit(self.entry.id, edit)

    def _cancel(self, edit: Draft) -> None:
        self._report_edit(None)
        if edit != self.entry.unedited:
            self.shared.edit_discarded.emit(self.entry.id, edit)
