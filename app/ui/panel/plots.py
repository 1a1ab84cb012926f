"""The panel's plots. pyqtgraph draws the data, over axes that the panel draws and holds still."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import cache
from itertools import groupby

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike, NDArray
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QMouseEvent, QPainter, QPen

from app.chats.recording import Recording, RoundFigures
from app.engine.events import Acceptance, Round
from app.engine.options import MAX_ROWS
from app.i18n import _
from app.ui.panel import words
from app.ui.panel.drawing import CENTRE, LINE, MEDIUM, RIGHT, Drawn, Sketch, pen, width_of
from app.ui.theme import Theme, Themes

Range = tuple[float, float]

_BLEED = 6  # pixels around the axes, so that a marker on one is whole
_LEFT = 22  # for the labels of the vertical axis


class Plot(Drawn):
    def __init__(self, themes: Themes, name: str) -> None:
        super().__init__(themes, name)
        self._canvas = pg.GraphicsView(self, background=None)
        self._canvas.setRenderHint(QPainter.RenderHint.Antialiasing)
        self._canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._canvas.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        # It is repainted with this widget. Left to itself, it would paint again a frame later.
        self._canvas.setViewportUpdateMode(self._canvas.ViewportUpdateMode.NoViewportUpdate)
        self._view = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0)
        self._canvas.setCentralItem(self._view)
        self.axes: tuple[QRectF, Range, Range] = QRectF(0, 0, 1, 1), (0, 1), (0, 1)

    def add(self, item: pg.GraphicsObject) -> pg.GraphicsObject:
        self._view.addItem(item, ignoreBounds=True)
        return item

    def frame(self, area: QRectF, x: Range, y: Range) -> None:
        """Makes this area of the widget show these ranges."""
        area.setSize(area.size().expandedTo(QRectF(0, 0, 1, 1).size()))
        if (area, x, y) != self.axes:
            self.axes = area, x, y
            self._canvas.setGeometry(area.adjusted(-_BLEED, -_BLEED, _BLEED, _BLEED).toRect())
            dx, dy = _BLEED * (x[1] - x[0]) / area.width(), _BLEED * (y[1] - y[0]) / area.height()
            ranges = {"xRange": (x[0] - dx, x[1] + dx), "yRange": (y[0] - dy, y[1] + dy)}
            self._view.setRange(**ranges, padding=0)

    def curve_pen(self, stroke: QPen) -> QPen:
        """With its width in the screen's pixels, and not in the data's units."""
        result = QPen(stroke)
        result.setCosmetic(True)
        result.setWidthF(stroke.widthF() * self.devicePixelRatioF())
        return result

    def x_of(self, value: float) -> float:
        area, (low, high), _y = self.axes
        return area.left() + area.width() * (value - low) / (high - low)

    def y_of(self, value: float) -> float:
        area, _x, (low, high) = self.axes
        return area.bottom() - area.height() * (value - low) / (high - low)

    def value_at(self, pointer: QPointF) -> float:
        area, (low, high), _y = self.axes
        return low + (high - low) * (pointer.x() - area.left()) / area.width()

    def rule(self, sketch: Sketch, theme: Theme, ticks: Mapping[float, str]) -> None:
        area = self.axes[0]
        for value, label in ticks.items():
            y = round(self.y_of(value)) + 0.5
            sketch.line([(area.left(), y), (area.right(), y)], pen(theme.plot_grid))
            sketch.text(label, area.left() - 7, y, theme.muted, align=RIGHT)

    def key(
        self, sketch: Sketch, theme: Theme, *entries: tuple[str, str | QPen], x: float = 0
    ) -> None:
        """Along the top: each name, after a line of its pen or a square of its colour."""
        y = LINE / 2
        for name, mark in entries:
            if isinstance(mark, QPen):
                sketch.line([(x + 1, y), (x + 13, y)], mark)
            else:
                sketch.box(QRectF(x, y - 4, 8, 8), mark, radius=2)
            x += 17 if isinstance(mark, QPen) else 12
            x = sketch.text(name, x, y, theme.muted, room=self.width() - x).right() + 10


class Bars(pg.BarGraphItem):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(x=np.zeros(0), height=np.zeros(0), width=1, pen=pg.mkPen(None))

    def put(
        self, x: ArrayLike, height: ArrayLike, width: float, colour: str, base: ArrayLike = 0
    ) -> None:
        self.setOpts(x=np.asarray(x), height=np.asarray(height), y0=base, width=width, brush=colour)

    def pixelPadding(self) -> float:
        return 0  # the whole view is repainted anyway, and padding is most of a bar's paint time


@cache
def _wash(colour: str, opacity: float) -> QBrush:
    """Cached, since pyqtgraph renders a marker again for each new brush."""
    shade = QColor(colour)
    shade.setAlphaF(opacity)
    return QBrush(shade)


class BudgetPlot(Plot):
    """For each number of guesses, the tokens expected and the tokens that would pay for the time.

    The second is 1 + rate * (cost(n) - cost(1)). So the gap between the curves is the budget's
    score, less that of checking nothing, and the budget takes the widest gap.
    """

    TOPS = (5, 10, 20, MAX_ROWS)
    TRACE_ROUNDS = 24

    def __init__(self, themes: Themes) -> None:
        super().__init__(themes, _("How many guesses to check"))
        self.gain = self.add(pg.PlotCurveItem(pen=None))
        self.trace = self.add(pg.ScatterPlotItem(size=5, pen=None))
        self.needed = self.add(pg.PlotCurveItem(antialias=True))
        self.expected = self.add(pg.PlotCurveItem(antialias=True))
        self.chosen = self.add(pg.ScatterPlotItem(size=11))
        self._recording = Recording()
        self._place = -1
        self._round: Round | None = None
        self._top = self.TOPS[0]

    def show_round(self, recording: Recording, place: int) -> None:
        if (recording, place) == (self._recording, self._place):
            return
        if recording is not self._recording:
            self._top = self.TOPS[0]
        self._recording, self._place = recording, place
        self._round = recording[place] if place >= 0 else None
        # The axis only grows, and only when a quarter of the choices would be cut off.
        if len(recording) >= 8:
            usual = np.sort(recording.figures.expected)[3 * len(recording) // 4]
            self._top = max(self._top, next((t for t in self.TOPS if t >= usual), MAX_ROWS))
        self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        area = QRectF(_LEFT, LINE + 10, self.width() - _LEFT - 8, self.height() - 2 * LINE - 14)
        self.frame(area, (0, math.log2(MAX_ROWS)), (1, self._top))
        middle = (self._top + 1) // 2
        self.rule(sketch, theme, {tick: str(tick) for tick in (1, middle, self._top)})
        y = area.bottom() + 13
        for count in 0, 1, 2, 4, 8, 16:
            name = _("16 guesses") if count == 16 else str(count)
            x = self.x_of(math.log2(count + 1)) - width_of(str(count)) / 2
            sketch.text(name, x, y, theme.muted, room=self.width() - x)
        solid, dashed = pen(theme.accent, 2), pen(theme.muted, 1.3, dashed=True)
        names = _("tokens expected, E(n)"), _("break-even, cost(n)")
        self.key(sketch, theme, *zip(names, (solid, dashed), strict=True))
        self._draw_curves(theme, solid, dashed)
        self._draw_trace(sketch, theme)

    def explain(self, pointer: QPointF | None) -> str:
        if pointer is None or self._round is None or not self._round.options:
            return ""
        if pointer.y() < LINE:
            return _(
                "More guesses bring more tokens, but make the pass longer. The dashed line is how "
                "many tokens would pay for that time, and KFlash takes the widest lead over it."
            )
        at = self.value_at(pointer)
        nearest = min(self._round.options, key=lambda option: abs(math.log2(option.rows) - at))
        return words.option_details(nearest)

    def _draw_curves(self, theme: Theme, solid: QPen, dashed: QPen) -> None:
        round_ = self._round
        options = round_.options if round_ else ()
        x = np.log2([option.rows for option in options])
        expected = np.array([option.expected for option in options])
        costs = np.array([option.cost_ms for option in options])
        rate, chosen = 0.0, [at for at, o in enumerate(options) if round_ and o.rows == round_.rows]
        if round_ and options:  # the largest E(n) / cost(n) is the same choice, at that rate
            rate = (
                max(expected / np.maximum(costs, 1e-3)) if round_.rule == "ratio" else round_.rate
            )
        needed = expected[:1] + rate * (costs - costs[:1])
        self.expected.setData(x, expected, pen=self.curve_pen(solid))
        self.needed.setData(x, needed, pen=self.curve_pen(dashed))
        fine = np.linspace(0, x[-1], 64) if options else x
        lower, upper = (np.interp(fine, x, y) if options else y for y in (needed, expected))
        outline = np.r_[fine, fine[::-1]], np.r_[np.maximum(upper, lower), lower[::-1]]
        wash = _wash(theme.accent, 0.16)
        self.gain.setData(*outline, pen=None, brush=wash, fillLevel="enclosed", antialias=True)
        marker = x[chosen], np.minimum(expected[chosen], self._top)
        self.chosen.setData(
            *marker,
            symbol="t1" if any(expected[chosen] > self._top) else "o",  # points up if cut off
            brush=theme.accent,
            pen=pg.mkPen(theme.sidebar, width=2),
        )

    def _draw_trace(self, sketch: Sketch, theme: Theme) -> None:
        figures, first = self._recording.figures, max(0, self._place - self.TRACE_ROUNDS)
        places = [place for place in range(first, self._place) if figures.is_on[place]]
        ages = [(self._place - place - 1) * 5 // self.TRACE_ROUNDS for place in places]
        self.trace.setData(
            np.log2([figures.rows[place] for place in places]),
            np.minimum([figures.expected[place] for place in places], self._top),
            brush=[_wash(theme.muted, 0.75 - 0.15 * age) for age in ages],
        )
        x, y = self.axes[0].left(), self.axes[0].top() + 11  # E(n) ≤ n, so this corner is free
        sketch.box(QRectF(x + 2, y - 2.5, 5, 5), theme.faint, radius=2.5)
        sketch.text(_("recent choices"), x + 11, y, theme.muted)


class CalibrationPlot(Plot):
    """How often each source's guesses were right, by depth, against the chance given to them."""

    def __init__(self, themes: Themes) -> None:
        super().__init__(themes, _("How often guesses are right"))
        self.observed, self.promised = self.add(Bars()), self.add(Bars())
        self._records: tuple[Acceptance, ...] = ()
        self._centres: dict[Acceptance, float] = {}

    def show_acceptance(self, records: tuple[Acceptance, ...]) -> None:
        if records != self._records:
            self._records = records
            self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        records = sorted(self._records, key=lambda each: (each.source, each.sampled, each.depth))
        groups = {code: list(members) for code, members in groupby(records, lambda r: r.source)}
        left = math.ceil(width_of("100%")) + 8
        area = QRectF(left, LINE + 10, self.width() - left - 6, self.height() - 2 * LINE - 14)
        self.frame(area, (0, max(1, len(groups))), (0, 1))
        self.rule(sketch, theme, {share: f"{share:.0%}" for share in (0, 0.5, 1)})
        self.key(sketch, theme, (_("right"), theme.accent), (_("predicted, p"), pen(theme.text, 2)))
        slot = 0.8 / max([6, *map(len, groups.values())])
        self._centres = {}
        for number, (code, members) in enumerate(groups.items()):
            first = number + 0.5 - slot * (len(members) - 1) / 2
            self._centres |= {record: first + slot * at for at, record in enumerate(members)}
            x, room = self.x_of(number + 0.5), area.width() / len(groups) - 2
            name = words.source(code).short_name
            sketch.text(name, x, area.bottom() + 13, theme.muted, align=CENTRE, room=room)
        centres, thickness = list(self._centres.values()), 2 / area.height()
        self.observed.put(centres, [each.observed for each in records], 0.65 * slot, theme.accent)
        promised = np.array([each.promised for each in records]) - thickness / 2
        self.promised.put(centres, [thickness] * len(records), 0.9 * slot, theme.text, promised)

    def explain(self, pointer: QPointF | None) -> str:
        if pointer is None or not self._centres:
            return ""
        at = self.value_at(pointer)
        record = min(self._centres, key=lambda each: abs(self._centres[each] - at))
        title = _("{source}, {depth} ahead")
        if record.sampled:
            title = _("{source}, {depth} ahead, in sampled replies")
        text = _("Right in {observed} of {guesses}; {promised} was predicted.")
        return f"{title}\n{text}".format(
            source=words.source(record.source).name,
            depth=record.depth,
            observed=words.percent(record.observed),
            promised=words.percent(record.promised),
            guesses=words.guesses(record.records),
        )


class Strip(Plot):
    """A bar for the tokens of each round, on a logarithmic scale that every reply shares."""

    scrubbed = Signal(int)
    PITCH = 5  # pixels from bar to bar

    def __init__(self, themes: Themes) -> None:
        super().__init__(themes, _("Tokens from each pass"))
        self.setMinimumHeight(72)
        self.setMaximumHeight(92)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.own, self.kept = self.add(Bars()), self.add(Bars())
        self.group = 1  # rounds a bar; it doubles whenever the reply outgrows the strip
        self._figures = RoundFigures()
        self._shown: tuple[int, int | None] = 0, None

    def show_rounds(self, figures: RoundFigures, place: int | None) -> None:
        if figures is not self._figures or (len(figures.tokens), place) != self._shown:
            self._figures, self._shown = figures, (len(figures.tokens), place)
            self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        figures, place = self._figures, self._shown[1]
        count, slots = len(figures.tokens), max(1, (self.width() - _LEFT) // self.PITCH)
        self.group = 2 ** math.ceil(math.log2(max(1, count / slots)))
        area = QRectF(_LEFT, LINE + 6, slots * self.PITCH, self.height() - 2 * LINE - 7)
        self.frame(area, (0, slots), (0, 5))
        self.rule(sketch, theme, {1: "1", 3: "4", 5: "16"})
        x = sketch.text(self.accessibleName(), 0, LINE / 2, theme.text, MEDIUM).right() + 12
        self.key(sketch, theme, (_("guessed"), theme.accent), (_("model’s own"), theme.faint), x=x)
        starts = np.arange(0, count, self.group)
        tokens, on = (
            np.add.reduceat(np.array(values, float), starts) / np.diff(starts, append=count)
            for values in (figures.tokens, figures.is_on)
        )
        centres = np.arange(len(starts)) + 0.3
        self.own.put(centres, np.ones(len(starts)), 0.6, theme.faint)
        self.kept.put(centres, np.log2(np.clip(tokens, 1, 16)), 0.6, theme.accent, base=1)
        self._mark_off(sketch, theme, on)
        y = area.bottom() + 10
        sketch.text(_("round 1"), area.left(), y, theme.muted)
        for slot in range(20, slots - 3, 20):
            sketch.text(
                f"{slot * self.group:,}", self.x_of(slot - 0.7), y, theme.muted, align=CENTRE
            )
        if place is not None and place >= 0:
            left = self.x_of(place // self.group)
            cursor = QRectF(left - 1.5, area.top() - 1.5, self.PITCH + 1, area.height() + 3)
            sketch.box(cursor, theme.accent_soft, pen(theme.text), 2)

    def explain(self, pointer: QPointF | None) -> str:
        if pointer is None:
            return ""
        figures, place = self._figures, self._round_at(pointer)
        if not 0 <= place < len(figures.tokens):
            return ""
        return _("Round {number:,}: {tokens}\nGuessing: {draft}\nChecking: {verify}").format(
            number=place + 1,
            tokens=words.tokens(figures.tokens[place]),
            draft=words.milliseconds(figures.draft_ms[place]),
            verify=words.milliseconds(figures.verify_ms[place]),
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.scrubbed.emit(self._round_at(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.scrubbed.emit(self._round_at(event.position()))
        else:
            super().mouseMoveEvent(event)

    def _mark_off(self, sketch: Sketch, theme: Theme, on: NDArray[np.float64]) -> None:
        ends = np.flatnonzero(np.diff(on == 0, prepend=False, append=False))
        for start, end in ends.reshape(-1, 2):
            left, right = self.x_of(start), self.x_of(end)
            for name in _("KFlash off"), _("off"):
                if width_of(name) + 4 <= right - left:
                    sketch.text(name, (left + right) / 2, self.y_of(2.1), theme.muted, align=CENTRE)
                    break

    def _round_at(self, pointer: QPointF) -> int:
        return math.floor(self.value_at(pointer) * self.group)


class LengthsPlot(Plot):
    """How many passes kept no guess, one guess, two, and so on."""

    LONGEST = 8  # the last bar also counts longer runs

    def __init__(self, themes: Themes) -> None:
        super().__init__(themes, _("Passes, by how many guesses they kept"))
        self.none, self.some = self.add(Bars()), self.add(Bars())
        self._counts = [0] * (self.LONGEST + 1)

    def show_lengths(self, lengths: Counter[int]) -> None:
        longer = sum(count for length, count in lengths.items() if length >= self.LONGEST)
        self._counts = [*(lengths[length] for length in range(self.LONGEST)), longer]
        pairs = zip(self._names(), map(words.passes, self._counts), strict=True)
        self.setAccessibleDescription("; ".join(f"{name}: {count}" for name, count in pairs))
        self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        counts = self._counts
        area = QRectF(0, LINE + 2, self.width(), self.height() - 2 * LINE - 6)
        self.frame(area, (-0.5, len(counts) - 0.5), (0, max(1, *counts)))
        self.rule(sketch, theme, {0: ""})
        self.none.put([0], counts[:1], 0.62, theme.faint)
        self.some.put(range(1, len(counts)), counts[1:], 0.62, theme.accent)
        for at, (name, count) in enumerate(zip(self._names(), counts, strict=True)):
            x = self.x_of(at)
            sketch.text(name, x, area.bottom() + 12, theme.muted, align=CENTRE)
            if count:
                sketch.text(f"{count:,}", x, self.y_of(count) - 9, theme.text, align=CENTRE)

    def _names(self) -> list[str]:
        return [*map(str, range(self.LONGEST)), f"{self.LONGEST}+"]
