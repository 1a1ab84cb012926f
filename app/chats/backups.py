"""The copies that the app keeps of its own store."""

import fcntl
import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from app.chats.database import DamagedError, StoreError, connect, damage_flag, explained
from app.errors import CancelledError

FIRST_DELAY_S = 10
INTERVAL_S = 900
SMALL_STORE_BYTES = 8_000_000  # checked or copied in the blink of an eye

log = logging.getLogger(__name__)


def backup_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}.backup.db")


def with_log(path: Path) -> list[Path]:
    """A store's files: the write-ahead log holds its latest commits."""
    return [file for file in (path, path.with_name(path.name + "-wal")) if file.exists()]


def is_small(path: Path) -> bool:
    return path.stat().st_size <= SMALL_STORE_BYTES


def check(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise DamagedError(f"The chat store {path} is damaged.")


def copy_store(source: Path, target: Path, stopped: Callable[[], bool] = lambda: False) -> None:
    """A consistent copy, which replaces `target` only once it is whole and found sound."""

    def between_steps(*_: int) -> None:
        if stopped():
            raise CancelledError

    with explained(source), _scratch_file(target) as scratch:
        with closing(connect(source, "mode=ro")) as db, closing(connect(scratch)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            # An open read keeps the copy from starting again at each write.
            db.execute("BEGIN")
            db.execute("SELECT count(*) FROM sqlite_master").fetchall()
            db.backup(copy, pages=1024, progress=between_steps)
            copy.execute("PRAGMA journal_mode = DELETE")
            copy.set_progress_handler(stopped, 10_000)
            try:
                check(copy, source)
            finally:
                between_steps()
        scratch.replace(target)


@contextmanager
def _scratch_file(target: Path) -> Iterator[Path]:
    """One name, so a kill leaves at most one behind, and a lock, so one process uses it."""
    scratch = target.with_name(target.name + ".partial")
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        try:
            for leftover in target.parent.glob(scratch.name + "*"):
                leftover.unlink()
            scratch.touch(0o600)
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
    finally:
        os.close(folder)


def refresh_backup(path: Path, stopped: Callable[[], bool] = lambda: False) -> None:
    """Failing costs only the newer backup; a save that fails for the same cause tells the user."""
    backup = backup_of(path)
    try:
        changed = max(file.stat().st_mtime for file in with_log(path) if file.stat().st_size)
        if not backup.exists() or changed >= backup.stat().st_mtime:
            copy_store(path, backup, stopped)
    except DamagedError:
        log.error("The chat store is damaged, so its last backup was kept.")
        with suppress(OSError):
            damage_flag(path).touch()
    except (StoreError, OSError, ValueError) as error:
        log.info("The chats were not backed up: %s", error)


class BackupThread(threading.Thread):
    def __init__(self, path: Path) -> None:
        super().__init__(name="chat-backups", daemon=True)
        self._path = path
        self._stopping = threading.Event()

    def run(self) -> None:
        delay = FIRST_DELAY_S
        with suppress(CancelledError):
            while not self._stopping.wait(delay):
                refresh_backup(self._path, self._stopping.is_set)
                delay = INTERVAL_S

    def stop(self) -> None:
        self._stopping.set()
        self.join()
