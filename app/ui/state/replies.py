"""The replies being written, at most one a chat, and their saving."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from PySide6.QtCore import QObject, Signal

from app import wording
from app.assistant.servers import Server
from app.assistant.turn import Asking, Calling, Generating, Outcome, Step, Turn
from app.chats.recording import Recording
from app.chats.records import ChatOptions, Ending, SavedMessage
from app.chats.store import ChatStore
from app.chats.store.replies import ReplyWriter
from app.engine import events
from app.errors import UserError
from app.i18n import _
from app.messages import Part, ToolResult
from app.ui.background import delayed
from app.ui.bridge import Bridge
from app.ui.state.model import ModelControl
from app.ui.state.notices import Notices
from app.ui.state.prompts import Prompts
from app.ui.state.tools import Tools

RETRY_MS = 5000

Decision = Literal["once", "always", "deny"]


@dataclass(eq=False)
class LiveReply:
    chat: int
    options: ChatOptions
    history: Sequence[SavedMessage]  # the prompt; it ends in this reply if that is being continued
    writer: ReplyWriter
    recording: Recording
    servers: Sequence[Server] = ()
    turn: Turn | None = None  # None while it waits for the model or a server
    steps: Iterator[Step] = field(default_factory=lambda: iter(()))
    step: Step | None = None  # the one under way
    job: int = 0  # the latest
    waiting: tuple[str, float | None] | None = None  # what holds up its next token
    dropped: int = 0  # leading messages that the prompt left out
    excerpts: tuple[events.Excerpt, ...] = ()

    @property
    def asking(self) -> Asking | None:
        return self.step if isinstance(self.step, Asking) and not self.step.done.done() else None


class UnsavedReplies(QObject):
    """Replies that the disk refused. They stay on screen, and are saved once there is room."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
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


class Replies(QObject):
    running_changed = Signal(object)  # the chat in which a reply started or ended
    stage_changed = Signal(object)  # a LiveReply that has yet to write
    wrote = Signal(object, object)  # a LiveReply and its Round
    stepped = Signal(object)  # a LiveReply whose calls have changed state
    _step_done = Signal(object, object)  # queued if it comes from the servers' thread

    def __init__(
        self,
        store: ChatStore,
        bridge: Bridge,
        model: ModelControl,
        prompts: Prompts,
        tools: Tools,
        notices: Notices,
    ) -> None:
        super().__init__()
        self._store, self._bridge, self._model = store, bridge, model
        self._prompts, self._tools, self._notices = prompts, tools, notices
        self._live: dict[int | None, LiveReply] = {}
        self._last_recorded: tuple[int, Recording] | None = None
        self.unsaved = UnsavedReplies(self)
        model.settled.connect(self._follow_model)
        model.progressed.connect(self._start_waiting)
        tools.changed.connect(self._start_waiting)
        self._step_done.connect(self._take_step)

    def live(self, chat: int | None) -> LiveReply | None:
        return self._live.get(chat)

    def start(self, chat: int, options: ChatOptions, history: Sequence[SavedMessage]) -> None:
        writer = self._store.start_reply(chat, history[-1].id, self._model.name)
        writer.reply = replace(writer.reply, typed=options.json_schema is not None)
        self._begin(LiveReply(chat, options, history, writer, Recording()))

    def resume(self, chat: int, options: ChatOptions, history: Sequence[SavedMessage]) -> None:
        """Continues the reply that `history` ends in."""
        message = history[-1]
        self.unsaved.save()  # the store must have the text that is continued
        writer = self._store.continue_reply(message.id)
        recording = self.recording(message) or Recording(start=len(writer.written.text))
        if not writer.reply.typed:  # prose cannot be continued into JSON
            options = replace(options, json_schema=None)
        self._begin(LiveReply(chat, options, history, writer, recording))

    def stop(self, chat: int | None) -> None:
        if (reply := self._live.get(chat)) is None:
            return
        if reply.turn is None:
            self._end(reply, "cancelled")
            return
        reply.turn.stop()
        if isinstance(reply.step, Generating):
            self._bridge.worker.cancel(reply.job)
        else:
            self._take_step(reply, reply.step)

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

    def asking(self) -> list[int]:
        """The chats in which a call waits for permission."""
        return [reply.chat for reply in self._live.values() if reply.asking]

    def decide(self, asking: Asking, decision: Decision) -> None:
        """The user's answer to a card. One that comes after its reply has moved on is ignored."""
        if any(reply.asking is asking for reply in self._live.values()):
            if decision == "always":
                self._tools.set_always_allowed(asking.tool.server.config, asking.tool.name, True)
            asking.done.set_result(decision in ("once", "always"))

    def _begin(self, reply: LiveReply) -> None:
        reply.servers = [self._tools.start(each) for each in self._tools.chosen(reply.options)]
        self._live[reply.chat] = reply
        self._start_if_ready(reply)
        self.running_changed.emit(reply.chat)

    def _unstarted(self) -> list[LiveReply]:
        return [reply for reply in self._live.values() if reply.turn is None]

    def _start_waiting(self) -> None:
        for reply in self._unstarted():
            self._start_if_ready(reply)

    def _follow_model(self, problem: str) -> None:
        for reply in self._unstarted():
            if self._model.state == "ready" and not problem:
                self._start_if_ready(reply)
            else:
                self._end(reply, "failed" if problem else "cancelled", error=problem)

    def _start_if_ready(self, reply: LiveReply) -> None:
        info = self._model.info if self._model.state == "ready" else None
        unready = [server for server in reply.servers if server.state != "ready"]
        if problem := next((server.problem for server in unready if server.problem), ""):
            self._end(reply, "failed", error=problem)
        elif info is None:
            self._wait(reply, *self._model.progress)
        elif unready:
            self._wait(reply, _("Starting {server}").format(server=unready[0].config.name))
        else:
            continuing = reply.history[-1].id == reply.writer.message
            job = self._prompts.job(reply.options, reply.history, continuing)
            reply.turn = Turn(job, self._tools.offered(reply.options), info.context_limit)
            reply.steps = reply.turn.steps()
            self._take_step(reply, None)

    def _take_step(self, reply: LiveReply, after: Step | None) -> None:
        """Begins what the turn wants next, and is called again when that is done."""
        if reply.step is not after:  # Stop has moved the turn on without waiting
            return
        assert reply.turn
        reply.step = None
        while isinstance(step := next(reply.steps, None), ToolResult):
            self._append(reply, [step])
        if step is None:
            self._end(reply, reply.turn.ending, error=reply.turn.error)
            return
        reply.step = step
        match step:
            case Generating():
                reply.job = self._bridge.submit(step.job, partial(self._hear, reply, step))
                self._wait(reply, _("Waiting for the model"))
            case Asking(tool=tool) if tool.name in self._tools.always_allowed(tool.server.config):
                step.done.set_result(True)
            case Calling():
                self._wait(reply, _("Waiting for the tool"))
        if reply.turn.parts:
            self.stepped.emit(reply)
        step.done.add_done_callback(lambda _done: self._step_done.emit(reply, step))

    def _wait(self, reply: LiveReply, label: str, fraction: float | None = None) -> None:
        reply.waiting = label, fraction
        self.stage_changed.emit(reply)

    def _append(self, reply: LiveReply, parts: Sequence[Part]) -> None:
        with self._notices.reporting():
            reply.writer.append(parts)

    def _hear(self, reply: LiveReply, step: Generating, event: events.Event) -> None:
        reply.recording.feed(event)
        match event:
            case events.Round():
                if reply.waiting and not event.deltas:  # a call is held back until it is whole
                    self._wait(reply, "")
                reply.waiting = None
                self._append(reply, event.deltas)
                self.wrote.emit(reply, event)
            case events.Started():
                self._note_start(reply, event)
            case events.Progress():
                self._wait(reply, wording.stage(event.stage), event.fraction)
            case events.Prefill():
                self._wait(reply, _("Reading the prompt"), event.done / max(event.total, 1))
            case events.Finished():
                self._append(reply, event.last_deltas)
                step.done.set_result(event)
            case events.Failed():
                step.done.set_result(event)

    def _note_start(self, reply: LiveReply, event: events.Started) -> None:
        reply.dropped, reply.excerpts = event.dropped, event.excerpts
        if event.in_reasoning:
            reply.writer.open_reasoning()
        self._wait(reply, _("Reading the prompt"))

    def _end(self, reply: LiveReply, ending: Outcome, *, error: str = "") -> None:
        writer, recording = reply.writer, reply.recording
        # From the recording, which also holds the earlier rounds of a continued reply.
        base = reply.turn.stats if reply.turn else None
        stats = recording.stats(base) if len(recording) else None
        stored: Ending = "cancelled" if ending == "repeating" else ending
        writer.end(stored, (), stats, error, repeated=ending == "repeating")
        rounds = recording.pack() if len(recording) else None
        try:
            writer.save(rounds)
        except UserError as problem:
            self.unsaved.keep(writer, rounds)
            self._notices.fail(problem)
        self._last_recorded = writer.message, recording
        del self._live[reply.chat]
        self.running_changed.emit(reply.chat)
