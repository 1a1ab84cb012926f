"""What an empty chat shows: a greeting and a few prompts to try."""

import tomllib
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from app import paths
from app.i18n import _
from app.ui.controls import STRETCH, ElidedLabel, IconLabel, button, column, row
from app.ui.greeting import Greeting
from app.ui.theme import Themes

ROOMY_HEIGHT = 340


class Starters(QWidget):
    picked = Signal(str)

    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        promise = _("The model runs on this computer, and your chats stay here.")
        self._greeting = Greeting(_("What’s on your mind?"), promise)
        cards = QGridLayout()
        cards.setSpacing(10)
        starters = tomllib.loads(paths.asset("starters.toml").read_text(encoding="utf-8"))
        for place, starter in enumerate(starters["starter"]):
            cards.addWidget(self._card(**starter), *divmod(place, 2))
        content = QWidget()
        content.setMaximumWidth(600)
        content.setLayout(column(self._greeting, 20, cards))
        middle = row(STRETCH, content, STRETCH, margins=(24, 0, 24, 0))
        middle.setStretchFactor(content, 100)
        self.setLayout(column(STRETCH, middle, STRETCH))

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Where room is short, the prompts matter more than the ornament."""
        for ornament in self._greeting.logo, self._greeting.sentence:
            ornament.setVisible(self.height() >= ROOMY_HEIGHT)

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
