"""The chat in view, and what the user can do to it."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.chats.limits import check_message
from app.chats.records import ChatOptions, Draft, Preset, Reply, SavedMessage
from app.chats.store import ChatStore
from app.errors import UserError
from app.i18n import _, ngettext
from app.messages import Attachment, Message
from app.ui.state.chats import shown_title
from app.ui.state.drafts import Drafts
from app.ui.state.model import ModelControl
from app.ui.state.notices import Note, Notices, Offer, Undo
from app.ui.state.preferences import Preferences
from app.ui.state.presets import Presets
from app.ui.state.replies import LiveReply, Replies

REMINDER_TOPIC = "send"
LOOKING_TOPIC = "looking"


class Conversation(QObject):
    opened = Signal()  # another chat is in view; `changed` has been emitted
    created = Signal(object)  # a chat, by its first message or from another chat
    changed = Signal(bool)  # the messages; True if the reader should stay where they are
    options_changed = Signal()
    draft_changed = Signal()
    edits_changed = Signal()  # other than by `set_edit`
    found = Signal(object, str)  # a message to jump to, and the text to mark in it

    def __init__(
        self,
        store: ChatStore,
        model: ModelControl,
        replies: Replies,
        drafts: Drafts,
        presets: Presets,
        undo: Undo,
        notices: Notices,
    ) -> None:
        super().__init__()
        self._store, self._model, self._replies = store, model, replies
        self._drafts, self._notices = drafts, notices
        self._presets, self._undo = presets, undo
        self._looking_at: int | None = None  # a search hit outside the branch that was chosen
        self.chat: int | None = None  # None until its first message is sent
        self.options = self._options_of(None)
        self.messages: list[SavedMessage] = []
        self.draft = drafts.get(None)
        self.edits: dict[int, Draft] = {}  # begun and not sent, by message
        replies.running_changed.connect(self._follow_reply)
        presets.changed.connect(self._follow_presets)

    @property
    def live(self) -> LiveReply | None:
        return self._replies.live(self.chat)

    def open(self, chat: int | None) -> None:
        """Shows the branch that was chosen."""
        with self._notices.reporting():
            if chat == self.chat:
                if self._looking_at is not None:
                    self._look_at(None)
                    self._reload(keep_position=False)
                return
            options, edits = self._options_of(chat), self._drafts.edits(chat)
            self.draft = self._drafts.get(chat)
            self.chat, self.options, self.edits = chat, options, edits
            self._look_at(None)
            self._reload(keep_position=False)
            self.draft_changed.emit()
            self.options_changed.emit()
            self.opened.emit()

    def open_at(self, chat: int, message: int | None, match: str) -> None:
        """A hit on another branch is only looked at. That branch is chosen by acting in it."""
        self.open(chat)
        if message is None or chat != self.chat:
            return
        with self._notices.reporting():
            if all(shown.id != message for shown in self.messages):
                self._look_at(message)
                self._reload(keep_position=True)
            self.found.emit(message, match)

    def leave(self, chats: list[int]) -> None:
        if self.chat in chats:
            self.open(None)

    def refresh(self) -> None:
        """Picks up what an import added to this chat."""
        with self._notices.reporting():
            self._reload(keep_position=True)

    def set_options(self, options: ChatOptions) -> None:
        if options != self.options:
            with self._notices.reporting():
                self._drafts.put_options(self.chat, options)
                self.options = options
                self.options_changed.emit()

    def use_preset(self, preset: Preset | None) -> None:
        before, behind = self.options, self._presets.behind(self.options)
        self.set_options(before.with_preset(preset.options if preset else ChatOptions()))
        was_blank = before == before.with_preset(ChatOptions())
        if before != self.options and not (was_blank or (behind and behind.matches(before))):
            text = _("This chat’s own system prompt, length and sampling were replaced.")
            self._undo.offer(text, partial(self._restore_options, self.chat, before))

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

    def set_edit(self, message_id: int, edit: Draft | None) -> None:
        """Keeps what an open editor holds. None: it has closed."""
        if self.chat is not None:
            self._put_edit(self.chat, message_id, edit)

    def attach_to_edit(self, message_id: int, attachment: Attachment) -> None:
        """The user has left the editor while the file was read."""
        with self._notices.reporting():
            chat = self._store.chat_of(message_id)
            edit = self._drafts.edits(chat).get(message_id)
            if edit and attachment not in edit.attachments:
                edit = replace(edit, attachments=(*edit.attachments, attachment))
                self._put_edit(chat, message_id, edit)
                self.edits_changed.emit()

    def offer_edit_back(self, message_id: int, edit: Draft) -> None:
        """Escape also stops a reply, so an edit is easily cancelled by mistake."""
        if self.chat is not None:
            restore = partial(self._restore_edit, self.chat, message_id, edit)
            self._undo.offer(_("Discarded your edit."), restore)

    def send(self) -> None:
        """The draft is cleared only once it is safe in the store."""
        draft = self.draft
        if not draft.text.strip() and not draft.attachments:
            self._remind(_("The message is empty. Type something to send."))
        elif self.live:
            self._remind(_("This chat is still being answered. Wait, or stop the reply."))
        elif self._model.wake():
            self._send(draft)

    def _send(self, draft: Draft) -> None:
        self._notices.dismiss(REMINDER_TOPIC)
        with self._notices.reporting():
            check_message(draft.text, len(draft.attachments))
            self._choose_what_is_shown()
            is_new = self.chat is None
            chat = self._store.create_chat(self.options) if self.chat is None else self.chat
            message = Message.of("user", draft.text, draft.attachments)
            self._store.add_message(chat, self._next_parent(), message)
            self.set_draft(Draft())
            if is_new:
                self._drafts.put_options(None, None)
            self._drafts.save()
            self.chat = chat
            self._reload(keep_position=False)
            if is_new:
                self.opened.emit()
                self.created.emit(chat)
            self._replies.start(chat, self.options, self.messages)

    def stop(self) -> None:
        self._replies.stop(self.chat)

    def edit(self, message_id: int, edit: Draft) -> None:
        """Adds a version beside the message. An edited question is answered again."""
        if self.chat is None or self.live:
            return
        message = self.messages[self._place(message_id)]
        version, reply = Message.of("user", edit.text, edit.attachments), None
        if was := message.reply:
            version = message.with_answer(edit.text)
            reply = Reply(was.model, in_reasoning=was.in_reasoning, typed=was.typed, edited=True)
        with self._notices.reporting():
            try:
                self._choose_what_is_shown()
                self._store.add_message(self.chat, message.parent, version, reply)
            except UserError:
                self._restore_edit(self.chat, message_id, edit)
                raise
            self.set_edit(message_id, None)
            self._drafts.save()
            self._reload(keep_position=False)
            if message.role == "user" and self._model.wake():
                self._replies.start(self.chat, self.options, self.messages)

    def regenerate(self, message_id: int) -> None:
        """Answers again in place of a reply, or for the first time after a question."""
        place = self._place(message_id)
        history = self.messages[: place + (self.messages[place].role == "user")]
        if not history:
            self._remind(_("There is no message before this reply for the model to answer."))
        elif self.chat is not None and not self.live and self._model.wake():
            with self._notices.reporting():
                self._choose_what_is_shown()
                self._replies.start(self.chat, self.options, history)

    def resume(self, message_id: int) -> None:
        history = self.messages[: self._place(message_id) + 1]
        if not history[-1].text:
            self.regenerate(message_id)
        elif self.chat is not None and not self.live and self._model.wake():
            with self._notices.reporting():
                self._choose_what_is_shown()
                self._replies.resume(self.chat, self.options, history)

    def switch_version(self, message_id: int, step: int) -> None:
        siblings = self.messages[self._place(message_id)].siblings
        wanted = siblings.index(message_id) + step
        if self.chat is not None and not self.live and 0 <= wanted < len(siblings):
            with self._notices.reporting():
                self._store.select(self.chat, siblings[wanted])
                self._look_at(None)
                self._reload(keep_position=True)

    def delete_message(self, message_id: int) -> None:
        if self.chat is None or self.live:
            return
        with self._notices.reporting():
            self._choose_what_is_shown()
            hidden = self._store.delete_message(self.chat, message_id)
            self._reload(keep_position=True)
            text = _("Deleted the message.")
            if count := len(hidden) - 1:
                text = ngettext(
                    "Deleted this version and the {count:,} message that followed it.",
                    "Deleted this version and the {count:,} messages that followed it.",
                    count,
                ).format(count=count)
            self._undo.offer_deletion(text, partial(self._restore_messages, self.chat, hidden))

    def fork(self, message_id: int) -> None:
        """Opens a new chat that is a copy of this one up to the message."""
        if self.chat is None:
            return
        self._drafts.save()
        with self._notices.reporting():
            self._replies.unsaved.save()
            title = shown_title(self._store.chat(self.chat).title)
            fork = self._store.fork(self.chat, message_id, _("Branch: {title}").format(title=title))
            self.open(fork)
            self.created.emit(fork)

    def _options_of(self, chat: int | None) -> ChatOptions:
        return self._drafts.options(chat) or self._presets.default_options

    def _follow_presets(self, before: list[Preset]) -> None:
        """The chat that has no message yet follows changes to its preset, and to the default."""
        with self._notices.reporting():
            chosen = self._drafts.options(None)
            for old in before:
                new = self._presets.get(old.id)
                if chosen and new and old.name == chosen.preset and old.matches(chosen):
                    self._drafts.put_options(None, chosen.with_preset(new.options))
            self.options = self._options_of(self.chat)
            self.options_changed.emit()

    def _restore_options(self, chat: int | None, options: ChatOptions) -> None:
        self._drafts.put_options(chat, self._options_of(chat).with_preset(options))
        self.options = self._options_of(self.chat)
        self.options_changed.emit()

    def _put_edit(self, chat: int, message_id: int, edit: Draft | None) -> None:
        self._drafts.put_edit(chat, message_id, edit)
        if chat == self.chat and edit is None:
            self.edits.pop(message_id, None)
        elif chat == self.chat and edit is not None:
            self.edits[message_id] = edit

    def _restore_edit(self, chat: int, message_id: int, edit: Draft) -> None:
        self._put_edit(chat, message_id, edit)
        self.edits_changed.emit()

    def _restore_messages(self, chat: int, messages: list[int]) -> None:
        """A reply that is being written keeps its branch on show."""
        live = self._replies.live(chat)
        self._store.undelete_messages(chat, messages)
        if live:
            self._store.select(chat, live.writer.message)
        if self._store.is_listed(chat):
            self.open(chat)
            self._reload(keep_position=True)
            self.found.emit(messages[0], "")

    def _look_at(self, message_id: int | None) -> None:
        self._looking_at = message_id
        if message_id is None:
            self._notices.dismiss(LOOKING_TOPIC)
        else:
            text = _("The match is in another version of this chat.")
            back = Offer(_("Back to yours"), partial(self.open, self.chat))
            self._notices.post(Note(text, "info", back, LOOKING_TOPIC))

    def _choose_what_is_shown(self) -> None:
        if self.chat is not None and self._looking_at is not None:
            self._store.select(self.chat, self._looking_at)
            self._look_at(None)

    def _next_parent(self) -> int | None:
        """A question too long to answer would block the chat, so the next is a version of it."""
        if not self.messages:
            return None
        last = self.messages[-1]
        if last.reply and last.reply.ending == "length" and last.reply.error and not last.text:
            return self.messages[-2:][0].parent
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
        for message in [] if self.chat is None else self._store.branch(self.chat, self._looking_at):
            self.messages.append(self._replies.unsaved.restore(message))
        self.changed.emit(keep_position)


class LastChat(QObject):
    """Remembers which chat is open, and opens it again at the next launch."""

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
