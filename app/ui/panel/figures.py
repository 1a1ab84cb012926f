"""The three headline numbers."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from app.chats.recording import Recording
from app.ui.controls import ElidedLabel, column, row

_SPEED = "tokens a second"
_NAMES = {
    _SPEED: "The mean of this reply so far.",
    "tokens a round": "The mean of this reply so far. Without KFlash it is 1.",
    "est. speed-up": "An estimate: this reply’s time without KFlash, over the time that it took.\n"
    "“Compare on and off” measures it.",
}


class Figures(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._values = [ElidedLabel(kind="figure") for _ in _NAMES]
        self._captions = [ElidedLabel(name, "caption") for name in _NAMES]
        line = row(spacing=8)
        for value, caption, name in zip(self._values, self._captions, _NAMES, strict=True):
            for label in value, caption:
                label.setToolTip(_NAMES[name])
                label.setAlignment(Qt.AlignmentFlag.AlignLeft)
            value.setAccessibleName(name)
            line.addLayout(column(value, caption, spacing=0), 1)
        self.setLayout(line)

    @property
    def summary(self) -> str:
        return ", ".join(f"{value.text()} {value.accessibleName()}" for value in self._values) + "."

    def show_round(self, recording: Recording, place: int) -> None:
        figures = recording.figures
        speed, speed_up = figures.speed[place], figures.speed_up[place]
        texts = (
            f"{speed:.{0 if speed >= 100 else 1}f}" if speed else "–",
            f"{figures.tokens_per_round[place]:.2f}",
            f"≈{speed_up:.1f}×" if speed_up else "–",
        )
        for label, text in zip(self._values, texts, strict=True):
            label.setText(text)
