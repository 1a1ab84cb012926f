"""Draws the sidebar's headings, folders, chats and search hits."""

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from app.chats.records import Hit
from app.ui import icons
from app.ui.sidebar.model import ChatListModel, Index, Row
from app.ui.theme import Themes, ui_font

CHAT_HEIGHT = 34
HIT_HEIGHT = 54
INSET = 10
INDENT = 24  # of a folder's name after its icon, and of its chats
LEAD_CHARACTERS = 14  # of a snippet before its match, so that the match is in sight

State = QStyle.StateFlag


def button_area(row_area: QRect) -> QRect:
    """Stop while the chat is being answered, and its menu otherwise."""
    return QRect(row_area.right() - 28, row_area.top() + 5, 24, 24)


class ChatDelegate(QStyledItemDelegate):
    def __init__(self, themes: Themes, model: ChatListModel) -> None:
        super().__init__(model)
        self._themes, self._model = themes, model
        self.drop_folder: int | None = None  # under the chats that are being dragged
        self._font = ui_font(themes.current.font_size)
        self._small = ui_font(themes.current.small_font_size)
        self._heading = QFont(self._small)
        self._heading.setWeight(QFont.Weight.DemiBold)

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, HIT_HEIGHT if self._model.rows[index.row()].hit else CHAT_HEIGHT)

    def updateEditorGeometry(
        self, editor: QWidget, option: QStyleOptionViewItem, index: Index
    ) -> None:
        editor.setGeometry(option.rect.adjusted(0, 1, 0, -1))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        row, theme = self._model.rows[index.row()], self._themes.current
        area = option.rect.adjusted(INSET, 0, -INSET, 0)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if row.folder or row.inside:
            area.setLeft(area.left() + INDENT)
        if row.is_heading and row.inside:
            _write(painter, area, row.title, self._small, theme.muted)
        elif row.is_heading:
            _write(painter, area.adjusted(0, 10, 0, 0), row.title, self._heading, theme.muted)
        else:
            self._paint_ground(painter, option, row)
            area.setHeight(CHAT_HEIGHT)
            if row.folder:
                icon = "folder" if row.folder.collapsed else "folder-open"
                _draw_icon(painter, icon, theme.muted, area.left() - INDENT, area.top() + 9)
            if row.hit:
                self._paint_snippet(painter, area.translated(0, 19), row.hit)
            if self._paint_button(painter, option, row):
                area.setRight(button_area(option.rect).left() - 2)
            _write(painter, area, row.title, self._font, theme.text)
        painter.restore()

    def _paint_ground(self, painter: QPainter, option: QStyleOptionViewItem, row: Row) -> None:
        theme = self._themes.current
        painter.setPen(theme.accent if option.state & State.State_HasFocus else Qt.PenStyle.NoPen)
        if row.folder and row.folder.id == self.drop_folder:
            painter.setPen(theme.accent)
            painter.setBrush(QColor(theme.accent_soft))
        elif option.state & State.State_Selected:
            painter.setBrush(QColor(theme.selected))
        elif option.state & State.State_MouseOver:
            painter.setBrush(QColor(theme.hover))
        ground = QRectF(option.rect).adjusted(0.5, 1.5, -0.5, -1.5)
        painter.drawRoundedRect(ground, theme.radius, theme.radius)

    def _paint_button(self, painter: QPainter, option: QStyleOptionViewItem, row: Row) -> bool:
        theme, area = self._themes.current, button_area(option.rect)
        if self._model.is_writing(row):
            name, colour = "stop", theme.accent
            painter.setPen(colour)
            painter.setBrush(QColor(theme.accent_soft))
            painter.drawEllipse(area.adjusted(3, 3, -3, -3))
        elif option.state & State.State_MouseOver:
            name, colour = "more", theme.text
        elif row.pinned:
            name, colour = "pin", theme.muted
        else:
            return False
        _draw_icon(painter, name, colour, area.left() + 4, area.top() + 4)
        return True

    def _paint_snippet(self, painter: QPainter, area: QRect, hit: Hit) -> None:
        theme, metrics = self._themes.current, QFontMetrics(self._small)
        if hit.in_name:
            _draw_icon(painter, "attach", theme.muted, area.left() - 2, area.center().y() - 7)
            area.setLeft(area.left() + 17)
        before, match, after = " ".join(hit.snippet.split()).partition(hit.match or "\0")
        before = before.rpartition(", ")[2] if hit.in_name else before
        if match and len(before) > LEAD_CHARACTERS:
            before = "…" + before[-LEAD_CHARACTERS:].split(" ", 1)[-1]
        left = area.left() + metrics.horizontalAdvance(before)
        mark = QRect(left, area.center().y() - 7, metrics.horizontalAdvance(match), 17)
        if match:
            painter.fillRect(mark.intersected(area), QColor(theme.highlight))
        _write(painter, area, before + match + after, self._small, theme.muted)


def _draw_icon(painter: QPainter, name: str, colour: str, x: int, y: int) -> None:
    painter.drawPixmap(x, y, icons.pixmap(name, colour, 16, painter.device().devicePixelRatioF()))


def _write(painter: QPainter, area: QRect, text: str, font: QFont, colour: str) -> None:
    painter.setFont(font)
    painter.setPen(colour)
    line = QFontMetrics(font).elidedText(text, Qt.TextElideMode.ElideRight, area.width())
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, line)
