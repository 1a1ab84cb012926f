"""The list of chats, by mouse and by keyboard."""

from PySide6.QtCore import QModelIndex, QPoint, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QListView

from app.ui.controls import styled
from app.ui.sidebar.delegate import ChatDelegate, button_area
from app.ui.sidebar.model import ChatListModel, Row
from app.ui.theme import Themes


class ChatListView(QListView):
    """Every signal carries a Row."""

    browsed = Signal(object)  # by arrow keys: show it, and leave the focus here
    chosen = Signal(object)
    stop_requested = Signal(object)
    delete_requested = Signal(object)
    menu_requested = Signal(object, QPoint)

    def __init__(self, themes: Themes, model: ChatListModel) -> None:
        super().__init__()
        styled(self, "bare")
        self._model = model
        self.setAccessibleName("Chats")
        self.setModel(model)
        self.setItemDelegate(ChatDelegate(themes, model))
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().setSingleStep(16)

    @property
    def current_row(self) -> Row | None:
        return self._chat_at(self.currentIndex())

    def step(self, direction: int) -> None:
        """Browses to the chat above (-1) or below (1) the current one."""
        place = self.currentIndex().row() + direction
        while 0 <= place < len(self._model.rows):
            if row := self._chat_at(self._model.index(place)):
                self.setCurrentIndex(self._model.index(place))
                self.browsed.emit(row)
                return
            place += direction

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        index = self.indexAt(point)
        row = self._chat_at(index)
        if row is None or event.button() != Qt.MouseButton.LeftButton:
            return
        button = button_area(self.visualRect(index))
        if not button.contains(point):
            self.setCurrentIndex(index)
            self.chosen.emit(row)
        elif self._model.is_writing(row):
            self.stop_requested.emit(row)
        else:
            self.menu_requested.emit(row, self.viewport().mapToGlobal(button.bottomLeft()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not event.buttons():  # a drag would move the selection away from the open chat
            super().mouseMoveEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        index = self.indexAt(event.position().toPoint())
        if self._chat_at(index) and index == self.currentIndex():
            self.edit(index)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        by_mouse = event.reason() == QContextMenuEvent.Reason.Mouse
        if row := self._chat_at(self.indexAt(event.pos())) if by_mouse else self.current_row:
            self.menu_requested.emit(row, event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        before = self.current_row
        if self.state() == QListView.State.EditingState:
            super().keyPressEvent(event)
        elif before and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.chosen.emit(before)
        elif before and event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.delete_requested.emit(before)
        else:
            super().keyPressEvent(event)
            if self.current_row and self.current_row != before:
                self.browsed.emit(self.current_row)

    def _chat_at(self, index: QModelIndex) -> Row | None:
        row = self._model.rows[index.row()] if index.isValid() else None
        return row if row and row.chat else None
