"""Promised against observed acceptance, by source and depth."""

from itertools import groupby

import numpy as np
from PySide6.QtCore import QPointF, QRectF

from app.engine.events import Acceptance
from app.ui.panel import words
from app.ui.panel.chart import Bars, Chart, frame
from app.ui.theme import Theme

_GROUP_GAP = 1.0
_FEWEST_SLOTS = 10
_TICK_PIXELS = 11
_TOP = 1.02


class CalibrationPlot(Chart):
    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, "Promised and observed acceptance")
        self.view = self.add_view()
        self.observed = Bars(self.view, theme.accent)
        self.promised = Bars(self.view, theme.text)
        self._records: tuple[Acceptance, ...] | None = None
        self._centres: dict[Acceptance, float] = {}
        self._slot = 1.0

    def show_acceptance(self, records: tuple[Acceptance, ...]) -> None:
        if records != self._records:
            self._records = records
            self.redraw()

    def draw(self) -> None:
        records = sorted(self._records or (), key=lambda record: (_group(record), record.depth))
        groups = {name: list(members) for name, members in groupby(records, _group)}
        places: dict[Acceptance, float] = {}
        for number, members in enumerate(groups.values()):
            for record in members:
                places[record] = len(places) + number * _GROUP_GAP + 0.5
        span = max(_FEWEST_SLOTS, max(places.values(), default=0) + 0.5)
        area = QRectF(34, 22, self.width() - 36, self.height() - 52)
        frame(self.view, area, (0, span), (0, _TOP))
        self._slot = area.width() / span
        self._centres = {record: area.left() + x * self._slot for record, x in places.items()}
        thickness = 2 / max(area.height(), 1)
        x = list(places.values())
        self.observed.put(x, [record.observed for record in places], width=0.56)
        promised = np.array([record.promised for record in places]) - thickness / 2
        self.promised.put(x, np.full(len(x), thickness), promised, width=0.86)
        self._draw_axes(area, groups)

    def explain(self, pointer: QPointF | None) -> str:
        for record, x in self._centres.items():
            if pointer is not None and abs(pointer.x() - x) <= self._slot / 2:
                return (
                    f"{_group(record).capitalize()} at depth {record.depth}: promised "
                    f"{words.percent(record.promised)}, accepted {words.percent(record.observed)} "
                    f"of {words.counted(record.records, 'guess', 'guesses')}."
                )
        return ""

    def _draw_axes(self, area: QRectF, groups: dict[str, list[Acceptance]]) -> None:
        if not groups:
            self.rule(area, [])
            self.captions.put("Nothing learned yet", self.width() / 2, self.height() / 2)
            return
        heights = {share: area.bottom() - share / _TOP * area.height() for share in (0, 0.5, 1)}
        self.rule(area, list(heights.values()))
        for share, y in heights.items():
            self.captions.put(f"{share:.0%}", area.left() - 5, y, 1)
        self.captions.put("Acceptance by depth", 0, 7, 0)
        self.captions.put("▮ observed   ━ promised", self.width(), 7, 1)
        for name, members in groups.items():
            for record in members if self._slot >= _TICK_PIXELS else members[::3]:
                self.captions.put(str(record.depth), self._centres[record], area.bottom() + 9)
            middle = (self._centres[members[0]] + self._centres[members[-1]]) / 2
            room = (len(members) + _GROUP_GAP) * self._slot - 4
            label = self.values.put(self.values.elided(name, room), middle, area.bottom() + 22)
            label.setX(min(label.x(), self.width() - label.boundingRect().width() - 1))


def _group(record: Acceptance) -> str:
    return f"{record.source}, sampled" if record.sampled else record.source
