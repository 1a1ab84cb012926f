"""One box of the tree. Each state has its own shape, outline and mark, as well as a colour."""

from functools import lru_cache
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFont, QFontMetricsF, QPainterPath, QPen, QPolygonF
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPathItem, QGraphicsSimpleTextItem

from app.ui.panel.chart import pen
from app.ui.panel.tree_layout import NODE_HEIGHT, State
from app.ui.theme import Theme, ui_font

_PADDING = 7
_MARK_WIDTH = 11
_GAP = 5

_MARKS: dict[State, list[list[tuple[float, float]]]] = {
    State.ACCEPTED: [[(0, 0.3), (2.4, 2.8), (7, -2.8)]],
    State.REJECTED: [[(0.5, -2.7), (6, 2.7)], [(0.5, 2.7), (6, -2.7)]],
    State.OWN: [[(0, 0), (7, 0)], [(3.5, -3.5), (3.5, 3.5)]],
}


class Look(NamedTuple):
    fill: QBrush
    outline: QPen
    radius: float
    ink: QColor
    soft_ink: QColor


@lru_cache(maxsize=16)
def look(theme: Theme, state: State) -> Look:
    fill, outline, radius, ink, soft_ink = {
        State.ANCHOR: (theme.text, pen(theme.text), 2, theme.sidebar, theme.sidebar),
        State.ACCEPTED: (theme.accent, pen(theme.accent), 6, theme.on_accent, theme.on_accent),
        State.REJECTED: (theme.bubble, pen(theme.border_strong), 6, theme.text, theme.muted),
        State.CUT: (theme.surface, pen(theme.faint, dashed=True), 6, theme.muted, theme.muted),
        State.OWN: (theme.accent_soft, pen(theme.accent, 1.6), 11, theme.text, theme.accent),
    }[state]
    return Look(QBrush(QColor(fill)), outline, radius, QColor(ink), QColor(soft_ink))


def mark(state: State) -> QPainterPath:
    """Seven pixels wide, centred on y = 0."""
    path = QPainterPath()
    for stroke in _MARKS.get(state, ()):
        path.addPolygon(QPolygonF([QPointF(*point) for point in stroke]))
    return path


class NodeFonts:
    def __init__(self) -> None:
        self.token, self.probability = ui_font(12), ui_font(10)
        self.token.setWeight(QFont.Weight.Medium)
        for font in self.token, self.probability:  # hinted glyphs would not scale with the box
            font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
        self._token, self._probability = QFontMetricsF(self.token), QFontMetricsF(self.probability)

    def width(self, state: State, token: str, probability: str) -> float:
        width = 2 * _PADDING + self._token.horizontalAdvance(token)
        width += _MARK_WIDTH if state in _MARKS else 0
        width += _GAP + self._probability.horizontalAdvance(probability) if probability else 0
        return int(width) + 1


class NodeItem(QGraphicsPathItem):
    """Built from Qt's own items, so painting it runs no Python."""

    def __init__(self, parent: QGraphicsItem, theme: Theme, fonts: NodeFonts) -> None:
        super().__init__(parent)
        self._theme = theme
        self.state: State | None = None
        self.token = QGraphicsSimpleTextItem(self)
        self.token.setFont(fonts.token)
        self.probability = QGraphicsSimpleTextItem(self)
        self.probability.setFont(fonts.probability)
        self._mark = QGraphicsPathItem(self)
        self._mark.setPos(_PADDING, NODE_HEIGHT / 2)
        self._radius = 0.0
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)

    def present(self, state: State, token: str, probability: str, width: float) -> None:
        if state is not self.state:
            self._restyle(state)
        outline = QPainterPath()
        outline.addRoundedRect(QRectF(0.5, 0.5, width, NODE_HEIGHT), self._radius, self._radius)
        self.setPath(outline)
        self.token.setText(token)
        left = _PADDING + (_MARK_WIDTH if state in _MARKS else 0)
        self.token.setPos(left, (NODE_HEIGHT + 1 - self.token.boundingRect().height()) / 2)
        self.probability.setText(probability)
        size = self.probability.boundingRect()
        self.probability.setPos(
            width - _PADDING - size.width(), (NODE_HEIGHT + 2 - size.height()) / 2
        )
        self.show()

    def _restyle(self, state: State) -> None:
        style = look(self._theme, state)
        self.state, self._radius = state, style.radius
        self.setBrush(style.fill)
        self.setPen(style.outline)
        self.token.setBrush(style.ink)
        self.probability.setBrush(style.soft_ink)
        self._mark.setPath(mark(state))
        self._mark.setPen(pen(style.soft_ink.name(), 1.4))
