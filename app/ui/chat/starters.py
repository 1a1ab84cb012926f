"""What an empty chat shows: a greeting and a few prompts to try."""

import tomllib
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QGridLayout, QLabel, QPushButton, QWidget

from app import paths
from app.ui import icons
from app.ui.controls import STRETCH, ElidedLabel, IconLabel, Label, button, column, row
from app.ui.theme import Themes


class Starters(QWidget):
    picked = Signal(str)

    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        logo = QLabel()
        logo.setPixmap(icons.app_icon().pixmap(QSize(64, 64), self.devicePixelRatioF()))
        heading = Label("What’s on your mind?", "display")
        promise = Label("The model runs on this computer, and your chats stay here.", "muted")
        promise.setWordWrap(True)
        for label in (logo, heading, promise):
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        cards = QGridLayout()
        cards.setSpacing(10)
        starters = tomllib.loads(paths.asset("starters.toml").read_text(encoding="utf-8"))
        for place, starter in enumerate(starters["starter"]):
            cards.addWidget(self._card(**starter), *divmod(place, 2))
        content = QWidget()
        content.setMaximumWidth(600)
        content.setLayout(column(logo, heading, promise, 20, cards))
        middle = row(STRETCH, content, STRETCH, margins=(24, 0, 24, 0))
        middle.setStretchFactor(content, 100)
        self.setLayout(column(STRETCH, middle, STRETCH))

    def _card(self, icon: str, title: str, hint: str, prompt: str) -> QPushButton:
        card = button("", partial(self._pick, prompt), "tile")
        card.setAccessibleName(title)
        card.setAccessibleDescription(hint)
        card.setCursor(Qt.CursorShape.PointingHandCursor)
        words = column(ElidedLabel(title, "strong"), ElidedLabel(hint, "caption"), spacing=2)
        picture = IconLabel(self._themes, icon, "accent", 20)
        card.setLayout(row(picture, words, spacing=12, margins=(14, 13, 10, 13)))
        return card

    def _pick(self, prompt: str, _checked: bool = False) -> None:
        self.picked.emit(prompt)
