"""Whole chats out of a store and into one."""

import sqlite3
from typing import Literal

from app.chats.records import PortableChat, PortableMessage, Reply
from app.chats.store import checksums, folders, rows
from app.chats.store.branches import Branches
from app.chats.text import tidy_title

MergeOutcome = Literal["added", "updated", "unchanged"]


def chat_ids(db: sqlite3.Connection) -> list[int]:
    return [row[0] for row in db.execute("SELECT id FROM chats WHERE deleted IS NULL ORDER BY id")]


def dump(db: sqlite3.Connection, chat: int) -> PortableChat:
    header = rows.chat_row(db, chat)
    branches, tails = Branches(db, chat), rows.tails(db)
    uids: dict[int | None, str] = {}
    messages = []
    query = "SELECT * FROM messages WHERE chat = ? AND deleted IS NULL ORDER BY id"
    for row in db.execute(query, (chat,)):
        messages.append(
            PortableMessage(
                checksums.sound(row)["role"],
                rows.parts_of(db, row, tails[row["id"]]),
                id=row["uid"],
                parent=uids.get(branches.parents[row["id"]]),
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
        leaf=uids.get(branches.leaf),
        pinned=record.pinned,
        options=record.options,
        draft=rows.draft_of(db, chat),
        folder=folders.name_of(db, record.folder),
    )


def merge(db: sqlite3.Connection, chat: PortableChat) -> MergeOutcome:
    """Adds what the store lacks. What it already has, a new title included, stays."""
    known = db.execute("SELECT * FROM chats WHERE uid = ?", (chat.id,)).fetchone()
    target = known["id"] if known else rows.insert_chat(db, chat, _folder_for(db, chat))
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


def _folder_for(db: sqlite3.Connection, chat: PortableChat) -> int | None:
    name = tidy_title(chat.folder or "")
    return folders.folder_called(db, name) if name else None


def _merge_messages(
    db: sqlite3.Connection, target: int, chat: PortableChat
) -> tuple[dict[str | None, int], bool]:
    known = db.execute("SELECT uid, id FROM messages WHERE chat = ?", (target,))
    ids: dict[str | None, int] = dict(map(tuple, known))
    tails = rows.tails(db) if ids else {}
    hidden = "SELECT id FROM messages WHERE chat = ? AND deleted IS NOT NULL"
    deleted = {row[0] for row in db.execute(hidden, (target,))}
    changed = False
    for message in chat.messages:
        if message.id not in ids:
            ids[message.id] = rows.insert_message(db, target, ids.get(message.parent), message)
            changed = True
            continue
        if ids[message.id] in deleted:
            checksums.update(db, "messages", ids[message.id], deleted=None)
            changed = True
        if message.role == "assistant" and ids[message.id] not in tails:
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
