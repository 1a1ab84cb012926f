"""Replacing a damaged store with its backup and whatever can still be read of it."""

import os
import shutil
import time
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from app.chats import schema, transfer
from app.chats.backups import backup_of, copy_store, with_log
from app.chats.database import DamagedError, Database, StoreError, damage_flag
from app.chats.portable import PortableChat
from app.errors import UserError


def restore(path: Path) -> str:
    """Returns what to tell the user. A kill at any point leaves it for the next start to redo."""
    fresh = path.with_name(f"{path.stem}.restored.db")
    for leftover in path.parent.glob(fresh.name + "*"):
        leftover.unlink()
    damage_flag(path).touch()
    kept = _keep(path) if path.exists() else None
    source = _copy_backup(backup_of(path), fresh)
    fresh.touch(0o600)
    with closing(Database(fresh)) as database:
        with database.writing() as db:
            schema.migrate(db, schema.MIGRATIONS)
        rescued = _salvage(kept, database) if kept else 0
    for suffix in ("-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    fresh.replace(path)
    damage_flag(path).unlink()

    notice = f"The chat store was {'damaged' if kept else 'missing'}. {source}"
    if rescued:
        notice += f" Newer messages of {rescued:,} chat{'s' * (rescued != 1)} were rescued."
    return f"{notice} The damaged file is kept as {kept}." if kept else notice


def _keep(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.damaged-{number}.db") for number in count(1))
    kept = next(name for name in names if not name.exists())
    for file in with_log(path):
        target = kept.with_name(kept.name + file.name.removeprefix(path.name))
        try:
            os.link(file, target)  # takes no space on a disk that may be full
        except OSError:
            shutil.copy(file, target)
    return kept


def _copy_backup(backup: Path, fresh: Path) -> str:
    if not backup.exists():
        return "There was no backup yet."
    try:
        copy_store(backup, fresh)
    except DamagedError:
        return f"So was its backup, which is kept as {_keep(backup)}."
    made = time.strftime("%Y-%m-%d %H:%M", time.localtime(backup.stat().st_mtime))
    return f"It has been restored from the backup of {made}."


def _salvage(damaged: Path, into: Database) -> int:
    rescued = 0
    with closing(Database(damaged, "mode=ro")) as source:
        for chat in filter(None, (_read(source, each) for each in _readable_ids(source))):
            # Damage can also yield values of the wrong type, which the fresh store refuses.
            with suppress(DamagedError, TypeError, AttributeError), into.writing() as db:
                rescued += transfer.merge(db, chat) != "unchanged"
    for leftover in (damage_flag(damaged), damage_flag(into.path)):
        leftover.unlink(missing_ok=True)
    return rescued


def _readable_ids(source: Database) -> list[int]:
    ids: list[int] = []
    with suppress(StoreError), source.reading() as db:
        ids.extend(
            row[0] for row in db.execute("SELECT id FROM chats NOT INDEXED WHERE deleted IS NULL")
        )
    return ids


def _read(source: Database, chat: int) -> PortableChat | None:
    with suppress(UserError, TypeError, LookupError), source.reading() as db:
        return transfer.dump(db, chat)
    return None
