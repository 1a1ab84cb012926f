"""How much of the model's context the chat in view and its draft would take."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from app.chats.records import Draft
from app.engine.events import Counted, Event, Excerpt, FinalEvent, Round
from app.engine.jobs import Count, Prompt
from app.i18n import _
from app.messages import Attachment, File, Image, Message
from app.ui.background import delayed
from app.ui.bridge import Bridge
from app.ui.state.conversation import Conversation
from app.ui.state.model import ModelControl
from app.ui.state.prompts import Prompts
from app.ui.state.replies import LiveReply

Excerpts = tuple[tuple[File, Excerpt], ...]


def with_documents(excerpts: Sequence[Excerpt], messages: Iterable[Message]) -> Excerpts:
    """Pairs each with its document in `messages`. An imported chat may name one that it lacks."""
    if not excerpts:
        return ()
    attached = dict(enumerate(each for message in messages for each in message.attachments))
    pairs = ((attached.get(each.attachment), each) for each in excerpts)
    return tuple((file, each) for file, each in pairs if isinstance(file, File))


class Usage(NamedTuple):
    tokens: int
    limit: int
    dropped: int  # leading messages that are left out
    excerpts: Excerpts = ()  # the documents of which only passages fit
    unseen: int = 0  # pictures, if the model cannot see


class ContextUse(QObject):
    changed = Signal()
    measured = Signal(object, object, int)  # an attachment, its tokens or None, and the limit

    def __init__(
        self, bridge: Bridge, model: ModelControl, prompts: Prompts, conversation: Conversation
    ) -> None:
        super().__init__()
        self._bridge, self._model = bridge, model
        self._prompts, self._conversation = prompts, conversation
        self._job: int | None = None
        self._counter = delayed(self, 250, self._count)
        self._resting = QTimer(self, singleShot=True, interval=1000)  # between rounds shown
        self.usage: Usage | None = None
        conversation.opened.connect(self._forget)
        for signal in (
            conversation.changed,
            conversation.draft_changed,
            conversation.options_changed,
            model.changed,
        ):
            signal.connect(self.recount)

    @property
    def refusal(self) -> str | None:
        """Why the draft cannot be sent, if that is known already. If not, the engine will say."""
        usage, is_current = self.usage, self._job is None and not self._counter.isActive()
        if (
            usage
            and is_current
            and self._conversation.draft != Draft()
            and usage.tokens > usage.limit
        ):
            return _(
                "This message takes {tokens:,} tokens, and the model’s context holds "
                "{limit:,}. Shorten it or choose another model."
            ).format(tokens=usage.tokens, limit=usage.limit)
        return None

    def recount(self) -> None:
        self._counter.start()

    def measure(self, attachment: Attachment) -> None:
        """Asks for its size, which comes through `measured`."""

        def hear(event: Event) -> None:
            if isinstance(event, Counted):
                self.measured.emit(attachment, event.attachment_tokens[0], event.context_limit)
            elif isinstance(event, FinalEvent):
                self.measured.emit(attachment, None, 0)

        if self._model.state == "ready":
            self._bridge.submit(Count(Prompt((Message.of("user", "", [attachment]),))), hear)
        else:
            self.measured.emit(attachment, None, 0)

    def follow_reply(self, reply: LiveReply, round_: Round) -> None:
        if self._resting.isActive():
            return
        if reply is self._conversation.live and self._model.info:
            self._resting.start()
            tokens = round_.position + 1 + len(round_.tokens)
            limit = self._model.info.context_limit
            excerpts = with_documents(reply.excerpts, reply.history)
            self._show(Usage(min(tokens, limit), limit, reply.dropped, excerpts, self._unseen()))

    def _count(self) -> None:
        chat = self._conversation
        if chat.live:
            return  # its rounds say where it is, and counting would slow them
        prompt = self._prompts.with_draft(chat.options, chat.messages, chat.draft)
        if self._model.state == "ready" and prompt.messages:
            self._job = self._bridge.submit(Count(prompt), partial(self._hear, prompt))
        else:
            self._forget()

    def _hear(self, prompt: Prompt, event: Event) -> None:
        if event.job != self._job or not isinstance(event, FinalEvent):
            return
        self._job = None
        if isinstance(event, Counted):
            excerpts = with_documents(event.excerpts, prompt.messages)
            sizes = event.prompt_tokens, event.context_limit
            self._show(Usage(*sizes, event.dropped, excerpts, self._unseen()))
        else:
            self._forget()  # sending this prompt would say what is wrong with it

    def _unseen(self) -> int:
        if self._model.info and self._model.info.sees:
            return 0
        return sum(len(message.each(Image)) for message in self._conversation.messages)

    def _forget(self) -> None:
        self._job = None
        self._resting.stop()
        self._show(None)

    def _show(self, usage: Usage | None) -> None:
        if usage != self.usage:
            self.usage = usage
            self.changed.emit()
