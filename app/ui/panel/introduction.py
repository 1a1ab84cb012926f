"""What KFlash does, for someone who has not met it. It fills the panel until there is a reply."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from app.i18n import _
from app.ui.controls import STRETCH, IconLabel, Label, button, column, row, styled
from app.ui.panel import words
from app.ui.panel.player import Step
from app.ui.theme import Themes

_WIDEST = 340


class Introduction(QWidget):
    def __init__(
        self, themes: Themes, play_sample: Callable[[], None], go_back: Callable[[], None]
    ) -> None:
        super().__init__()
        problem = _(
            "A model writes a token, which is a word or part of one, in each slow pass. Checking "
            "several tokens in a pass takes little longer. So KFlash works in rounds:"
        )
        explanations = (
            _("Earlier text, or a much smaller model, suggests the tokens that might come next."),
            _("The model checks the likeliest guesses all at once, in a single pass."),
            _("It keeps those that it would have written anyway, and adds one of its own."),
        )
        steps = []
        for step, icon, text in zip(Step, ("bulb", "bolt", "check"), explanations, strict=True):
            chip = styled(QWidget(), "info")
            chip.setLayout(row(IconLabel(themes, icon, "accent"), margins=9))
            chip.setFixedSize(36, 36)
            name = Label(words.step_name(step), "strong")
            explanation = column(name, Label(text, "muted", wrap=True), spacing=2)
            steps.append(row(column(chip, STRETCH), explanation, spacing=12))
        self._status = Label(wrap=True)
        self._sample = button(_("Play a recorded reply"), play_sample)
        self._back = button(_("Back to the reply"), go_back, "primary")
        title = Label(_("The same reply, sooner"), "title")
        opening = column(title, Label(problem, "muted", wrap=True), spacing=6)
        body = QWidget()
        buttons = row(self._back, self._sample, STRETCH)
        body.setLayout(column(opening, *steps, self._status, buttons, spacing=20))
        body.setMaximumWidth(_WIDEST)
        middle = row(STRETCH, body, STRETCH, spacing=0)
        middle.setStretchFactor(body, 100)
        self.setLayout(column(STRETCH, middle, STRETCH, margins=(24, 0, 24, 24)))

    def show_status(self, status: str, has_reply: bool) -> None:
        self._status.setText(status)
        self._status.setVisible(bool(status))
        self._back.setVisible(has_reply)
        self._sample.setVisible(not has_reply)
