"""The store's tables, and the steps that bring an older store up to date."""

import json
import sqlite3
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from functools import cache
from typing import Any

from app.chats.store import checksums, layout, search
from app.engine.text.splitting import split
from app.messages import File, Message

# A step runs inside one transaction, so it must not commit or use `executescript`.
Migration = Callable[[sqlite3.Connection], None]

INDEX_OPTIONS = """columnsize=0, prefix='1 2 3',
    tokenize="unicode61 remove_diacritics 2 categories 'L* N* M* Co So'\""""
_INDEX = f"fts5(text, content='', {INDEX_OPTIONS})"

_VERSION_1 = f"""
CREATE TABLE chats (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL UNIQUE,  -- the same in every store that imports the chat
    title TEXT NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    pinned INTEGER NOT NULL,
    options TEXT NOT NULL,
    leaf INTEGER,  -- the last message of the branch on show
    deleted REAL  -- when, for as long as that can be undone
);
CREATE INDEX chats_in_order ON chats (deleted, pinned DESC, updated DESC, id DESC);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chat INTEGER NOT NULL REFERENCES chats ON DELETE CASCADE,
    uid TEXT NOT NULL,
    parent INTEGER,  -- always an earlier message of the same chat
    role TEXT NOT NULL,
    created REAL NOT NULL,
    reply TEXT,
    text TEXT NOT NULL,
    attachments TEXT,
    UNIQUE (chat, uid)
);
CREATE INDEX messages_as_trees ON messages (chat, parent);
CREATE TABLE parts (  -- the end of a growing reply, not yet joined to its text
    id INTEGER PRIMARY KEY,
    message INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE rounds (
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    packed BLOB NOT NULL
);
CREATE TABLE drafts (chat INTEGER PRIMARY KEY, draft TEXT NOT NULL);
CREATE VIRTUAL TABLE message_index USING {_INDEX};
CREATE VIRTUAL TABLE title_index USING {_INDEX}
"""


_VERSION_2 = f"""
ALTER TABLE chats ADD COLUMN folder INTEGER;
ALTER TABLE chats ADD COLUMN earlier_leaves TEXT;  -- of the branches shown before, latest last
ALTER TABLE chats ADD COLUMN checksum INTEGER;
DROP INDEX chats_in_order;
CREATE INDEX chats_in_order ON chats (deleted, pinned DESC, updated DESC, id DESC, folder);
ALTER TABLE messages RENAME COLUMN attachments TO layout;
ALTER TABLE messages ADD COLUMN deleted REAL;
ALTER TABLE messages ADD COLUMN checksum INTEGER;
CREATE INDEX deleted_messages ON messages (chat, deleted) WHERE deleted IS NOT NULL;
ALTER TABLE rounds ADD COLUMN checksum INTEGER;
ALTER TABLE drafts ADD COLUMN checksum INTEGER;
CREATE TABLE tails (  -- the end of a growing reply, not yet joined to its row
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    text TEXT NOT NULL,
    layout TEXT,
    checksum INTEGER
);
CREATE TABLE edits (  -- an edit of a message that has been begun and not sent
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    draft TEXT NOT NULL,
    checksum INTEGER
);
CREATE TABLE pictures (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chat INTEGER NOT NULL,
    digest TEXT NOT NULL,
    data BLOB NOT NULL,
    checksum INTEGER,
    UNIQUE (chat, digest)
);
CREATE TABLE folders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    collapsed INTEGER,
    checksum INTEGER
);
CREATE TABLE presets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    options TEXT NOT NULL,
    is_default INTEGER,
    checksum INTEGER
);
CREATE TABLE ledger (
    name TEXT NOT NULL,
    key INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (name, key)
) WITHOUT ROWID;
CREATE TABLE totals (name TEXT PRIMARY KEY, total INTEGER NOT NULL) WITHOUT ROWID;
CREATE VIRTUAL TABLE name_index USING {_INDEX}
"""


def _create_tables(db: sqlite3.Connection) -> None:
    for statement in _VERSION_1.split(";"):
        db.execute(statement)


def _add_parts_and_checksums(db: sqlite3.Connection) -> None:
    """No message's text changes, but for an interrupted reply's, which is joined up."""
    for statement in _VERSION_2.split(";"):
        db.execute(statement)
    ends: dict[int, str] = {}
    for message, text in db.execute("SELECT message, text FROM parts ORDER BY id"):
        ends[message] = ends.get(message, "") + text
    db.execute("DROP TABLE parts")
    for (number,) in db.execute("SELECT id FROM messages").fetchall():
        row = dict(db.execute("SELECT * FROM messages WHERE id = ?", (number,)).fetchone())
        if number in ends:
            search.remove(db, "message_index", number, row["text"])
            row["text"] += ends[number]
            search.add(db, "message_index", number, row["text"])
        row["layout"] = layout_from_version_1(db, row)
        if names := attached_names(row["layout"]):
            search.add(db, "name_index", number, names)
        db.execute(
            "UPDATE messages SET text = ?, layout = ?, checksum = ? WHERE id = ?",
            (row["text"], row["layout"], checksums.checksum(row), number),
        )
    for table, key in ("chats", "id"), ("rounds", "message"), ("drafts", "chat"):
        sums = [(checksums.checksum(dict(r)), r[key]) for r in db.execute(f"SELECT * FROM {table}")]
        db.executemany(f"UPDATE {table} SET checksum = ? WHERE {key} = ?", sums)


def layout_from_version_1(db: sqlite3.Connection, message: Mapping[str, Any]) -> str | None:
    """In version 1, the column that is now `layout` held a list of files."""
    files = tuple(
        File(file["name"], file["text"]) for file in json.loads(message["layout"] or "[]")
    )
    parts = Message.of("user", message["text"], files).parts
    if message["role"] == "assistant":
        in_reasoning = json.loads(message["reply"] or "{}").get("in_reasoning")
        parts = files + split(message["text"], in_reasoning)
    return layout.lay_out(db, message["chat"], parts)[1]


def attached_names(laid_out: str | None) -> str:
    entries = json.loads(laid_out or "[]")
    return "\n".join(each["name"] for each in entries if each["type"] in ("file", "image"))


def indexed_texts(
    db: sqlite3.Connection, index: search.Index
) -> Generator[tuple[int, str], None, None]:
    """All that a search index should hold."""
    source = {
        "title_index": "title FROM chats",
        "message_index": "text FROM messages",
        "name_index": "layout FROM messages WHERE layout IS NOT NULL",
    }
    with closing(db.execute(f"SELECT id, {source[index]}")) as found:
        for key, text in found:
            if index != "name_index":
                yield key, text
            elif names := attached_names(text):
                yield key, names


# A store's version is the number of steps that it has taken. Never change a released step.
MIGRATIONS: tuple[Migration, ...] = (_create_tables, _add_parts_and_checksums)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    """Takes the missing steps. The caller's transaction makes them all or nothing."""
    with checksums.ledger_made_again(db):
        for step in migrations[version_of(db) :]:
            step(db)
    db.execute(f"PRAGMA user_version = {len(migrations)}")


@cache
def columns(version: int) -> dict[str, list[str]]:
    """The names of each table's columns in a store of that version."""
    with closing(sqlite3.connect(":memory:")) as db:
        for step in MIGRATIONS[:version]:
            step(db)
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            table: [column[1] for column in db.execute(f"PRAGMA table_info({table})")]
            for (table,) in tables
        }
