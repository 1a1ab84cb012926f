"""Work that happens later: off the UI thread, with its result back on it, or after a pause."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from app import paths
from app.errors import CancelledError, UserError
from app.i18n import _

T = TypeVar("T")

log = logging.getLogger(__name__)


def delayed(owner: QObject, milliseconds: int, action: Callable[[], object]) -> QTimer:
    """Runs the action once after a burst of changes: each `start()` puts it off again."""
    timer = QTimer(owner, singleShot=True, interval=milliseconds)
    timer.timeout.connect(action)
    return timer


def unexpected(error: BaseException) -> UserError:
    """Logs a bug's traceback, and words it for the user."""
    log.error("Unexpected error", exc_info=error)
    text = _("Something went wrong ({kind}). The details are in {log}.")
    return UserError(text.format(kind=type(error).__name__, log=paths.log_file()))


class Background(QObject):
    _arrived = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._threads = ThreadPoolExecutor(4, "background")
        self._closed = False
        self._arrived.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def run(
        self,
        work: Callable[[], T],
        on_done: Callable[[T], object],
        on_error: Callable[[UserError], object],
    ) -> None:
        """Neither callback is called if `work` raises CancelledError."""
        if not self._closed:
            self._threads.submit(self._attempt, work, on_done, on_error)

    def post(self, call: Callable[[], object]) -> None:
        """From any thread: has `call` run on the UI thread."""
        self._arrived.emit(call)

    def is_closed(self) -> bool:
        """Long work asks this, since `close` waits for it."""
        return self._closed

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(cancel_futures=True)

    def _attempt(
        self,
        work: Callable[[], T],
        on_done: Callable[[T], object],
        on_error: Callable[[UserError], object],
    ) -> None:
        try:
            self.post(partial(on_done, work()))
        except CancelledError:
            pass
        except UserError as error:
            self.post(partial(on_error, error))
        except Exception as error:  # noqa: BLE001 (a future would keep it from everyone)
            self.post(partial(on_error, unexpected(error)))

    def _deliver(self, call: Callable[[], object]) -> None:
        if not self._closed:
            call()
