"""Remembers which chat is open, and opens it again at the next launch."""

from PySide6.QtCore import QObject, Signal

from app.chats.store import ChatStore
from app.ui.state.conversation import Conversation
from app.ui.state.notices import Notices
from app.ui.state.preferences import Preferences


class LastChat(QObject):
    reopened = Signal()

    def __init__(
        self,
        store: ChatStore,
        conversation: Conversation,
        preferences: Preferences,
        notices: Notices,
    ) -> None:
        super().__init__()
        self._store, self._conversation = store, conversation
        self._preferences, self._notices = preferences, notices
        self.is_awaited = preferences.current.open_chat is not None
        conversation.opened.connect(self._remember)

    def reopen(self) -> None:
        """It is forgotten first, so that a chat that crashes the app does so only once."""
        chat, self.is_awaited = self._preferences.current.open_chat, False
        if chat is not None and self._conversation.chat is None:
            self._preferences.update(open_chat=None)
            self._preferences.save()
            with self._notices.reporting():
                if self._store.is_listed(chat):
                    self._conversation.open(chat)
        self.reopened.emit()

    def _remember(self) -> None:
        self._preferences.update(open_chat=self._conversation.chat)
