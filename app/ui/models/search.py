"""A search of Hugging Face, run off the UI thread, and the results so far."""

import threading
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.errors import UserError
from app.models.search import Result, Results, search
from app.ui.background import Background
from app.ui.state.preferences import Preferences


class Search(QObject):
    changed = Signal()

    def __init__(self, background: Background, preferences: Preferences) -> None:
        super().__init__()
        self._background, self._preferences = background, preferences
        self._cancel = threading.Event()  # of the latest request
        self.words = ""  # empty when there is no search
        self.results: list[Result] = []
        self.more: str | None = None
        self.running = False
        self.error: UserError | None = None

    def start(self, words: str) -> None:
        self.words, self.results, self.more = words, [], None
        self.fetch_more()

    def fetch_more(self) -> None:
        self._cancel.set()
        self._cancel = cancel = threading.Event()
        self.running, self.error = True, None
        work = partial(search, self.words, self._preferences.current.network, self.more, cancel)
        self._background.run(work, partial(self._end, cancel), partial(self._end, cancel))
        self.changed.emit()

    def clear(self) -> None:
        self._cancel.set()
        self.words, self.results, self.more, self.running, self.error = "", [], None, False, None
        self.changed.emit()

    def _end(self, cancel: threading.Event, outcome: Results | UserError) -> None:
        if cancel.is_set():
            return
        if isinstance(outcome, UserError):
            self.error = outcome
        else:
            shown = {result.id for result in self.results}  # the order can shift between pages
            self.results += [result for result in outcome.models if result.id not in shown]
            self.more = outcome.more
        self.running = False
        self.changed.emit()
