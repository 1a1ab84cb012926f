"""The first launch: two models a click away, or any other by search, id or folder."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QBoxLayout, QWidget

from app.i18n import _
from app.models.catalogue import quick_start, recommended
from app.ui.controls import STRETCH, Greeting, button, column, row
from app.ui.models.cards import ModelCard
from app.ui.models.finder import Finder
from app.ui.models.library import Library
from app.ui.models.page import ModelsPage, Shelf
from app.ui.theme import Themes

WIDEST, NARROW = 620, 560


class WelcomePage(ModelsPage):
    library_requested = Signal()

    def __init__(self, library: Library, themes: Themes) -> None:
        super().__init__()
        self._library = library
        self._cards = [ModelCard(library, themes, recommended(), _("Recommended"), "primary")]
        if quick_start() != recommended():
            self._cards.append(ModelCard(library, themes, quick_start(), _("Quick start"), ""))
        self._card_row = row(spacing=12)
        for card in self._cards:
            self._card_row.addWidget(card, 1)
        self._others = Shelf(library, themes)
        self._browse = button("", self.library_requested.emit, "quiet")
        content = QWidget()
        content.setMaximumWidth(WIDEST)
        finder, browse = Finder(library, themes), row(STRETCH, self._browse, STRETCH)
        finder.search_requested.connect(library.search_requested)
        finder.failed.connect(partial(self.reveal, finder))
        promise = _("Choose a model to begin. It runs on this computer, and your chats stay here.")
        greeting = Greeting(_("Welcome to KFlash Chat"), promise)
        parts = (greeting, 10, self._card_row, self._others, 4, finder, browse)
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
        active = self._library.downloads.by_id.keys() | self._library.errors.keys()
        self._others.show_items([item for ref, item in items.items() if ref in active])
        counted = _("Browse all models ({count} on this computer)…").format(count=usable)
        self._browse.setText(counted if usable else _("Browse all models…"))
