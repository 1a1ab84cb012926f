"""How the store can tell that it has changed by itself, which SQLite cannot.

Every row has a checksum of its columns, which shows a changed value. Triggers also list every row
in the table `ledger`, and add it to its table's sum in `totals`. A row that has vanished or come
back makes a table disagree with both, and the ledger says which row it was.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, get_args

from app.chats.store.database import RowDamagedError

# Each table's first column is its rowid, called its key here. An owner comes before what it owns.
Table = Literal[
    "folders", "presets", "chats", "messages", "tails", "rounds", "drafts", "edits", "pictures"
]
TABLES: tuple[Table, ...] = get_args(Table)
# The column that names the chat or the message that a row belongs to.
OWNERS: dict[Table, Literal["chat", "message"]] = {
    "messages": "chat",
    "tails": "message",
    "rounds": "message",
    "drafts": "chat",
    "edits": "message",
    "pictures": "chat",
}


class LedgerEntry(NamedTuple):
    """What the ledger holds of a row, beside its table and its key."""

    owner: int
    checksum: int


def checksum(columns: Mapping[str, object]) -> int:
    """CRC-32. Empty columns do not count, so a later version may add one and keep every sum."""
    total = 0
    for name, value in sorted(columns.items()):
        if value is None or name == "checksum":
            continue
        if isinstance(value, bytes):
            kind, data = "blob", value
        elif isinstance(value, int | float):  # SQLite may give back 1.0 for 1, and 0 for -0.0
            kind, data = "number", repr(value + 0.0).encode()
        else:
            kind, data = "text", str(value).encode(errors="surrogateescape")
        total = zlib.crc32(data, zlib.crc32(f"{name}:{kind}:{len(data)}:".encode(), total))
    return total


def is_sound(row: Mapping[str, object]) -> bool:
    return checksum(row) == row.get("checksum")


def sound(row: sqlite3.Row) -> sqlite3.Row:
    """The row, which must have all its table's columns, if it is as it was written."""
    if not is_sound(dict(zip(row.keys(), row, strict=True))):
        raise RowDamagedError
    return row


def get(db: sqlite3.Connection, table: Table, key: int) -> sqlite3.Row | None:
    """A sound row, or None if there should be none."""
    if row := db.execute(f"SELECT * FROM {table} WHERE rowid = ?", (key,)).fetchone():
        return sound(row)
    if db.execute("SELECT 1 FROM ledger WHERE name = ? AND key = ?", (table, key)).fetchone():
        raise RowDamagedError
    return None


def put(db: sqlite3.Connection, table: Table, **columns: object) -> None:
    """Adds a row, in place of any with the same key."""
    names, marks = ", ".join(columns), ", ".join("?" * len(columns))
    db.execute(
        f"INSERT OR REPLACE INTO {table} ({names}, checksum) VALUES ({marks}, ?)",
        (*columns.values(), checksum(columns)),
    )


def add(db: sqlite3.Connection, table: Table, **columns: object) -> int:
    """Adds a row with the table's next id, and returns that."""
    last = db.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", (table,)).fetchone()
    number = last[0] + 1 if last else 1
    names, marks = ", ".join(columns), ", ".join("?" * len(columns))
    db.execute(
        f"INSERT INTO {table} (id, {names}, checksum) VALUES (?, {marks}, ?)",
        (number, *columns.values(), checksum({"id": number, **columns})),
    )
    return number


def update(db: sqlite3.Connection, table: Table, id: int, **changes: object) -> None:
    """Checks the row first, so that damage is never given a fresh checksum."""
    if row := get(db, table, id):
        settings = ", ".join(f"{name} = ?" for name in changes)
        db.execute(
            f"UPDATE {table} SET {settings}, checksum = ? WHERE id = ?",
            (*changes.values(), checksum(dict(row) | changes), id),
        )


def entry_of(table: Table, row: Mapping[str, Any] | sqlite3.Row) -> LedgerEntry:
    return LedgerEntry(row[OWNERS[table]] if table in OWNERS else 0, row["checksum"])


def total_of(entries: Mapping[int, LedgerEntry]) -> int:
    return sum(key + entry.owner + entry.checksum for key, entry in entries.items())


def schema_checksum(db: sqlite3.Connection) -> int:
    found = db.execute("SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY name")
    return zlib.crc32(ascii([(*row,) for row in found if row[1] != "sqlite_stat1"]).encode())


@contextmanager
def ledger_made_again(db: sqlite3.Connection) -> Iterator[None]:
    """For changes in bulk: the block runs with no triggers, and the ledger lists its result."""
    triggers = db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall()
    for (name,) in triggers:
        db.execute(f"DROP TRIGGER {name}")
    yield
    db.execute("DELETE FROM ledger")
    db.execute("DELETE FROM totals")
    for table in TABLES:
        db.execute(f"INSERT INTO ledger SELECT '{table}', {_listed(table, table)} FROM {table}")
        db.execute(
            "INSERT INTO totals SELECT ?1, coalesce(sum(key + owner + checksum), 0)"
            " FROM ledger WHERE name = ?1",
            (table,),
        )
        new, old = _listed(table, "new"), _listed(table, "old")
        total = f"UPDATE totals SET total = total {{}} ({{}}) WHERE name = '{table}';"
        added = f"REPLACE INTO ledger VALUES ('{table}', {new});"
        added += total.format("+", new.replace(",", " +"))
        removed = f"DELETE FROM ledger WHERE name = '{table}' AND key = old.rowid;"
        removed += total.format("-", old.replace(",", " +"))
        for event, steps in ("insert", added), ("update", removed + added), ("delete", removed):
            db.execute(f"CREATE TRIGGER {table}_{event} AFTER {event} ON {table} BEGIN {steps} END")
    db.execute("INSERT INTO totals VALUES ('schema', ?)", (schema_checksum(db),))


def _listed(table: Table, row: str) -> str:
    """SQL for a row's key, owner and checksum."""
    owner = f"{row}.{OWNERS[table]}" if table in OWNERS else "0"
    return f"{row}.rowid, {owner}, {row}.checksum"
