"""What an empty chat shows: a greeting and a few prompts to try."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QGridLayout, QPushButton, QWidget

from app.i18n import _
from app.ui.controls import STRETCH, ElidedLabel, Greeting, IconLabel, button, column, row
from app.ui.theme import Themes

ROOMY_HEIGHT = 340
CODE_TO_EDIT = """\
```python
class RecentCache:
    def __init__(self, capacity):
        self.capacity = capacity
        self.items = {}

    def get(self, key):
        if key not in self.items:
            return None
        value = self.items.pop(key)
        self.items[key] = value
        return value

    def put(self, key, value):
        self.items.pop(key, None)
        self.items[key] = value
        if len(self.items) > self.capacity:
            del self.items[next(iter(self.items))]
```"""


class Starter(NamedTuple):
    icon: str
    title: str
    hint: str
    prompt: str


def _starters() -> list[Starter]:
    rename = _('Rename the attribute "items" to "entries" everywhere in this class.')
    explain = _("Why is the sky blue by day and red at sunset? Explain it in two short paragraphs.")
    correct = _(
        "Correct the spelling and grammar of this text, and change nothing else:\n\n"
        "Our team have finished the first version of the app last week. It dosen't need a "
        "network, and it keep every chat on your own computer. We would be gratefull if you could "
        "try it and tell us what is missing before the end of the month."
    )
    plan = _(
        "Plan five simple weeknight dinners for two people, as a numbered list with one line each."
    )
    edit = f"{rename}\n\n{CODE_TO_EDIT}"
    return [
        Starter("code", _("Edit some code"), _("Where KFlash gains the most"), edit),
        Starter("bulb", _("Explain something"), _("Why the sky is blue"), explain),
        Starter("edit", _("Fix my writing"), _("Spelling and grammar"), correct),
        Starter("list", _("Make a plan"), _("A week of simple dinners"), plan),
    ]


class Starters(QWidget):
    picked = Signal(str)

    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        promise = _("The model runs on this computer, and your chats stay here.")
        self._greeting = Greeting(_("What’s on your mind?"), promise)
        cards = QGridLayout()
        cards.setSpacing(10)
        for place, starter in enumerate(_starters()):
            cards.addWidget(self._card(*starter), *divmod(place, 2))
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
