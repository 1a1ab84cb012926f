"""The chats: each a tree of messages, with one branch on show."""

import sqlite3
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from app import paths
from app.chats import checksums, rows, search
from app.chats.backups import BackupThread, backup_of, is_small, refresh_backup
from app.chats.branches import Branches
from app.chats.database import StoreError
from app.chats.limits import check_message
from app.chats.opening import opened
from app.chats.portable import PortableChat, PortableMessage
from app.chats.records import Chat, ChatOptions, Draft, Hit, Reply, SavedMessage
from app.chats.replies import ReplyWriter
from app.chats.text import auto_title
from app.errors import UserError
from app.messages import Message, Part

UNDO_SECONDS = 24 * 3600  # for deletions that a crash kept `close` from making final


class ChatStore:
    """Safe to use from several threads, and beside other processes."""

    def __init__(self, notify: Callable[[str], None], folder: Path | None = None) -> None:
        self._cleanup = ExitStack()
        self.database = self._cleanup.enter_context(
            opened((folder or paths.data_dir()) / "chats.db", notify)
        )
        self._cleanup.callback(self._settle)
        self._live: set[int] = set()
        self._deleted: set[int] = set()
        with suppress(StoreError), self.database.writing(wait=False) as db:
            rows.join_tails(db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def keep_backups(self) -> None:
        thread = BackupThread(self.database.path)
        thread.start()
        self._cleanup.callback(thread.stop)

    def close(self) -> None:
        self._cleanup.close()

    def chats(self, limit: int = 200, offset: int = 0) -> list[Chat]:
        """Pinned chats first, then the most recent."""
        with self.database.reading() as db:
            found = db.execute(
                "SELECT * FROM chats WHERE deleted IS NULL"
                " ORDER BY pinned DESC, updated DESC, id DESC LIMIT ? OFFSET ?",
                (limit, offset),
            )
            return [rows.as_chat(row) for row in found]

    def chat(self, chat: int) -> Chat:
        with self.database.reading() as db:
            return rows.as_chat(rows.chat_row(db, chat))

    def create_chat(self, options: ChatOptions | None = None) -> int:
        now = time.time()
        chat = PortableChat(uuid.uuid4().hex, "", now, now, (), options=options or ChatOptions())
        with self.database.writing() as db:
            return rows.insert_chat(db, chat)

    def rename(self, chat: int, title: str) -> None:
        with self.database.writing() as db:
            rows.set_title(db, chat, title)

    def pin(self, chat: int, pinned: bool) -> None:
        self._set(chat, "pinned", pinned)

    def set_options(self, chat: int, options: ChatOptions) -> None:
        check_message(options.system_prompt or "")
        self._set(chat, "options", rows.encode(options))

    def delete(self, chat: int) -> None:
        """Hides the chat. `undelete` brings it back until the store is closed."""
        self._set(chat, "deleted", time.time())
        self._deleted.add(chat)

    def undelete(self, chat: int) -> None:
        self._set(chat, "deleted", None)

    def draft(self, chat: int | None) -> Draft:
        with self.database.reading() as db:
            return rows.draft_of(db, chat or rows.NEW_CHAT)

    def save_draft(self, chat: int | None, draft: Draft) -> None:
        with self.database.writing() as db:
            rows.set_draft(db, chat or rows.NEW_CHAT, draft)

    def branch(self, chat: int) -> list[SavedMessage]:
        with self.database.reading() as db:
            branches, tails = Branches(db, chat), rows.tails(db)
            return [
                self._message(db, message, branches, tails[message])
                for message in branches.path_to(rows.chat_row(db, chat)["leaf"])
            ]

    def select(self, chat: int, message: int) -> None:
        """Shows a branch that goes through `message`."""
        with self.database.reading() as db:
            branches = Branches(db, chat)
            shown = branches.path_to(rows.chat_row(db, chat)["leaf"])
        if message not in shown:
            self._set(chat, "leaf", branches.newest_leaf_under(message))

    def add_message(self, chat: int, parent: int | None, message: Message) -> int:
        """An edit is a new message under the old one's parent."""
        check_message(message.text, len(message.attachments))
        return self._add(chat, parent, message, None)

    def start_reply(self, chat: int, parent: int | None, model: str) -> ReplyWriter:
        reply = Reply(model, "interrupted")
        return self._writer(self._add(chat, parent, Message("assistant", ()), reply), (), reply)

    def continue_reply(self, message: int) -> ReplyWriter:
        with self.database.writing() as db:
            rows.join_tails(db)
            row = rows.message_row(db, message)
            reply = replace(rows.reply_of(row) or Reply(), ending="interrupted", error="")
            rows.set_reply(db, message, reply)
            checksums.update(db, "chats", row["chat"], updated=time.time())
            parts = rows.parts_of(db, row)
        return self._writer(message, parts, reply)

    def rounds(self, message: int) -> bytes | None:
        with self.database.reading() as db:
            return rows.rounds_of(db, message)

    def search(self, query: str, limit: int = 50) -> list[Hit]:
        with self.database.reading() as db:
            return search.find(db, query, limit)

    def _set(self, chat: int, column: str, value: object) -> None:
        with self.database.writing() as db:
            checksums.update(db, "chats", chat, **{column: value})

    def _add(self, chat: int, parent: int | None, message: Message, reply: Reply | None) -> int:
        now, uid = time.time(), uuid.uuid4().hex
        new = PortableMessage(
            message.role, message.parts, id=uid, parent=None, created=now, reply=reply
        )
        with self.database.writing() as db:
            if not rows.chat_row(db, chat)["title"] and message.role == "user":
                rows.set_title(db, chat, auto_title(message.text, message.attachments))
            if parent is not None and rows.message_row(db, parent)["chat"] != chat:
                raise UserError("That message belongs to another chat.")
            added = rows.insert_message(db, chat, parent, new)
            checksums.update(db, "chats", chat, leaf=added, updated=now)
        return added

    def _writer(self, message: int, parts: tuple[Part, ...], reply: Reply) -> ReplyWriter:
        self._live.add(message)
        return ReplyWriter(self.database, message, parts, reply, self._live.discard)

    def _message(
        self, db: sqlite3.Connection, id: int, branches: Branches, tail: Sequence[Part]
    ) -> SavedMessage:
        row = rows.message_row(db, id)
        reply = rows.reply_of(row)
        recorded = db.execute("SELECT 1 FROM rounds WHERE message = ?", (id,)).fetchone()
        return SavedMessage(
            row["role"],
            rows.parts_of(db, row, tail),
            id=id,
            parent=row["parent"],
            created=row["created"],
            reply=replace(reply, ending=None) if reply and id in self._live else reply,
            siblings=branches.siblings(id),
            has_rounds=recorded is not None,
        )

    def _settle(self) -> None:
        """Makes deletions final and backs up. What cannot be done now is done next time."""
        with suppress(StoreError, OSError):
            with self.database.writing(wait=False) as db:
                hidden = db.execute("SELECT id, deleted FROM chats WHERE deleted IS NOT NULL")
                for chat, when in hidden.fetchall():
                    if chat in self._deleted or when < time.time() - UNDO_SECONDS:
                        rows.erase_chat(db, chat)
            path = self.database.path
            if is_small(path) or not backup_of(path).exists():
                refresh_backup(path)
