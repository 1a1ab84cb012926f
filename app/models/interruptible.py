"""Waiting on the network in a way that can be given up at once."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from app.errors import CancelledError

T = TypeVar("T")

POLL_S = 0.05


def interruptibly(
    produce: Callable[[], Iterable[T]], cancel: threading.Event
) -> Generator[T, None, None]:
    """Yields what `produce` yields. A blocked socket holds up only the thread that runs it."""
    items: queue.Queue[tuple[T] | Exception | None] = queue.Queue(maxsize=64)
    abandoned = threading.Event()

    def pump() -> None:
        try:
            for item in produce():
                items.put((item,))
                if abandoned.is_set():
                    return
            items.put(None)
        except Exception as error:  # noqa: BLE001  (raised again on the caller's thread)
            items.put(error)

    threading.Thread(target=pump, name="download", daemon=True).start()
    try:
        while not cancel.is_set():
            try:
                received = items.get(timeout=POLL_S)
            except queue.Empty:
                continue
            if received is None:
                return
            if isinstance(received, Exception):
                raise received
            yield received[0]
        raise CancelledError
    finally:
        abandoned.set()
        while not items.empty():  # frees a pump that is waiting for room
            items.get()
