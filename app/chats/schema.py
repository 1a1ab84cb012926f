"""The store's tables, and the steps that bring an older store up to date."""

import json
import sqlite3
from collections.abc import Callable, Sequence

from app.chats import checksums, layout, search
from app.engine.text.splitting import split
from app.messages import File, Message

# A step runs inside one transaction, so it must not commit or use `executescript`.
Migration = Callable[[sqlite3.Connection], None]

_INDEX = """fts5(text, content='', columnsize=0, prefix='1 2 3',
    tokenize="unicode61 remove_diacritics 2 categories 'L* N* M* Co So'")"""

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
    chat INTEGER NOT NULL,
    digest TEXT NOT NULL,
    data BLOB NOT NULL,
    checksum INTEGER,
    PRIMARY KEY (chat, digest)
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
        files = tuple(
            File(each["name"], each["text"]) for each in json.loads(row["layout"] or "[]")
        )
        if files:
            search.add(db, "name_index", number, "\n".join(file.name for file in files))
        parts = Message.of("user", row["text"], files).parts
        if row["role"] == "assistant":
            parts = files + split(row["text"], json.loads(row["reply"] or "{}").get("in_reasoning"))
        row["layout"] = layout.lay_out(db, row["chat"], parts)[1]
        db.execute(
            "UPDATE messages SET text = ?, layout = ?, checksum = ? WHERE id = ?",
            (row["text"], row["layout"], checksums.checksum(row), number),
        )
    for table, key in ("chats", "id"), ("rounds", "message"), ("drafts", "chat"):
        sums = [(checksums.checksum(dict(r)), r[key]) for r in db.execute(f"SELECT * FROM {table}")]
        db.executemany(f"UPDATE {table} SET checksum = ? WHERE {key} = ?", sums)


# A store's version is the number of steps that it has taken. Never change a released step.
MIGRATIONS: tuple[Migration, ...] = (_create_tables, _add_parts_and_checksums)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    """Takes the missing steps. The caller's transaction makes them all or nothing."""
    for step in migrations[version_of(db) :]:
        step(db)
    db.execute(f"PRAGMA user_version = {len(migrations)}")
