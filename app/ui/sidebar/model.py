"""The sidebar's rows: chats under date headings, read a page at a time, or search hits."""

from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, Qt, Signal

from app.chats.dates import date_group
from app.chats.records import Chat, Hit
from app.chats.store import ChatStore
from app.ui.control.chats import UNTITLED
from app.ui.control.notices import Notices
from app.ui.control.replies import Replies
from app.ui.controls import plain_tip

PAGE = 200

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()


@dataclass(frozen=True)
class Row:
    title: str
    chat: int | None = None  # None: a heading
    pinned: bool = False
    hit: Hit | None = None


class ChatListModel(QAbstractListModel):
    renamed = Signal(object, str)

    def __init__(self, store: ChatStore, replies: Replies, notices: Notices) -> None:
        super().__init__()
        self._store, self._replies, self._notices = store, replies, notices
        self._chats_read = 0
        self._more = False
        self._group = ""
        self.rows: list[Row] = []

    def show_chats(self) -> None:
        """Reads as many as were read before, so that the list keeps its place."""
        count, self._chats_read, self._group = max(self._chats_read, PAGE), 0, ""
        self._reset(self._read(count))

    def show_hits(self, hits: list[Hit]) -> None:
        self._more, self._chats_read = False, 0
        self._reset([Row(hit.title or UNTITLED, hit.chat, hit=hit) for hit in hits])

    def index_of(self, chat: int | None) -> QModelIndex:
        places = (place for place, row in enumerate(self.rows) if chat and row.chat == chat)
        return self.index(next(places, -1))

    def is_writing(self, row: Row) -> bool:
        return self._replies.live(row.chat) is not None

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def canFetchMore(self, parent: Index) -> bool:
        return self._more and not parent.isValid()

    def fetchMore(self, parent: Index) -> None:
        if added := self._read(PAGE):
            self.beginInsertRows(ROOT, len(self.rows), len(self.rows) + len(added) - 1)
            self.rows += added
            self.endInsertRows()

    def flags(self, index: Index) -> Qt.ItemFlag:
        if not index.isValid() or self.rows[index.row()].chat is None:
            return Qt.ItemFlag.NoItemFlags
        return Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable | Qt.ItemFlag.ItemIsEditable

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if not index.isValid():
            return None
        row = self.rows[index.row()]
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.EditRole):
            return row.title
        if role == Qt.ItemDataRole.ToolTipRole and row.chat:
            return plain_tip(row.title)
        if role == Qt.ItemDataRole.AccessibleDescriptionRole:
            return "Writing a reply" if self.is_writing(row) else row.hit and row.hit.snippet
        return None

    def setData(self, index: Index, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        row = self.rows[index.row()]
        if value != row.title:
            self.renamed.emit(row.chat, value)
        return True

    def _reset(self, rows: list[Row]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def _read(self, count: int) -> list[Row]:
        chats: list[Chat] = []
        with self._notices.reporting():
            chats = self._store.chats(count, self._chats_read)
        self._chats_read += len(chats)
        self._more = len(chats) == count
        rows = []
        for chat in chats:
            if (group := date_group(chat)) != self._group:
                self._group = group
                rows.append(Row(group))
            rows.append(Row(chat.title or UNTITLED, chat.id, chat.pinned))
        return rows
