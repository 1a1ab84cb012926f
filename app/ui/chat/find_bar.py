"""The bar that finds text in the chat in view."""

from itertools import islice

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent, QKeyEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from app.chats.limits import QUERY_CHARS
from app.i18n import _
from app.ui.controls import IconButton, Label, row
from app.ui.theme import Themes
from app.ui.transcript.finding import Match, matches_of
from app.ui.transcript.view import Transcript

MOST_MATCHES = 10_000


class FindBar(QWidget):
    closed = Signal()

    def __init__(self, themes: Themes, transcript: Transcript) -> None:
        super().__init__()
        self._transcript = transcript
        self._matches: list[Match] = []
        self._place = 0
        self._field = QLineEdit(placeholderText=_("Find in this chat"), maxLength=QUERY_CHARS)
        self._field.setAccessibleName(_("Find in this chat"))
        self._count = Label(kind="caption")
        self._count.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._count.setMinimumWidth(76)
        self._previous = IconButton(themes, "chevron-up", _("Previous match"), size=16)
        self._next = IconButton(themes, "chevron-down", _("Next match"), size=16)
        close = IconButton(themes, "close", _("Close the find bar"), size=16)
        buttons = self._previous, self._next, close
        self.setLayout(row(self._field, 6, self._count, *buttons, spacing=2, margins=(0, 2, 0, 6)))
        self.tab_stops = self._field, *buttons
        self._field.textChanged.connect(self._find)
        self._previous.clicked.connect(self.go_back)
        self._next.clicked.connect(self.go_on)
        close.clicked.connect(self.dismiss)
        self.hide()

    def open(self) -> None:
        if self.isHidden():
            self.show()
            self._find()
        self._field.setFocus()
        self._field.selectAll()

    def dismiss(self) -> None:
        self.put_away()
        self.closed.emit()

    def put_away(self) -> None:
        if not self.isHidden():
            had_focus = any(each.hasFocus() for each in self.tab_stops)
            self.hide()
            self._transcript.mark((), None)
            if had_focus:
                self.closed.emit()

    def go_on(self) -> None:
        self._step(1)

    def go_back(self) -> None:
        self._step(-1)

    def refresh(self) -> None:
        """The messages have changed. The view stays where it is."""
        if not self.isHidden():
            current = self._current
            self._search()
            self._place = self._matches.index(current) if current in self._matches else 0
            self._show()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.dismiss()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._step(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        else:
            super().keyPressEvent(event)

    @property
    def _current(self) -> Match | None:
        return self._matches[self._place] if self._matches else None

    def _search(self) -> None:
        found = matches_of(self._field.text(), self._transcript.entries)
        self._matches = list(islice(found, MOST_MATCHES))

    def _find(self) -> None:
        """Goes to the first match from the message in view on, or else to the last before it."""
        self._search()
        top = self._transcript.first_in_view
        ahead = (place for place, match in enumerate(self._matches) if match.message >= top)
        self._go_to(next(ahead, len(self._matches) - 1))

    def _step(self, direction: int) -> None:
        if self.isHidden():
            self.open()
        else:
            self.refresh()  # a reply may have grown
            self._go_to((self._place + direction) % max(len(self._matches), 1))

    def _go_to(self, place: int) -> None:
        self._place = place
        self._show()
        if match := self._current:
            self._transcript.scroll_to(*match)
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, self._count.text()))

    def _show(self) -> None:
        self._transcript.mark(self._matches, self._current)
        count = len(self._matches)
        text = (
            _("{place:,} of {count:,}+") if count == MOST_MATCHES else _("{place:,} of {count:,}")
        )
        none = _("No matches") if self._field.text().strip() else ""
        self._count.setText(text.format(place=self._place + 1, count=count) if count else none)
        for button in self._previous, self._next:
            button.setEnabled(count > 0)
