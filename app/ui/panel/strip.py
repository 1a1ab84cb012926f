"""The reply's rounds side by side: tokens gained above the line, time taken below it."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent
from PySide6.QtWidgets import QGraphicsRectItem

from app.chats.recording import Figures
from app.ui.panel import words
from app.ui.panel.chart import Bars, Chart, frame, pen
from app.ui.theme import Theme

MOST_BARS = 120  # a longer reply averages neighbouring rounds
_FEWEST_SLOTS = 40
_LEFT = 46
_HEIGHT = 60
_TOKENS_HEIGHT = 32


class Strip(Chart):
    scrubbed = Signal(int)

    def __init__(self, theme: Theme) -> None:
        super().__init__(theme, "Rounds of the reply")
        self.setFixedHeight(_HEIGHT)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self._tokens_view, self._time_view = self.add_view(), self.add_view()
        self._time_view.invertY()
        self.tokens = Bars(self._tokens_view, theme.accent)
        self.verify = Bars(self._time_view, theme.border_strong)
        self.draft = Bars(self._time_view, theme.plot_series[1])
        self._cursor = QGraphicsRectItem(self.overlay)
        self._cursor.setPen(pen(theme.text))
        self._keys = [QGraphicsRectItem(0, y - 3, 6, 6, self.overlay) for y in (20, 40, 52)]
        colours = theme.accent, theme.plot_series[1], theme.border_strong
        for key, colour in zip(self._keys, colours, strict=True):
            key.setPen(Qt.PenStyle.NoPen)
            key.setBrush(QColor(colour))
        self._figures = Figures()
        self._place = 0
        self._round_width = 1.0

    def show_rounds(self, figures: Figures, place: int) -> None:
        self._figures, self._place = figures, place
        self.redraw()

    def draw(self) -> None:
        figures = self._figures
        if not (count := len(figures.tokens)):
            return
        group = math.ceil(count / MOST_BARS)
        starts = np.arange(0, count, group)
        sizes = np.diff(starts, append=count)
        tokens, draft, verify = (
            np.add.reduceat(np.array(values), starts) / sizes
            for values in (figures.tokens, figures.draft_ms, figures.verify_ms)
        )
        slots, x = max(len(starts), _FEWEST_SLOTS), np.arange(len(starts)) + 0.5
        width = self.width() - _LEFT - 1
        top = QRectF(_LEFT, 2, width, _TOKENS_HEIGHT - 2)
        below = QRectF(_LEFT, _TOKENS_HEIGHT + 2, width, _HEIGHT - _TOKENS_HEIGHT - 4)
        # One slow round must not flatten the rest.
        longest = min((draft + verify).max(), 3 * (draft + verify).mean())
        frame(self._tokens_view, top, (0, slots), (0, max(3, tokens.max())))
        frame(self._time_view, below, (0, slots), (0, max(longest, 1e-3)))
        self.tokens.put(x, tokens)
        self.draft.put(x, draft)
        self.verify.put(x, verify, draft)
        self.rule(top, [_TOKENS_HEIGHT + 0.5])
        for key, name in zip(self._keys, ("tokens", "draft", "verify"), strict=True):
            self.captions.put(name, 9, key.rect().center().y(), 0)
        slot = width / slots
        self._round_width = slot / group
        left = _LEFT + self._place // group * slot
        self._cursor.setRect(round(left) - 0.5, 0.5, round(slot) + 1, _HEIGHT - 1)

    def explain(self, pointer: QPointF | None) -> str:
        if pointer is None:
            return ""
        place = self._round_at(pointer)
        figures = self._figures
        if not 0 <= place < len(figures.tokens):
            return ""
        draft, verify = figures.draft_ms[place], figures.verify_ms[place]
        return (
            f"Round {place + 1:,}: {words.counted(figures.tokens[place], 'token')} for "
            f"{draft:.1f} ms of drafting and {verify:.1f} ms of verifying."
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.scrubbed.emit(self._round_at(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if event.buttons() & Qt.MouseButton.LeftButton:
            self.scrubbed.emit(self._round_at(event.position()))

    def _round_at(self, point: QPointF) -> int:
        return math.floor((point.x() - _LEFT) / self._round_width)
