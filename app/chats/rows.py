"""Reading and writing single rows, with the search index kept in step."""

import json
import sqlite3
from collections import defaultdict
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from app.chats import search
from app.chats.portable import PortableChat, PortableMessage
from app.chats.records import Attachment, Chat, ChatOptions, Draft, Reply
from app.chats.text import tidy_title, well_formed
from app.errors import UserError

T = TypeVar("T")

NEW_CHAT = 0  # the key of the draft that has no chat yet


def encode(value: object) -> str:
    return well_formed(json.dumps(value, default=vars, ensure_ascii=False))


def decode(kind: type[T], column: str) -> T:
    value: T = adapter(kind).validate_json(column)  # type: ignore[arg-type]
    return value


@cache
def adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def chat_row(db: sqlite3.Connection, chat: int) -> sqlite3.Row:
    return _existing(db.execute("SELECT * FROM chats WHERE id = ?", (chat,)), "chat")


def message_row(db: sqlite3.Connection, message: int) -> sqlite3.Row:
    return _existing(db.execute("SELECT * FROM messages WHERE id = ?", (message,)), "message")


def _existing(cursor: sqlite3.Cursor, what: str) -> sqlite3.Row:
    row: sqlite3.Row | None = cursor.fetchone()
    if row is None:
        raise UserError(f"That {what} no longer exists.")
    return row


def as_chat(row: sqlite3.Row) -> Chat:
    options = decode(ChatOptions, row["options"])
    return Chat(
        row["id"], row["title"], row["created"], row["updated"], bool(row["pinned"]), options
    )


def attachments_of(row: sqlite3.Row) -> tuple[Attachment, ...]:
    return decode(tuple[Attachment, ...], row["attachments"]) if row["attachments"] else ()


def reply_of(row: sqlite3.Row) -> Reply | None:
    return decode(Reply, row["reply"]) if row["reply"] else None


def insert_chat(db: sqlite3.Connection, chat: PortableChat) -> int:
    title = tidy_title(chat.title)
    cursor = db.execute(
        "INSERT INTO chats (uid, title, created, updated, pinned, options)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        (chat.id, title, chat.created, chat.updated, chat.pinned, encode(chat.options)),
    )
    row = cursor.lastrowid or 0
    search.add(db, "title_index", row, title)
    return row


def insert_message(
    db: sqlite3.Connection, chat: int, parent: int | None, message: PortableMessage
) -> int:
    text = well_formed(message.text)
    reply = encode(message.reply or Reply()) if message.role == "assistant" else None
    attachments = encode(message.attachments) if message.attachments else None
    cursor = db.execute(
        "INSERT INTO messages (chat, uid, parent, role, created, reply, text, attachments)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (chat, message.id, parent, message.role, message.created, reply, text, attachments),
    )
    row = cursor.lastrowid or 0
    search.add(db, "message_index", row, text)
    if message.rounds is not None:
        set_rounds(db, row, message.rounds)
    return row


def set_title(db: sqlite3.Connection, chat: int, title: str) -> None:
    search.remove(db, "title_index", chat, chat_row(db, chat)["title"])
    title = tidy_title(title)
    db.execute("UPDATE chats SET title = ? WHERE id = ?", (title, chat))
    search.add(db, "title_index", chat, title)


def set_text(db: sqlite3.Connection, message: int, text: str) -> None:
    search.remove(db, "message_index", message, message_row(db, message)["text"])
    text = well_formed(text)
    db.execute("UPDATE messages SET text = ? WHERE id = ?", (text, message))
    db.execute("DELETE FROM parts WHERE message = ?", (message,))
    search.add(db, "message_index", message, text)


def set_reply(db: sqlite3.Connection, message: int, reply: Reply) -> None:
    db.execute("UPDATE messages SET reply = ? WHERE id = ?", (encode(reply), message))


def rounds_of(db: sqlite3.Connection, message: int) -> bytes | None:
    row = db.execute("SELECT packed FROM rounds WHERE message = ?", (message,)).fetchone()
    return bytes(row[0]) if row else None


def set_rounds(db: sqlite3.Connection, message: int, packed: bytes) -> None:
    db.execute("INSERT OR REPLACE INTO rounds VALUES (?, ?)", (message, packed))


def draft_of(db: sqlite3.Connection, chat: int) -> Draft:
    row = db.execute("SELECT draft FROM drafts WHERE chat = ?", (chat,)).fetchone()
    return decode(Draft, row[0]) if row else Draft()


def set_draft(db: sqlite3.Connection, chat: int, draft: Draft) -> None:
    if draft.text or draft.attachments:
        db.execute("INSERT OR REPLACE INTO drafts VALUES (?, ?)", (chat, encode(draft)))
    else:
        db.execute("DELETE FROM drafts WHERE chat = ?", (chat,))


def loose_ends(db: sqlite3.Connection) -> defaultdict[int, str]:
    """For each unfinished reply, the text that follows what its row holds."""
    parts = defaultdict(list)
    for message, text in db.execute("SELECT message, text FROM parts ORDER BY id"):
        parts[message].append(text)
    return defaultdict(str, {message: "".join(texts) for message, texts in parts.items()})


def join_loose_ends(db: sqlite3.Connection) -> None:
    """Makes interrupted replies searchable. It changes no text, so a live reply is unharmed."""
    for message, end in loose_ends(db).items():
        set_text(db, message, message_row(db, message)["text"] + end)


def erase_chat(db: sqlite3.Connection, chat: int) -> None:
    for message, text in db.execute("SELECT id, text FROM messages WHERE chat = ?", (chat,)):
        search.remove(db, "message_index", message, text)
    search.remove(db, "title_index", chat, chat_row(db, chat)["title"])
    db.execute(
        "DELETE FROM parts WHERE message IN (SELECT id FROM messages WHERE chat = ?)", (chat,)
    )
    set_draft(db, chat, Draft())
    db.execute("DELETE FROM chats WHERE id = ?", (chat,))
