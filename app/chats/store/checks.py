"""Whether a store is whole. Each check raises a DamagedError, if it is run inside `explained`."""

import json
import logging
import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any, get_args

from app.chats.limits import LAST_SECOND
from app.chats.records import ChatOptions, Reply
from app.chats.store import checksums, rows, schema, search
from app.chats.store.database import RowDamagedError
from app.chats.text import well_formed
from app.messages import File
from app.stored import BAD_CONTENT
from app.words import as_words

log = logging.getLogger(__name__)


def check_all(db: sqlite3.Connection) -> None:
    check_file(db)
    check_rows(db)
    for index in get_args(search.Index):
        check_search(db, index)


def check_file(db: sqlite3.Connection) -> None:
    """Its pages, SQLite's indexes, and the definitions of the tables."""
    _require(db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok")
    if schema.version_of(db) > 1:
        _require(_total(db, "schema") == checksums.schema_checksum(db))


def check_rows(db: sqlite3.Connection) -> None:
    """Every row reads back as it was written, and none has vanished or come back."""
    for table in checksums.TABLES:
        total = 0
        for row in map(checksums.sound, db.execute(f"SELECT * FROM {table}")):
            owner, checksum = checksums.entry_of(table, row)
            total += row[0] + owner + checksum
        query = "SELECT coalesce(sum(key + owner + checksum), 0) FROM ledger WHERE name = ?"
        _require(total == _total(db, table) == db.execute(query, (table,)).fetchone()[0])
    _check_next_ids(db)


def _check_next_ids(db: sqlite3.Connection) -> None:
    last = dict(map(tuple, db.execute("SELECT name, seq FROM sqlite_sequence")))
    for table in checksums.TABLES:
        if schema.columns(len(schema.MIGRATIONS))[table][0] == "id":
            highest = db.execute(f"SELECT max(id) FROM {table}").fetchone()[0] or 0
            _require(isinstance(last.get(table, 0), int) and last.get(table, 0) >= highest)


def check_search(db: sqlite3.Connection, index: search.Index) -> None:
    """FTS5 compares an index with its text only if it is told where that is, and ours are not.

    So the index's pages are copied into a temporary one that is told.
    """
    db.execute(f"SELECT rowid FROM {index}('a') LIMIT 1").fetchall()
    pages = {part: f"temp.copy_{part}" for part in ("data", "idx", "config")}
    try:
        db.execute("CREATE TEMP TABLE words (id INTEGER PRIMARY KEY, text)")
        options = f"content=words, {schema.INDEX_OPTIONS}"
        db.execute(f"CREATE VIRTUAL TABLE temp.copy USING fts5(text, {options})")
        try:
            for table in pages.values():
                db.execute(f"DELETE FROM {table}")
        except sqlite3.OperationalError as error:  # Apple's build of SQLite may forbid this
            log.warning("The search index cannot be checked: %s", error)
            return
        for part, table in pages.items():
            db.execute(f"INSERT INTO {table} SELECT * FROM main.{index}_{part}")
        with closing(schema.indexed_texts(db, index)) as texts:
            words = ((key, as_words(text)) for key, text in texts)
            db.executemany("INSERT INTO temp.words VALUES (?, ?)", words)
        db.execute("INSERT INTO temp.copy (copy, rank) VALUES ('integrity-check', 1)")
    finally:
        db.execute("DROP TABLE IF EXISTS temp.copy")
        db.execute("DROP TABLE IF EXISTS temp.words")


def check_values(db: sqlite3.Connection) -> None:
    """For rows that had no checksum: each value is one that the app could have written."""
    for table in checksums.TABLES:
        for row in db.execute(f"SELECT * FROM {table}"):
            _require(all(is_valid(name, value) for name, value in dict(row).items()))
    _require(not db.execute("PRAGMA foreign_key_check").fetchone())
    _require(not db.execute(CHATS_WITHOUT_LEAF).fetchone())


CHATS_WITHOUT_LEAF = """SELECT id FROM chats
    WHERE EXISTS (SELECT 1 FROM messages WHERE chat = chats.id)
    AND NOT EXISTS (SELECT 1 FROM messages WHERE chat = chats.id AND id = chats.leaf)"""


def is_valid(column: str, value: object) -> bool:
    if isinstance(value, str) and value != well_formed(value):
        return False
    try:
        return bool(_RULES.get(column, lambda _: True)(value))
    except BAD_CONTENT:
        return False


def _is_draft(value: str) -> bool:
    stored = json.loads(value)
    files = [File(**each) for each in stored["attachments"]]  # all that version 1 could attach
    return isinstance(stored["text"], str) and all(isinstance(each.text, str) for each in files)


_RULES: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("uid", "title", "text"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("chat", "message"), lambda value: isinstance(value, int)),
    **dict.fromkeys(("parent", "leaf", "folder"), lambda value: isinstance(value, int | None)),
    **dict.fromkeys(("created", "updated"), lambda value: 0 <= value < LAST_SECOND),
    "deleted": lambda value: value is None or 10**9 < value < LAST_SECOND,
    "pinned": lambda value: value in (0, 1),
    "role": lambda value: value in ("user", "assistant"),
    "options": lambda value: isinstance(value, str) and rows.decode(ChatOptions, value),
    "reply": lambda value: value is None or (isinstance(value, str) and rows.decode(Reply, value)),
    "packed": lambda value: isinstance(value, bytes),
    "draft": _is_draft,
}


def _total(db: sqlite3.Connection, name: str) -> object:
    return db.execute("SELECT total FROM totals WHERE name = ?", (name,)).fetchone()[0]


def _require(holds: bool) -> None:
    if not holds:
        raise RowDamagedError
