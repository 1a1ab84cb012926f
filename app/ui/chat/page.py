"""The middle column: header, banners, the conversation or a page in its place, and composer."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QBoxLayout, QStackedWidget, QWidget

from app.engine.events import Excerpt
from app.messages import Attachment
from app.ui.attachments.tray import can_attach
from app.ui.chat.banners import Banners
from app.ui.chat.composer import Composer
from app.ui.chat.header import Header
from app.ui.chat.starters import Starters
from app.ui.controls import STRETCH, column, row
from app.ui.models.welcome import WelcomePage
from app.ui.shell.actions import Actions
from app.ui.state.session import Session

if TYPE_CHECKING:
    from app.ui.chat.find_bar import FindBar
    from app.ui.transcript.view import Transcript


def _is_typing(event: QKeyEvent) -> bool:
    commanding = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.MetaModifier
    text = event.text()
    return bool(text.strip()) and text.isprintable() and not event.modifiers() & commanding


class ChatPage(QWidget):
    def __init__(self, session: Session, actions: Actions) -> None:
        super().__init__()
        self._session, self._conversation = session, session.conversation
        self._actions = actions
        self.header = Header(session, actions)
        self.composer = Composer(session)
        self._starters = Starters(session.themes)
        self.welcome = WelcomePage(session.library, session.themes)
        self._pages = QStackedWidget()
        self._blank = QWidget()
        for page in (self._starters, self.welcome, self._blank):
            self._pages.addWidget(page)
        banners = Banners(session.themes, session.notices)
        above, below = self._centred(banners), self._centred(self.composer)
        self._above = column(above, spacing=0)
        layout = column(self.header, self._above, self._pages, below, 18, spacing=0)
        layout.setStretchFactor(self._pages, 1)
        self.setLayout(layout)
        self.setMinimumWidth(420)
        self.setAcceptDrops(True)

        self._conversation.changed.connect(self._show_page)
        session.model.changed.connect(self._show_page)
        self.composer.tray.opened.connect(self._show_attachment)
        self._starters.picked.connect(self._start_with)
        session.last_chat.reopened.connect(self._show_page)
        actions.find.triggered.connect(self._find)
        actions.find_next.triggered.connect(lambda: self._find_bar.go_on())
        actions.find_previous.triggered.connect(lambda: self._find_bar.go_back())
        self.welcome.library_requested.connect(actions.library.trigger)
        self._show_page()
        banners.refresh()

    @cached_property
    def transcript(self) -> "Transcript":
        """The first paint does not wait for this."""
        from app.ui.chat.messages import MessagesPresenter
        from app.ui.transcript.view import Transcript

        transcript = Transcript(self._session.themes, self._session.background)
        self._pages.addWidget(transcript)
        self.setTabOrder(self.header.panel_button, transcript)
        presenter = MessagesPresenter(self._session, transcript)
        self.composer.editor.edit_last_requested.connect(presenter.edit_last_question)
        transcript.edit_submitted.connect(self.focus_composer)
        transcript.call_decided.connect(self.focus_composer)
        transcript.attachment_opened.connect(self._show_attachment)
        transcript.fork_requested.connect(self.focus_composer)
        return transcript

    @cached_property
    def _find_bar(self) -> "FindBar":
        from app.ui.chat.find_bar import FindBar

        bar = FindBar(self._session.themes, self.transcript)
        self._above.addLayout(self._centred(bar))
        for before, after in pairwise([self.header.panel_button, *bar.tab_stops]):
            self.setTabOrder(before, after)
        self._conversation.changed.connect(bar.refresh)
        self._conversation.opened.connect(bar.put_away)
        bar.closed.connect(self.focus_composer)
        return bar

    def focus_composer(self) -> None:
        self.composer.setFocus()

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
        widget.setMaximumWidth(self._session.themes.current.column_width)
        layout = row(STRETCH, widget, STRETCH, spacing=0, margins=(20, 0, 20, 0))
        layout.setStretchFactor(widget, 1000)
        return layout

    def _show_page(self) -> None:
        page: QWidget = self._starters
        if self._conversation.messages:
            page = self.transcript
        elif self._session.last_chat.is_awaited:
            page = self._blank
        elif self._session.model.state == "none" and not self._session.preferences.current.model:
            page = self.welcome
        self._pages.setCurrentWidget(page)

    def _find(self) -> None:
        """In an empty chat, the search of all chats is what is wanted."""
        if self._conversation.messages:
            self._find_bar.open()
        else:
            self._actions.search.trigger()

    def _show_attachment(self, attachment: Attachment, excerpt: Excerpt | None) -> None:
        from app.ui.attachments.viewer import AttachmentViewer

        viewer = AttachmentViewer(self._session.themes, attachment, excerpt, self)
        self._session.context.measured.connect(viewer.show_size)
        self._session.context.measure(attachment)
        viewer.open()

    def _start_with(self, prompt: str) -> None:
        """Sends the prompt, unless that would send what the user has begun to write."""
        draft = self._conversation.draft
        text = f"{draft.text}\n\n{prompt}" if draft.text.strip() else prompt
        self._conversation.set_draft(replace(draft, text=text))
        if text == prompt and not draft.attachments:
            self._conversation.send()
        self.focus_composer()
