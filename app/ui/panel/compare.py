"""The dialog that times KFlash on against off, and plays the timed runs side by side."""

from dataclasses import replace

from PySide6.QtCore import QElapsedTimer, Qt, QTimer, Signal
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QProgressBar, QWidget

from app import wording
from app.bench import agreement
from app.bench.plan import OFF, Case, Mode, Plan
from app.bench.results import Comparison, Outcome
from app.bench.task import comparison_task
from app.engine.events import Cancelled, Done, Event, Failed, FinalEvent, Progress
from app.engine.jobs import Prompt
from app.engine.options import Sampling, Speculation
from app.engine.worker import Worker
from app.i18n import _
from app.ui.controls import ElidedLabel, IconLabel, Label, button, column, row, styled
from app.ui.panel import words
from app.ui.panel.drawing import SMALL, font_of
from app.ui.theme import Themes

_STEPS = 1000
_EVEN = 0.03  # a smaller difference is called none
_TOO_BUSY = 0.15  # repeats further apart than this were disturbed by something else
_RACE_MS = 2500, 8000  # a shorter or longer race is played at another speed, to take this long
_FRAME_MS = 33
_VERDICT_LOOKS = {"identical": ("check", "success"), "fault": ("error", "danger")}


class RaceLane(QWidget):
    """One side of the race: a bar for each repeat, and the text of the first."""

    def __init__(self, name: str, repeats: int, kind: str = "") -> None:
        super().__init__()
        styled(self, "card")
        self._outcome: Outcome | None = None
        self._result = Label(kind="caption")
        self._result.setFixedHeight(34)
        self.bars = [styled(QProgressBar(maximum=_STEPS), kind) for _repeat in range(repeats)]
        self._clocks = [Label(kind="caption") for _bar in self.bars]
        runs = column(spacing=2)
        for number, (bar, clock) in enumerate(zip(self.bars, self._clocks, strict=True), 1):
            bar.setAccessibleName(_("{name}, run {number}").format(name=name, number=number))
            clock.setFixedWidth(50)
            clock.setAlignment(Qt.AlignmentFlag.AlignRight)
            runs.addLayout(
                row(Label(_("Run {number}").format(number=number), "caption"), bar, clock)
            )
        self.text = styled(QPlainTextEdit(readOnly=True), "bare")
        self.text.setAccessibleName(name)
        self.text.setFont(font_of(SMALL)[0])
        self.text.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text.document().setDocumentMargin(0)
        self._written = 0  # rounds whose text is on show
        parts = Label(name, "heading"), runs, self.text, self._result
        self.setLayout(column(*parts, spacing=10, margins=14))

    def load(self, outcome: Outcome | None) -> None:
        self._outcome, self._written = outcome, 0
        self.text.clear()
        for label in self._result, *self._clocks:
            label.clear()
        for bar in self.bars:
            bar.reset()

    def show_at(self, ms: float) -> None:
        """The runs as they stood this long after they began to write."""
        assert self._outcome is not None
        timelines, figures = self._outcome.timelines, self._outcome.figures
        for bar, clock, timeline in zip(self.bars, self._clocks, timelines, strict=True):
            clock.setText(_("{seconds:.2f} s").format(seconds=min(ms, timeline[-1].ms) / 1000))
            bar.setMaximum(sum(each.tokens for each in timeline))
            bar.setValue(sum(each.tokens for each in timeline if each.ms <= ms))
        if due := [each.text for each in timelines[0][self._written :] if each.ms <= ms]:
            self._written += len(due)
            self.text.moveCursor(QTextCursor.MoveOperation.End)
            self.text.insertPlainText("".join(due))
        if all(timeline[-1].ms <= ms for timeline in timelines):
            text = _("{speed:.1f} tokens a second\n{tokens:.1f} tokens a pass, {time} each")
            self._result.setText(
                text.format(
                    speed=self._outcome.speed,
                    tokens=figures.tokens_per_round,
                    time=words.milliseconds(figures.ms_per_round),
                )
            )


class CompareDialog(QDialog):
    _heard = Signal(object)  # carries events from the worker's thread to this one

    def __init__(
        self,
        worker: Worker,
        themes: Themes,
        prompt: Prompt,
        sampling: Sampling,
        parent: QWidget | None = None,
        speculation: Speculation | None = None,
        reduced_motion: bool = False,
    ) -> None:
        super().__init__(parent)
        self._worker, self._themes, self._reduced_motion = worker, themes, reduced_motion
        on = Mode("on", replace(speculation or Speculation(), enabled=True))
        case = Case(_("Your prompt"), (prompt,))
        self._plan = Plan((case,), (OFF, on), sampling, ignore_eos=False)
        self._comparison: Comparison | None = None
        self._length_ms, self._pace = 0.0, 1.0
        self._watch = QElapsedTimer()
        self._frames = QTimer(self, interval=_FRAME_MS)
        self._frames.timeout.connect(lambda: self.show_at(self._watch.elapsed() * self._pace))
        self._make_widgets(" ".join(prompt.messages[-1].text[:300].split()))
        self._heard.connect(self._hear)
        self.finished.connect(self._stop)
        self._measure()

    def _make_widgets(self, asked: str) -> None:
        plan = self._plan
        self.setWindowTitle(_("Compare on and off"))
        self.setMinimumSize(600, 460)
        self.resize(700, 600)
        self._title, self._note = Label(kind="title"), Label(kind="muted", wrap=True)
        self.lanes = (
            RaceLane(_("KFlash off"), plan.repeats, "plain"),
            RaceLane(_("KFlash on"), plan.repeats),
        )
        self._progress = QProgressBar(maximum=_STEPS)
        self._progress.setAccessibleName(_("Progress of the comparison"))
        self._verdict: QWidget | None = None
        self._status = column(self._progress)
        status = QWidget()
        status.setLayout(self._status)
        status.setMinimumHeight(42)  # the verdict's, so that the lanes stay put when it comes
        self._replay = button(_("Replay"), self._replay_or_skip)
        self._again = button(_("Time it again"), self._measure)
        self._close = button(_("Cancel"), self.reject)
        method = _("{repeats} runs each way, of up to {tokens} tokens, with nothing cached.")
        method = method.format(repeats=plan.repeats, tokens=plan.max_tokens)
        buttons = self._replay, self._again, self._close
        footer = row(Label(method, "caption", wrap=True), *buttons)
        footer.setStretch(0, 1)
        lanes = row(spacing=12)
        for lane in self.lanes:
            lanes.addWidget(lane, 1)
        heading = column(self._title, self._note, spacing=4)
        prompt = ElidedLabel(f"“{asked}”", "caption")
        whole = column(heading, prompt, lanes, status, footer, spacing=12, margins=24)
        whole.setStretchFactor(lanes, 1)
        self.setLayout(whole)

    @property
    def racing(self) -> bool:
        return self._frames.isActive()

    def show_result(self, comparison: Comparison) -> None:
        self._comparison = comparison
        outcomes = comparison.overall.modes.values()
        self._length_ms = max(line[-1].ms for each in outcomes for line in each.timelines)
        self._pace = self._length_ms / min(max(self._length_ms, _RACE_MS[0]), _RACE_MS[1])
        self._race()
        if self._reduced_motion:
            self.show_at(self._length_ms)

    def show_at(self, ms: float) -> None:
        for lane in self.lanes:
            lane.show_at(ms)
        if ms >= self._length_ms and self._comparison is not None:
            self._frames.stop()
            self._say(*_conclusion(*self._comparison.overall.modes.values()))
            self._replay.setText(_("Replay"))
            found = self._comparison.agreement
            icon = IconLabel(self._themes, *_VERDICT_LOOKS.get(found.verdict, ("info", "warning")))
            card = styled(QWidget(), "error" if found.verdict == "fault" else "chip")
            card.setLayout(row(icon, Label(agreement.describe(found), wrap=True), margins=12))
            self._show_verdict(card)

    def _measure(self) -> None:
        self.running = True
        self._frames.stop()
        self._say(_("Timing KFlash off and on…"), _("Waiting for the engine"))
        for lane in self.lanes:
            lane.load(None)
        self._show_verdict(None)
        self._progress.reset()
        self._progress.show()
        self._again.hide()
        self._replay.hide()
        self._close.setText(_("Cancel"))
        self._job = self._worker.submit(comparison_task(self._plan), self._relay)

    def _race(self) -> None:
        assert self._comparison is not None
        for lane, outcome in zip(self.lanes, self._comparison.overall.modes.values(), strict=True):
            lane.load(outcome)
        note = _("The timed runs, played together from their first token.")
        if abs(self._pace - 1) > 0.01:
            note = _("The timed runs, played together from their first token at {pace:.2g}× speed.")
        self._say(_("Off against on"), note.format(pace=self._pace))
        self._show_verdict(None)
        self._replay.setText(_("Skip"))
        self._replay.show()
        self._watch.start()
        self._frames.start()

    def _replay_or_skip(self) -> None:
        if self.racing:
            self.show_at(self._length_ms)
        else:
            self._race()

    def _relay(self, event: Event) -> None:
        if self.running:
            self._heard.emit(event)

    def _stop(self) -> None:
        self.running = False
        self._frames.stop()
        self._worker.cancel(self._job)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._note.setText(wording.stage(event.stage))
            self._progress.setValue(round((event.fraction or 0) * _STEPS))
        elif isinstance(event, Done) and isinstance(event.result, Comparison):
            self.show_result(event.result)
        elif isinstance(event, Failed | Cancelled):
            cause = event.message if isinstance(event, Failed) else _("It was stopped.")
            self._say(_("The comparison did not finish"), cause)
        if isinstance(event, FinalEvent):
            self.running = False
            self._progress.hide()
            self._again.show()
            self._close.setText(_("Close"))

    def _say(self, title: str, note: str) -> None:
        self._title.setText(title)
        self._note.setText(note)

    def _show_verdict(self, card: QWidget | None) -> None:
        if self._verdict is not None:
            self._verdict.hide()
            self._verdict.deleteLater()
        self._verdict = card
        if card is not None:
            self._status.addWidget(card)


def _conclusion(off: Outcome, on: Outcome) -> tuple[str, str]:
    spread = max(off.spread, on.spread)
    if spread > _TOO_BUSY:
        note = _("Runs that should match were {spread:.0%} apart. Let other programs finish first.")
        return _("The machine was too busy to tell"), note.format(spread=spread)
    note = _("Repeated runs were {spread:.0%} apart.").format(spread=spread)
    if abs(on.speed_up - 1) <= max(_EVEN, spread):
        return _("KFlash made no clear difference here"), note
    return _("KFlash was {ratio:.2f}× as fast").format(ratio=on.speed_up), note
