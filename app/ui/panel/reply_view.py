"""The panel's page for a reply: its speed-up, one round or the summary, and the strip of rounds.

This module imports pyqtgraph, which takes about half a second.
"""

from collections.abc import Iterator
from statistics import fmean

from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QTabBar, QWidget

from app.engine.events import Acceptance, Round
from app.i18n import _
from app.ui.controls import column, styled
from app.ui.panel import words
from app.ui.panel.drawing import Caption, Drawn
from app.ui.panel.headline import Headline
from app.ui.panel.player import Player, Transport
from app.ui.panel.plots import BudgetPlot, CalibrationPlot, Strip
from app.ui.panel.round_view import RoundView
from app.ui.panel.summary import Summary
from app.ui.theme import Themes


class ReplyView(QWidget):
    def __init__(self, themes: Themes, player: Player) -> None:
        super().__init__()
        self._themes, self._player = themes, player
        self._learned: tuple[Acceptance, ...] = ()
        self._told: tuple[Round | None, str] = None, ""

    def build(self) -> Iterator[None]:
        """Makes its parts a few at a time. All at once, they would hold up the window."""
        themes, player = self._themes, self._player
        self.headline, self._transport = Headline(themes), Transport(themes, player)
        self.round = RoundView(themes, player)
        yield
        self.summary = Summary(themes)
        yield
        self.budget, self.calibration = BudgetPlot(themes), CalibrationPlot(themes)
        yield
        self._verdict = Caption(themes, _("What the plot shows"))
        self.strip = Strip(themes)
        self.strip.scrubbed.connect(player.seek)
        self.tabs = styled(QTabBar(expanding=False, usesScrollButtons=False), "small")
        self.tabs.setAccessibleName(_("Plots"))
        self._plots = QStackedWidget()
        for name, plot in (_("How many to check"), self.budget), (_("Accuracy"), self.calibration):
            self.tabs.addTab(name)
            self._plots.addWidget(plot)
        self.tabs.currentChanged.connect(self._show_plot)
        self._lay_out()
        yield
        self.ensurePolished()
        for part in *self.findChildren(Drawn), self:
            yield
            part.grab()  # a first paint is slow: it loads fonts and lays everything out

    def refresh(self, learned: tuple[Acceptance, ...]) -> Iterator[None]:
        """Brings its parts up to date, one at a time. Each redraws only if it has changed."""
        player = self._player
        self._learned = learned
        if not player.at_summary:
            self.round.refresh()
            if self._in_detail.isHidden():
                self._show_plot()
                yield
        else:
            self.summary.show_reply(player.recording)
            yield
        self._pages.setCurrentWidget(self.summary if player.at_summary else self._in_detail)
        yield
        self._transport.refresh()  # it counts the rounds, as the headline does
        self.headline.show_reply(player.recording)
        self.strip.show_rounds(
            player.recording.figures, None if player.at_summary else player.place
        )
        yield
        if not player.at_summary:
            self._show_plot()

    def describe(self) -> str:
        """For a screen reader."""
        player, story = self._player, self.round.reading()
        if player.at_summary:
            story = self.summary.accessibleDescription()
        elif player.place >= 0:
            story = f"{self._tell(player.recording[player.place])} {story}"
        return f"{self._transport.title.text()}. {story} {self.headline.accessibleDescription()}"

    def _tell(self, round_: Round) -> str:
        if round_ is not self._told[0]:
            self._told = round_, f"{words.round_story(round_)} {words.choice(round_)}"
        return self._told[1]

    def _show_plot(self) -> None:
        recording, place = self._player.recording, self._player.place
        self._plots.setCurrentIndex(self.tabs.currentIndex())
        verdict = ""
        if self._plots.currentWidget() is self.budget:
            self.budget.show_round(recording, place)
            verdict = words.choice(recording[place]) if place >= 0 else ""
        else:
            self.calibration.show_acceptance(self._learned)
            if len(recording):
                verdict = _("This reply: {got:.2f} tokens a pass, {expected:.2f} predicted.")
                expected, got = fmean(recording.figures.expected), fmean(recording.figures.tokens)
                verdict = verdict.format(expected=expected, got=got)
        self._verdict.say(verdict)

    def _lay_out(self) -> None:
        self._plots.setMinimumHeight(80)
        self._plots.setMaximumHeight(240)
        self._plots.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        detail = column(self.round, 8, self.tabs, 2, self._verdict, 2, self._plots, spacing=0)
        detail.setStretchFactor(self.round, 2)
        detail.setStretchFactor(self._plots, 1)
        self._in_detail = QWidget()
        self._in_detail.setLayout(detail)
        self._pages = QStackedWidget()
        for page in self._in_detail, self.summary:
            self._pages.addWidget(page)
        parts = self.headline, 6, self._transport, 2, self._pages, 10, self.strip
        whole = column(*parts, spacing=0, margins=(16, 0, 16, 6))
        whole.setStretchFactor(self._pages, 6)
        whole.setStretchFactor(self.strip, 1)
        self.setLayout(whole)
