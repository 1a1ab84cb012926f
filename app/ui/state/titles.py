"""Has the model name new chats, when it has nothing else to do."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from app.chats import titles
from app.chats.store import ChatStore
from app.engine import events
from app.messages import Message
from app.ui.background import delayed
from app.ui.bridge import Bridge
from app.ui.state.model import ModelControl
from app.ui.state.notices import Notices
from app.ui.state.preferences import Preferences

AFTER_WORK_MS = 1000
AFTER_TYPING_MS = 10_000  # a message may be about to be sent


class Titles(QObject):
    """A chat keeps the key phrase of its first message until then, or if the model fails."""

    changed = Signal()

    def __init__(
        self,
        store: ChatStore,
        bridge: Bridge,
        model: ModelControl,
        preferences: Preferences,
        notices: Notices,
    ) -> None:
        super().__init__()
        self._store, self._bridge, self._model = store, bridge, model
        self._preferences, self._notices = preferences, notices
        self._unnamed: dict[int, tuple[Message, str]] = {}  # each chat's first message and title
        self._writing: set[int] = set()  # the jobs of replies, the local API's too
        self._job: int | None = None
        self._starter = delayed(self, AFTER_WORK_MS, self._start)
        bridge.posted.connect(self._follow_work)

    def add(self, chat: int) -> None:
        with self._notices.reporting():
            first, title = self._store.branch(chat)[0], self._store.chat(chat).title
            is_automatic = title == titles.key_phrase(first.text, first.attachments)
            if is_automatic and not titles.speaks_for_itself(first, title):
                self._unnamed[chat] = first, title

    def forget(self, chat: int) -> None:
        self._unnamed.pop(chat, None)

    def put_off(self) -> None:
        """The user is typing."""
        if self._job is not None:
            self._bridge.worker.cancel(self._job)
        if self._unnamed:
            self._starter.start(AFTER_TYPING_MS)

    def _follow_work(self, event: events.Event) -> None:
        if isinstance(event, events.Started):
            self._writing.add(event.job)
        elif isinstance(event, events.FinalEvent) and event.job in self._writing:
            self._writing.remove(event.job)
            if self._unnamed and not self._writing:
                self._starter.start(AFTER_WORK_MS)

    def _start(self) -> None:
        is_idle = self._model.state == "ready" and not self._writing and self._job is None
        if is_idle and self._unnamed and self._preferences.current.model_titles:
            chat, (first, _title) = next(reversed(self._unnamed.items()))
            self._job = self._bridge.submit(titles.naming_task(first), partial(self._hear, chat))

    def _hear(self, chat: int, event: events.Event) -> None:
        if not isinstance(event, events.FinalEvent):
            return
        self._job = None
        if isinstance(event, events.Cancelled):
            return
        unnamed = self._unnamed.pop(chat, None)
        if unnamed and isinstance(event, events.Done) and event.result:
            with self._notices.reporting():
                self._store.replace_title(chat, unnamed[1], str(event.result))
                self.changed.emit()
        if self._unnamed and not self._starter.isActive():
            self._starter.start(AFTER_WORK_MS)
