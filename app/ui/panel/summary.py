"""Where the panel rests when a reply has ended: how much of it was guessed, and by what."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtWidgets import QWidget

from app.chats.recording import Recording
from app.engine.figures import Totals
from app.i18n import _
from app.ui.controls import STRETCH, Label, column, styled
from app.ui.panel import words
from app.ui.panel.drawing import RIGHT, Drawn, Sketch, Style, width_of
from app.ui.panel.plots import LengthsPlot
from app.ui.theme import Theme, Themes

_ROW = 22


class SourcesChart(Drawn):
    def __init__(self, themes: Themes) -> None:
        super().__init__(themes, _("Where the tokens came from"))
        self._counts: list[tuple[str, int]] = []  # the model itself comes last

    def show_totals(self, totals: Totals) -> None:
        counts = [(words.source(code).name, n) for code, n in totals.kept_by_source.most_common()]
        if unknown := totals.kept - totals.kept_by_source.total():
            counts.append((_("Not recorded"), unknown))
        self._counts = [*counts, (_("The model itself"), totals.rounds)]
        self.setAccessibleDescription("; ".join(f"{name}: {n:,}" for name, n in self._counts))
        self.setFixedHeight(_ROW * len(self._counts))
        self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        if not self._counts:
            return
        numbers, most = Style(figures=True), max(count for _name, count in self._counts)
        left = min(max(width_of(name) for name, _count in self._counts) + 12, self.width() / 2)
        room = self.width() - left - width_of(f"{most:,}", numbers) - 10
        for at, (name, count) in enumerate(self._counts):
            y, is_model = _ROW * (at + 0.5), at == len(self._counts) - 1
            sketch.text(name, 0, y, theme.text, room=left - 6)
            sketch.text(f"{count:,}", self.width(), y, theme.text, numbers, RIGHT)
            bar = QRectF(left, y - 5, max(2, room * count / max(most, 1)), 10)
            sketch.box(bar, theme.faint if is_model else theme.accent, radius=2)


class Summary(QWidget):
    def __init__(self, themes: Themes) -> None:
        super().__init__()
        styled(self, "card")
        self._shown: object = None
        self._title, self._story = Label(kind="title", wrap=True), Label(kind="muted", wrap=True)
        self._sources, self._lengths = SourcesChart(themes), LengthsPlot(themes)
        self._lengths.setMinimumHeight(76)
        self._lengths.setMaximumHeight(190)
        self._charts = QWidget()
        charts = column(spacing=4)
        for chart in self._sources, self._lengths:
            charts.addStretch(1)
            charts.addSpacing(8)
            charts.addWidget(Label(chart.accessibleName(), "strong", wrap=True))
            charts.addWidget(chart, 6)
        self._charts.setLayout(charts)
        parts = STRETCH, self._title, self._story, self._charts, STRETCH
        whole = column(*parts, spacing=4, margins=14)
        whole.setStretchFactor(self._charts, 1000)
        self.setLayout(whole)

    def show_reply(self, recording: Recording) -> None:
        if (recording, len(recording)) == self._shown:
            return
        self._shown, totals = (recording, len(recording)), recording.totals
        title, story = _story(totals)
        self._title.setText(title)
        self._story.setText(story)
        self._sources.show_totals(totals)
        self._lengths.show_lengths(totals.kept_lengths)
        self._charts.setVisible(totals.kept > 0)
        for label in self._title, self._story:
            label.setAlignment(
                Qt.AlignmentFlag.AlignLeft if totals.kept else Qt.AlignmentFlag.AlignHCenter
            )
        self.setAccessibleDescription(f"{title}. {story} {self._sources.accessibleDescription()}.")


def _story(totals: Totals) -> tuple[str, str]:
    title = _("None of this reply was guessed")
    if totals.kept:
        title = _("{share} of this reply was guessed").format(
            share=words.percent(totals.kept / totals.written)
        )
        story = _(
            "The model checked cheap guesses, several at once, and kept those that it would have "
            "written anyway. So {tokens} took {passes}."
        )
    else:
        story = _("The model wrote every token itself, so {tokens} took {passes}.")
    sentences = [story]
    if 0 < totals.rounds_on < totals.rounds:
        sentences.append(_("KFlash was off for {off:,} of them."))
    return title, " ".join(sentences).format(
        tokens=words.tokens(totals.written),
        passes=words.passes(totals.rounds),
        off=totals.rounds - totals.rounds_on,
    )
