"""A round's candidate tree, which can be zoomed, panned and pointed at."""

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainterPath
from PySide6.QtWidgets import QGraphicsPathItem

from app.engine.events import Round
from app.engine.tree.shape import Tree
from app.ui.panel import tree_layout, words
from app.ui.panel.chart import Canvas, Texts, pen
from app.ui.panel.node_item import NodeFonts, NodeItem
from app.ui.panel.tree_layout import HEADING, MARGIN, Box, Layout, State
from app.ui.theme import Theme

_DIMMED = 0.35
_SCALE_STEPS = 25  # Qt draws its glyphs afresh for every new scale
_ZOOM_STEP = 1.25
_LARGEST_ZOOM = 3.0
_PAN_STEP = 40
_PAN_KEYS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


class TreeView(Canvas):
    handled = Signal()  # the user zoomed, panned or clicked: this round should stay

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, "Candidate tree", theme.surface)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumHeight(130)
        self.view = pg.ViewBox(enableMenu=False, invertY=True, defaultPadding=0)
        self.view.sigRangeChangedManually.connect(self.handled)
        self.view.sigRangeChanged.connect(self._repaint)
        self.setCentralItem(self.view)
        self._root = QGraphicsPathItem(self.view.childGroup)
        self._edges = {state: QGraphicsPathItem(self._root) for state in State}
        self._edges[State.CUT].setPen(pen(theme.faint, dashed=True))
        self._edges[State.REJECTED].setPen(pen(theme.faint, 1.2))
        for state in State.ACCEPTED, State.OWN:
            self._edges[state].setPen(pen(theme.accent, 2.2))
            self._edges[state].setZValue(1)
        self.headings = Texts(self._root, theme.muted)
        self._fonts = NodeFonts()
        self._pool: list[NodeItem] = []
        self.nodes: list[NodeItem] = []  # by row, then the target's own token
        self._round: Round | None = None
        self._fitting_scale = 1.0
        self._lit: int | None = None
        self._chosen = -1  # by keyboard

    def show_round(self, round_: Round) -> None:
        if round_ is not self._round:
            self._round, self._chosen = round_, -1
            self.explained.emit("")
            self.redraw()

    def draw(self) -> None:
        if (round_ := self._round) is None:
            return
        states = tree_layout.states(round_)
        labels = [*(node.label for node in round_.nodes), round_.own_label]
        chances = ["", *(words.percent(node.path_p) for node in round_.nodes[1:]), "own"]
        contents = list(zip(states, map(words.readable, labels), chances, strict=True))
        size = self.width(), self.height()
        layout = tree_layout.lay_out(
            round_, lambda row, form: self._fonts.width(*contents[row], form), size
        )
        self._light(None)
        self._take_nodes(len(contents))
        for node, content, box in zip(self.nodes, contents, layout.boxes, strict=True):
            node.present(*content, box.width, layout.form)
            node.setPos(box.x, box.y)
        self._draw_edges(states, tree_layout.parents(round_), layout)
        self.headings.begin()
        for depth, box in enumerate(layout.headings):
            self.headings.put(words.column_name(depth), box.x + 2, box.y + HEADING / 2 - 1, 0)
        self.headings.end()
        self._fitting_scale = max(1, int(layout.scale * _SCALE_STEPS)) / _SCALE_STEPS
        self.fit()

    def fit(self) -> None:
        width, height = self.width() / self._fitting_scale, self.height() / self._fitting_scale
        # Limits in the view's own proportions keep every zoom uniform.
        self.view.setLimits(
            xMin=0,
            xMax=width,
            yMin=0,
            yMax=height,
            minXRange=self.width() / _LARGEST_ZOOM,
            minYRange=self.height() / _LARGEST_ZOOM,
        )
        self.view.setRange(QRectF(0, 0, width, height), padding=0)
        self.view.prepareForPaint()

    def explain(self, pointer: QPointF | None) -> str:
        under = (
            row
            for row, node in enumerate(self.nodes)
            if pointer is not None and node.sceneBoundingRect().contains(pointer)
        )
        return self._light(next(under, None))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self.handled.emit()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _PAN_KEYS and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.view.translateBy([_PAN_STEP * way for way in _PAN_KEYS[key]])
        elif key in (Qt.Key.Key_Up, Qt.Key.Key_Down) and self.nodes:
            self._chosen = (self._chosen + _PAN_KEYS[key][1]) % len(self.nodes)
            self.explained.emit(self._light(self._chosen))
        elif key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            factor = _ZOOM_STEP if key == Qt.Key.Key_Minus else 1 / _ZOOM_STEP
            self.view.scaleBy((factor, factor), center=self.view.viewRect().topLeft())
        elif key == Qt.Key.Key_0:
            self.fit()
        else:
            event.ignore()
            return
        self.handled.emit()

    def _repaint(self) -> None:
        self.viewport().update()

    def _light(self, row: int | None) -> str:
        """Dim everything that this row cannot attend to, and describe the row."""
        if self._round is None:
            return ""
        if row != self._lit:
            self._lit = row
            self._repaint()
            tree = Tree(tuple(tree_layout.parents(self._round)))
            seen = None if row is None else tree.path_to(row)
            for other, node in enumerate(self.nodes):
                node.setOpacity(1.0 if seen is None or other in seen else _DIMMED)
            for edges in self._edges.values():
                edges.setOpacity(1.0 if seen is None else _DIMMED)
        return "" if row is None else words.node_details(self._round, row)

    def _take_nodes(self, count: int) -> None:
        while len(self._pool) < count:
            self._pool.append(NodeItem(self._root, self.theme, self._fonts))
            self._pool[-1].setZValue(2)
        for spare in self.nodes[count:]:
            spare.hide()
        self.nodes = self._pool[:count]

    def _draw_edges(self, states: list[State], parents: list[int], layout: Layout) -> None:
        boxes, middle = layout.boxes, layout.form.value / 2 + 0.5
        paths = {state: QPainterPath() for state in State}
        for state, parent, box in zip(states[1:], parents[1:], boxes[1:], strict=True):
            _add_edge(paths[state], boxes[parent], box, middle)
        for state, path in paths.items():
            self._edges[state].setPath(path)


def _add_edge(path: QPainterPath, parent: Box, child: Box, middle: float) -> None:
    x0, y0, x1, y1 = parent.x + parent.width, parent.y + middle, child.x, child.y + middle
    path.moveTo(x0, y0)
    if parent.band != child.band:  # leaves on the right and comes back on the left
        path.lineTo(x0 + MARGIN - 2, y0)
        path.moveTo(x1 - MARGIN + 2, y1)
    elif y0 != y1:
        trunk, turn = (x0 + x1) / 2, 5
        path.quadTo(trunk, y0, trunk, y0 + turn)
        path.lineTo(trunk, y1 - turn)
        path.quadTo(trunk, y1, trunk + turn, y1)
    path.lineTo(x1, y1)
