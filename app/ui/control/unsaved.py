"""Replies that the disk refused: they stay on screen, and are saved as soon as there is room."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from PySide6.QtCore import QObject

from app.chats.records import Message, Reply
from app.errors import UserError
from app.ui.timers import delayed

RETRY_MS = 5000


class UnsavedReplies(QObject):
    def __init__(self) -> None:
        super().__init__()
        self._kept: dict[int, tuple[str, Reply, Callable[[], None]]] = {}
        self._retrier = delayed(self, RETRY_MS, self.retry)

    def keep(self, message: int, text: str, reply: Reply, save: Callable[[], None]) -> None:
        self._kept[message] = text, reply, save
        self._retrier.start()

    def restore(self, stored: Message) -> Message:
        """The message with what the store lacks of it."""
        kept = self._kept.get(stored.id)
        return replace(stored, text=kept[0], reply=kept[1]) if kept else stored

    def save(self) -> None:
        for message, (_, _, save) in list(self._kept.items()):
            save()
            del self._kept[message]
        self._retrier.stop()

    def retry(self) -> None:
        self._retrier.start()
        with suppress(UserError):  # the user has been told
            self.save()
