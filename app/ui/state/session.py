"""Builds the controllers, joins them, and starts and stops them in order."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QObject, Qt, Signal

from app import wording
from app.chats.store import ChatStore
from app.engine.events import Event, Notice
from app.engine.worker import Worker
from app.errors import UserError
from app.i18n import _
from app.settings import Settings
from app.ui.background import Background
from app.ui.bridge import Bridge
from app.ui.models.library import Library
from app.ui.state.chats import Chats
from app.ui.state.context import ContextUse
from app.ui.state.conversation import Conversation, LastChat
from app.ui.state.drafts import Drafts
from app.ui.state.local_api import LocalApi
from app.ui.state.model import ModelControl
from app.ui.state.notices import Note, Notices, Offer, Undo
from app.ui.state.preferences import Preferences
from app.ui.state.presets import Presets
from app.ui.state.prompts import Prompts
from app.ui.state.replies import Replies
from app.ui.state.titles import Titles
from app.ui.state.tools import Tools
from app.ui.state.transfer import Transfer
from app.ui.state.watching import Watching
from app.ui.theme import Themes

ASKING_TOPIC = "asking"


class _StoreNews(QObject):
    """The store tells of a repair from whichever thread found the damage."""

    told = Signal(str)

    def __init__(self, notices: Notices) -> None:
        super().__init__()
        self.told.connect(notices.warn)


class Session:
    """Making one is quick; whatever is slow waits for `start`."""

    def __init__(self, worker: Worker) -> None:
        self._cleanup = ExitStack()
        self.notices = notices = Notices()
        self.preferences = preferences = Preferences(notices)
        self.themes = Themes(preferences.current.theme)
        self._store_news = _StoreNews(notices)
        self.store = store = self._open_store()
        self.background = Background()
        self.bridge = bridge = Bridge(worker)
        self.library = Library(preferences)
        self.model = model = ModelControl(bridge, preferences, notices, self.background)
        self.tools = tools = Tools(notices)
        self.prompts = prompts = Prompts(preferences, model, tools)
        self.replies = replies = Replies(store, bridge, model, prompts, tools, notices)
        self.undo = undo = Undo(notices)
        self.chats = Chats(store, replies, undo, notices)
        self.presets = Presets(store, notices)
        self.drafts = Drafts(store, notices)
        self.conversation = Conversation(
            store, model, replies, self.drafts, self.presets, undo, notices
        )
        self.last_chat = LastChat(store, self.conversation, preferences, notices)
        self.titles = Titles(store, bridge, model, preferences, notices)
        self.context = ContextUse(bridge, model, prompts, self.conversation)
        self.watching = Watching(bridge, replies, self.conversation)
        self.api = LocalApi(worker, model, prompts, preferences, notices)
        self.transfer = Transfer(store, self.background, notices)
        self._connect()
        self._apply_settings(None)

    def start(self, model: str | None = None, drafter: str | None = None) -> None:
        self.last_chat.reopen()
        self.model.start(model, drafter)
        self.library.refresh()
        self.store.keep_backups()
        self.api.start()

    def close(self) -> None:
        self.drafts.save()
        self.transfer.stop_import()
        self.replies.stop_all()
        self.model.stop_loading()
        self.bridge.close()
        self.replies.unsaved.retry()
        self.preferences.save()
        self.tools.close()
        self.library.close()
        self.background.close()
        self._cleanup.close()

    def _open_store(self) -> ChatStore:
        try:
            return self._cleanup.enter_context(ChatStore(self._store_news.told.emit))
        except UserError as error:
            text = _("{problem} Until then, new chats last only while this window is open.")
            self.notices.post(Note(text.format(problem=error), "error"))
            folder = self._cleanup.enter_context(TemporaryDirectory(prefix="kflash-chat-"))
            return self._cleanup.enter_context(ChatStore(self.notices.warn, Path(folder)))

    def _connect(self) -> None:
        self.bridge.posted.connect(self._pass_on_notice)
        self.preferences.changed.connect(self._apply_settings)
        self.preferences.changed.connect(self.context.recount)
        self.replies.wrote.connect(self.context.follow_reply)
        self.replies.stepped.connect(self._point_to_request)
        self.replies.running_changed.connect(self._point_to_request)
        self.conversation.opened.connect(self._point_to_request)
        self.tools.changed.connect(self.context.recount)
        self.chats.deleted.connect(self.conversation.leave)
        self.chats.restored.connect(self.conversation.open)
        self.chats.renamed.connect(self.titles.forget)
        self.titles.changed.connect(self.chats.changed)
        self.conversation.opened.connect(self.drafts.save)
        self.conversation.created.connect(self.chats.changed)
        self.conversation.created.connect(self.titles.add)
        self.conversation.draft_changed.connect(self.titles.put_off)
        self.transfer.imported.connect(self.chats.changed)
        self.transfer.imported.connect(self.conversation.refresh)
        for refresh in (self.chats.changed, self.conversation.refresh):
            self._store_news.told.connect(refresh, Qt.ConnectionType.QueuedConnection)
        self.api.requested.connect(self.watching.expect_request)
        self.model.changed.connect(self._mark_model_in_use)
        self.library.use_requested.connect(self.model.load)
        self.library.unload_requested.connect(self.model.unload)

    def _apply_settings(self, before: Settings | None) -> None:
        now = self.preferences.current
        if before is None or now.speculation != before.speculation:
            self.bridge.worker.set_speculation(now.speculation)
        self.themes.set_mode(now.theme)
        self.themes.set_zoom(now.text_zoom / 100)

    def _pass_on_notice(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.notices.warn(wording.problem(event.problem))

    def _point_to_request(self, *_cause: object) -> None:
        """A reply in a chat that is out of view would otherwise wait for permission unseen."""
        if others := [chat for chat in self.replies.asking() if chat != self.conversation.chat]:
            show = Offer(_("Show"), partial(self.conversation.open, others[0]))
            text = _("A tool in another chat is waiting for your permission.")
            self.notices.post(Note(text, "info", show, ASKING_TOPIC))
        else:
            self.notices.dismiss(ASKING_TOPIC)

    def _mark_model_in_use(self) -> None:
        found = self.model.found
        self.library.set_loaded(found.ref if found and self.model.state != "none" else None)
