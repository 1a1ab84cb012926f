"""E(n) against cost(n): what each row count would bring, and what it would take."""

import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtWidgets import QGraphicsEllipseItem, QGraphicsLineItem

from app.engine.events import Option, Round
from app.ui.panel import words
from app.ui.panel.chart import Chart, frame, pen, round_ticks
from app.ui.theme import Theme

_HOVER_PIXELS = 14
# Where a label may go, from its point: the first place that is free.
_LABEL_PLACES = [(0, 12), (0, -12), (0, 23), (0, -23), (13, 6), (-13, -6), (0, 34), (0, -34)]


class BudgetPlot(Chart):
    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, "Expected tokens against cost")
        self.view = self.add_view()
        self.rate_line = QGraphicsLineItem(self.view.childGroup)
        self.rate_line.setPen(pen(theme.accent, 1.2, dashed=True, cosmetic=True))
        self.points = pg.ScatterPlotItem(size=6, pen=pen(theme.muted, 1.1, cosmetic=True))
        self.view.addItem(self.points, ignoreBounds=True)
        self._fills = {True: pg.mkBrush(theme.muted), False: pg.mkBrush(theme.sidebar)}
        self.chosen = QGraphicsEllipseItem(-7, -7, 14, 14, self.overlay)
        self.chosen.setPen(pen(theme.accent, 2))
        self._round: Round | None = None
        self._points: dict[Option, QPointF] = {}

    def show_round(self, round_: Round) -> None:
        if round_ is not self._round:
            self._round = round_
            self.redraw()

    def draw(self) -> None:
        if self._round is None or not self._round.options:
            return
        options, rows, rate = self._round.options, self._round.rows, self._round.rate
        costs = round_ticks(max(option.cost_ms for option in options) * 1.04, 5)
        tokens = round_ticks(max(2, max(option.expected for option in options) * 1.12), 4)
        area = QRectF(24, 22, self.width() - 30, self.height() - 40)
        frame(self.view, area, (0, costs[-1]), (0, tokens[-1]))

        def place(cost: float, expected: float) -> QPointF:
            x, y = cost / costs[-1] * area.width(), expected / tokens[-1] * area.height()
            return QPointF(area.left() + x, area.bottom() - y)

        self.rule(area, [place(0, tick).y() for tick in tokens])
        for tick in tokens[1:]:
            self.captions.put(f"{tick:g}", area.left() - 6, place(0, tick).y(), 1)
        for tick in costs[:-1]:
            self.captions.put(f"{tick:g}", place(tick, 0).x(), area.bottom() + 10)
        self.captions.put(f"{costs[-1]:g} ms", area.right(), area.bottom() + 10, 1)
        title = self.captions.put("Tokens expected", 0, 7, 0)
        key = self.captions.put("● measured   ○ estimated   ╌ current speed", self.width(), 7, 1)
        title.setVisible(not title.collidesWithItem(key))

        self._points = {option: place(option.cost_ms, option.expected) for option in options}
        self.points.setData(
            x=[option.cost_ms for option in options],
            y=[option.expected for option in options],
            brush=[self._fills[option.measured] for option in options],
        )
        chosen = next((option for option in options if option.rows == rows), None)
        self.chosen.setVisible(chosen is not None)
        self.rate_line.setVisible(chosen is not None and rate > 0)
        if chosen is not None:
            self.chosen.setPos(self._points[chosen])
            at_zero = chosen.expected - rate * chosen.cost_ms
            self.rate_line.setLine(0, at_zero, costs[-1], at_zero + rate * costs[-1])
        self._label_points(rows, area.adjusted(-4, -8, 6, 2))

    def explain(self, pointer: QPointF | None) -> str:
        if pointer is None or not self._points:
            return ""
        distance, option = min((QLineF(pointer, at).length(), o) for o, at in self._points.items())
        return words.option_details(option) if distance <= _HOVER_PIXELS else ""

    def _label_points(self, chosen: int, area: QRectF) -> None:
        """The choice, plain decoding and round counts first; a label never covers another."""
        taken = [QRectF(at.x() - 3, at.y() - 3, 6, 6) for at in self._points.values()]
        order = sorted(self._points, key=lambda o: (o.rows != chosen, o.rows.bit_count(), o.rows))
        for option in order:
            at, is_chosen = self._points[option], option.rows == chosen
            texts = self.values if is_chosen else self.captions
            name = words.counted(option.rows, "row") if is_chosen else str(option.rows)
            item = texts.put("1 · plain" if option.rows == 1 else name, at.x(), at.y())
            centred = item.sceneBoundingRect().adjusted(-1, 1, 1, -1)
            centred.moveLeft(max(area.left(), min(centred.left(), area.right() - centred.width())))
            places = [(0, -17), (0, 17), *_LABEL_PLACES] if is_chosen else _LABEL_PLACES
            for dx, dy in places:
                box = centred.translated(dx, dy)
                if area.contains(box) and not any(map(box.intersects, taken)):
                    item.setPos(box.left() + 1, box.top() - 1)
                    taken.append(box)
                    break
            else:
                texts.take_back()  # pointing at it still names it
            if is_chosen:
                taken.append(QRectF(at.x() - 7, at.y() - 7, 14, 14))
