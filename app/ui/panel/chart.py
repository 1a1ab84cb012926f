"""What the panel's plots share. Items are made once and reused, since decoding pays for paint."""

import math
from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFontMetricsF,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QGraphicsItem, QGraphicsPathItem, QGraphicsSimpleTextItem

from app.ui.theme import Theme, ui_font

LABEL_PIXELS = 10


def pen(colour: str, width: float = 1.0, *, dashed: bool = False, cosmetic: bool = False) -> QPen:
    result = QPen(QColor(colour), width)
    result.setCosmetic(cosmetic)
    result.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    result.setCapStyle(Qt.PenCapStyle.FlatCap if dashed else Qt.PenCapStyle.RoundCap)
    if dashed:
        result.setDashPattern([3, 2.5])
    return result


def round_ticks(low: float, high: float, count: int) -> list[float]:
    """At most `count` steps within the range, each 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10((high - low) / count))
    step = next(power * size for size in (1, 2, 5, 10, 20) if power * size * count >= high - low)
    return [step * number for number in range(math.ceil(low / step), math.floor(high / step) + 1)]


class Texts:
    """A pool of plain-text items. Each redraw calls `begin`, any number of `put`, then `end`."""

    def __init__(self, parent: QGraphicsItem, colour: str, *, bold: bool = False) -> None:
        self._parent, self._colour = parent, QColor(colour)
        self._font = ui_font(LABEL_PIXELS)
        self._font.setBold(bold)
        self._items: list[QGraphicsSimpleTextItem] = []
        self._used = 0

    @property
    def shown(self) -> list[QGraphicsSimpleTextItem]:
        return self._items[: self._used]

    def begin(self) -> None:
        self._used = 0

    def put(self, text: str, x: float, y: float, align: float = 0.5) -> QGraphicsSimpleTextItem:
        """Centred on y. `align` is 0 to start at x, 0.5 to centre on it and 1 to end there."""
        if self._used == len(self._items):
            self._items.append(QGraphicsSimpleTextItem(self._parent))
            self._items[-1].setFont(self._font)
            self._items[-1].setBrush(self._colour)
        item = self._items[self._used]
        self._used += 1
        item.setText(text)
        size = item.boundingRect()
        item.setPos(round(x - size.width() * align), round(y - size.height() / 2))
        item.show()
        return item

    def elided(self, text: str, width: float) -> str:
        return QFontMetricsF(self._font).elidedText(text, Qt.TextElideMode.ElideRight, width)

    def take_back(self) -> None:
        self._used -= 1

    def end(self) -> None:
        for item in self._items[self._used :]:
            item.hide()


class Canvas(pg.GraphicsView):  # type: ignore[misc]
    """A pyqtgraph view whose scene is measured in pixels. Subclasses draw in `draw`."""

    explained = Signal(str)  # about what the pointer is on; "" when that is nothing

    def __init__(self, theme: Theme, name: str, ground: str | None = None) -> None:
        self._ready = False  # pyqtgraph resizes the view while making it
        super().__init__(background=ground or theme.sidebar)
        self.theme = theme
        self.pointer: QPointF | None = None
        self.setAccessibleName(name)
        self.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        # Left to itself, each scene would paint in a frame of its own, after the labels.
        self.setViewportUpdateMode(self.ViewportUpdateMode.NoViewportUpdate)
        self.scene().setItemIndexMethod(self.scene().ItemIndexMethod.NoIndex)

    def add_view(self) -> pg.ViewBox:
        view = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0)
        view.disableAutoRange()
        self.addItem(view)
        return view

    def redraw(self) -> None:
        self._ready = True
        self.draw()
        self.viewport().update()
        if self.pointer is not None:
            self.explained.emit(self.explain(self.pointer))

    def draw(self) -> None:
        raise NotImplementedError

    def explain(self, pointer: QPointF | None) -> str:
        return ""

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        if self._ready:
            self.redraw()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if self._ready:
            self.pointer = event.position()
            self.explained.emit(self.explain(self.pointer))

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        if self.pointer is not None:
            self.pointer = None
            self.explained.emit(self.explain(None))


class Chart(Canvas):
    """A canvas with grid lines below its views and labels above them."""

    def __init__(self, theme: Theme, name: str) -> None:
        super().__init__(theme, name)
        self.grid = QGraphicsPathItem()
        self.grid.setPen(pen(theme.plot_grid))
        self.grid.setZValue(-1000)
        self.addItem(self.grid)
        self.overlay = QGraphicsPathItem()
        self.overlay.setZValue(1000)
        self.addItem(self.overlay)
        self.captions = Texts(self.overlay, theme.muted)
        self.values = Texts(self.overlay, theme.text, bold=True)

    def redraw(self) -> None:
        self.captions.begin()
        self.values.begin()
        super().redraw()
        self.captions.end()
        self.values.end()

    def rule(self, area: QRectF, heights: Sequence[float]) -> None:
        path = QPainterPath()
        for y in heights:
            path.moveTo(area.left(), round(y) + 0.5)
            path.lineTo(area.right(), round(y) + 0.5)
        self.grid.setPath(path)


class Bars(pg.BarGraphItem):  # type: ignore[misc]
    """Bars of one look: filled, or hollow."""

    def __init__(self, view: pg.ViewBox, colour: str, *, hollow: bool = False) -> None:
        outline = pen(colour, cosmetic=True) if hollow else QPen(Qt.PenStyle.NoPen)
        fill = pg.mkBrush(None if hollow else colour)
        super().__init__(x=np.zeros(0), height=np.zeros(0), width=0.7, pen=outline, brush=fill)
        view.addItem(self, ignoreBounds=True)

    def put(self, x: ArrayLike, height: ArrayLike, base: ArrayLike = 0, width: float = 0.7) -> None:
        self.setOpts(x=np.asarray(x), height=np.asarray(height), y0=base, width=width)

    def pixelPadding(self) -> float:
        return 0  # the whole view is repainted anyway, and padding is most of a bar's paint time


def frame(view: pg.ViewBox, area: QRectF, x: tuple[float, float], y: tuple[float, float]) -> None:
    """Put a view in this area of its canvas, showing these ranges."""
    if view.geometry() != area:
        view.setGeometry(area)
    if view.viewRange() != [list(x), list(y)]:
        view.setRange(xRange=x, yRange=y, padding=0)
    view.prepareForPaint()  # left to the paint, it would ask for a second one
