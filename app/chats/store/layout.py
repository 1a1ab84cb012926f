"""How a message's parts are stored: its text as written, and beside it a layout in JSON.

The layout lists the parts. It gives only the length of what the text already holds, and names a
picture by its SHA-256. A message that is just text has no layout.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from app.chats.store import checksums
from app.chats.text import well_formed
from app.i18n import _
from app.messages import File, Image, Part, Reasoning, Text, ToolCall, ToolResult, as_written

_KINDS: dict[str, Any] = {
    kind.type: kind for kind in (Text, Reasoning, File, Image, ToolCall, ToolResult)
}
_IN_TEXT = {"text": ("lead", "text"), "reasoning": ("lead", "text"), "tool_call": ("lead",)}


def lay_out(db: sqlite3.Connection, chat: int, parts: Iterable[Part]) -> tuple[str, str | None]:
    """The text and the layout. Pictures are put into their own table."""
    parts = [_well_formed(part) for part in parts]
    text = "".join(map(as_written, parts))
    if parts == ([Text(text)] if text else []):
        return text, None
    return text, json.dumps([_entry(db, chat, part) for part in parts], ensure_ascii=False)


def read_parts(
    db: sqlite3.Connection, chat: int, text: str, layout: str | None
) -> tuple[Part, ...]:
    if layout is None:
        return (Text(text),) if text else ()
    return from_entries(db, chat, text, json.loads(layout))


def from_entries(
    db: sqlite3.Connection, chat: int, text: str, entries: Sequence[dict[str, Any]]
) -> tuple[Part, ...]:
    parts, at = [], 0
    for entry in entries:
        kind = entry.get("type", "file")  # the drafts of version 1 hold only files
        fields = {name: tuple(v) if isinstance(v, list) else v for name, v in entry.items()}
        for name in _IN_TEXT.get(kind, ()):
            fields[name], at = text[at : at + entry[name]], at + entry[name]
        if kind == "image":
            fields["data"] = _picture(db, chat, entry["data"])
            if fields["data"] is None:
                lost = _("This picture was lost when the chat store was damaged.")
                kind, fields = "file", {"name": entry["name"], "text": "", "notices": (lost,)}
        parts.append(_KINDS[kind](**fields))
    return tuple(parts)


def drop_unused_pictures(db: sqlite3.Connection, chat: int) -> None:
    db.execute(
        """DELETE FROM pictures WHERE chat = :chat AND NOT EXISTS (
            SELECT 1 FROM messages WHERE chat = :chat AND instr(layout, digest)
            UNION ALL SELECT 1 FROM drafts WHERE chat = :chat AND instr(draft, digest)
            UNION ALL SELECT 1 FROM edits WHERE instr(draft, digest))""",
        {"chat": chat},
    )


def _entry(db: sqlite3.Connection, chat: int, part: Part) -> dict[str, Any]:
    entry = dict(vars(part))
    entry.update({name: len(entry[name]) for name in _IN_TEXT.get(part.type, ())})
    if isinstance(part, Image):
        digest = entry["data"] = hashlib.sha256(part.data).hexdigest()
        query = "SELECT 1 FROM pictures WHERE chat = ? AND digest = ?"
        if not db.execute(query, (chat, digest)).fetchone():
            checksums.add(db, "pictures", chat=chat, digest=digest, data=part.data)
    return entry


def _picture(db: sqlite3.Connection, chat: int, digest: str) -> bytes | None:
    query = "SELECT * FROM pictures WHERE chat = ? AND digest = ?"
    row = db.execute(query, (chat, digest)).fetchone()
    return bytes(checksums.sound(row)["data"]) if row else None


def _well_formed(part: Part) -> Part:
    texts: dict[str, Any] = {k: well_formed(v) for k, v in vars(part).items() if isinstance(v, str)}
    return part if texts.items() <= vars(part).items() else replace(part, **texts)
