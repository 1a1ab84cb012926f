"""The search field, which searches as the user types."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit

from app.chats.records import Hit
from app.chats.store import ChatStore
from app.i18n import _
from app.ui import icons
from app.ui.background import Background, delayed
from app.ui.controls import styled
from app.ui.state.notices import Notices
from app.ui.theme import Themes


class SearchField(QLineEdit):
    found = Signal(object)  # the hits
    cleared = Signal()
    stepped = Signal(int)  # Up is -1 and Down is 1
    escaped = Signal()

    def __init__(
        self, themes: Themes, store: ChatStore, background: Background, notices: Notices
    ) -> None:
        super().__init__()
        styled(self, "search")
        self._store, self._background, self._notices = store, background, notices
        self.setPlaceholderText(_("Search chats"))
        self.setAccessibleName(_("Search chats"))
        colour = themes.current.faint  # legible on both themes
        glass = self.addAction(
            icons.icon("search", colour, 16), self.ActionPosition.LeadingPosition
        )
        glass.setText(_("Search"))
        self._clear = self.addAction(
            icons.icon("close", colour, 16), self.ActionPosition.TrailingPosition
        )
        self._clear.setText(_("Clear the search"))
        self._clear.setVisible(False)
        self._clear.triggered.connect(self.clear)
        self._pause = delayed(self, 60, self.search)
        self.textChanged.connect(self._follow_text)

    @property
    def query(self) -> str:
        return self.text().strip()

    def search(self) -> None:
        if self.query:
            work = partial(self._store.search, self.query)
            done = partial(self._deliver, self.query)
            self._background.run(work, done, self._notices.fail)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.stepped.emit(-1 if event.key() == Qt.Key.Key_Up else 1)
        elif event.key() == Qt.Key.Key_Escape:
            self.clear()
            self.escaped.emit()
        else:
            super().keyPressEvent(event)

    def _follow_text(self) -> None:
        self._clear.setVisible(bool(self.text()))
        if self.query:
            self._pause.start()
        else:
            self.cleared.emit()

    def _deliver(self, query: str, hits: list[Hit]) -> None:
        if query == self.query:
            self.found.emit(hits)
