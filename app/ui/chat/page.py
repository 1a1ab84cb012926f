"""The middle column: header, banners, the conversation or a page in its place, and composer."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QBoxLayout, QStackedWidget, QWidget

from app.ui.actions import Actions
from app.ui.attachments.tray import can_attach
from app.ui.chat.banners import Banners
from app.ui.chat.composer import Composer
from app.ui.chat.header import Header
from app.ui.chat.starters import Starters
from app.ui.controls import STRETCH, column, row
from app.ui.models.welcome import WelcomePage
from app.ui.state.conversation import Conversation, LastChat
from app.ui.state.model import ModelControl
from app.ui.theme import Themes

if TYPE_CHECKING:
    from app.ui.chat.find_bar import FindBar
    from app.ui.transcript.view import Transcript


def _is_typing(event: QKeyEvent) -> bool:
    commanding = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.MetaModifier
    text = event.text()
    return bool(text.strip()) and text.isprintable() and not event.modifiers() & commanding


class ChatPage(QWidget):
    attachment_opened = Signal(object, object)  # an attachment, and its excerpt or None

    def __init__(
        self,
        themes: Themes,
        actions: Actions,
        conversation: Conversation,
        last_chat: LastChat,
        model: ModelControl,
        *,
        header: Header,
        banners: Banners,
        welcome: WelcomePage,
        composer: Composer,
        make_transcript: Callable[[], "Transcript"],
    ) -> None:
        super().__init__()
        self._themes, self._actions, self._model = themes, actions, model
        self._conversation, self._last_chat = conversation, last_chat
        self.header, self.welcome, self.composer = header, welcome, composer
        self._make_transcript = make_transcript
        self._starters = Starters(themes)
        self._pages = QStackedWidget()
        self._blank = QWidget()
        for page in (self._starters, self.welcome, self._blank):
            self._pages.addWidget(page)
        above, below = self._centred(banners), self._centred(self.composer)
        self._above = column(above, spacing=0)
        layout = column(self.header, self._above, self._pages, below, 18, spacing=0)
        layout.setStretchFactor(self._pages, 1)
        self.setLayout(layout)
        self.setMinimumWidth(420)
        self.setAcceptDrops(True)

        self._conversation.changed.connect(self._show_page)
        model.changed.connect(self._show_page)
        self.composer.tray.opened.connect(self.attachment_opened)
        self._starters.picked.connect(self._start_with)
        last_chat.reopened.connect(self._show_page)
        actions.find.triggered.connect(self._find)
        actions.find_next.triggered.connect(lambda: self._find_bar.go_on())
        actions.find_previous.triggered.connect(lambda: self._find_bar.go_back())
        self.welcome.library_requested.connect(actions.library.trigger)
        self._show_page()
        banners.refresh()

    @cached_property
    def transcript(self) -> "Transcript":
        """The first paint does not wait for this."""
        transcript = self._make_transcript()
        self._pages.addWidget(transcript)
        self.setTabOrder(self.header.panel_button, transcript)
        transcript.edit_submitted.connect(self.focus_composer)
        transcript.call_decided.connect(self.focus_composer)
        transcript.attachment_opened.connect(self.attachment_opened)
        transcript.fork_requested.connect(self.focus_composer)
        transcript.continue_requested.connect(self.focus_composer)
        transcript.retry_requested.connect(self.focus_composer)
        return transcript

    @cached_property
    def _find_bar(self) -> "FindBar":
        from app.ui.chat.find_bar import FindBar

        bar = FindBar(self._themes, self.transcript)
        self._above.addLayout(self._centred(bar))
        for before, after in pairwise([self.header.panel_button, *bar.tab_stops]):
            self.setTabOrder(before, after)
        self._conversation.changed.connect(bar.refresh)
        self._conversation.opened.connect(bar.put_away)
        bar.closed.connect(self.focus_composer)
        return bar

    def focus_composer(self) -> None:
        self.composer.setFocus()

    def unmark_hits(self) -> None:
        """The search of all chats has ended. An open find bar keeps its own marks."""
        self.transcript.mark((), None)
        self._find_bar.refresh()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._conversation.stop()
        elif _is_typing(event):
            self.focus_composer()
            self.composer.editor.insertPlainText(event.text())
        else:
            super().keyPressEvent(event)

    def focusNextPrevChild(self, forward: bool) -> bool:
        if self._conversation.messages:
            self.transcript.order_tab_stops()
        return super().focusNextPrevChild(forward)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if can_attach(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        self.composer.tray.take(event.mimeData())
        self.focus_composer()

    def _centred(self, widget: QWidget) -> QBoxLayout:
        widget.setMaximumWidth(self._themes.current.column_width)
        layout = row(STRETCH, widget, STRETCH, spacing=0, margins=(20, 0, 20, 0))
        layout.setStretchFactor(widget, 1000)
        return layout

    def _show_page(self) -> None:
        page: QWidget = self._starters
        if self._conversation.messages:
            page = self.transcript
        elif self._last_chat.is_awaited:
            page = self._blank
        elif self._model.was_never_chosen:
            page = self.welcome
        if page is not self.welcome and self.welcome.isVisible():
            self.focus_composer()  # Qt would pass the focus to the first starter
        self._pages.setCurrentWidget(page)

    def _find(self) -> None:
        """In an empty chat, the search of all chats is what is wanted."""
        if self._conversation.messages:
            self._find_bar.open()
        else:
            self._actions.search.trigger()

    def _start_with(self, prompt: str) -> None:
        """Sends the prompt, unless that would send what the user has begun to write."""
        draft = self._conversation.draft
        text = f"{draft.text}\n\n{prompt}" if draft.text.strip() else prompt
        self._conversation.set_draft(replace(draft, text=text))
        if text == prompt and not draft.attachments:
            self._conversation.send()
        self.focus_composer()
