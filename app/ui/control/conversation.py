"""The chat in view, and what the user can do to it."""

from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from app.chats.limits import check_message
from app.chats.records import ChatOptions, Draft, SavedMessage
from app.chats.store import ChatStore
from app.errors import UserError
from app.messages import Attachment, Message
from app.ui.control.drafts import Drafts
from app.ui.control.model import ModelControl
from app.ui.control.notices import Note, Notices
from app.ui.control.replies import LiveReply, Replies

REMINDER_TOPIC = "send"


class Conversation(QObject):
    opened = Signal()  # another chat is in view; `changed` has been emitted
    changed = Signal(bool)  # the messages; True if the reader should stay where they are
    options_changed = Signal()
    draft_changed = Signal()
    found = Signal(object, str)  # a message to jump to, and the text to mark in it

    def __init__(
        self,
        store: ChatStore,
        model: ModelControl,
        replies: Replies,
        drafts: Drafts,
        notices: Notices,
    ) -> None:
        super().__init__()
        self._store, self._model, self._replies = store, model, replies
        self._drafts, self._notices = drafts, notices
        self.chat: int | None = None  # None until its first message is sent
        self.options = ChatOptions()
        self.messages: list[SavedMessage] = []
        self.draft = drafts.get(None)
        replies.running_changed.connect(self._follow_reply)

    @property
    def live(self) -> LiveReply | None:
        return self._replies.live(self.chat)

    def open(self, chat: int | None) -> None:
        if chat == self.chat:
            return
        with self._notices.reporting():
            options = ChatOptions() if chat is None else self._store.chat(chat).options
            self.draft = self._drafts.get(chat)
            self.chat, self.options = chat, options
            self._reload(keep_position=False)
            self.draft_changed.emit()
            self.options_changed.emit()
            self.opened.emit()

    def open_at(self, chat: int, message: int | None, match: str) -> None:
        self.open(chat)
        if message is None or chat != self.chat:
            return
        with self._notices.reporting():
            if not self.live and all(shown.id != message for shown in self.messages):
                self._store.select(chat, message)
                self._reload(keep_position=True)
            self.found.emit(message, match)

    def leave(self, chat: int) -> None:
        if chat == self.chat:
            self.open(None)

    def refresh(self) -> None:
        """Picks up what an import added to this chat."""
        with self._notices.reporting():
            self._reload(keep_position=True)

    def set_options(self, options: ChatOptions) -> None:
        self.options = options
        self.options_changed.emit()
        if self.chat is not None:
            with self._notices.reporting():
                self._store.set_options(self.chat, options)

    def set_draft(self, draft: Draft) -> None:
        if draft != self.draft:
            self.draft = draft
            self._drafts.put(self.chat, draft)
            self.draft_changed.emit()

    def attach(self, chat: int | None, attachment: Attachment) -> None:
        """The user may have left `chat` while the file was read."""
        draft = self.draft if chat == self.chat else self._drafts.get(chat)
        if attachment not in draft.attachments:
            draft = replace(draft, attachments=(*draft.attachments, attachment))
            if chat == self.chat:
                self.set_draft(draft)
            else:
                self._drafts.put(chat, draft)

    def send(self) -> None:
        """The draft is cleared only once it is safe in the store."""
        draft = self.draft
        if not draft.text.strip() and not draft.attachments:
            self._remind("The message is empty. Type something to send.")
        elif self.live:
            self._remind("This chat is still being answered. Wait, or stop the reply.")
        elif self._model.wake():
            self._send(draft)

    def _send(self, draft: Draft) -> None:
        self._notices.dismiss(REMINDER_TOPIC)
        with self._notices.reporting():
            check_message(draft.text, len(draft.attachments))
            is_new = self.chat is None
            chat = self._store.create_chat(self.options) if self.chat is None else self.chat
            message = Message.of("user", draft.text, draft.attachments)
            self._store.add_message(chat, self._next_parent(), message)
            self.set_draft(Draft())
            self._drafts.save()
            self.chat = chat
            self._reload(keep_position=False)
            if is_new:
                self.opened.emit()
            self._replies.start(chat, self.options, self.messages)

    def stop(self) -> None:
        self._replies.stop(self.chat)

    def edit(self, message_id: int, text: str) -> None:
        """Adds a version beside the message. An edited question is answered again."""
        if self.chat is None or self.live:
            return
        message = self.messages[self._place(message_id)]
        with self._notices.reporting():
            try:
                self._store.add_message(self.chat, message.parent, message.with_answer(text))
            except UserError:
                kept = "\n\n".join(filter(None, (self.draft.text, text)))
                self.set_draft(replace(self.draft, text=kept))
                raise
            self._reload(keep_position=False)
            if message.role == "user" and self._model.wake():
                self._replies.start(self.chat, self.options, self.messages)

    def regenerate(self, message_id: int) -> None:
        """Answers again in place of a reply, or for the first time after a question."""
        place = self._place(message_id)
        history = self.messages[: place + (self.messages[place].role == "user")]
        if self.chat is not None and history and not self.live and self._model.wake():
            with self._notices.reporting():
                self._replies.start(self.chat, self.options, history)

    def resume(self, message_id: int) -> None:
        history = self.messages[: self._place(message_id) + 1]
        if not history[-1].text:
            self.regenerate(message_id)
        elif self.chat is not None and not self.live and self._model.wake():
            with self._notices.reporting():
                self._replies.resume(self.chat, self.options, history)

    def switch_version(self, message_id: int, step: int) -> None:
        siblings = self.messages[self._place(message_id)].siblings
        wanted = siblings.index(message_id) + step
        if self.chat is not None and not self.live and 0 <= wanted < len(siblings):
            with self._notices.reporting():
                self._store.select(self.chat, siblings[wanted])
                self._reload(keep_position=True)

    def _next_parent(self) -> int | None:
        """A question too long to answer would block the chat, so the next is a version of it."""
        if not self.messages:
            return None
        last = self.messages[-1]
        if last.reply and last.reply.ending == "length" and last.reply.error and not last.text:
            return self.messages[-2].parent
        return last.id

    def _remind(self, text: str) -> None:
        self._notices.post(Note(text, "info", topic=REMINDER_TOPIC, lasts_ms=4000))

    def _place(self, message_id: int) -> int:
        return [message.id for message in self.messages].index(message_id)

    def _follow_reply(self, chat: int) -> None:
        if chat == self.chat:
            with self._notices.reporting():
                self._reload(keep_position=not self.live)

    def _reload(self, *, keep_position: bool) -> None:
        self.messages = []
        for message in [] if self.chat is None else self._store.branch(self.chat):
            self.messages.append(self._replies.unsaved.restore(message))
        self.changed.emit(keep_position)
