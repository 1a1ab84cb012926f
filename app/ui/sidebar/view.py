"""The list of chats and folders, by mouse and by keyboard."""

from collections.abc import Collection

from PySide6.QtCore import (
    QEvent,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPoint,
    Qt,
    Signal,
)
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QApplication, QListView

from app.ui.controls import styled
from app.ui.sidebar.delegate import ChatDelegate, button_area
from app.ui.sidebar.model import ChatListModel, Row
from app.ui.theme import Themes

Key = Qt.Key
Select = QItemSelectionModel.SelectionFlag
SELECTING = Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.ControlModifier


class ChatListView(QListView):
    """A signal's `object` is a Row, unless it says otherwise."""

    browsed = Signal(object)  # by arrow keys: show it, and leave the focus here
    chosen = Signal(object)
    toggled = Signal(object)  # a folder is to be opened or closed
    stop_requested = Signal(object)
    delete_requested = Signal(object)
    menu_requested = Signal(object, QPoint)
    dropped = Signal(object, object)  # a list of chats, and their new folder or None
    deselected = Signal()

    def __init__(self, themes: Themes, model: ChatListModel) -> None:
        super().__init__()
        styled(self, "bare")
        self._model = model
        self._delegate = ChatDelegate(themes, model)
        self._pressed: tuple[Row, QPoint] | None = None
        self._dragging = False
        self.setModel(model)
        self.setItemDelegate(self._delegate)
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().setSingleStep(16)

    @property
    def current_row(self) -> Row | None:
        return self._row_at(self.currentIndex())

    @property
    def selected(self) -> list[int]:
        """The chats, from the top down."""
        ranges = self.selectionModel().selection().toList()
        places = {place for each in ranges for place in range(each.top(), each.bottom() + 1)}
        return list(filter(None, (self._model.rows[place].chat for place in sorted(places))))

    def acted_on(self, row: Row) -> list[int]:
        """All the selected chats if this row is among them, or else its own."""
        return self.selected if row.chat in self.selected else list(filter(None, [row.chat]))

    def select(self, chats: Collection[int | None], current: Row | None) -> None:
        rows, selection, start = self._model.rows, QItemSelection(), None
        for place, chat in enumerate([*(row.chat for row in rows), None]):
            if chat and chat in chats:
                start = place if start is None else start
            elif start is not None:
                selection.select(self._model.index(start), self._model.index(place - 1))
                start = None
        places = (place for place, row in enumerate(rows) if current and row.key == current.key)
        self.selectionModel().setCurrentIndex(self._model.index(next(places, -1)), Select.NoUpdate)
        self.selectionModel().select(selection, Select.ClearAndSelect)

    def step(self, direction: int) -> None:
        """Browses to the chat above (-1) or below (1) the current one."""
        place = self.currentIndex().row() + direction
        while 0 <= place < len(self._model.rows):
            if (row := self._model.rows[place]).chat:
                self.select([row.chat], row)
                self.browsed.emit(row)
                return
            place += direction

    def selectAll(self) -> None:
        self._model.read_to(None)
        self.select({row.chat for row in self._model.rows}, self.current_row)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        index = self.indexAt(point)
        row = self._row_at(index)
        if row is None or event.button() != Qt.MouseButton.LeftButton:
            return
        button = button_area(self.visualRect(index))
        if row.chat and event.modifiers() & SELECTING:
            self.setFocus()
            self._add_to_selection(index, event.modifiers())
        elif not button.contains(point):
            self._pressed = row, point
        elif self._model.is_writing(row):
            self.stop_requested.emit(row)
        else:
            self.menu_requested.emit(row, self.viewport().mapToGlobal(button.bottomLeft()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """A chat can be dragged into a folder or out of one."""
        if not event.buttons():
            super().mouseMoveEvent(event)
        elif self._pressed and self._pressed[0].chat:
            point = event.position().toPoint()
            far = (point - self._pressed[1]).manhattanLength() >= QApplication.startDragDistance()
            if self._dragging or (far and any(row.folder for row in self._model.rows[:2])):
                self._show_drag(True, self._folder_at(point))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, dragged, self._pressed = self._pressed, self._dragging, None
        self._show_drag(False, None)
        if pressed is None:
            return
        row, point = pressed[0], event.position().toPoint()
        if dragged and self._row_at(self.indexAt(point)) != row:
            if self.viewport().rect().contains(point):
                self.dropped.emit(self.acted_on(row), self._folder_at(point))
        elif row.folder:
            self.toggled.emit(row)
        else:
            self.select([row.chat], row)
            self.chosen.emit(row)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        index = self.indexAt(event.position().toPoint())
        row = self._row_at(index)
        if row and row.chat and index == self.currentIndex() and not event.modifiers() & SELECTING:
            self.edit(index)
        else:
            self.mousePressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        by_mouse = event.reason() == QContextMenuEvent.Reason.Mouse
        if row := self._row_at(self.indexAt(event.pos())) if by_mouse else self.current_row:
            self.menu_requested.emit(row, event.globalPos())

    def event(self, event: QEvent) -> bool:
        """Keeps F2 from the window's menu, which would rename the open chat."""
        overriding = event.type() == QEvent.Type.ShortcutOverride
        if overriding and isinstance(event, QKeyEvent) and event.key() == Key.Key_F2:
            event.setAccepted(self.current_row is not None)
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        row, key = self.current_row, event.key()
        if self.state() == QListView.State.EditingState:
            super().keyPressEvent(event)
        elif key == Key.Key_Escape:
            self.deselected.emit()
        elif not (row and self._act_on_key(row, key)):
            super().keyPressEvent(event)
            now = self.current_row
            if now and now.chat and now != row and not event.modifiers() & SELECTING:
                self.browsed.emit(now)

    def _act_on_key(self, row: Row, key: int) -> bool:
        entered = key in (Key.Key_Return, Key.Key_Enter)
        if key in (Key.Key_Delete, Key.Key_Backspace):
            self.delete_requested.emit(row)
        elif key == Key.Key_F2:
            self.edit(self.currentIndex())
        elif row.folder:
            towards = Key.Key_Right if row.folder.collapsed else Key.Key_Left
            if not (entered or key in (Key.Key_Space, towards)):
                return False
            self.toggled.emit(row)
        elif entered:
            self.select([row.chat], row)
            self.chosen.emit(row)
        elif key == Key.Key_Space:
            self.selectionModel().select(self.currentIndex(), Select.Toggle)
        else:
            return False
        return True

    def _add_to_selection(self, index: QModelIndex, modifiers: Qt.KeyboardModifier) -> None:
        """Shift takes the chats from the current one to this; Ctrl takes or drops this one."""
        anchor = self.currentIndex() if self.currentIndex().isValid() else index
        if modifiers & Qt.KeyboardModifier.ShiftModifier:
            first, last = sorted((anchor.row(), index.row()))
            chats = {row.chat for row in self._model.rows[first : last + 1]}
            self.select(chats, self._row_at(anchor))
        else:
            self.selectionModel().setCurrentIndex(index, Select.Toggle)

    def _show_drag(self, dragging: bool, folder: int | None) -> None:
        self._dragging, self._delegate.drop_folder = dragging, folder
        shape = Qt.CursorShape.ClosedHandCursor if dragging else Qt.CursorShape.ArrowCursor
        self.viewport().setCursor(shape)
        self.viewport().update()

    def _folder_at(self, point: QPoint) -> int | None:
        if not (index := self.indexAt(point)).isValid():
            return None
        row = self._model.rows[index.row()]
        return row.folder.id if row.folder else row.inside

    def _row_at(self, index: QModelIndex) -> Row | None:
        row = self._model.rows[index.row()] if index.isValid() else None
        return None if row is None or row.is_heading else row
