"""The dialog that times KFlash on against off, on the prompt at hand."""

from dataclasses import replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QDialog, QGridLayout, QProgressBar, QWidget

from app import wording
from app.bench import agreement
from app.bench.plan import OFF, Case, Mode, Plan
from app.bench.results import Comparison, Outcome
from app.bench.task import comparison_task
from app.engine.events import Cancelled, Done, Event, Failed, FinalEvent, Progress
from app.engine.jobs import Prompt
from app.engine.options import Sampling, Speculation
from app.engine.worker import Worker
from app.ui.controls import STRETCH, ElidedLabel, IconLabel, Label, button, column, row, styled
from app.ui.theme import Themes

_STEPS = 1000
_EVEN = 0.03  # a smaller difference is called none
_VERDICT_LOOKS = {"identical": ("check", "success"), "fault": ("error", "danger")}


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
    ) -> None:
        super().__init__(parent)
        self._worker, self._themes = worker, themes
        on = Mode("on", replace(speculation or Speculation(), enabled=True))
        plan = Plan((Case("Your prompt", (prompt,)),), (OFF, on), sampling, ignore_eos=False)
        self.setWindowTitle("Compare on and off")
        self.setFixedSize(500, 420)
        self._title = Label("Comparing on and off…", "title")
        self._stage = Label("Waiting for the engine", "muted", wrap=True)
        self._progress = QProgressBar(maximum=_STEPS)
        self._progress.setAccessibleName("Progress of the comparison")
        self._close = button("Cancel", self.reject)
        self._body = column(self._progress, self._stage, spacing=12)
        asked = ElidedLabel(f"“{' '.join(prompt.messages[-1].text[:300].split())}”", "muted")
        method = (
            f"The same prompt and seed, up to {plan.max_tokens} tokens, {plan.repeats} times each "
            "way in turn. Every run starts with nothing cached."
        )
        heading = column(self._title, asked, spacing=4)
        footer = row(Label(method, "caption", wrap=True), self._close, spacing=20)
        footer.setStretch(0, 1)
        self.setLayout(column(heading, STRETCH, self._body, STRETCH, footer, margins=24))
        self._heard.connect(self._hear)
        self.finished.connect(self._stop)
        self.running = True
        self._job = worker.submit(comparison_task(plan), self._relay)

    def _relay(self, event: Event) -> None:
        if self.running:
            self._heard.emit(event)

    def _stop(self) -> None:
        self.running = False
        self._worker.cancel(self._job)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Progress):
            self._stage.setText(wording.stage(event.stage))
            self._progress.setValue(round((event.fraction or 0) * _STEPS))
        elif isinstance(event, Done) and isinstance(event.result, Comparison):
            self._stage.hide()
            self._show_result(event.result)
        elif isinstance(event, Failed | Cancelled):
            self._title.setText("The comparison did not finish")
            self._stage.setText(event.message if isinstance(event, Failed) else "It was stopped.")
        if isinstance(event, FinalEvent):
            self.running = False
            self._progress.hide()
            self._close.setText("Close")

    def _show_result(self, comparison: Comparison) -> None:
        off, on = comparison.overall.modes.values()
        if abs(on.speed_up - 1) <= _EVEN:
            self._title.setText("KFlash made no clear difference here")
        else:
            self._title.setText(f"KFlash ran at {on.speed_up:.2f}× the speed")
        grid = QGridLayout()
        grid.setHorizontalSpacing(12)
        grid.setVerticalSpacing(4)
        grid.setColumnStretch(1, 1)
        for line, (name, outcome) in enumerate((("Off", off), ("On", on))):
            bar = styled(QProgressBar(maximum=_STEPS), f"bar-{name.lower()}")
            bar.setValue(round(_STEPS * outcome.speed / max(off.speed, on.speed)))
            bar.setAccessibleName(f"KFlash {name.lower()}: {outcome.speed:.1f} tokens a second")
            speed = Label(f"{outcome.speed:.1f} tok/s", "strong")
            grid.addWidget(Label(name, "strong"), 3 * line, 0)
            grid.addWidget(bar, 3 * line, 1)
            grid.addWidget(speed, 3 * line, 2, Qt.AlignmentFlag.AlignRight)
            grid.addWidget(Label(_details(outcome), "caption"), 3 * line + 1, 1, 1, 2)
            grid.setRowMinimumHeight(3 * line + 2, 6)
        self._body.addLayout(grid)
        self._body.addWidget(self._verdict(comparison.agreement))

    def _verdict(self, found: agreement.Agreement) -> QWidget:
        icon = IconLabel(self._themes, *_VERDICT_LOOKS.get(found.verdict, ("info", "warning")))
        card = styled(QWidget(), "error" if found.verdict == "fault" else "chip")
        card.setLayout(row(icon, Label(agreement.describe(found), wrap=True), margins=12))
        return card


def _details(outcome: Outcome) -> str:
    figures = outcome.figures
    return (
        f"{figures.tokens_per_round:.2f} tokens a round in {figures.ms_per_round:.0f} ms · "
        f"repeats {outcome.spread:.0%} apart\n"
        f"First token after {figures.ttft_ms / 1000:.2f} s, last after "
        f"{figures.total_ms / 1000:.1f} s"
    )
