"""Ctrl-C and SIGTERM. The first asks the command to stop; a second, or a delay, ends the process.

Python runs a signal's handler only on the main thread, between two calls. That thread may be
waiting for SQLite or for the engine, so a thread of our own hears the signal too.
"""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

GRACE_S = 2.0

unfinished_files: set[Path] = set()  # deleted if the process has to end at once


class _State:
    status: int | None = None  # the exit status, once a signal has come
    unwinds = False
    stop: Callable[[], object] | None = None
    grace_s = 0.0


_state = _State()


def listen() -> None:
    """From now on, a signal ends the process at once."""
    heard, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in _signals():
        signal.signal(number, _unwind)
    threading.Thread(target=_watch, args=(heard,), name="signals", daemon=True).start()


def unwind_on_signal() -> None:
    """From now on, the first signal raises KeyboardInterrupt, so that the command can tidy up."""
    _state.unwinds, _state.stop, _state.grace_s = True, None, GRACE_S


def call_on_signal(stop: Callable[[], object], grace_s: float = GRACE_S) -> None:
    """For what runs until it is stopped, with status 0. `stop` is called from another thread."""
    _state.unwinds, _state.stop, _state.grace_s = False, stop, grace_s


def was_signalled() -> bool:
    return _state.status is not None


def finish() -> None:
    """After a signal, skips Python's shutdown, which aborts while a thread is inside MLX."""
    _state.unwinds, _state.stop, _state.grace_s = False, None, 0.0
    if _state.status is not None:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        _exit_now(_state.status)


def _signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not under_nohup)


def _note(number: int) -> int:
    if _state.status is None:
        _state.status = 0 if _state.stop else 128 + number
    return _state.status


def _unwind(number: int, _frame: object) -> None:
    _note(number)
    if _state.unwinds:
        _state.unwinds = False
        # The exception may land in a destructor or a callback, where Python would print it.
        sys.unraisablehook = lambda _: None
        raise KeyboardInterrupt
    if not _state.grace_s:
        _exit_now(128 + number)


def _watch(heard: int) -> None:
    while (number := os.read(heard, 1)[0]) not in _signals():
        pass
    status = _note(number)
    if stop := _state.stop:
        with suppress(RuntimeError):  # its event loop has just closed
            stop()
    select.select([heard], [], [], _state.grace_s)
    _exit_now(status)


def _exit_now(status: int) -> None:
    for file in list(unfinished_files):
        with suppress(OSError):
            file.unlink()
    with suppress(OSError):
        if os.isatty(2):
            os.write(2, b"\x1b[?25h")  # a progress bar hides the cursor
    os._exit(status)
