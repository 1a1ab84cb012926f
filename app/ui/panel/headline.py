"""How much faster the reply was, and both halves of why: fewer passes, and longer ones."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QFont

from app import wording
from app.chats.recording import Recording
from app.engine.events import ReplyStats
from app.i18n import _
from app.ui.panel import words
from app.ui.panel.drawing import RIGHT, Drawn, Sketch, Style, width_of
from app.ui.theme import Theme, Themes

_FIGURE = Style(Theme.figure_font_size, QFont.Weight.DemiBold, figures=True)
_NUMBERS = Style(figures=True)
_NARROWEST_BLOCK = 2.5  # points; closer passes would blur


class Lane(NamedTuple):
    name: str
    passes: int
    ms: float  # of each pass
    colour: str  # a field of the theme

    @property
    def sum(self) -> str:
        return f"{words.passes(self.passes)} × {words.milliseconds(self.ms)}"


class Headline(Drawn):
    def __init__(self, themes: Themes) -> None:
        super().__init__(themes, _("How much faster"))
        self.setFixedHeight(96)
        self._shown: object = None
        self._texts = "", "", "", ""  # the speed-up, what it means, the speed, and why
        self._lanes: dict[Lane, str] = {}  # each with its sum in words
        # The bars keep their place while the numbers beside them grow.
        self._names_width = max(width_of(_("With KFlash")), width_of(_("Without"))) + 8
        self._sums_width = width_of(Lane("", 8888, 88, "").sum, _NUMBERS) + 4

    def show_reply(self, recording: Recording) -> None:
        if (shown := (recording, len(recording), recording.live)) == self._shown:
            return
        self._shown, written, stats = shown, recording.totals.written, recording.stats()
        self._lanes = {lane: lane.sum for lane in _lanes(stats, written)}
        speed = _("{speed:.1f} tokens a second").format(speed=stats.decode_tok_s)
        self._texts = *_verdict(stats), speed, _why(recording, stats)
        sums = (f"{lane.name}: {text}." for lane, text in self._lanes.items())
        spoken = " ".join(("{} {}, {}. {}".format(*self._texts), *sums))
        self.setAccessibleDescription(spoken if self._lanes else "")
        self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        (figure, meaning, speed, why), width = self._texts, self.width()
        if not self._lanes:  # placeholders, until the first round
            for y, part, height in (14, 0.3, 22), (41, 0.75, 10), (66, 1, 10), (85, 1, 10):
                sketch.box(QRectF(0, y - height / 2, part * width, height), theme.hover, radius=5)
            return
        left = sketch.text(figure, 0, 14, theme.text, _FIGURE).right() + 7
        right = sketch.text(speed, width, 19, theme.muted, _NUMBERS, RIGHT).left() - 6
        sketch.text(meaning, left, 18, theme.text, Style(theme.font_size), room=right - left)
        sketch.text(why, 0, 41, theme.text, _NUMBERS, room=width)
        room = width - self._names_width - self._sums_width
        longest = max(lane.passes * lane.ms for lane in self._lanes)
        for y, (lane, text) in zip((66, 85), self._lanes.items(), strict=False):
            sketch.text(lane.name, 0, y, theme.muted)
            sketch.text(text, width, y, theme.muted, _NUMBERS, RIGHT)
            bar = QRectF(self._names_width, y - 5, room * lane.passes * lane.ms / longest, 10)
            fit = bar.width() >= _NARROWEST_BLOCK * lane.passes
            _blocks(sketch, bar, lane.passes if fit else 1, getattr(theme, lane.colour))

    def explain(self, pointer: QPointF | None) -> str:
        return _(
            "A pass is one run of the model, with its guessing. The bars show time, so shorter is "
            "faster. While they fit, each pass is a block. The time without KFlash is an "
            "estimate; “Compare on and off” measures it."
        )


def _verdict(stats: ReplyStats) -> tuple[str, str]:
    if not stats.kflash:
        return "1×", _("without KFlash")
    return (f"≈{stats.speed_up:.1f}×", _("as fast")) if stats.speed_up else ("–", "")


def _lanes(stats: ReplyStats, written: int) -> list[Lane]:
    if not stats.rounds:
        return []
    if not stats.kflash:
        return [Lane(_("Without"), stats.rounds, stats.ms_per_round, "faint")]
    lanes = [Lane(_("With KFlash"), stats.rounds, stats.ms_per_round, "accent")]
    if stats.speed_up:
        lanes.append(Lane(_("Without"), written, stats.ms_per_round / _cost(stats), "faint"))
    return lanes


def _cost(stats: ReplyStats) -> float:
    """A pass's time, over that of a plain one."""
    return stats.tokens_per_round / stats.speed_up


def _why(recording: Recording, stats: ReplyStats) -> str:
    if stats.plain_reason:
        return _("Not speculating: {why}.").format(why=wording.why_plain(stats.plain_reason))
    if not stats.kflash:
        return _("One token a pass, with KFlash off.")
    if recording.live and (speed := recording.figures.speed_since_off()):
        return _("Since KFlash went off: {speed:.1f} tokens a second.").format(speed=speed)
    if not stats.speed_up:
        return _("{tokens:.1f} tokens a pass.").format(tokens=stats.tokens_per_round)
    text = _("{tokens:.1f} tokens a pass, and a pass takes {cost:.1f}× as long.")
    return text.format(tokens=stats.tokens_per_round, cost=_cost(stats))


def _blocks(sketch: Sketch, bar: QRectF, count: int, colour: str) -> None:
    pitch = bar.width() / count
    width = pitch - min(1.5, pitch / 3)
    for index in range(count):
        block = QRectF(bar.left() + index * pitch, bar.top(), width, bar.height())
        sketch.box(block, colour, radius=min(1.5, width / 3))
