"""A titled list of model rows."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from app.ui.controls import Label, column
from app.ui.models.items import Item
from app.ui.models.library import Library
from app.ui.models.model_row import ModelRow
from app.ui.theme import Themes


class Shelf(QWidget):
    """Hidden while empty. A row lasts as long as its model, so it keeps the keyboard focus."""

    def __init__(self, library: Library, themes: Themes, title: str = "") -> None:
        super().__init__()
        self._library, self._themes = library, themes
        self._rows: dict[str, ModelRow] = {}
        self._list = column()
        self.setLayout(column(*([Label(title, "strong")] if title else []), self._list))
        self.hide()

    def show_items(self, items: Sequence[Item]) -> None:
        for ref in self._rows.keys() - {item.ref for item in items}:
            gone = self._rows.pop(ref)
            self._list.removeWidget(gone)
            gone.hide()
            gone.deleteLater()
        for place, item in enumerate(items):
            if item.ref not in self._rows:
                self._rows[item.ref] = ModelRow(self._library, self._themes, item)
                self._list.insertWidget(place, self._rows[item.ref])
            self._rows[item.ref].show_item(item)
        self.setVisible(bool(items))
