"""The chats: each a tree of messages, with one branch on show."""

import sqlite3
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from app import paths
from app.chats.limits import check_message
from app.chats.records import (
    Chat,
    ChatOptions,
    Draft,
    Hit,
    PortableChat,
    PortableMessage,
    Reply,
    SavedMessage,
)
from app.chats.store import checksums, rows, search, transfer
from app.chats.store.backups import BackupThread, backup_of, refresh_backup
from app.chats.store.branches import Branches
from app.chats.store.database import StoreError, is_small, once_more, retried
from app.chats.store.folders import StoredFolders
from app.chats.store.opening import opened
from app.chats.store.presets import StoredPresets
from app.chats.store.replies import ReplyWriter
from app.chats.titles import key_phrase
from app.errors import UserError
from app.i18n import _
from app.messages import Message, Part

UNDO_SECONDS = 24 * 3600  # for deletions that a crash kept `close` from making final


@retried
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
        self._deleted_messages: set[int] = set()
        self.folders, self.presets = StoredFolders(self.database), StoredPresets(self.database)
        with suppress(StoreError), self.database.writing(wait=False) as db:
            rows.join_tails(db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def keep_backups(self) -> None:
        thread = BackupThread(self.database)
        thread.start()
        self._cleanup.callback(thread.stop)

    def close(self) -> None:
        self._cleanup.close()

    def chats(self, limit: int = 200, offset: int = 0) -> list[Chat]:
        """Pinned chats first, then the most recent."""
        return self._chats("TRUE", limit, offset)

    def chats_in(self, folder: int | None, limit: int = 200, offset: int = 0) -> list[Chat]:
        """Ordered alike. None gives the chats in no folder, and those whose folder is lost."""
        if folder is None:
            unfiled = "folder IS NULL OR folder NOT IN (SELECT id FROM folders)"
            return self._chats(unfiled, limit, offset)
        return self._chats("folder = ?", folder, limit, offset)

    def chat(self, chat: int) -> Chat:
        with self.database.reading() as db:
            return rows.as_chat(rows.chat_row(db, chat))

    def chat_of(self, message: int) -> int:
        with self.database.reading() as db:
            return int(rows.message_row(db, message)["chat"])

    def create_chat(self, options: ChatOptions | None = None) -> int:
        now = time.time()
        chat = PortableChat(uuid.uuid4().hex, "", now, now, (), options=options or ChatOptions())
        with self.database.writing() as db:
            return rows.insert_chat(db, chat)

    def rename(self, chat: int, title: str) -> None:
        with self.database.writing() as db:
            rows.set_title(db, chat, title)

    def replace_title(self, chat: int, old: str, new: str) -> None:
        """Does nothing if the chat has been renamed since its title was `old`."""
        with self.database.writing() as db:
            if rows.chat_row(db, chat)["title"] == old:
                rows.set_title(db, chat, new)

    def fork(self, chat: int, message: int, title: str) -> int:
        """A new chat in the same folder, with the same options and the messages up to `message`."""
        with self.database.writing() as db:
            whole, now = transfer.dump(db, chat), time.time()
            leaf = rows.message_row(db, Branches(db, chat).existing(message))["uid"]
            path = tuple(replace(whole, leaf=leaf).branch())
            fork = PortableChat(uuid.uuid4().hex, title, now, now, path, leaf)
            transfer.merge(db, replace(fork, options=whole.options, folder=whole.folder))
            return int(db.execute("SELECT id FROM chats WHERE uid = ?", (fork.id,)).fetchone()[0])

    def pin(self, chat: int, pinned: bool) -> None:
        self._set(chat, "pinned", pinned)

    def set_options(self, chat: int, options: ChatOptions) -> None:
        check_message(options.system_prompt or "")
        self._set(chat, "options", rows.encode(options))

    def new_chat_options(self) -> ChatOptions | None:
        """None if nothing has been chosen for the chat that has no message yet."""
        with self.database.reading() as db:
            return rows.new_chat_options(db)

    def set_new_chat_options(self, options: ChatOptions | None) -> None:
        check_message((options and options.system_prompt) or "")
        with self.database.writing() as db:
            rows.set_new_chat_options(db, options)

    def delete(self, *chats: int) -> None:
        """Hides the chats. `undelete` brings them back until the store is closed."""
        with self.database.writing() as db:
            _mark_deleted(db, "chats", chats, time.time())
        self._deleted.update(chats)

    def undelete(self, *chats: int) -> None:
        with self.database.writing() as db:
            _mark_deleted(db, "chats", chats, None)

    def is_listed(self, chat: int) -> bool:
        """It exists, and is not deleted."""
        with self.database.reading() as db:
            query = "SELECT 1 FROM chats WHERE id = ? AND deleted IS NULL"
            return db.execute(query, (chat,)).fetchone() is not None

    def delete_message(self, chat: int, message: int) -> list[int]:
        """Returns the messages that it hid, for `undelete_messages`.

        A message that has no other version goes alone. One of several versions takes with it all
        that followed it, and the version before it is shown.
        """
        with self.database.writing() as db:
            branches, hidden = Branches(db, chat), [message]
            if len(versions := branches.siblings(message)) > 1:
                hidden += branches.under(message)
                place = versions.index(message)
                branches.show(versions[place - 1 if place else 1])
            _mark_deleted(db, "messages", hidden, time.time())
        self._deleted_messages.update(hidden)
        return hidden

    def undelete_messages(self, chat: int, messages: Sequence[int]) -> None:
        """Brings them back, and shows the first."""
        with self.database.writing() as db:
            _mark_deleted(db, "messages", messages, None)
            Branches(db, chat).show(messages[0])

    def draft(self, chat: int | None) -> Draft:
        with self.database.reading() as db:
            return rows.draft_of(db, chat or rows.NEW_CHAT)

    def save_draft(self, chat: int | None, draft: Draft) -> None:
        with self.database.writing() as db:
            rows.set_draft(db, chat or rows.NEW_CHAT, draft)

    def edits(self, chat: int) -> dict[int, Draft]:
        """The edits that have been begun and not sent, by message."""
        with self.database.reading() as db:
            return rows.edits_of(db, chat)

    def save_edit(self, message: int, edit: Draft | None) -> None:
        with self.database.writing() as db:
            rows.set_edit(db, message, edit)

    def branch(self, chat: int, through: int | None = None) -> list[SavedMessage]:
        """The branch on show. `through` looks at the one that `select` would show."""
        with self.database.reading() as db:
            branches, tails = Branches(db, chat), rows.tails(db)
            return [
                self._message(db, message, branches, tails[message])
                for message in branches.path_through(through)
            ]

    def select(self, chat: int, message: int) -> None:
        """Shows a branch that goes through `message`."""
        with self.database.writing() as db:
            Branches(db, chat).show(message)

    def add_message(
        self, chat: int, parent: int | None, message: Message, reply: Reply | None = None
    ) -> int:
        """An edit is a new message under the old one's parent."""
        check_message(message.text, len(message.attachments))
        return self._add(chat, parent, message, reply)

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

    def _chats(self, condition: str, *values: int) -> list[Chat]:
        with self.database.reading() as db:
            found = db.execute(
                f"SELECT * FROM chats WHERE deleted IS NULL AND ({condition})"
                " ORDER BY pinned DESC, updated DESC, id DESC LIMIT ? OFFSET ?",
                values,
            )
            return [rows.as_chat(row) for row in found]

    def _set(self, chat: int, column: str, value: object) -> None:
        with self.database.writing() as db:
            checksums.update(db, "chats", chat, **{column: value})

    def _add(self, chat: int, parent: int | None, message: Message, reply: Reply | None) -> int:
        now, uid = time.time(), uuid.uuid4().hex
        new = PortableMessage(
            message.role, message.parts, id=uid, parent=None, created=now, reply=reply
        )
        with self.database.writing() as db:
            header = rows.chat_row(db, chat)
            if not header["title"] and message.role == "user":
                rows.set_title(db, chat, key_phrase(message.text, message.attachments))
            if parent is not None and rows.message_row(db, parent)["chat"] != chat:
                raise UserError(_("That message belongs to another chat."))
            added = rows.insert_message(db, chat, parent, new)
            if parent != header["leaf"]:
                Branches(db, chat).show(added)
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
            self._erase_deleted()
            path = self.database.path
            if is_small(path) or not backup_of(path).exists():
                refresh_backup(self.database)

    @once_more
    def _erase_deleted(self) -> None:
        with self.database.writing(wait=False) as db:
            before = db.total_changes
            hidden = db.execute("SELECT id, deleted FROM chats WHERE deleted IS NOT NULL")
            for chat, when in hidden.fetchall():
                if chat in self._deleted or when < time.time() - UNDO_SECONDS:
                    rows.erase_chat(db, chat)
            self._erase_messages(db)
            if db.total_changes > before:  # the recycling memory holds traces of what was erased
                from app.engine.drafters.memory import forget_all  # slow to import

                forget_all(self.database.path.parent)

    def _erase_messages(self, db: sqlite3.Connection) -> None:
        hidden = db.execute("SELECT id, chat, deleted FROM messages WHERE deleted IS NOT NULL")
        due = [
            (message, chat)
            for message, chat, when in hidden.fetchall()
            if message in self._deleted_messages or when < time.time() - UNDO_SECONDS
        ]
        for chat in {chat for _message, chat in due}:
            checksums.update(db, "chats", chat, leaf=Branches(db, chat).leaf)
        for message, _chat in sorted(due, reverse=True):
            rows.erase_message(db, message)


def _mark_deleted(
    db: sqlite3.Connection, table: checksums.Table, ids: Iterable[int], when: float | None
) -> None:
    for each in ids:
        checksums.update(db, table, each, deleted=when)
