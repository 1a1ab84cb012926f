"""Changes to the list of chats: rename, pin, and delete with undo."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from app.chats.store import ChatStore
from app.ui.control.notices import Note, Notices, Offer
from app.ui.control.replies import Replies

UNTITLED = "New chat"
UNDO_TOPIC = "deleted"
QUOTED_CHARS = 60


class Chats(QObject):
    changed = Signal()
    deleted = Signal(object)
    restored = Signal(object)

    def __init__(self, store: ChatStore, replies: Replies, notices: Notices) -> None:
        super().__init__()
        self._store, self._replies, self._notices = store, replies, notices
        self._deleted: list[int] = []
        replies.running_changed.connect(self.changed)

    @property
    def can_undo(self) -> bool:
        return bool(self._deleted)

    def is_pinned(self, chat: int) -> bool:
        return self._store.chat(chat).pinned

    def rename(self, chat: int, title: str) -> None:
        if title.strip():
            with self._notices.reporting():
                self._store.rename(chat, title.strip())
                self.changed.emit()

    def toggle_pin(self, chat: int) -> None:
        with self._notices.reporting():
            self._store.pin(chat, not self.is_pinned(chat))
            self.changed.emit()

    def delete(self, chat: int) -> None:
        self._replies.stop(chat)
        with self._notices.reporting():
            title = self._store.chat(chat).title or UNTITLED
            if len(title) > QUOTED_CHARS:
                title = title[:QUOTED_CHARS].rstrip() + "…"
            self._store.delete(chat)
            self._deleted.append(chat)
            self.deleted.emit(chat)
            self.changed.emit()
            undo = Offer("Undo", partial(self._restore, chat))
            self._notices.post(Note(f"Deleted “{title}”.", "info", undo, UNDO_TOPIC, 12_000))

    def undo_delete(self) -> None:
        if self._deleted:
            self._restore(self._deleted[-1])

    def _restore(self, chat: int) -> None:
        self._notices.dismiss(UNDO_TOPIC)
        with self._notices.reporting():
            self._store.undelete(chat)
            self._deleted.remove(chat)
            self.changed.emit()
            self.restored.emit(chat)
