"""Whole chats out of a store and into one."""

import sqlite3
from typing import Literal

from app.chats import checksums, rows
from app.chats.portable import PortableChat, PortableMessage
from app.chats.records import Reply

Outcome = Literal["added", "updated", "unchanged"]


def chat_ids(db: sqlite3.Connection) -> list[int]:
    return [row[0] for row in db.execute("SELECT id FROM chats WHERE deleted IS NULL ORDER BY id")]


def dump(db: sqlite3.Connection, chat: int) -> PortableChat:
    header = rows.chat_row(db, chat)
    tails = rows.tails(db)
    uids: dict[int, str] = {}
    messages = []
    for row in db.execute("SELECT * FROM messages WHERE chat = ? ORDER BY id", (chat,)):
        messages.append(
            PortableMessage(
                checksums.sound(row)["role"],
                rows.parts_of(db, row, tails[row["id"]]),
                id=row["uid"],
                parent=uids.get(row["parent"]),
                created=row["created"],
                reply=rows.reply_of(row),
                rounds=rows.rounds_of(db, row["id"]),
            )
        )
        uids[row["id"]] = row["uid"]
    record = rows.as_chat(header)
    return PortableChat(
        id=header["uid"],
        title=record.title,
        created=record.created,
        updated=record.updated,
        messages=tuple(messages),
        leaf=uids.get(header["leaf"]),
        pinned=record.pinned,
        options=record.options,
        draft=rows.draft_of(db, chat),
    )


def merge(db: sqlite3.Connection, chat: PortableChat) -> Outcome:
    """Adds what the store lacks. What it already has, a new title included, stays."""
    known = db.execute("SELECT * FROM chats WHERE uid = ?", (chat.id,)).fetchone()
    target = known["id"] if known else rows.insert_chat(db, chat)
    ids, changed = _merge_messages(db, target, chat)
    if not known:
        rows.set_draft(db, target, chat.draft)
    if not known or (changed and chat.updated >= known["updated"]):
        checksums.update(db, "chats", target, leaf=ids.get(chat.leaf), updated=chat.updated)
    if known and known["deleted"] is None:
        return "updated" if changed else "unchanged"
    if known:
        checksums.update(db, "chats", target, deleted=None)
    return "added"


def _merge_messages(
    db: sqlite3.Connection, target: int, chat: PortableChat
) -> tuple[dict[str | None, int], bool]:
    known = db.execute("SELECT uid, id FROM messages WHERE chat = ?", (target,))
    ids: dict[str | None, int] = dict(map(tuple, known))
    tails = rows.tails(db) if ids else {}
    changed = False
    for message in chat.messages:
        if message.id not in ids:
            ids[message.id] = rows.insert_message(db, target, ids.get(message.parent), message)
            changed = True
        elif message.role == "assistant" and ids[message.id] not in tails:
            changed |= _extend(db, ids[message.id], message)
    return ids, changed


def _extend(db: sqlite3.Connection, row: int, message: PortableMessage) -> bool:
    """Takes the rest of a reply that has gone on since the store's copy was made."""
    stored = rows.message_row(db, row)["text"]
    if len(message.text) <= len(stored) or not message.text.startswith(stored):
        return False
    rows.set_parts(db, row, message.parts)
    rows.set_reply(db, row, message.reply or Reply())
    if message.rounds is not None:
        rows.set_rounds(db, row, message.rounds)
    return True
