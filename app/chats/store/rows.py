"""Reading and writing single rows, with the search index kept in step."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from app.chats.records import Chat, ChatOptions, Draft, PortableChat, PortableMessage, Reply
from app.chats.store import checksums, layout, search
from app.chats.store.checksums import sound
from app.chats.text import tidy_title, well_formed
from app.errors import UserError
from app.i18n import _
from app.messages import Message, Part, extended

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
    if (row := checksums.get(db, "chats", chat)) is None:
        raise UserError(_("That chat no longer exists."))
    return row


def message_row(db: sqlite3.Connection, message: int) -> sqlite3.Row:
    if (row := checksums.get(db, "messages", message)) is None:
        raise UserError(_("That message no longer exists."))
    return row


def as_chat(row: sqlite3.Row) -> Chat:
    options = decode(ChatOptions, sound(row)["options"])
    times, pinned = (row["created"], row["updated"]), bool(row["pinned"])
    return Chat(row["id"], row["title"], *times, pinned, options, row["folder"])


def parts_of(
    db: sqlite3.Connection, row: sqlite3.Row, tail: Iterable[Part] = ()
) -> tuple[Part, ...]:
    return extended(layout.read_parts(db, row["chat"], row["text"], row["layout"]), tail)


def reply_of(row: sqlite3.Row) -> Reply | None:
    return decode(Reply, row["reply"]) if row["reply"] else None


def insert_chat(db: sqlite3.Connection, chat: PortableChat, folder: int | None = None) -> int:
    title = tidy_title(chat.title)
    row = checksums.add(
        db,
        "chats",
        uid=chat.id,
        title=title,
        created=chat.created,
        updated=chat.updated,
        pinned=chat.pinned,
        options=encode(chat.options),
        folder=folder,
    )
    search.add(db, "title_index", row, title)
    return row


def insert_message(
    db: sqlite3.Connection, chat: int, parent: int | None, message: PortableMessage
) -> int:
    text, parts = layout.lay_out(db, chat, message.parts)
    row = checksums.add(
        db,
        "messages",
        chat=chat,
        uid=message.id,
        parent=parent,
        role=message.role,
        created=message.created,
        reply=encode(message.reply or Reply()) if message.role == "assistant" else None,
        text=text,
        layout=parts,
    )
    search.add(db, "message_index", row, text)
    if names := attached_names(message):
        search.add(db, "name_index", row, names)
    if message.rounds is not None:
        set_rounds(db, row, message.rounds)
    return row


def attached_names(message: Message) -> str:
    return well_formed("\n".join(each.name for each in message.attachments))


def set_title(db: sqlite3.Connection, chat: int, title: str) -> None:
    search.remove(db, "title_index", chat, chat_row(db, chat)["title"])
    title = tidy_title(title)
    checksums.update(db, "chats", chat, title=title)
    search.add(db, "title_index", chat, title)


def set_parts(db: sqlite3.Connection, message: int, parts: Iterable[Part]) -> None:
    """Of a reply, whose attachments do not change."""
    row = message_row(db, message)
    search.remove(db, "message_index", message, row["text"])
    text, laid_out = layout.lay_out(db, row["chat"], parts)
    checksums.update(db, "messages", message, text=text, layout=laid_out)
    db.execute("DELETE FROM tails WHERE message = ?", (message,))
    search.add(db, "message_index", message, text)


def set_reply(db: sqlite3.Connection, message: int, reply: Reply) -> None:
    checksums.update(db, "messages", message, reply=encode(reply))


def rounds_of(db: sqlite3.Connection, message: int) -> bytes | None:
    row = checksums.get(db, "rounds", message)
    return bytes(row["packed"]) if row else None


def set_rounds(db: sqlite3.Connection, message: int, packed: bytes) -> None:
    checksums.put(db, "rounds", message=message, packed=packed)


def draft_of(db: sqlite3.Connection, chat: int) -> Draft:
    return _as_draft(db, chat, _stored_draft(db, chat))


def set_draft(db: sqlite3.Connection, chat: int, draft: Draft) -> None:
    kept = _stored_draft(db, chat) if chat == NEW_CHAT else {}
    _store_draft(db, chat, kept | _draft_fields(db, chat, draft))
    layout.drop_unused_pictures(db, chat)


def new_chat_options(db: sqlite3.Connection) -> ChatOptions | None:
    """What was chosen for the chat that has no message yet. It is kept with that chat's draft."""
    options = _stored_draft(db, NEW_CHAT).get("options")
    return decode(ChatOptions, json.dumps(options)) if options else None


def set_new_chat_options(db: sqlite3.Connection, options: ChatOptions | None) -> None:
    _store_draft(db, NEW_CHAT, _stored_draft(db, NEW_CHAT) | {"options": options})


def edits_of(db: sqlite3.Connection, chat: int) -> dict[int, Draft]:
    query = "SELECT edits.* FROM edits CROSS JOIN messages ON id = message WHERE chat = ?"
    found = map(sound, db.execute(query, (chat,)))
    return {row["message"]: _as_draft(db, chat, json.loads(row["draft"])) for row in found}


def set_edit(db: sqlite3.Connection, message: int, edit: Draft | None) -> None:
    if found := db.execute("SELECT chat FROM messages WHERE id = ?", (message,)).fetchone():
        if edit is None:
            db.execute("DELETE FROM edits WHERE message = ?", (message,))
        else:
            stored = encode(_draft_fields(db, found[0], edit))
            checksums.put(db, "edits", message=message, draft=stored)
        layout.drop_unused_pictures(db, found[0])


def _stored_draft(db: sqlite3.Connection, chat: int) -> dict[str, Any]:
    row = checksums.get(db, "drafts", chat)
    return json.loads(row["draft"]) if row else {"text": "", "attachments": []}


def _store_draft(db: sqlite3.Connection, chat: int, fields: dict[str, Any]) -> None:
    if any(fields.values()):
        checksums.put(db, "drafts", chat=chat, draft=encode(fields))
    else:
        db.execute("DELETE FROM drafts WHERE chat = ?", (chat,))


def _draft_fields(db: sqlite3.Connection, chat: int, draft: Draft) -> dict[str, Any]:
    attachments = json.loads(layout.lay_out(db, chat, draft.attachments)[1] or "[]")
    return {"text": draft.text, "attachments": attachments}


def _as_draft(db: sqlite3.Connection, chat: int, fields: dict[str, Any]) -> Draft:
    attached = Message("user", layout.from_entries(db, chat, "", fields["attachments"]))
    return Draft(fields["text"], attached.attachments)


def add_tail(db: sqlite3.Connection, message: int, deltas: Iterable[Part]) -> None:
    """Appending a row costs the same however long the reply has grown."""
    if found := db.execute("SELECT chat FROM messages WHERE id = ?", (message,)).fetchone():
        text, laid_out = layout.lay_out(db, found[0], deltas)
        checksums.add(db, "tails", message=message, text=text, layout=laid_out)


def tails(db: sqlite3.Connection) -> defaultdict[int, list[Part]]:
    """For each unfinished reply, the deltas that follow what its row holds."""
    deltas = defaultdict[int, list[Part]](list)
    for row in map(sound, db.execute("SELECT * FROM tails ORDER BY id")):
        deltas[row["message"]] += layout.read_parts(db, NEW_CHAT, row["text"], row["layout"])
    return deltas


def join_tails(db: sqlite3.Connection) -> None:
    """Makes interrupted replies searchable. It changes no text, so a live reply is unharmed."""
    for message, tail in tails(db).items():
        set_parts(db, message, parts_of(db, message_row(db, message), tail))


def erase_chat(db: sqlite3.Connection, chat: int) -> None:
    for row in map(sound, db.execute("SELECT * FROM messages WHERE chat = ?", (chat,))):
        _remove_from_search(db, row)
    search.remove(db, "title_index", chat, chat_row(db, chat)["title"])
    db.execute("DELETE FROM chats WHERE id = ?", (chat,))
    set_draft(db, chat, Draft())


def erase_message(db: sqlite3.Connection, message: int) -> None:
    """What followed it now follows its parent. It must not be its chat's leaf."""
    row = message_row(db, message)
    query = "SELECT id FROM messages WHERE chat = ? AND parent = ?"
    for (child,) in db.execute(query, (row["chat"], message)).fetchall():
        checksums.update(db, "messages", child, parent=row["parent"])
    _remove_from_search(db, row)
    db.execute("DELETE FROM messages WHERE id = ?", (message,))
    layout.drop_unused_pictures(db, row["chat"])


def _remove_from_search(db: sqlite3.Connection, row: sqlite3.Row) -> None:
    search.remove(db, "message_index", row["id"], row["text"])
    if names := attached_names(Message(row["role"], parts_of(db, row))):
        search.remove(db, "name_index", row["id"], names)
