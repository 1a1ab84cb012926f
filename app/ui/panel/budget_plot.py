"""E(n) against cost(n): what each row count would bring, and what it would take."""

import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtWidgets import QGraphicsEllipseItem, QGraphicsLineItem

from app.engine.events import Option, Round
from app.ui.panel import words
from app.ui.panel.chart import Chart, frame, pen, round_ticks
from app.ui.theme import Theme

_HOVER_PIXELS = 14
_WIDE = 370
# Where a label may go, from its point: the first place that is free.
_LABEL_PLACES = [(0, 12), (0, -12), (0, 23), (0, -23), (13, 6), (-13, -6)]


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
        costs = [option.cost_ms for option in options]
        margin = 0.1 * max(max(costs) - min(costs), 0.2 * max(costs), 0.1)
        x_range = max(0, min(costs) - 1.5 * margin), max(costs) + margin
        y_range = 0, max(2, 1.3 * max(option.expected for option in options))
        area = QRectF(24, 18, self.width() - 26, self.height() - 36)
        frame(self.view, area, x_range, y_range)

        def place(cost: float, expected: float) -> QPointF:
            across = (cost - x_range[0]) / (x_range[1] - x_range[0])
            up = expected / y_range[1]
            return QPointF(area.left() + across * area.width(), area.bottom() - up * area.height())

        self._draw_axes(
            area,
            {tick: place(tick, 0).x() for tick in round_ticks(*x_range, 6)},
            {tick: place(0, tick).y() for tick in round_ticks(*y_range, 4)},
        )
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
            self.rate_line.setLine(0, at_zero, x_range[1], at_zero + rate * x_range[1])
        self._label_points(rows, area.adjusted(-4, -4, 2, 2))

    def explain(self, pointer: QPointF | None) -> str:
        if pointer is None or not self._points:
            return ""
        distance, option = min((QLineF(pointer, at).length(), o) for o, at in self._points.items())
        return words.option_details(option) if distance <= _HOVER_PIXELS else ""

    def _draw_axes(self, area: QRectF, xs: dict[float, float], ys: dict[float, float]) -> None:
        """The ticks map values to pixels."""
        self.rule(area, list(ys.values()))
        for tick, y in ys.items():
            self.captions.put(f"{tick:g}", area.left() - 6, y, 1)
        for tick, x in xs.items():
            self.captions.put(f"{tick:g} ms", min(x, self.width() - 20), area.bottom() + 10)
        key = "● measured   ○ estimated   ╌ current speed"
        title = "Tokens expected, by cost" if self.width() >= _WIDE else "Tokens"
        self.captions.put(title, 0, 7, 0)
        self.captions.put(key, self.width(), 7, 1)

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
