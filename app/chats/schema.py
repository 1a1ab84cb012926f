"""The store's tables, and the steps that bring an older store up to date."""

import sqlite3
from collections.abc import Callable, Sequence

# A step runs inside one transaction, so it must not commit or use `executescript`.
Migration = Callable[[sqlite3.Connection], None]

_INDEX = """fts5(text, content='', columnsize=0, prefix='1 2 3',
    tokenize="unicode61 remove_diacritics 2 categories 'L* N* M* Co So'")"""

_TABLES = f"""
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


def _create_tables(db: sqlite3.Connection) -> None:
    for statement in _TABLES.split(";"):
        db.execute(statement)


# A store's version is the number of steps that it has taken. Never change a released step.
MIGRATIONS: tuple[Migration, ...] = (_create_tables,)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    """Takes the missing steps. The caller's transaction makes them all or nothing."""
    for step in migrations[version_of(db) :]:
        step(db)
    db.execute(f"PRAGMA user_version = {len(migrations)}")
