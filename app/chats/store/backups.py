"""The copies that the app keeps of its own store."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from app.chats.store import checks, schema
from app.chats.store.database import (
    DamagedError,
    Database,
    StoreError,
    connect,
    explained,
    with_log,
)
from app.errors import CancelledError
from app.stored import replacing

FIRST_DELAY_S = 10
INTERVAL_S = 900

log = logging.getLogger(__name__)


def backup_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}.backup.db")


def copy_store(source: Path, target: Path, stopped: Callable[[], bool] = lambda: False) -> None:
    """A consistent copy, which replaces `target` only once all of it has read back right."""

    def between_steps(*_: int) -> None:
        if stopped():
            raise CancelledError

    with (
        explained(source),
        replacing(target) as partial,
        closing(connect(partial)) as copy,
    ):
        copy.execute("PRAGMA journal_mode = OFF")
        with closing(connect(source, "mode=ro")) as db:
            # An open read keeps the copy from starting again at each write.
            db.execute("BEGIN")
            db.execute("SELECT count(*) FROM sqlite_master").fetchall()
            db.backup(copy, pages=1024, progress=between_steps)
        copy.execute("PRAGMA journal_mode = OFF")  # the copied header asked for a log
        copy.set_progress_handler(stopped, 10_000)
        is_current = schema.version_of(copy) == len(schema.MIGRATIONS)
        (checks.check_all if is_current or target == backup_of(source) else checks.check_file)(copy)


def refresh_backup(database: Database, stopped: Callable[[], bool] = lambda: False) -> None:
    """Failing costs only the newer backup; a save that fails for the same cause tells the user."""
    path = database.path
    try:
        if database.is_writable:
            copy_store(path, backup_of(path), stopped)
    except DamagedError:
        with suppress(StoreError):
            if database.repair() and database.is_writable:
                copy_store(path, backup_of(path), stopped)
    except StoreError as error:
        log.info("The chats were not backed up: %s", error)


class BackupThread(threading.Thread):
    """The first backup is made even if nothing has changed, since it is also the store's check."""

    def __init__(self, database: Database) -> None:
        super().__init__(name="chat-backups", daemon=True)
        self._database = database
        self._stopping = threading.Event()

    def run(self) -> None:
        delay, backed_up = FIRST_DELAY_S, None
        with suppress(CancelledError):
            while not self._stopping.wait(delay):
                if (state := self._state()) != backed_up:
                    refresh_backup(self._database, self._stopping.is_set)
                delay, backed_up = INTERVAL_S, state

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def _state(self) -> list[int]:
        return [file.stat().st_mtime_ns for file in with_log(self._database.path)]
