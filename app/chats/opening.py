"""Getting a store ready for use: created, migrated, restored or refused."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from app.chats import schema
from app.chats.backups import backup_of, check, copy_store, is_small, with_log
from app.chats.database import (
    DamagedError,
    Database,
    StoreError,
    connect,
    damage_flag,
    explained,
)
from app.chats.recovery import restore

ALONE_WAIT_S = 2.0


@contextmanager
def opened(path: Path, notify: Callable[[str], None]) -> Iterator[Database]:
    with ExitStack() as stack:
        try:
            with explained(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                lock = os.open(path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, lock)
                _prepare(path, lock, notify)
            mode = "mode=rw"
        except _RefusedError:
            raise
        except StoreError as error:
            mode = _read_only_mode(path, error)
            notify(f"{error} Until KFlash Chat is restarted, chats can only be read.")
        yield stack.enter_context(closing(Database(path, mode)))


class _RefusedError(StoreError):
    """Opening the store in any way would be wrong."""


def _prepare(path: Path, lock: int, notify: Callable[[str], None]) -> None:
    """Every user holds the lock shared; whoever replaces or reshapes the file holds it alone."""
    fcntl.flock(lock, fcntl.LOCK_SH)
    deadline = time.monotonic() + ALONE_WAIT_S
    while _version(path) != len(schema.MIGRATIONS):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise _RefusedError(
                    "The chat store must be repaired or upgraded, but it is in use. "
                    "Close KFlash Chat everywhere and try again."
                ) from None
            fcntl.flock(lock, fcntl.LOCK_UN)
            time.sleep(0.01 + os.getpid() % 16 / 1000)  # out of step with the other starter
        else:
            _repair_and_migrate(path, notify)
        fcntl.flock(lock, fcntl.LOCK_SH)
    with closing(connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")


def _repair_and_migrate(path: Path, notify: Callable[[str], None]) -> None:
    version = _version(path)
    if version and version < len(schema.MIGRATIONS):
        try:
            copy_store(path, path.with_name(f"{path.stem}.version-{version}.db"))
        except DamagedError:
            version = None
    if version is None:
        notify(restore(path))
    path.touch(0o600)
    with closing(connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
    with closing(Database(path)) as database, database.writing() as db:
        schema.migrate(db, schema.MIGRATIONS)


def _version(path: Path, mode: str = "mode=ro") -> int | None:
    """0 for a store that is yet to be made, None for a damaged one."""
    try:
        version = _sound_version(path, mode) if path.exists() else 0
    except DamagedError:
        return None
    lost = version == 0 and backup_of(path).exists()
    return None if lost or version < 0 or damage_flag(path).exists() else version


def _sound_version(path: Path, mode: str) -> int:
    if path.with_name(path.name + "-journal").exists() and mode == "mode=ro":
        mode = "mode=rw"  # a kill during the switch to a write-ahead log must be rolled back
    with explained(path), closing(connect(path, mode)) as db:
        version = schema.version_of(db)
        if version > len(schema.MIGRATIONS):
            raise _RefusedError(
                f"The chats in {path.parent} were saved by a newer version of KFlash Chat. "
                "Update the app to open them; they have not been changed."
            )
        tables = db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        if is_small(path):  # a large one is checked in the background, when it is backed up
            check(db, path)
        return -1 if bool(tables) != bool(version) else version


def _read_only_mode(path: Path, cause: StoreError) -> str:
    # Without a log to replay, SQLite can read the file without creating any other.
    has_log = any(file.stat().st_size for file in with_log(path)[1:])
    mode = "mode=ro" if has_log else "immutable=1"
    if _version(path, mode) != len(schema.MIGRATIONS):
        raise cause
    return mode
