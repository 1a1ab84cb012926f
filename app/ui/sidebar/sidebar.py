"""The sidebar: a new chat, search, the chats, and the way to models and settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from PySide6.QtCore import QPoint, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QListView, QMenu, QWidget

from app.chats.records import Hit
from app.chats.store import ChatStore
from app.i18n import _, ngettext
from app.ui.actions import Actions
from app.ui.background import Background, delayed
from app.ui.controls import Label, NavButton, column, styled
from app.ui.sidebar.delegate import INSET
from app.ui.sidebar.model import ChatListModel, Row
from app.ui.sidebar.search import SearchField
from app.ui.sidebar.selection import SelectionBar, add_folders, ask_for_folder
from app.ui.sidebar.view import ChatListView
from app.ui.state.chats import Chats
from app.ui.state.conversation import Conversation
from app.ui.state.notices import Notices
from app.ui.state.replies import Replies
from app.ui.theme import Themes

REGROUP_MS = 15 * 60 * 1000  # "Today" becomes "Yesterday" in a window that is left open


class Sidebar(QWidget):
    left = Signal()  # the user is done here, and will want to type
    export_requested = Signal(object, str)  # a list of chats, and a format

    def __init__(
        self,
        themes: Themes,
        actions: Actions,
        store: ChatStore,
        chats: Chats,
        conversation: Conversation,
        replies: Replies,
        background: Background,
        notices: Notices,
    ) -> None:
        super().__init__()
        styled(self, "side")
        self._themes, self._store, self._chats = themes, store, chats
        self._conversation, self._replies = conversation, replies
        self._model = ChatListModel(store, replies, notices)
        self._refresher = delayed(self, 0, self._refresh)
        self.search = SearchField(themes, store, background, notices)
        self.list = ChatListView(themes, self._model)
        self.list.setAccessibleName(_("Chats"))
        self._selection_bar = SelectionBar(themes)
        self._empty = Label(kind="caption", wrap=True)
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._empty.setContentsMargins(0, 24, 0, 0)
        layout = column(
            self._link("plus", _("New chat"), actions.new_chat),
            6,
            self.search,
            4,
            self._empty,
            self.list,
            self._selection_bar,
            self._link("cube", _("Models"), actions.library),
            self._link("settings", _("Settings"), actions.settings),
            spacing=2,
            margins=(10, 9, 10, 10),
        )
        self.setLayout(layout)
        self.setMinimumWidth(190)
        self.setMaximumWidth(420)
        self._connect(actions)
        self._refresh()

    def sizeHint(self) -> QSize:
        return QSize(250, 600)

    def rename(self, chat: int | None) -> None:
        """Brings its row into sight first."""
        if chat is None:
            return
        if not self._model.index_of(chat).isValid():
            self.search.clear()
            if folder := self._store.chat(chat).folder:
                self._chats.collapse_folder(folder, False)
                self._refresh()
        if (index := self._model.read_to(chat)).isValid():
            self._edit_row(self._model.rows[index.row()])

    def _link(self, icon: str, text: str, action: QAction) -> NavButton:
        link = NavButton(self._themes, icon, text)
        link.clicked.connect(action.trigger)
        return link

    def _connect(self, actions: Actions) -> None:
        actions.new_folder.triggered.connect(lambda: ask_for_folder(self._chats, self))
        actions.move.triggered.connect(lambda: self._offer_folders())
        self._chats.changed.connect(self._refresher.start)
        self._conversation.opened.connect(self._mark_open_chat)
        self._model.renamed.connect(self._take_name)
        self.search.found.connect(self._show_hits)
        self.search.cleared.connect(self._refresh)
        self.search.stepped.connect(self.list.step)
        self.search.escaped.connect(self.left)
        self.search.returnPressed.connect(self._open_hit)
        self.list.browsed.connect(self._open)
        self.list.chosen.connect(self._open)
        self.list.chosen.connect(self.left)
        self.list.toggled.connect(self._toggle)
        self.list.dropped.connect(self._chats.move)
        self.list.deselected.connect(self._deselect)
        self.list.selectionModel().selectionChanged.connect(self._show_selection)
        self._selection_bar.move_requested.connect(self._offer_folders)
        self._selection_bar.export_requested.connect(self._offer_exports)
        self._selection_bar.delete_requested.connect(self._delete_selected)
        self._selection_bar.cleared.connect(self._deselect)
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
        with self._keeping_selection(_("Your chats will appear here.")):
            self._model.show_chats()
        self.list.doItemsLayout()
        self.list.verticalScrollBar().setValue(scrolled)

    def _show_hits(self, hits: list[Hit]) -> None:
        with self._keeping_selection(_("No chat matches.")):
            self._model.show_hits(hits)
        if self.search.isModified():  # no hit has been opened yet, so Down goes to the first
            self.list.selectionModel().clearCurrentIndex()

    @contextmanager
    def _keeping_selection(self, when_empty: str) -> Iterator[None]:
        """A reply that ends in the background must not undo what the user is selecting."""
        selected, current = set(self.list.selected), self.list.current_row
        yield
        self._empty.setText(when_empty)
        self._empty.setVisible(not self._model.rows)
        if len(selected & {row.chat for row in self._model.rows}) > 1:
            self.list.select(selected, current)
        elif current and current.folder and self.list.hasFocus():
            self.list.select([self._conversation.chat], current)
        else:
            self._mark_open_chat()
        self._show_selection()

    def _mark_open_chat(self) -> None:
        chat = self._conversation.chat
        self.list.select([chat], Row("", chat) if chat else None)

    def _show_selection(self) -> None:
        self._selection_bar.show_count(len(self.list.selected))

    def _deselect(self) -> None:
        self._mark_open_chat()
        self.left.emit()

    def _edit_row(self, row: Row) -> None:
        self.list.select([self._conversation.chat], row)
        self.list.scrollTo(self.list.currentIndex())
        self.list.edit(self.list.currentIndex())

    def _take_name(self, row: Row, name: str) -> None:
        if row.folder:
            self._chats.rename_folder(row.folder.id, name)
        elif row.chat:
            self._chats.rename(row.chat, name)

    def _finish_renaming(self) -> None:
        self._refresher.start()
        self.left.emit()

    def _open(self, row: Row) -> None:
        if row.hit:
            self.search.setModified(False)
            marked = "" if row.hit.in_name else row.hit.match
            self._conversation.open_at(row.hit.chat, row.hit.message, marked)
        else:
            self._conversation.open(row.chat)

    def _open_hit(self) -> None:
        if self._model.rows and self._model.rows[0].hit:
            self._open(self.list.current_row or self._model.rows[0])

    def _toggle(self, row: Row) -> None:
        assert row.folder
        self._chats.collapse_folder(row.folder.id, not row.folder.collapsed)
        self._refresh()

    def _stop(self, row: Row) -> None:
        self._replies.stop(row.chat)

    def _delete(self, row: Row) -> None:
        if row.folder:
            self._chats.remove_folder(row.folder)
        else:
            self._chats.delete(*self.list.acted_on(row))

    def _delete_selected(self) -> None:
        self._chats.delete(*self.list.selected)
        self.left.emit()

    def _show_menu(self, row: Row, where: QPoint) -> None:
        menu, chats = self._new_menu(), self.list.acted_on(row)
        if row.folder:
            menu.addAction(_("Rename"), partial(self._edit_row, row))
            if self._store.chats_in(row.folder.id, limit=1):
                self._add_exports(menu, partial(self._export_folder, row.folder.id))
            menu.addSeparator()
            menu.addAction(_("Delete Folder"), partial(self._delete, row))
            menu.popup(where)
            return
        if len(chats) == 1:
            if self._model.is_writing(row):
                menu.addAction(_("Stop"), partial(self._stop, row))
            menu.addAction(_("Rename"), partial(self._edit_row, row))
            pin = _("Unpin") if self._chats.is_pinned(chats[0]) else _("Pin")
            menu.addAction(pin, partial(self._chats.toggle_pin, chats[0]))
        add_folders(menu.addMenu(_("Move to Folder")), self._chats, chats, self)
        self._add_exports(menu, partial(self.export_requested.emit, chats))
        menu.addSeparator()
        several = ngettext("Delete {count:,} Chat", "Delete {count:,} Chats", len(chats))
        delete = _("Delete") if len(chats) == 1 else several.format(count=len(chats))
        menu.addAction(delete, partial(self._chats.delete, *chats))
        menu.popup(where)

    def _offer_folders(self, where: QPoint | None = None) -> None:
        """For the selected chats, or else the open one."""
        several = self.list.selected
        chats = several if len(several) > 1 else list(filter(None, [self._conversation.chat]))
        if not self._chats.folders():
            ask_for_folder(self._chats, self, chats)
            return
        add_folders(menu := self._new_menu(), self._chats, chats, self)
        menu.setActiveAction(next(each for each in menu.actions() if not each.isSeparator()))
        area = self.list.visualRect(self.list.currentIndex())
        in_sight = self.isVisible() and self.list.viewport().rect().intersects(area)
        beside = self.list.mapToGlobal(area.bottomLeft() + QPoint(INSET, 0))
        menu.popup(where or (beside if in_sight else self.window().geometry().center()))

    def _offer_exports(self, where: QPoint) -> None:
        export = partial(self.export_requested.emit, self.list.selected)
        self._add_exports(menu := self._new_menu(), export)
        menu.popup(where)

    def _export_folder(self, folder: int, format_: str) -> None:
        every = self._store.chats_in(folder, limit=-1)
        self.export_requested.emit([chat.id for chat in every], format_)

    def _add_exports(self, menu: QMenu, export: Callable[[str], object]) -> None:
        menu.addAction(_("Export as Markdown…"), partial(export, "md"))
        menu.addAction(_("Export as JSON…"), partial(export, "json"))

    def _new_menu(self) -> QMenu:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        return menu
