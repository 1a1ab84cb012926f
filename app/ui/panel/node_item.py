"""One box of the tree. Each state has its own shape, outline and mark, as well as a colour."""

from functools import lru_cache
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QFont, QFontMetricsF, QPainterPath, QPen, QPolygonF
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPathItem, QGraphicsSimpleTextItem

from app.ui.panel.chart import pen
from app.ui.panel.tree_layout import Form, State
from app.ui.theme import Theme, ui_font

_PADDING = 6
_MARK_WIDTH = 10
_GAP = 5
_NOTE_MIDDLE = 24.5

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
        State.OWN: (theme.accent_soft, pen(theme.accent, 1.6), 13, theme.text, theme.accent),
    }[state]
    return Look(QBrush(QColor(fill)), outline, radius, QColor(ink), QColor(soft_ink))


def mark(state: State) -> QPainterPath:
    """Seven pixels wide, centred on y = 0."""
    path = QPainterPath()
    for stroke in _MARKS.get(state, ()):
        path.addPolygon(QPolygonF([QPointF(*point) for point in stroke]))
    return path


def _mark_width(state: State) -> int:
    return _MARK_WIDTH if state in _MARKS else 0


class NodeFonts:
    def __init__(self) -> None:
        self.token, self.probability = ui_font(12), ui_font(9)
        self.token.setWeight(QFont.Weight.Medium)
        for font in self.token, self.probability:  # hinted glyphs would not scale with the box
            font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
        self._token, self._probability = QFontMetricsF(self.token), QFontMetricsF(self.probability)

    def width(self, state: State, token: str, probability: str, form: Form) -> float:
        label = self._token.horizontalAdvance(token)
        note = _mark_width(state) + self._probability.horizontalAdvance(probability)
        inside = label + _GAP + note if form is Form.INLINE else max(label, note, 16)
        return int(2 * _PADDING + inside) + 1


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
        self._radius = 0.0
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)

    def present(self, state: State, token: str, probability: str, width: float, form: Form) -> None:
        if state is not self.state:
            self._restyle(state)
        outline, radius = QPainterPath(), min(self._radius, form.value / 2)
        outline.addRoundedRect(QRectF(0.5, 0.5, width, form.value), radius, radius)
        self.setPath(outline)
        self.token.setText(token)
        self.probability.setText(probability)
        above, below = self.token.boundingRect(), self.probability.boundingRect()
        indent, middle = _mark_width(state), form.value / 2 + 0.5
        if form is Form.STACKED and probability:
            left, top = (width + 1 - indent - below.width()) / 2, _NOTE_MIDDLE - below.height() / 2
            self._mark.setPos(left, _NOTE_MIDDLE)
            self.probability.setPos(left + indent, top)
            self.token.setPos(
                (width + 1 - above.width()) / 2, max(0.5, (top + 2 - above.height()) / 2)
            )
        else:
            self._mark.setPos(_PADDING, middle)
            self.probability.setPos(width - _PADDING - below.width(), middle - below.height() / 2)
            left = _PADDING + indent if probability else (width + 1 - above.width()) / 2
            self.token.setPos(left, middle - above.height() / 2)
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
