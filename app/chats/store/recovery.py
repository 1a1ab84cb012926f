"""Repairing a damaged store from its backup: in place if that is exact, or else in a new file."""

import logging
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import get_args

from app.chats.store import checks, schema, search
from app.chats.store.backups import backup_of
from app.chats.store.checksums import Table
from app.chats.store.database import (
    IN_MEMORY,
    DamagedError,
    Database,
    LockedError,
    StoreError,
    connect,
    explained,
    with_log,
)
from app.chats.store.mending import Mending, RepairReport
from app.chats.store.salvage import Salvage
from app.i18n import _
from app.stored import replacing

Notify = Callable[[str], None]

log = logging.getLogger(__name__)


def damage_flag(path: Path) -> Path:
    """Left when a store could not be repaired while in use, for the next start to do it."""
    return path.with_name(path.name + ".check")


def is_whole(path: Path, mode: str = "mode=ro") -> bool:
    try:
        with explained(path), closing(connect(path, mode)) as db:
            db.execute("BEGIN")
            checks.check_all(db)
    except DamagedError:
        return False
    return True


def repair_in_use(notify: Notify, database: Database) -> bool:
    """Other threads and processes may have the store open. Returns whether it was damaged."""
    path = database.path
    if is_whole(path, database.mode):
        return False
    if database.is_writable:
        try:
            with explained(path):
                notify(mend_in_place(path) or _overwrite(path))
            return True
        except StoreError:
            log.warning("The chat store could not be repaired while in use", exc_info=True)
            with suppress(OSError):
                damage_flag(path).touch(0o600)
    notify(shown_from_memory(read_from_memory(database), path))
    return True


def shown_from_memory(report: RepairReport, path: Path) -> str:
    opening = _(
        "The chat store is damaged, and cannot be repaired until KFlash Chat is restarted. "
        "A repaired copy is being shown, and can only be read."
    )
    return _notice(opening, report, path)


def mend_in_place(path: Path) -> str | None:
    """What to tell the user, if the store could be put back exactly as it was."""
    with suppress(DamagedError), explained(path), closing(connect(path, "mode=rw")) as db:
        db.execute("BEGIN IMMEDIATE")
        checks.check_file(db)
        with _salvaging(path) as (store, backup):
            report = Mending(store, backup, db, in_place=True).run()
        if report.is_exact:
            checks.check_all(db)
            db.execute("COMMIT")
            return _notice(_repaired(), report, path)
    return None


def replace_file(path: Path, notify: Notify, lost_log: bool = False) -> None:
    """For a store that nobody has open. A kill leaves it for the next start to redo or finish."""
    opening = (
        _repaired() if path.exists() else _("The chat store was missing, and has been remade.")
    )
    with replacing(_repaired_file(path)) as fresh:
        with closing(connect(fresh)) as db:
            report = _rebuild(path, "mode=ro", db, lost_log)
        kept = [_keep(path)] if path.exists() else []
        notify(_notice(opening, report, path, kept + _keep_backup_if_needed(path, report)))
    finish_replacing(path)


def finish_replacing(path: Path) -> None:
    if _repaired_file(path).exists():
        for suffix in ("-wal", "-shm", "-journal", ".check"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)
        _repaired_file(path).replace(path)


def read_from_memory(database: Database) -> RepairReport:
    """For a store that must be upgraded or repaired, and cannot be written."""
    name = Path("/", uuid.uuid4().hex)
    copy = connect(name, IN_MEMORY)
    try:
        with explained(database.path):
            copy.execute("PRAGMA temp_store = MEMORY")
            mode = "mode=ro" if database.is_writable else database.mode
            report = _rebuild(database.path, mode, copy)
    except BaseException:
        copy.close()
        raise
    database.read_from_memory(name, copy)
    return report


def _overwrite(path: Path) -> str:
    """Copies a rebuilt store into the damaged one, as one transaction that its users then see."""
    with (
        closing(connect(path, "mode=rw")) as live,
        closing(connect(path, "mode=ro")) as watcher,
        closing(sqlite3.connect("", isolation_level=None)) as fresh,  # a file with no name
    ):
        fresh.row_factory = sqlite3.Row
        live.execute("BEGIN IMMEDIATE")
        before = watcher.execute("PRAGMA data_version").fetchone()[0]
        report = _rebuild(path, "mode=ro", fresh)
        with replacing(kept := _next_kept(path)) as partial, closing(connect(partial)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            watcher.backup(copy)
        live.rollback()  # SQLite copies only into a connection that has no transaction

        def refuse_if_changed(_status: int, left: int, _pages: int) -> None:
            if left and watcher.execute("PRAGMA data_version").fetchone()[0] != before:
                raise LockedError(_("Another program is writing to the chats. Try again."))

        fresh.backup(live, pages=16, progress=refuse_if_changed)
    return _notice(_repaired(), report, path, [kept, *_keep_backup_if_needed(path, report)])


def _rebuild(path: Path, mode: str, db: sqlite3.Connection, lost_log: bool = False) -> RepairReport:
    db.execute("PRAGMA journal_mode = OFF")  # nothing here is rolled back
    db.execute("BEGIN")
    schema.migrate(db, schema.MIGRATIONS)
    with _salvaging(path, mode) as (store, backup), closing(Salvage(None)) as nothing:
        growing: tuple[Table, ...] = ("chats", "messages", "tails")
        is_behind = lost_log and any(store.last_id(t) < backup.last_id(t) for t in growing)
        report = Mending(nothing if is_behind else store, backup, db).run()
    report.is_uncertain |= lost_log
    for index in get_args(search.Index):
        for key, text in schema.indexed_texts(db, index):
            search.add(db, index, key, text)
    db.execute("COMMIT")
    return report


@contextmanager
def _salvaging(path: Path, mode: str = "mode=ro") -> Iterator[tuple[Salvage, Salvage]]:
    with (
        closing(Salvage(path, mode)) as store,
        closing(Salvage(backup_of(path), "immutable=1")) as backup,
    ):
        yield store, backup


def _repaired_file(path: Path) -> Path:
    return path.with_name(f"{path.stem}.repaired.db")


def _keep_backup_if_needed(path: Path, report: RepairReport) -> list[Path]:
    """The next backup replaces this one, which may hold something that could not be read."""
    backup = backup_of(path)
    needed = not report.is_exact and backup.exists() and not is_whole(backup, "immutable=1")
    return [_keep(backup)] if needed else []


def _next_kept(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.damaged-{number}.db") for number in count(1))
    return next(name for name in names if not name.exists())


def _keep(path: Path) -> Path:
    kept = _next_kept(path)
    for file in with_log(path):
        target = kept.with_name(kept.name + file.name.removeprefix(path.name))
        try:
            os.link(file, target)  # takes no space on a disk that may be full
        except OSError:
            shutil.copy(file, target)
    return kept


def _repaired() -> str:
    return _("The chat store was damaged, and has been repaired.")


def _notice(opening: str, report: RepairReport, path: Path, kept: list[Path] | None = None) -> str:
    sentences = [opening, *report.sentences()]
    if report.is_uncertain and backup_of(path).exists():
        made = time.strftime("%Y-%m-%d %H:%M", time.localtime(backup_of(path).stat().st_mtime))
        since = _(
            "Changes since the backup of {time} may be missing, "
            "and what was deleted since then may be back."
        )
        sentences.append(since.format(time=made))
    elif report.is_uncertain:
        sentences.append(_("There was no backup yet, so whatever could not be read is lost."))
    for file in kept or ():
        where = _("The damaged file is kept as {path}.")
        if file.name.startswith(backup_of(path).stem):
            where = _("The backup was damaged too, and is kept as {path}.")
        sentences.append(where.format(path=file))
    log.warning("%s", " ".join(sentences))
    return " ".join(sentences)
