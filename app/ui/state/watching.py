"""Which reply the panel shows: the chat in view's, or a request to the local API."""

from PySide6.QtCore import QObject, Signal

from app.chats.recording import Recording
from app.engine.events import Event, FinalEvent, Started
from app.ui.bridge import Bridge
from app.ui.state.conversation import Conversation
from app.ui.state.replies import Replies


class Watching(QObject):
    changed = Signal()
    character_picked = Signal(int)  # an offset in the text of `recording`

    def __init__(self, bridge: Bridge, replies: Replies, conversation: Conversation) -> None:
        super().__init__()
        self._replies, self._conversation = replies, conversation
        self._requests: dict[int, Recording] = {}  # of the API, by job
        self.recording: Recording | None = None
        bridge.posted.connect(self._hear)
        conversation.changed.connect(self._follow_chat)

    def expect_request(self, job: int) -> None:
        self._requests[job] = Recording()

    def pick(self, message_id: int, offset: int) -> None:
        for message in self._conversation.messages:
            if message.id == message_id and (recording := self._replies.recording(message)):
                self._show(recording)
                self.character_picked.emit(offset)

    def _follow_chat(self) -> None:
        answers = [each for each in self._conversation.messages if each.role == "assistant"]
        self._show(self._replies.recording(answers[-1]) if answers else None)

    def _hear(self, event: Event) -> None:
        if (recording := self._requests.get(event.job)) is None:
            return
        recording.feed(event)
        if isinstance(event, Started) and not self._conversation.live:
            if self.recording is None or not self.recording.live:
                self._show(recording)
        elif isinstance(event, FinalEvent):
            del self._requests[event.job]
            if recording is self.recording:
                running = (each for each in self._requests.values() if each.live)
                self._show(next(running, recording))

    def _show(self, recording: Recording | None) -> None:
        if recording is not self.recording:
            self.recording = recording
            self.changed.emit()
