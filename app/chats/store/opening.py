"""Getting a store ready for use: created, upgraded, repaired or refused."""

import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from app.chats.store import checks, recovery, schema
from app.chats.store.backups import backup_of, copy_store
from app.chats.store.database import (
    DamagedError,
    Database,
    StoreError,
    connect,
    explained,
    is_small,
    with_log,
)
from app.chats.store.recovery import Notify, damage_flag, is_whole
from app.i18n import _

ALONE_WAIT_S = 2.0


class _RefusedError(StoreError):
    """Opening the store in any way would be wrong."""


@contextmanager
def opened(path: Path, notify: Notify) -> Iterator[Database]:
    with ExitStack() as stack:
        database = Database(path, "mode=rw", partial(recovery.repair_in_use, notify))
        try:
            with explained(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                lock = os.open(path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, lock)
                stack.callback(database.close)
                _prepare(database, lock, notify)
        except _RefusedError:
            raise
        except StoreError as error:
            stack.callback(database.close)
            _open_to_read(database, error, notify)
        yield database


def _prepare(database: Database, lock: int, notify: Notify) -> None:
    """Every user holds the lock shared; whoever replaces or reshapes the file holds it alone.

    filelock cannot do this. Its FileLock is never shared, and its ReadWriteLock would not see the
    flock of a first release that is still running.
    """
    path, deadline = database.path, time.monotonic() + ALONE_WAIT_S
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fcntl.flock(lock, fcntl.LOCK_SH)
            if _version(path) == len(schema.MIGRATIONS):
                if is_small(path):
                    database.repair()
                return
            fcntl.flock(lock, fcntl.LOCK_UN)
        else:
            try:
                _prepare_alone(path, notify)
                return
            finally:
                fcntl.flock(lock, fcntl.LOCK_SH)
        if time.monotonic() > deadline:
            raise StoreError(
                _("The chat store must be repaired or upgraded, but it is in use elsewhere.")
            )
        time.sleep(0.01 + os.getpid() % 16 / 1000)  # out of step with the other starter


def _prepare_alone(path: Path, notify: Notify) -> None:
    recovery.finish_replacing(path)
    logged = _logged_frames(path)
    version = _version(path)
    lost_log = logged > 0 and version is not None and _readable_frames(path) < logged
    try:
        if version is None or lost_log or damage_flag(path).exists() or _is_marked_read_only(path):
            raise DamagedError
        if version < len(schema.MIGRATIONS):
            _upgrade(path, version)
        elif is_small(path) and not is_whole(path):  # a large one is checked as it is backed up
            if not (notice := recovery.mend_in_place(path)):
                raise DamagedError
            notify(notice)
    except DamagedError:
        recovery.replace_file(path, notify, lost_log)
    with closing(connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")


def _upgrade(path: Path, version: int) -> None:
    """All or nothing, and only if the result reads back right."""
    if version:
        copy_store(path, path.with_name(f"{path.stem}.version-{version}.db"))
    elif not path.exists():
        path.touch(0o600)
    with explained(path), closing(connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("BEGIN IMMEDIATE")
        schema.migrate(db, schema.MIGRATIONS)
        if version:
            checks.check_all(db)
        if version == 1:
            checks.check_values(db)
        db.execute("COMMIT")


def _version(path: Path, mode: str = "mode=ro") -> int | None:
    """0 for a store that is yet to be made, None for one that is damaged or missing."""
    if path.with_name(path.name + "-journal").exists() and mode == "mode=ro":
        mode = "mode=rw"  # a kill during the switch to a write-ahead log must be rolled back
    version = tables = 0
    try:
        if path.exists():
            with explained(path), closing(connect(path, mode)) as db:
                if (version := schema.version_of(db)) > len(schema.MIGRATIONS):
                    newer = _(
                        "The chats in {folder} were saved by a newer version of KFlash Chat. "
                        "Update the app to open them; they have not been changed."
                    )
                    raise _RefusedError(newer.format(folder=path.parent))
                tables = db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
    except DamagedError:
        return None
    if version > 0 and tables:
        return version
    return None if version or tables or backup_of(path).exists() else 0


# The next two read SQLite's files directly, which is safe only for a store that nobody has open:
# closing a file drops every POSIX lock that the process holds on it.
def _is_marked_read_only(path: Path) -> bool:
    """The one damaged byte of the header that SQLite takes for a lack of permission."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(19)[18:] > b"\2"
    return False


def _logged_frames(path: Path) -> int:
    """How many pages the write-ahead log held when the app was killed, from the log's index.

    SQLite drops a damaged page of the log, and every later one, without a word. The layout is at
    https://www.sqlite.org/walformat.html
    """
    with suppress(OSError, struct.error), path.with_name(path.name + "-shm").open("rb") as file:
        header = file.read(96)
        if header[:48] == header[48:]:
            return int(struct.unpack_from("=I", header, 16)[0])
    return 0


def _readable_frames(path: Path) -> int:
    with suppress(DamagedError), explained(path), closing(connect(path)) as db:
        return int(db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()[1])
    return 0


def _open_to_read(database: Database, cause: StoreError, notify: Notify) -> None:
    path = database.path
    if not (os.access(path, os.F_OK) or os.access(backup_of(path), os.F_OK)):
        raise cause
    # Without a log to replay, SQLite can read the file without creating any other.
    has_log = any(file.stat().st_size for file in with_log(path)[1:])
    for mode in ("mode=ro", "mode=ro&readonly_shm=1") if has_log else ("immutable=1",):
        try:
            version, database.mode = _version(path, mode), mode
            break
        except _RefusedError:
            raise
        except StoreError:
            continue
    else:
        raise cause
    said = [str(cause), _("Until KFlash Chat is restarted, chats can only be read.")]
    if version != len(schema.MIGRATIONS):
        report = recovery.read_from_memory(database)
        if version is None or report.counts or report.is_uncertain:
            said.append(recovery.shown_from_memory(report, path))
    notify(" ".join(said))
    if not database.is_in_memory and is_small(path):
        database.repair()
