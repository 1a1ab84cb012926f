"""The app's icon over a heading and one sentence."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QLabel, QWidget

from app.ui import icons
from app.ui.controls import Label, column


class Greeting(QWidget):
    def __init__(self, heading: str, sentence: str) -> None:
        super().__init__()
        self.logo = QLabel()
        self.logo.setPixmap(icons.app_icon().pixmap(QSize(64, 64), self.devicePixelRatioF()))
        self.sentence = Label(sentence, "muted", wrap=True)
        labels = self.logo, Label(heading, "display", wrap=True), self.sentence
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.setLayout(column(*labels))
