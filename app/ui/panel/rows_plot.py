"""The budget by row count: E(n), cost(n) and the score, one above the other."""

from typing import NamedTuple

import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF

from app.engine.events import Round
from app.ui.panel import words
from app.ui.panel.chart import Bars, Chart, frame
from app.ui.theme import Theme

_LEFT = 92
_TICK_PIXELS = 17


class Lane(NamedTuple):
    view: pg.ViewBox
    others: Bars
    estimated: Bars
    chosen: Bars


class RowsPlot(Chart):
    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, "Expected tokens, cost and score by row count")
        self.lanes = {field: self._add_lane() for field in ("expected", "cost_ms", "score")}
        self._round: Round | None = None

    def show_round(self, round_: Round) -> None:
        if round_ is not self._round:
            self._round = round_
            self.redraw()

    def draw(self) -> None:
        if (round_ := self._round) is None or not round_.options:
            return
        score = "E ÷ cost" if round_.rule == "ratio" else "E − rate × cost"
        titles = [("E(n)", "{:.2f} tokens"), ("cost(n)", "{:.1f} ms"), (score, "{:.3g}")]
        height = (self.height() - 16) // 3
        baselines = []
        for number, field in enumerate(self.lanes):
            area = QRectF(_LEFT, number * height + 4, self.width() - _LEFT, height - 6)
            baselines.append(self._draw_lane(round_, field, area, *titles[number]))
        self.rule(area, baselines)
        slot = area.width() / len(round_.options)
        self.captions.put("rows, n", 0, self.height() - 7, 0)
        for place, option in enumerate(round_.options):
            if slot >= _TICK_PIXELS or option.rows == 1 or option.rows % 4 == 0:
                x = min(_LEFT + (place + 0.5) * slot, self.width() - 7)
                self.captions.put(str(option.rows), x, self.height() - 7)

    def explain(self, pointer: QPointF | None) -> str:
        if pointer is None or self._round is None:
            return ""
        options = self._round.options
        place = (pointer.x() - _LEFT) / (self.width() - _LEFT) * len(options)
        return words.option_details(options[int(place)]) if 0 <= place < len(options) else ""

    def _draw_lane(self, round_: Round, field: str, area: QRectF, title: str, form: str) -> float:
        """Returns the height of its zero line."""
        lane, options = self.lanes[field], round_.options
        values = [float(getattr(option, field)) for option in options]
        high = max(0.0, *values)
        # Far sizes can score so badly that the contest near the top would be invisible.
        low = max(min(0.0, *values), -2 * high) if high else min(-1e-9, *values)
        frame(lane.view, area, (-0.5, len(options) - 0.5), (low, high))
        groups: dict[Bars, list[int]] = {lane.others: [], lane.estimated: [], lane.chosen: []}
        for place, option in enumerate(options):
            known = option.measured or field == "expected"
            bars = lane.others if known else lane.estimated
            groups[lane.chosen if option.rows == round_.rows else bars].append(place)
        for bars, places in groups.items():
            bars.put(places, [values[place] for place in places], width=0.6)
        self.captions.put(title, 0, area.center().y() - 7, 0)
        for place in groups[lane.chosen]:
            self.values.put(form.format(values[place]), 0, area.center().y() + 7, 0)
        return area.top() + area.height() * high / (high - low)

    def _add_lane(self) -> Lane:
        view, theme = self.add_view(), self.theme
        hollow = Bars(view, theme.border_strong, hollow=True)
        return Lane(view, Bars(view, theme.faint), hollow, Bars(view, theme.accent))
