"""Connections and transactions, with SQLite's failures put into words."""

import inspect
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from app.errors import CancelledError, UserError
from app.i18n import _

P = ParamSpec("P")
T = TypeVar("T")

BUSY_TIMEOUT_MS = 10_000
SMALL_STORE_BYTES = 8_000_000  # checked at every start and backed up at every exit
IN_MEMORY = "vfs=memdb"  # shared by the connections of one process that give the same name

# Failures of the disk or of the folder. Any other code comes from damage, or from a bug.
_DISK_CODES = (
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_PROTOCOL,
)
# What our own code raises when it meets a value that damage has changed.
_WRONG_VALUE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, MemoryError)

log = logging.getLogger(__name__)


class StoreError(UserError):
    """The store itself failed, whatever the input was."""


class DamagedError(StoreError):
    """The file is not a sound store."""


class RowDamagedError(Exception):
    """A row does not match its checksum. A transaction turns this into a DamagedError."""


class LockedError(StoreError):
    """Another process is writing."""


def is_small(path: Path) -> bool:
    return path.stat().st_size <= SMALL_STORE_BYTES


def with_log(path: Path) -> list[Path]:
    """A store's files: the write-ahead log holds its latest commits."""
    return [file for file in (path, path.with_name(path.name + "-wal")) if file.exists()]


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
    """Whatever damage can cause becomes a DamagedError."""
    try:
        yield
    except sqlite3.ProgrammingError:
        raise
    except (sqlite3.Error, RowDamagedError, *_WRONG_VALUE) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_INTERRUPT:
            raise CancelledError from error
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise LockedError(_("Another program is writing to the chats. Try again.")) from error
        if code in _DISK_CODES:
            raise unwritable(path, str(error)) from error
        text = _("The chat store {path} was damaged, so this could not be done. Try again.")
        raise DamagedError(text.format(path=path)) from error
    except OSError as error:
        raise unwritable(path, error.strerror or str(error)) from error


def unwritable(path: Path, cause: str) -> StoreError:
    text = _(
        "Could not save chats in {folder}: {cause}. "
        "Free some disk space or check the folder's permissions."
    )
    return StoreError(text.format(folder=path.parent, cause=cause))


def once_more(action: Callable[P, T]) -> Callable[P, T]:
    """A transaction that meets damage has it repaired and then fails, so a second try works."""

    @wraps(action)
    def attempt(*arguments: P.args, **named: P.kwargs) -> T:
        try:
            return action(*arguments, **named)
        except DamagedError:
            return action(*arguments, **named)

    return attempt


def retried(kind: type[T]) -> type[T]:
    """Applies `once_more` to every public method of a class."""
    for name, method in list(vars(kind).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(kind, name, once_more(method))
    return kind


class Database:
    """One store, with a connection for each thread that uses it."""

    def __init__(self, path: Path, mode: str, repair: Callable[["Database"], bool]) -> None:
        """`repair` looks for damage, puts it right, and returns whether there was any."""
        self.path = path
        self.mode = mode
        self._file = path
        self._repair = repair
        self._repairing = threading.Lock()
        self._connections: dict[int, sqlite3.Connection] = {}
        self._opened: list[sqlite3.Connection] = []
        self._closed = False

    @property
    def is_writable(self) -> bool:
        return self.mode == "mode=rw"

    @property
    def is_in_memory(self) -> bool:
        return self.mode == IN_MEMORY

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A consistent view, which no writer waits for."""
        with self._transaction("BEGIN", BUSY_TIMEOUT_MS) as db:
            yield db

    @contextmanager
    def writing(self, *, wait: bool = True) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN IMMEDIATE", BUSY_TIMEOUT_MS if wait else 0) as db:
            yield db

    def repair(self) -> bool:
        with self._repairing:
            repaired = not self.is_in_memory and self._repair(self)
            self._connections = {}  # each has cached the tables as it first read them
            return repaired

    def read_from_memory(self, name: Path, copy: sqlite3.Connection) -> None:
        """From now on, uses the copy that this connection keeps alive, and only to read."""
        self._file, self.mode = name, IN_MEMORY
        self._opened.append(copy)

    def close(self) -> None:
        self._closed = True
        while self._opened:
            self._opened.pop().close()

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
        except DamagedError as error:
            log.warning("A transaction failed", exc_info=True)
            if not self.repair() and isinstance(error.__cause__, _WRONG_VALUE):
                raise error.__cause__ from None  # the store is sound, so this is a bug
            raise

    def _connection(self) -> sqlite3.Connection:
        if self._closed:
            raise StoreError(_("The chat store has been closed."))
        if (db := self._connections.get(threading.get_ident())) is None:
            self._opened.append(db := connect(self._file, self.mode))
            db.execute(f"PRAGMA query_only = {not self.is_writable}")
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA recursive_triggers = ON")  # or the ledger would miss a REPLACE
            db.execute("PRAGMA secure_delete = ON")  # or deleted text would reach the backup
            # With a write-ahead log, a commit then survives a crash without waiting for the disk.
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA journal_size_limit = 16000000")
            self._connections[threading.get_ident()] = db
        return db
