"""What the panel's parts draw with.

A part composes a `Sketch`, a list of shapes and lines of text, when its content changes. Painting
only replays that list, which matters because decoding pays for the panel's time.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QScrollArea, QToolTip, QWidget

from app.ui.controls import plain_tip
from app.ui.theme import Theme, Themes, ui_font

LINE = 16  # the height of a line of small text
LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0


class Style(NamedTuple):
    size: int = Theme.small_font_size
    weight: QFont.Weight = QFont.Weight.Normal
    italic: bool = False
    figures: bool = False  # digits of one width, so that a changing number holds its place


SMALL = Style()
MEDIUM = Style(weight=QFont.Weight.Medium)
STRONG = Style(weight=QFont.Weight.DemiBold)


@cache
def font_of(style: Style) -> tuple[QFont, QFontMetricsF]:
    font = ui_font(style.size)
    font.setWeight(style.weight)
    font.setItalic(style.italic)
    font.setFeature(QFont.Tag("calt"), 0)  # some fonts would turn -> into an arrow
    if style.figures:
        font.setFeature(QFont.Tag("tnum"), 1)
    return font, QFontMetricsF(font)


@lru_cache(maxsize=2048)
def width_of(text: str, style: Style = SMALL) -> float:
    return font_of(style)[1].horizontalAdvance(text)


def elided(text: str, room: float, style: Style = SMALL, *, left: bool = False) -> str:
    mode = Qt.TextElideMode.ElideLeft if left else Qt.TextElideMode.ElideRight
    return text if width_of(text, style) <= room else font_of(style)[1].elidedText(text, mode, room)


def pen(colour: str, width: float = 1.0, *, dashed: bool = False) -> QPen:
    result = QPen(QColor(colour), width)
    result.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    result.setCapStyle(Qt.PenCapStyle.FlatCap if dashed else Qt.PenCapStyle.RoundCap)
    if dashed:
        result.setDashPattern([3, 2.5])
    return result


class Text(NamedTuple):
    text: str
    whole: str  # before it was cut short
    box: QRectF
    style: Style
    colour: str
    opacity: float


class Shape(NamedTuple):
    path: QPainterPath
    fill: str | None
    outline: QPen | None
    opacity: float


class Sketch:
    """Shapes are painted in order, and the text over them."""

    def __init__(self) -> None:
        self.shapes: list[Shape] = []
        self.texts: list[Text] = []
        self.opacity = 1.0  # of what is added from now on

    def text(
        self,
        text: str,
        x: float,
        y: float,
        colour: str,
        style: Style = SMALL,
        align: float = LEFT,
        room: float = math.inf,
    ) -> QRectF:
        """One line, centred on y, cut short if it is wider than `room`. Returns where it went."""
        whole, text = text, elided(text, room, style)
        width, height = width_of(text, style), style.size + 2
        box = QRectF(round(x - width * align), round(y - height / 2), width, height)
        if text:
            self.texts.append(Text(text, whole, box, style, colour, self.opacity))
        return box

    def box(
        self, area: QRectF, fill: str | None, outline: QPen | None = None, radius: float = 0
    ) -> None:
        path = QPainterPath()
        path.addRoundedRect(area, radius, radius)
        self.shapes.append(Shape(path, fill, outline, self.opacity))

    def line(self, corners: Sequence[tuple[float, float]], stroke: QPen, radius: float = 0) -> None:
        points = [QPointF(*corner) for corner in corners]
        path = QPainterPath(points[0])
        for before, corner, after in zip(points, points[1:], points[2:], strict=False):
            path.lineTo(_toward(corner, before, radius))
            path.quadTo(corner, _toward(corner, after, radius))
        path.lineTo(points[-1])
        self.shapes.append(Shape(path, None, stroke, self.opacity))

    def paint(self, widget: QWidget) -> None:
        with QPainter(widget) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for path, fill, outline, opacity in self.shapes:
                painter.setOpacity(opacity)
                if fill:
                    painter.fillPath(path, QColor(fill))
                if outline:
                    painter.strokePath(path, outline)
            for text, _whole, box, style, colour, opacity in self.texts:
                font, metrics = font_of(style)
                painter.setOpacity(opacity)
                painter.setFont(font)
                painter.setPen(QColor(colour))
                baseline = round(box.center().y() + metrics.capHeight() / 2)
                painter.drawText(QPointF(box.left(), baseline), text)


def _toward(start: QPointF, end: QPointF, distance: float) -> QPointF:
    way = end - start
    return start + way * min(0.5, distance / (way.manhattanLength() or 1))


class Drawn(QWidget):
    """Subclasses fill a sketch in `compose`, and say in `explain` what the pointer is on."""

    def __init__(self, themes: Themes, name: str) -> None:
        super().__init__()
        self._themes = themes
        self.sketch = Sketch()
        self.setAccessibleName(name)
        self.setMouseTracking(True)
        themes.changed.connect(self.redraw)

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        raise NotImplementedError

    def explain(self, pointer: QPointF | None) -> str:
        return ""

    def redraw(self) -> None:
        self.sketch = Sketch()
        self.compose(self.sketch, self._themes.current)
        self.update()

    def show_tip(self, text: str, at: QPointF) -> None:
        QToolTip.showText(self.mapToGlobal(at.toPoint()), plain_tip(text), self)

    def paintEvent(self, event: QPaintEvent) -> None:
        self.sketch.paint(self)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.redraw()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        at = event.position()
        cut = (
            each.whole
            for each in self.sketch.texts
            if each.text != each.whole and each.box.contains(at)
        )
        self.show_tip(self.explain(at) or next(cut, ""), at)

    def leaveEvent(self, event: QEvent) -> None:
        self.explain(None)


class Caption(Drawn):
    """One line of small text. Unlike a label's, a change to it lays nothing out again."""

    def __init__(self, themes: Themes, name: str, colour: str = "text") -> None:
        super().__init__(themes, name)
        self._colour = colour
        self.setFixedHeight(LINE + 2)

    def say(self, text: str) -> None:
        if text != self.accessibleDescription():
            self.setAccessibleDescription(text)
            self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        text, colour = self.accessibleDescription(), getattr(theme, self._colour)
        sketch.text(text, 0, self.height() / 2, colour, SMALL, room=self.width())


class Scroller(QScrollArea):
    """Leaves the keys to the panel, where the arrows step through the rounds."""

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for clear in content, self.viewport():
            clear.setAutoFillBackground(False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        event.ignore()
