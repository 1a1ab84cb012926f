"""The three headline numbers."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from app.chats.recording import Recording
from app.ui.controls import ElidedLabel, column, row

_SPEED = "tokens a second"
_NAMES = {
    _SPEED: "The engine’s recent speed, over all the replies that share a pass.",
    "tokens a round": "The mean of this reply so far. Without KFlash it is 1.",
    "est. speed-up": "An estimate: the recent speed × the measured cost of a plain round.\n"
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
        round_ = recording[place]
        speculating = round_.rule not in ("off", "unsupported")
        speed, speed_up = round_.rate * 1000, round_.rate * round_.plain_ms
        texts = (
            f"{speed:.{0 if speed >= 100 else 1}f}" if speed else "–",
            f"{sum(recording.figures.tokens[: place + 1]) / (place + 1):.2f}",
            f"≈{speed_up:.1f}×" if speed_up and speculating else "–",
        )
        for label, text in zip(self._values, texts, strict=True):
            label.setText(text)
        unit = f"tok/s, {len(round_.shares)} replies" if round_.shares else _SPEED
        self._captions[0].setText(unit)
        self._values[0].setAccessibleName(unit)
