"""Replies that the disk refused: they stay on screen, and are saved as soon as there is room."""

from contextlib import suppress
from dataclasses import replace

from PySide6.QtCore import QObject

from app.chats.records import SavedMessage
from app.chats.store.replies import ReplyWriter
from app.errors import UserError
from app.ui.timers import delayed

RETRY_MS = 5000


class UnsavedReplies(QObject):
    def __init__(self) -> None:
        super().__init__()
        self._kept: dict[int, tuple[ReplyWriter, bytes | None]] = {}
        self._retrier = delayed(self, RETRY_MS, self.retry)

    def keep(self, writer: ReplyWriter, rounds: bytes | None) -> None:
        self._kept[writer.message] = writer, rounds
        self._retrier.start()

    def restore(self, stored: SavedMessage) -> SavedMessage:
        """The message with what the store lacks of it."""
        kept = self._kept.get(stored.id)
        return replace(stored, parts=kept[0].written.parts, reply=kept[0].reply) if kept else stored

    def save(self) -> None:
        for message, (writer, rounds) in list(self._kept.items()):
            writer.save(rounds)
            del self._kept[message]
        self._retrier.stop()

    def retry(self) -> None:
        self._retrier.start()
        with suppress(UserError):  # the user has been told
            self.save()
