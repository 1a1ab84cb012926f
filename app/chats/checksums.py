"""Every stored row has a checksum of its columns, since SQLite cannot see a changed value."""

import sqlite3
import zlib
from collections.abc import Mapping
from typing import Literal

from app.chats.database import RowDamagedError

Table = Literal[
    "chats", "messages", "tails", "rounds", "drafts", "edits", "pictures", "folders", "presets"
]


def checksum(columns: Mapping[str, object]) -> int:
    """CRC-32. Empty columns do not count, so a later version may add one and keep every sum."""
    total = 0
    for name, value in sorted(columns.items()):
        if value is not None and name != "checksum":
            if isinstance(value, int | float):  # SQLite may give back 1.0 for 1, and 1 for True
                value = repr(float(value))
            data = value if isinstance(value, bytes) else str(value).encode()
            total = zlib.crc32(data, zlib.crc32(f"{name}:{len(data)}:".encode(), total))
    return total


def sound(row: sqlite3.Row) -> sqlite3.Row:
    """The row, which must have all its table's columns, if it is as it was written."""
    if checksum(dict(row)) != row["checksum"]:
        raise RowDamagedError
    return row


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
    if row := db.execute(f"SELECT * FROM {table} WHERE id = ?", (id,)).fetchone():
        settings = ", ".join(f"{name} = ?" for name in changes)
        db.execute(
            f"UPDATE {table} SET {settings}, checksum = ? WHERE id = ?",
            (*changes.values(), checksum(dict(sound(row)) | changes), id),
        )
