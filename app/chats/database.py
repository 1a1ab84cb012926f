"""Connections and transactions, with SQLite's failures put into words."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError

from app.errors import UserError

BUSY_TIMEOUT_MS = 10_000
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# Damage that SQLite reports with its code for any error.
_DAMAGE_WORDS = ("no such table", "no such column", "vtable constructor", "file format")


class StoreError(UserError):
    """The store itself failed, whatever the input was."""


class DamagedError(StoreError):
    """The file is not a sound store."""


class RowDamagedError(Exception):
    """A row does not match its checksum. A transaction turns this into a DamagedError."""


class LockedError(StoreError):
    """Another process is writing."""


def damage_flag(path: Path) -> Path:
    """Left by whoever finds damage in a store that is in use, for the next start to repair."""
    return path.with_name(path.name + ".check")


def connect(path: Path, mode: str = "mode=rwc") -> sqlite3.Connection:
    db = sqlite3.connect(
        f"{path.absolute().as_uri()}?{mode}",
        uri=True,
        isolation_level=None,
        check_same_thread=False,
        timeout=BUSY_TIMEOUT_MS / 1000,
    )
    db.row_factory = sqlite3.Row
    return db


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (RowDamagedError, ValidationError, UnicodeDecodeError) as error:
        raise _damaged(path) from error
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.ProgrammingError):
            raise
        # Python's own complaints, such as text that is not UTF-8, carry no code.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in _DAMAGE_CODES or any(words in str(error) for words in _DAMAGE_WORDS):
            raise _damaged(path) from error
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise LockedError("Another program is writing to the chats. Try again.") from error
        raise unwritable(path, str(error)) from error
    except OSError as error:
        raise unwritable(path, error.strerror or str(error)) from error


def unwritable(path: Path, cause: str) -> StoreError:
    return StoreError(
        f"Could not save chats in {path.parent}: {cause}. "
        "Free some disk space or check the folder's permissions."
    )


def _damaged(path: Path) -> DamagedError:
    return DamagedError(
        f"The chat store {path} is damaged. Restart KFlash Chat to restore it from its backup."
    )


class Database:
    """One store, with a connection for each thread that uses it."""

    def __init__(self, path: Path, mode: str = "mode=rwc") -> None:
        self.path = path
        self._mode = mode
        self._connections: dict[int, sqlite3.Connection] = {}
        self._closed = False

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A consistent view, which no writer waits for."""
        with self._transaction("BEGIN", BUSY_TIMEOUT_MS) as db:
            yield db

    @contextmanager
    def writing(self, *, wait: bool = True) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN IMMEDIATE", BUSY_TIMEOUT_MS if wait else 0) as db:
            yield db

    def close(self) -> None:
        self._closed = True
        while self._connections:
            self._connections.popitem()[1].close()

    @contextmanager
    def _transaction(self, begin: str, timeout_ms: int) -> Iterator[sqlite3.Connection]:
        try:
            with explained(self.path):
                db = self._connection()
                db.execute(f"PRAGMA busy_timeout = {timeout_ms}")
                db.execute(begin)
                try:
                    yield db
                    db.commit()
                finally:
                    db.rollback()
        except DamagedError:
            with suppress(OSError):
                damage_flag(self.path).touch()
            raise

    def _connection(self) -> sqlite3.Connection:
        if self._closed:
            raise StoreError("The chat store has been closed.")
        thread = threading.get_ident()
        if thread not in self._connections:
            db = self._connections[thread] = connect(self.path, self._mode)
            db.execute("PRAGMA foreign_keys = ON")
            # With a write-ahead log, a commit then survives a crash without waiting for the disk.
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA journal_size_limit = 16000000")
        return self._connections[thread]
