"""What the panel shows when there is no tree to draw."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QProgressBar, QWidget

from app.engine.events import Prefill
from app.ui.controls import STRETCH, IconLabel, Label, button, column, row, styled
from app.ui.panel import words
from app.ui.theme import Themes

_WIDEST = 340
_STEPS = (
    ("bulb", "Guess", "Cheap drafters propose a tree of tokens that might come next."),
    ("bolt", "Check", "The model checks the likeliest guesses all at once, in a single pass."),
    ("check", "Keep", "It keeps those that it would have written anyway, and adds one more."),
)


class _Page(QWidget):
    def centre(self, content: QBoxLayout) -> None:
        body = QWidget()
        body.setLayout(content)
        body.setMaximumWidth(_WIDEST)
        middle = row(STRETCH, body, STRETCH, spacing=0)
        middle.setStretchFactor(body, 100)
        self.setLayout(column(STRETCH, middle, STRETCH, margins=(12, 0, 12, 24)))


class IdlePage(_Page):
    def __init__(self, themes: Themes, play_sample: Callable[[], None]) -> None:
        super().__init__()
        steps = []
        for icon, name, text in _STEPS:
            chip = styled(QWidget(), "info")
            chip.setLayout(row(IconLabel(themes, icon, "accent"), margins=9))
            chip.setFixedSize(36, 36)
            explanation = column(Label(name, "strong"), Label(text, "muted", wrap=True), spacing=2)
            steps.append(row(column(chip, STRETCH), explanation, spacing=12))
        introduction = "A model usually writes one token a pass. KFlash gets several out of each."
        self.centre(
            column(
                column(
                    Label("The same reply, sooner", "title"),
                    Label(introduction, "muted", wrap=True),
                    spacing=6,
                ),
                *steps,
                Label("Send a message to watch every round here.", "muted", wrap=True),
                row(button("Play a recorded reply", play_sample), STRETCH),
                spacing=20,
            )
        )


class MessagePage(_Page):
    """An icon, a title and a few lines, with a progress bar or a button where they apply."""

    def __init__(self, themes: Themes, turn_on: Callable[[], None]) -> None:
        super().__init__()
        self._title, self._text = Label(kind="title", wrap=True), Label(kind="muted", wrap=True)
        for label in self._title, self._text:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self._progress = QProgressBar()
        self._progress.setAccessibleName("Prompt read so far")
        self._turn_on = button("Turn KFlash on", turn_on, "primary")
        icon = row(STRETCH, IconLabel(themes, "bolt", "faint", 30), STRETCH)
        action = row(STRETCH, self._turn_on, STRETCH)
        self.centre(column(icon, self._title, self._text, 6, self._progress, action))

    @property
    def summary(self) -> str:
        return f"{self._title.text()}. {self._text.text()}"

    def show_prefill(self, prefill: Prefill, reused: int) -> None:
        text = f"{prefill.done:,} of {words.counted(prefill.total, 'token')}."
        if reused:
            text += f" Another {reused:,} came from the cache."
        self._say("Reading the prompt", text)
        self._progress.setRange(0, max(prefill.total, 1))
        self._progress.setValue(prefill.done)
        self._progress.show()

    def show_off(self, still_off: bool) -> None:
        title = "KFlash is off" if still_off else "KFlash was off for this round"
        self._say(title, "The model writes one token a pass, with no guesses to check.")
        self._turn_on.setVisible(still_off)

    def show_unsupported(self, reason: str) -> None:
        self._say("This model cannot use KFlash", reason)

    def show_dropped(self, text: str) -> None:
        wrote = f" This one wrote “{words.readable(text)}”." if text else ""
        self._say("This tree was not kept", "A long reply keeps only its latest trees." + wrote)

    def _say(self, title: str, text: str) -> None:
        self._title.setText(title)
        self._text.setText(text)
        self._progress.hide()
        self._turn_on.hide()
