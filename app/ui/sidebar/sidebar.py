"""The sidebar: a new chat, search, the chats, and the way to models and settings."""

from functools import partial

from PySide6.QtCore import QItemSelectionModel, QPoint, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QListView, QMenu, QWidget

from app.chats.records import Hit
from app.ui.actions import Actions
from app.ui.control.session import Session
from app.ui.controls import Label, NavButton, column, styled
from app.ui.sidebar.model import ChatListModel, Row
from app.ui.sidebar.search import SearchField
from app.ui.sidebar.view import ChatListView
from app.ui.timers import delayed

REGROUP_MS = 15 * 60 * 1000  # "Today" becomes "Yesterday" in a window that is left open


class Sidebar(QWidget):
    left = Signal()  # the user is done here, and will want to type
    export_requested = Signal(object, str)  # a chat and a format

    def __init__(self, session: Session, actions: Actions) -> None:
        super().__init__()
        styled(self, "side")
        self._session, self._conversation = session, session.conversation
        self._model = ChatListModel(session.store, session.replies, session.notices)
        self._refresher = delayed(self, 0, self._refresh)
        self.search = SearchField(session)
        self.list = ChatListView(session.themes, self._model)
        self._empty = Label(kind="caption", wrap=True)
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._empty.setContentsMargins(0, 24, 0, 0)
        layout = column(
            self._link("plus", "New chat", actions.new_chat),
            6,
            self.search,
            4,
            self._empty,
            self.list,
            self._link("cube", "Models", actions.library),
            self._link("settings", "Settings", actions.settings),
            spacing=2,
            margins=(10, 9, 10, 10),
        )
        self.setLayout(layout)
        self.setMinimumWidth(190)
        self.setMaximumWidth(420)
        self._connect()
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(250, 600)

    def rename(self, chat: int | None) -> None:
        if (index := self._model.index_of(chat)).isValid():
            self.list.scrollTo(index)
            self.list.edit(index)

    def _link(self, icon: str, text: str, action: QAction) -> NavButton:
        link = NavButton(self._session.themes, icon, text)
        link.clicked.connect(action.trigger)
        return link

    def _connect(self) -> None:
        chats = self._session.chats
        chats.changed.connect(self._refresher.start)
        self._conversation.opened.connect(self._mark_open_chat)
        self._model.renamed.connect(chats.rename)
        self.search.found.connect(self._show_hits)
        self.search.cleared.connect(self._refresh)
        self.search.stepped.connect(self.list.step)
        self.search.escaped.connect(self.left)
        self.search.returnPressed.connect(self._open_hit)
        self.list.browsed.connect(self._open)
        self.list.chosen.connect(self._open)
        self.list.chosen.connect(self.left)
        self.list.stop_requested.connect(self._stop)
        self.list.delete_requested.connect(self._delete)
        self.list.menu_requested.connect(self._show_menu)
        self.list.itemDelegate().closeEditor.connect(self._finish_renaming)
        clock = QTimer(self, interval=REGROUP_MS)
        clock.timeout.connect(self._refresh)
        clock.start()

    def _refresh(self) -> None:
        if self.list.state() == QListView.State.EditingState:
            return  # it would close the editor; `_finish_renaming` makes up for it
        if self.search.query:
            self.search.search()
            return
        scrolled = self.list.verticalScrollBar().value()
        self._model.show_chats()
        self._after_reset("Your chats will appear here.")
        self.list.doItemsLayout()
        self.list.verticalScrollBar().setValue(scrolled)

    def _finish_renaming(self) -> None:
        self._refresher.start()
        self.left.emit()

    def _show_hits(self, hits: list[Hit]) -> None:
        self._model.show_hits(hits)
        self._after_reset("No chat matches.")

    def _after_reset(self, when_empty: str) -> None:
        self._empty.setText(when_empty)
        self._empty.setVisible(not self._model.rows)
        self._mark_open_chat()

    def _mark_open_chat(self) -> None:
        index = self._model.index_of(self._conversation.chat)
        flag = QItemSelectionModel.SelectionFlag.ClearAndSelect
        self.list.selectionModel().setCurrentIndex(index, flag)

    def _open(self, row: Row) -> None:
        if row.hit:
            self._conversation.open_at(row.hit.chat, row.hit.message, row.hit.match)
        else:
            self._conversation.open(row.chat)

    def _open_hit(self) -> None:
        if self._model.rows and self._model.rows[0].hit:
            self._open(self.list.current_row or self._model.rows[0])

    def _stop(self, row: Row) -> None:
        self._session.replies.stop(row.chat)

    def _delete(self, row: Row) -> None:
        if row.chat:
            self._session.chats.delete(row.chat)

    def _show_menu(self, row: Row, where: QPoint) -> None:
        assert row.chat
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if self._model.is_writing(row):
            menu.addAction("Stop", partial(self._stop, row))
        menu.addAction("Rename", partial(self.rename, row.chat))
        pinned = self._session.chats.is_pinned(row.chat)
        toggle_pin = partial(self._session.chats.toggle_pin, row.chat)
        menu.addAction("Unpin" if pinned else "Pin", toggle_pin)
        menu.addAction("Export as Markdown…", partial(self.export_requested.emit, row.chat, "md"))
        menu.addAction("Export as JSON…", partial(self.export_requested.emit, row.chat, "json"))
        menu.addSeparator()
        menu.addAction("Delete", partial(self._delete, row))
        menu.popup(where)
