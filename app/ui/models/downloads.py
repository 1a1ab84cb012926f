"""Downloads on threads of their own, and how each stands."""

import threading
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from PySide6.QtCore import QObject, Signal

from app.errors import CancelledError, UserError
from app.models.download import download
from app.models.sizes import format_size
from app.ui.background import Background

STEADY_AFTER_S = 2  # an earlier speed would mostly measure the connection's start


@dataclass
class Download:
    state: Literal["running", "cancelled", "failed", "finished"] = "running"
    done: int = 0
    total: int = 0  # 0 until the server has answered
    error: str = ""
    cancel: threading.Event = field(default_factory=threading.Event)
    _first: tuple[float, int] | None = None  # when bytes were first counted, and how many

    def advance(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        self._first = self._first or (time.monotonic(), done)

    def describe(self) -> str:
        if self._first is None:
            return "Connecting…"
        text = f"{format_size(self.done)} of {format_size(self.total)}"
        seconds, gained = time.monotonic() - self._first[0], self.done - self._first[1]
        if seconds < STEADY_AFTER_S or gained <= 0:
            return text
        return f"{text}  ·  {_duration((self.total - self.done) * seconds / gained)} left"


class Downloads(QObject):
    progressed = Signal()
    ended = Signal(str)  # the id, however it ended

    def __init__(self) -> None:
        super().__init__()
        self.by_id: dict[str, Download] = {}
        self._background = Background()

    def is_running(self, repo_id: str) -> bool:
        return repo_id in self.by_id and self.by_id[repo_id].state == "running"

    def start(self, repo_id: str) -> None:
        record = self.by_id[repo_id] = Download()
        fetch = partial(self._fetch, repo_id, record)
        self._background.run(fetch, partial(self._end, repo_id), partial(self._fail, repo_id))

    def cancel(self, repo_id: str) -> None:
        """What has arrived is kept, so starting again resumes."""
        if record := self.by_id.get(repo_id):
            record.cancel.set()

    def close(self) -> None:
        for record in self.by_id.values():
            record.cancel.set()
        self._background.close()

    def _fetch(self, repo_id: str, record: Download) -> Literal["cancelled", "finished"]:
        def report(done: int, total: int) -> None:
            self._background.post(partial(self._advance, record, done, total))

        try:
            download(repo_id, report, record.cancel)
        except CancelledError:
            return "cancelled"
        return "finished"

    def _advance(self, record: Download, done: int, total: int) -> None:
        record.advance(done, total)
        self.progressed.emit()

    def _end(self, repo_id: str, state: Literal["cancelled", "failed", "finished"]) -> None:
        self.by_id[repo_id].state = state
        self.ended.emit(repo_id)

    def _fail(self, repo_id: str, error: UserError) -> None:
        self.by_id[repo_id].error = str(error)
        self._end(repo_id, "failed")


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 60 else f"{max(seconds, 1):.0f} s"
