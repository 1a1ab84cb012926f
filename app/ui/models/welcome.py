"""The first launch: two models a click away, or any other by id or folder."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from app.models.catalogue import Entry, quick_start, recommended
from app.ui.controls import STRETCH, Label, button, column, row
from app.ui.greeting import Greeting
from app.ui.models.chooser import Chooser
from app.ui.models.items import Item
from app.ui.models.library import Library
from app.ui.models.offer import FitNote, Offer
from app.ui.models.page import Page
from app.ui.models.shelf import Shelf
from app.ui.theme import Themes

WIDEST, NARROW = 620, 560
PROMISE = "Choose a model to begin. It runs on this computer, and your chats stay here."


class ModelCard(Offer):
    def __init__(
        self, library: Library, themes: Themes, entry: Entry, badge: str, button_kind: str
    ) -> None:
        item = Item(entry.id, entry)
        super().__init__(library, item, button_kind)
        self._size = Label(kind="caption")
        fit = [FitNote(themes, item.fit)] if item.fit else []
        self.setLayout(
            column(
                row(Label(entry.name, "title"), STRETCH, Label(badge, "badge")),
                Label(entry.summary, "muted", wrap=True),
                STRETCH,
                row(self._size, *fit, STRETCH, spacing=14),
                2,
                self.progress,
                self.action,
                margins=18,
            )
        )

    def show_item(self, item: Item) -> None:
        super().show_item(item)
        whole = Item(item.ref, item.entry) if self.progress.running else item
        self._size.setText(f"{item.size}, on disk" if item.on_disk else whole.size)


class WelcomePage(Page):
    library_requested = Signal()

    def __init__(self, library: Library, themes: Themes) -> None:
        super().__init__()
        self._library = library
        self._cards = [ModelCard(library, themes, recommended(), "Recommended", "primary")]
        if quick_start() != recommended():
            self._cards.append(ModelCard(library, themes, quick_start(), "Quick start", ""))
        self._card_row = row(spacing=12)
        for card in self._cards:
            self._card_row.addWidget(card, 1)
        self._others = Shelf(library, themes)
        self._browse = button("", self.library_requested.emit, "quiet")
        content = QWidget()
        content.setMaximumWidth(WIDEST)
        chooser, browse = Chooser(library, themes), row(STRETCH, self._browse, STRETCH)
        greeting = Greeting("Welcome to KFlash Chat", PROMISE)
        parts = (greeting, 10, self._card_row, self._others, 4, chooser, browse)
        content.setLayout(column(*parts, spacing=12))
        middle = row(STRETCH, content, STRETCH, spacing=0)
        middle.setStretchFactor(content, 1000)
        self.set_content(column(STRETCH, middle, STRETCH, margins=(20, 16, 20, 16)))
        library.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        ways = QBoxLayout.Direction
        self._card_row.setDirection(ways.TopToBottom if self.width() < NARROW else ways.LeftToRight)
        super().resizeEvent(event)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        items = {item.ref: item for item in self._library.items}
        usable = sum(item.can_chat for item in items.values())
        for card in self._cards:
            card.show_item(items.pop(card.item.ref, card.item))
        downloads = self._library.downloads.by_id
        self._others.show_items([item for ref, item in items.items() if ref in downloads])
        found = f" ({usable} on this computer)" if usable else ""
        self._browse.setText(f"Browse all models{found}…")
