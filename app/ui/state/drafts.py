"""What was typed or chosen in each chat and not sent: its message, edits and options."""

from PySide6.QtCore import QObject

from app.chats.limits import check_message
from app.chats.records import ChatOptions, Draft
from app.chats.store import ChatStore
from app.ui.background import delayed
from app.ui.state.notices import Notices


class Drafts(QObject):
    """Chat None is the one that its first message will create.

    A change is saved within half a second. Until then, or while the disk refuses, it is held here.
    """

    def __init__(self, store: ChatStore, notices: Notices) -> None:
        super().__init__()
        self._store, self._notices = store, notices
        self._drafts: dict[int | None, Draft] = {}
        self._edits: dict[tuple[int, int], Draft | None] = {}  # by chat and message
        self._options: dict[int | None, ChatOptions | None] = {}
        self._saver = delayed(self, 500, self.save)

    def get(self, chat: int | None) -> Draft:
        return self._drafts.get(chat) or self._store.draft(chat)

    def put(self, chat: int | None, draft: Draft) -> None:
        self._drafts[chat] = draft
        self._save_soon()

    def edits(self, chat: int | None) -> dict[int, Draft]:
        """By message."""
        unsaved = {message: edit for (of, message), edit in self._edits.items() if of == chat}
        edits = {**({} if chat is None else self._store.edits(chat)), **unsaved}
        return {message: edit for message, edit in edits.items() if edit is not None}

    def put_edit(self, chat: int, message: int, edit: Draft | None) -> None:
        self._edits[chat, message] = edit
        self._save_soon()

    def options(self, chat: int | None) -> ChatOptions | None:
        """None if nothing has been chosen for the new chat."""
        if chat in self._options:
            return self._options[chat]
        return self._store.new_chat_options() if chat is None else self._store.chat(chat).options

    def put_options(self, chat: int | None, options: ChatOptions | None) -> None:
        check_message((options and options.system_prompt) or "")
        self._options[chat] = options
        self._save_soon()

    def save(self) -> None:
        self._saver.stop()
        with self._notices.reporting():
            for chat, draft in list(self._drafts.items()):
                self._store.save_draft(chat, draft)
                del self._drafts[chat]
            for (chat, message), edit in list(self._edits.items()):
                self._store.save_edit(message, edit)
                del self._edits[chat, message]
            for chat, options in list(self._options.items()):
                if chat is None:
                    self._store.set_new_chat_options(options)
                elif options:
                    self._store.set_options(chat, options)
                del self._options[chat]

    def _save_soon(self) -> None:
        if not self._saver.isActive():  # steady typing must not put the saving off for ever
            self._saver.start()
