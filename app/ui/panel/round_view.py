"""One round in full: its story, its tree, and the budget behind it."""

from collections.abc import Callable
from statistics import fmean

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import (
    QScrollArea,
    QSizePolicy,
    QStackedWidget,
    QTabBar,
    QToolButton,
    QWidget,
)

from app import wording
from app.chats.recording import Recording
from app.engine.events import Acceptance
from app.ui.controls import STRETCH, Label, column, row, styled
from app.ui.panel import words
from app.ui.panel.budget_plot import BudgetPlot
from app.ui.panel.calibration_plot import CalibrationPlot
from app.ui.panel.legend import Legend
from app.ui.panel.rows_plot import RowsPlot
from app.ui.panel.shares import SharesBar
from app.ui.panel.tree_view import TreeView
from app.ui.panel.written_line import WrittenLine
from app.ui.theme import Theme

_TABS = {
    "Budget": "What each number of rows would bring, against the time that it would take",
    "By rows": "Expected tokens, cost and score for each number of rows",
    "Calibration": "How often guesses were accepted, against how often that was promised",
}
_NARROW = 370


class Caption(Label):
    """A few lines of fixed height, which give way to a note on what the pointer is on."""

    def __init__(self, name: str) -> None:
        super().__init__(kind="explanation", wrap=True)
        self._usual, self._note = "", ""
        self.setObjectName(name)
        self.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def say(self, text: str) -> None:
        self._usual = text
        self.setText(self._note or text)

    def note(self, text: str) -> None:
        self._note = text
        self.setText(text or self._usual)

    def resizeEvent(self, event: QResizeEvent) -> None:
        lines = 3 if self.width() < _NARROW else 2
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing() + 2)


class RoundView(QScrollArea):
    """Scrolls only where the panel is too short for its parts."""

    def __init__(
        self, theme: Theme, reset: Callable[[], None], changed: Callable[[], None]
    ) -> None:
        super().__init__()
        self.story, self.reason = Caption("story"), Caption("reason")
        self.tree = TreeView(theme)
        self.tree.explained.connect(self.story.note)
        self.written, self.shares = WrittenLine(theme), SharesBar(theme)
        self.budget, self.by_rows = BudgetPlot(theme), RowsPlot(theme)
        self.calibration = CalibrationPlot(theme)
        self._plots = QStackedWidget()
        self._plots.setMinimumHeight(112)
        self._plots.setMaximumHeight(260)
        self.tabs = QTabBar(expanding=False, usesScrollButtons=False)
        self.tabs.setAccessibleName("Views of the budget")
        plots = self.budget, self.by_rows, self.calibration
        for plot, (name, meaning) in zip(plots, _TABS.items(), strict=True):
            self.tabs.setTabToolTip(self.tabs.addTab(name), meaning)
            self._plots.addWidget(plot)
            plot.explained.connect(self.reason.note)
        self.tabs.currentChanged.connect(changed)
        self._reset = QToolButton()
        self._reset.setText("Reset")
        self._reset.setAccessibleName("Reset what was learned")
        self._reset.setToolTip("Forget the acceptance rates and costs learned for this model")
        self._reset.clicked.connect(reset)
        self._lay_out(theme)

    def show_round(self, recording: Recording, place: int, learned: tuple[Acceptance, ...]) -> None:
        round_ = recording[place]
        self.story.say(words.story(round_))
        self.tree.show_round(round_)
        self.written.show_round(recording, place)
        self.shares.show_round(round_)
        self._plots.setCurrentIndex(self.tabs.currentIndex())
        plot = self._plots.currentWidget()
        self._reset.setVisible(plot is self.calibration)
        if isinstance(plot, BudgetPlot | RowsPlot):
            plot.show_round(round_)
            self.reason.say(wording.reason(round_))
        else:
            self.calibration.show_acceptance(learned)
            columns = recording.figures.expected, recording.figures.tokens
            expected, got = (fmean(values[: place + 1]) for values in columns)
            self.reason.say(
                f"So far in this reply the budget expected {expected:.2f} "
                f"tokens a round, and got {got:.2f}."
            )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        event.ignore()  # the arrows step through rounds instead of scrolling

    def _lay_out(self, theme: Theme) -> None:
        card = styled(QWidget(), "card")
        legend = row(Legend(theme), margins=(8, 0, 4, 0))
        written = row(self.written, margins=(8, 0, 8, 0))
        card.setLayout(column(written, self.tree, legend, spacing=4, margins=(4, 8, 4, 6)))
        for flexible in self.tree, self._plots:
            flexible.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        tabs = row(self.tabs, STRETCH, self._reset)
        whole = column(self.story, card, self.shares, 4, tabs, self._plots, self.reason, spacing=6)
        whole.setStretchFactor(card, 2)
        whole.setStretchFactor(self._plots, 1)
        content = styled(QWidget(), "side")
        content.setLayout(whole)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
