"""Keeps the transcript showing the chat in view, and passes on what is done in it."""

from dataclasses import replace

from PySide6.QtCore import QObject

from app import wording
from app.chats.records import Reply, SavedMessage
from app.engine.events import Excerpt, Round
from app.settings import Settings
from app.ui.state.context import ContextUse, with_documents
from app.ui.state.conversation import Conversation
from app.ui.state.preferences import Preferences
from app.ui.state.replies import LiveReply, Replies
from app.ui.transcript.entry import Entry
from app.ui.transcript.view import Transcript

Spans = tuple[tuple[int, int], ...]

TINTED_MESSAGES = 100  # the newest; each costs the unpacking of its rounds


def to_entry(message: SavedMessage) -> Entry:
    reply = message.reply or Reply()
    failed = reply.error and not message.text  # with text, the ending says more
    return Entry(
        message.id,
        message,
        model=reply.model,
        speed=reply.stats.decode_tok_s if reply.stats else None,
        note=wording.not_speculating(reply.stats) if reply.stats else "",
        ending="failed" if failed else "repeating" if reply.repeated else reply.ending,
        error=reply.error,
        typed=reply.typed,
        edited=reply.edited,
        version=message.siblings.index(message.id) + 1,
        versions=len(message.siblings),
    )


class MessagesPresenter(QObject):
    def __init__(
        self,
        transcript: Transcript,
        conversation: Conversation,
        replies: Replies,
        context: ContextUse,
        preferences: Preferences,
    ) -> None:
        super().__init__(transcript)
        self._transcript, self._conversation, self._replies = transcript, conversation, replies
        self._context, self._preferences = context, preferences
        self._spans: dict[tuple[int, int], Spans] = {}  # by message and the length of its text
        conversation.changed.connect(self._show_messages)
        conversation.edits_changed.connect(self._show_edits)
        conversation.found.connect(transcript.reveal)
        conversation.opened.connect(self._forget_spans)
        replies.stage_changed.connect(self._show_stage)
        replies.wrote.connect(self._show_round)
        replies.stepped.connect(self._show_step)
        context.changed.connect(self._show_dropped)
        preferences.changed.connect(self._follow_tint)
        transcript.edit_changed.connect(conversation.set_edit)
        transcript.edit_submitted.connect(conversation.edit)
        transcript.edit_discarded.connect(conversation.offer_edit_back)
        transcript.attached_late.connect(conversation.attach_to_edit)
        transcript.delete_requested.connect(conversation.delete_message)
        transcript.fork_requested.connect(conversation.fork)
        transcript.retry_requested.connect(conversation.regenerate)
        transcript.continue_requested.connect(conversation.resume)
        transcript.version_requested.connect(conversation.switch_version)
        transcript.call_decided.connect(replies.decide)
        transcript.set_tint_drafted(self._tinting)
        self._show_messages(keep_position=False)

    def edit_last_question(self) -> None:
        asked = [each for each in self._conversation.messages if each.role == "user"]
        if asked and not self._conversation.live:
            self._transcript.edit(asked[-1].id)

    @property
    def _tinting(self) -> bool:
        return self._preferences.current.tint_drafted

    def _show_messages(self, keep_position: bool) -> None:
        messages, live = self._conversation.messages, self._conversation.live
        first_tinted = len(messages) - TINTED_MESSAGES if self._tinting else len(messages)
        entries = []
        for place, message in enumerate(messages):
            if live and message.id == live.writer.message:
                entries.append(self._live_entry(message, live))
            elif place >= first_tinted and message.has_rounds:
                entries.append(replace(to_entry(message), drafted=self._drafted(message)))
            else:
                entries.append(to_entry(message))
            if excerpts := self._excerpts(message):
                asked = max(place - 1, 0)
                entries[asked] = replace(
                    entries[asked], excerpts=with_documents(excerpts, messages)
                )
        self._transcript.set_entries(entries, keep_position=keep_position)
        self._transcript.set_busy(live is not None)
        self._show_edits()
        self._show_waiting()
        self._show_dropped()

    def _show_edits(self) -> None:
        self._transcript.set_edits(self._conversation.edits)

    def _excerpts(self, message: SavedMessage) -> tuple[Excerpt, ...]:
        if (live := self._conversation.live) and message.id == live.writer.message:
            return live.excerpts
        return message.reply.stats.excerpts if message.reply and message.reply.stats else ()

    def _live_entry(self, message: SavedMessage, live: LiveReply) -> Entry:
        return replace(
            to_entry(message),
            message=live.writer.written,
            ending=None,
            error="",
            drafted=tuple(live.recording.drafted_spans()),
            streaming=True,
            typed=live.writer.reply.typed,
            asking=live.asking,
        )

    def _drafted(self, message: SavedMessage) -> Spans:
        key = message.id, len(message.text)
        if key not in self._spans:
            recording = self._replies.recording(message)
            self._spans[key] = tuple(recording.drafted_spans()) if recording else ()
        return self._spans[key]

    def _forget_spans(self) -> None:
        shown = {message.id for message in self._conversation.messages}
        self._spans = {key: spans for key, spans in self._spans.items() if key[0] in shown}

    def _show_stage(self, reply: LiveReply) -> None:
        if reply is self._conversation.live:
            if reply.excerpts and not any(each.excerpts for each in self._transcript.entries[-2:]):
                self._show_messages(keep_position=True)
            self._show_waiting()
            self._show_dropped()

    def _show_step(self, reply: LiveReply) -> None:
        if reply is self._conversation.live:
            self._show_messages(keep_position=True)

    def _show_waiting(self) -> None:
        if (live := self._conversation.live) and live.waiting:
            self._transcript.set_waiting(live.writer.message, *live.waiting)

    def _show_round(self, reply: LiveReply, round_: Round) -> None:
        if reply is self._conversation.live:
            drafted = reply.recording.drafted_spans(since=len(reply.recording) - 1)
            self._transcript.append(reply.writer.message, round_.deltas, *drafted)

    def _show_dropped(self) -> None:
        source = self._conversation.live or self._context.usage
        self._transcript.set_dropped(source.dropped if source else 0)

    def _follow_tint(self, before: Settings) -> None:
        if before.tint_drafted != self._tinting:
            self._transcript.set_tint_drafted(self._tinting)
            self._show_messages(keep_position=True)
