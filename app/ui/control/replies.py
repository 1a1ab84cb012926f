"""The replies being written, at most one a chat, and their saving."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.chats.recording import Recording
from app.chats.records import ChatOptions, Ending, SavedMessage
from app.chats.replies import ReplyWriter
from app.chats.store import ChatStore
from app.engine import events
from app.errors import UserError
from app.ui.bridge import Bridge
from app.ui.control.model import ModelControl
from app.ui.control.notices import Notices
from app.ui.control.prompts import Prompts
from app.ui.control.unsaved import UnsavedReplies


@dataclass(eq=False)
class LiveReply:
    chat: int
    options: ChatOptions
    history: Sequence[SavedMessage]  # the prompt; it ends in this reply if that is being continued
    writer: ReplyWriter
    recording: Recording
    job: int | None = None  # None while it waits for the model
    waiting: tuple[str, float | None] | None = None  # what holds up its first token
    dropped: int = 0  # leading messages that the prompt left out
    excerpts: tuple[events.Excerpt, ...] = ()


class Replies(QObject):
    running_changed = Signal(object)  # the chat in which a reply started or ended
    stage_changed = Signal(object)  # a LiveReply that has yet to write
    wrote = Signal(object, object)  # a LiveReply and its Round

    def __init__(
        self,
        store: ChatStore,
        bridge: Bridge,
        model: ModelControl,
        prompts: Prompts,
        notices: Notices,
    ) -> None:
        super().__init__()
        self._store, self._bridge, self._model = store, bridge, model
        self._prompts, self._notices = prompts, notices
        self._live: dict[int | None, LiveReply] = {}
        self._last_recorded: tuple[int, Recording] | None = None
        self.unsaved = UnsavedReplies()
        model.settled.connect(self._release_waiting)
        model.progressed.connect(self._show_loading)

    def live(self, chat: int | None) -> LiveReply | None:
        return self._live.get(chat)

    def start(self, chat: int, options: ChatOptions, history: Sequence[SavedMessage]) -> None:
        writer = self._store.start_reply(chat, history[-1].id, self._model.name)
        self._begin(LiveReply(chat, options, history, writer, Recording()))

    def resume(self, chat: int, options: ChatOptions, history: Sequence[SavedMessage]) -> None:
        """Continues the reply that `history` ends in."""
        message = history[-1]
        self.unsaved.save()  # the store must have the text that is continued
        writer = self._store.continue_reply(message.id)
        recording = self.recording(message) or Recording(start=len(writer.written.text))
        self._begin(LiveReply(chat, options, history, writer, recording))

    def stop(self, chat: int | None) -> None:
        if reply := self._live.get(chat):
            if reply.job is None:
                self._end(reply, "cancelled")
            else:
                self._bridge.worker.cancel(reply.job)

    def stop_all(self) -> None:
        for chat in list(self._live):
            self.stop(chat)

    def recording(self, message: SavedMessage) -> Recording | None:
        """The same object while it is asked for again, which keeps the panel's place in it."""
        for reply in self._live.values():
            if reply.writer.message == message.id:
                return reply.recording
        if self._last_recorded and self._last_recorded[0] == message.id:
            return self._last_recorded[1]
        with self._notices.reporting():
            if message.has_rounds and (packed := self._store.rounds(message.id)):
                stats = message.reply.stats if message.reply else None
                self._last_recorded = message.id, Recording.unpack(packed, stats)
                return self._last_recorded[1]
        return None

    def _begin(self, reply: LiveReply) -> None:
        self._live[reply.chat] = reply
        if self._model.state == "ready":
            self._submit(reply)
        else:
            reply.waiting = self._model.progress
        self.running_changed.emit(reply.chat)

    def _submit(self, reply: LiveReply) -> None:
        continuing = reply.history[-1].id == reply.writer.message
        job = self._prompts.job(reply.options, reply.history, continuing)
        reply.job = self._bridge.submit(job, partial(self._hear, reply))
        self._wait(reply, "Waiting for the model")

    def _unsubmitted(self) -> list[LiveReply]:
        return [reply for reply in self._live.values() if reply.job is None]

    def _show_loading(self) -> None:
        for reply in self._unsubmitted():
            self._wait(reply, *self._model.progress)

    def _release_waiting(self, problem: str) -> None:
        for reply in self._unsubmitted():
            if self._model.state == "ready" and not problem:
                self._submit(reply)
            else:
                self._end(reply, "failed" if problem else "cancelled", error=problem)

    def _wait(self, reply: LiveReply, label: str, fraction: float | None = None) -> None:
        reply.waiting = label, fraction
        self.stage_changed.emit(reply)

    def _hear(self, reply: LiveReply, event: events.Event) -> None:
        reply.recording.feed(event)
        match event:
            case events.Round():
                reply.waiting = None
                with self._notices.reporting():
                    reply.writer.append(event.deltas)
                self.wrote.emit(reply, event)
            case events.Started():
                self._note_start(reply, event)
            case events.Prefill():
                self._wait(reply, "Reading the prompt", event.done / max(event.total, 1))
            case events.Finished():
                reason = "cancelled" if event.reason == "repeating" else event.reason
                self._end(reply, reason, finished=event)
            case events.Failed():
                ending: Ending = "length" if event.kind == "too_long" else "failed"
                self._end(reply, ending, error=event.message)

    def _note_start(self, reply: LiveReply, event: events.Started) -> None:
        reply.dropped, reply.excerpts = event.dropped, event.excerpts
        if event.in_reasoning:
            reply.writer.open_reasoning()
        self._wait(reply, "Reading the prompt")

    def _end(
        self,
        reply: LiveReply,
        ending: Ending,
        *,
        finished: events.Finished | None = None,
        error: str = "",
    ) -> None:
        writer, recording = reply.writer, reply.recording
        # From the recording, which also holds the earlier rounds of a continued reply.
        stats = recording.stats(finished.stats if finished else None) if len(recording) else None
        repeated = bool(finished and finished.reason == "repeating")
        writer.end(ending, finished.last_deltas if finished else (), stats, error, repeated)
        rounds = recording.pack() if len(recording) else None
        try:
            writer.save(rounds)
        except UserError as problem:
            self.unsaved.keep(writer, rounds)
            self._notices.fail(problem)
        self._last_recorded = writer.message, recording
        del self._live[reply.chat]
        self.running_changed.emit(reply.chat)
