"""Downloads on threads of their own, and how far each is."""

import threading
import time
from dataclasses import dataclass, field
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.errors import CancelledError, UserError
from app.i18n import _
from app.models.download import download
from app.models.machine import format_size
from app.settings import Network
from app.ui.background import Background

STEADY_AFTER_S = 2  # an earlier speed would mostly measure the connection's start


@dataclass
class Download:
    running: bool = True
    done: int = 0
    total: int = 0  # 0 until the server has answered
    cancel: threading.Event = field(default_factory=threading.Event)
    _first: tuple[float, int] | None = None  # when bytes were first counted, and how many

    def advance(self, done: int, total: int) -> None:
        self.done, self.total = done, total
        self._first = self._first or (time.monotonic(), done)

    def describe(self) -> str:
        if self._first is None:
            return _("Connecting…")
        sizes = {"done": format_size(self.done), "total": format_size(self.total)}
        text = _("{done} of {total}").format(**sizes)
        seconds, gained = time.monotonic() - self._first[0], self.done - self._first[1]
        if seconds < STEADY_AFTER_S or gained <= 0:
            return text
        return f"{text}  ·  {_time_left((self.total - self.done) * seconds / gained)}"


class Downloads(QObject):
    progressed = Signal()
    ended = Signal(str, bool)  # the id, and whether it finished or was cancelled
    failed = Signal(str, UserError)

    def __init__(self) -> None:
        super().__init__()
        self.by_id: dict[str, Download] = {}
        self._background = Background()

    @property
    def any_running(self) -> bool:
        return any(record.running for record in self.by_id.values())

    def is_running(self, repo_id: str) -> bool:
        return repo_id in self.by_id and self.by_id[repo_id].running

    def start(self, repo_id: str, network: Network) -> None:
        record = self.by_id[repo_id] = Download()
        fetch = partial(self._fetch, repo_id, network, record)
        self._background.run(fetch, partial(self._end, repo_id), partial(self._fail, repo_id))

    def cancel(self, repo_id: str) -> None:
        """What has arrived is kept, so starting again resumes."""
        if record := self.by_id.get(repo_id):
            record.cancel.set()

    def forget_ended(self) -> None:
        """Call it once the disk has been read again. Until then, their rows keep the bar."""
        self.by_id = {repo_id: each for repo_id, each in self.by_id.items() if each.running}

    def close(self) -> None:
        for record in self.by_id.values():
            record.cancel.set()
        self._background.close()

    def _fetch(self, repo_id: str, network: Network, record: Download) -> bool:
        def report(done: int, total: int) -> None:
            self._background.post(partial(self._advance, record, done, total))

        try:
            download(repo_id, network, report, record.cancel)
        except CancelledError:
            return False
        return True

    def _advance(self, record: Download, done: int, total: int) -> None:
        record.advance(done, total)
        self.progressed.emit()

    def _end(self, repo_id: str, finished: bool) -> None:
        self.by_id[repo_id].running = False
        self.ended.emit(repo_id, finished)

    def _fail(self, repo_id: str, error: UserError) -> None:
        del self.by_id[repo_id]
        self.failed.emit(repo_id, error)


def _time_left(seconds: float) -> str:
    if seconds >= 5400:
        return _("{hours:.1f} h left").format(hours=seconds / 3600)
    if seconds >= 60:
        return _("{minutes:.0f} min left").format(minutes=seconds / 60)
    return _("{seconds:.0f} s left").format(seconds=max(seconds, 1))
