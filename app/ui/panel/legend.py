"""Names the five states of a node."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QWidget

from app.ui.panel.chart import LABEL_PIXELS, pen
from app.ui.panel.node_item import look, mark
from app.ui.panel.tree_layout import State
from app.ui.theme import Theme, ui_font

_SWATCH = QRectF(0.5, 1.5, 15, 13)
_TEXT_LEFT = 20
_LINE = 18
_GAP = 8

_MEANINGS = {
    State.ANCHOR: "the newest token, where the guesses start",
    State.ACCEPTED: "a guess that the model agreed with",
    State.REJECTED: "a guess that was checked and not used",
    State.CUT: "a guess too unlikely to be worth checking",
    State.OWN: "the token that the model added itself",
}


class Legend(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._font = ui_font(LABEL_PIXELS + 1)
        lines = [f"{state.value.capitalize()}: {text}." for state, text in _MEANINGS.items()]
        self.setToolTip("\n".join([*lines, "A percentage is the chance that a guess is kept."]))
        self.setAccessibleName("Legend")
        self.setAccessibleDescription(self.toolTip())

    def sizeHint(self) -> QSize:
        return QSize(200, _LINE)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.setFixedHeight(round(self._places()[-1].y()) + _LINE)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(self._font)
            for state, place in zip(State, self._places(), strict=True):
                style = look(self._theme, state)
                painter.setPen(style.outline)
                painter.setBrush(style.fill)
                swatch = _SWATCH.translated(place)
                painter.drawRoundedRect(swatch, style.radius * 0.55, style.radius * 0.55)
                shape = mark(state).translated(swatch.center() - QPointF(3.4, 0))
                painter.strokePath(shape, pen(style.soft_ink.name(), 1.3))
                painter.setPen(QColor(self._theme.muted))
                text_area = QRectF(place.x() + _TEXT_LEFT, place.y(), 200, 16)
                painter.drawText(text_area, Qt.AlignmentFlag.AlignVCenter, state.value)

    def _places(self) -> list[QPointF]:
        metrics = QFontMetricsF(self._font)
        widths = [_TEXT_LEFT + metrics.horizontalAdvance(state.value) for state in State]
        gap = min(max((self.width() - 1 - sum(widths)) // (len(widths) - 1), _GAP), 2 * _GAP)
        places, x, y = [], 0.0, 0.0
        for width in widths:
            if x and x + width > self.width():
                x, y = 0, y + _LINE
            places.append(QPointF(round(x), y))
            x += width + gap
        return places
