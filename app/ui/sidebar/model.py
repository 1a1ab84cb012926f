"""The sidebar's rows: folders, then chats under date headings, a page at a time; or search hits."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import count, islice
from typing import Any

from PySide6.QtCore import (
    QAbstractListModel,
    QDate,
    QLocale,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)

from app.chats.records import Chat, DateGroup, Folder, Hit, date_group
from app.chats.store import ChatStore
from app.i18n import _
from app.ui.controls import plain_tip
from app.ui.state.chats import shown_title
from app.ui.state.notices import Notices
from app.ui.state.replies import Replies

PAGE = 200

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()


@dataclass(frozen=True)
class Row:
    """A chat, a folder, or with neither a heading."""

    title: str
    chat: int | None = None
    folder: Folder | None = None
    inside: int | None = None  # the folder under which it is listed
    pinned: bool = False
    hit: Hit | None = None

    @property
    def key(self) -> tuple[int | None, int | None]:
        """The same after a refresh."""
        return self.chat, self.folder.id if self.folder else None

    @property
    def is_heading(self) -> bool:
        return self.chat is None and self.folder is None


class ChatListModel(QAbstractListModel):
    renamed = Signal(object, str)  # a Row

    def __init__(self, store: ChatStore, replies: Replies, notices: Notices) -> None:
        super().__init__()
        self._store, self._replies, self._notices = store, replies, notices
        self._unread: Iterator[Row] | None = None
        self.rows: list[Row] = []

    def show_chats(self) -> None:
        """Reads as many as were read before, so that the list keeps its place."""
        self._unread = self._all_rows()
        self._reset(self._read(max(len(self.rows), PAGE)))

    def show_hits(self, hits: list[Hit]) -> None:
        self._unread = None
        self._reset([Row(shown_title(hit.title), hit.chat, hit=hit) for hit in hits])

    def index_of(self, chat: int | None) -> QModelIndex:
        places = (place for place, row in enumerate(self.rows) if chat and row.chat == chat)
        return self.index(next(places, -1))

    def read_to(self, chat: int | None) -> QModelIndex:
        """Reads on until this chat is listed, or to the end."""
        while not self.index_of(chat).isValid() and self.canFetchMore(ROOT):
            self._append(self._read(len(self.rows)))
        return self.index_of(chat)

    def is_writing(self, row: Row) -> bool:
        return self._replies.live(row.chat) is not None

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def canFetchMore(self, parent: Index) -> bool:
        return self._unread is not None and not parent.isValid()

    def fetchMore(self, parent: Index) -> None:
        self._append(self._read(PAGE))

    def flags(self, index: Index) -> Qt.ItemFlag:
        if not index.isValid() or self.rows[index.row()].is_heading:
            return Qt.ItemFlag.NoItemFlags
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsEditable
        return flags | Qt.ItemFlag.ItemIsSelectable if self.rows[index.row()].chat else flags

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if not index.isValid():
            return None
        row = self.rows[index.row()]
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.EditRole):
            return row.title
        if role == Qt.ItemDataRole.ToolTipRole and not row.is_heading:
            return plain_tip(row.title)
        if role == Qt.ItemDataRole.AccessibleDescriptionRole:
            if row.folder:
                return _("Closed folder") if row.folder.collapsed else _("Open folder")
            return _("Writing a reply") if self.is_writing(row) else row.hit and row.hit.snippet
        return None

    def setData(self, index: Index, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        self.renamed.emit(self.rows[index.row()], value)
        return True

    def _reset(self, rows: list[Row]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def _append(self, rows: list[Row]) -> None:
        if rows:
            self.beginInsertRows(ROOT, len(self.rows), len(self.rows) + len(rows) - 1)
            self.rows += rows
            self.endInsertRows()

    def _read(self, most: int) -> list[Row]:
        rows: list[Row] = []
        with self._notices.reporting():
            rows.extend(islice(self._unread or (), most))
        if len(rows) < most:
            self._unread = None
        return rows

    def _all_rows(self) -> Iterator[Row]:
        if folders := self._store.folders.all():
            yield Row(_("Folders"))
        for folder in folders:
            yield Row(folder.name, folder=folder)
            if not folder.collapsed:
                chats = self._chats_in(folder.id)
                rows = (_chat_row(chat, folder.id) for chat in chats)
                yield next(rows, Row(_("No chats yet"), inside=folder.id))
                yield from rows
        group = None
        for chat in self._chats_in(None):
            if group != (group := date_group(chat)):
                yield Row(_heading(group))
            yield _chat_row(chat, None)

    def _chats_in(self, folder: int | None) -> Iterator[Chat]:
        for offset in count(0, PAGE):
            yield from (chats := self._store.chats_in(folder, PAGE, offset))
            if len(chats) < PAGE:
                return


def _chat_row(chat: Chat, inside: int | None) -> Row:
    return Row(shown_title(chat.title), chat.id, inside=inside, pinned=chat.pinned)


def _heading(group: DateGroup) -> str:
    if isinstance(group, date):
        # Translators: a month and its year, in the notation of Qt's QDate.toString.
        return QLocale().toString(QDate(group.year, group.month, 1), _("MMMM yyyy"))
    return {
        "pinned": _("Pinned"),
        "today": _("Today"),
        "yesterday": _("Yesterday"),
        "week": _("Previous 7 days"),
        "month": _("Previous 30 days"),
    }[group]
