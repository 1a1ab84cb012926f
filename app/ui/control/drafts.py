"""What was typed in each chat and not sent."""

from PySide6.QtCore import QObject

from app.chats.records import Draft
from app.chats.store import ChatStore
from app.ui.control.notices import Notices
from app.ui.timers import delayed


class Drafts(QObject):
    """Chat None is the one that its first message will create."""

    def __init__(self, store: ChatStore, notices: Notices) -> None:
        super().__init__()
        self._store, self._notices = store, notices
        self._unsaved: dict[int | None, Draft] = {}
        self._saver = delayed(self, 500, self.save)

    def get(self, chat: int | None) -> Draft:
        return self._unsaved.get(chat) or self._store.draft(chat)

    def put(self, chat: int | None, draft: Draft) -> None:
        self._unsaved[chat] = draft
        if not self._saver.isActive():  # steady typing must not put the saving off for ever
            self._saver.start()

    def save(self) -> None:
        self._saver.stop()
        with self._notices.reporting():
            for chat, draft in list(self._unsaved.items()):
                self._store.save_draft(chat, draft)
                del self._unsaved[chat]
