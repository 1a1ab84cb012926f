"""A scrolling page of models, and its titled lists of them."""

from collections.abc import Sequence
from itertools import pairwise

from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtWidgets import QLayout, QScrollArea, QWidget

from app.ui.controls import Label, column
from app.ui.models.cards import ModelRow
from app.ui.models.library import Item, Library
from app.ui.theme import Themes

LAYOUT_MS = 50


class ModelsPage(QScrollArea):
    def __init__(self) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def set_content(self, layout: QLayout) -> None:
        content = QWidget()
        content.setLayout(layout)
        self.setWidget(content)

    def reveal(self, widget: QWidget) -> None:
        """Scrolls to it, once the layout has made room for what has just appeared in it."""
        QTimer.singleShot(LAYOUT_MS, widget, lambda: self.ensureWidgetVisible(widget, 0, 16))

    def focusNextPrevChild(self, forward: bool) -> bool:
        self.order_tabs()
        return super().focusNextPrevChild(forward)

    def order_tabs(self) -> None:
        """Tab goes down the page, whichever order the controls were made in."""
        stops = [
            widget
            for widget in self.findChildren(QWidget)
            if widget.focusPolicy() & Qt.FocusPolicy.TabFocus and widget.isVisible()
        ]
        for before, after in pairwise(sorted(stops, key=self._reading_order)):
            self.setTabOrder(before, after)

    def _reading_order(self, widget: QWidget) -> tuple[int, int]:
        middle = widget.mapTo(self, QPoint(0, widget.height() // 2))
        return middle.y() // 4, middle.x()


class Shelf(QWidget):
    """Hidden while empty. A row lasts as long as its model, so it keeps the keyboard focus."""

    def __init__(self, library: Library, themes: Themes, title: str = "") -> None:
        super().__init__()
        self._library, self._themes = library, themes
        self.rows: dict[str, ModelRow] = {}
        self._list = column()
        self.setLayout(column(*([Label(title, "strong")] if title else []), self._list))
        self.hide()

    def show_items(self, items: Sequence[Item]) -> None:
        for ref in self.rows.keys() - {item.ref for item in items}:
            gone = self.rows.pop(ref)
            self._list.removeWidget(gone)
            gone.hide()
            gone.deleteLater()
        for place, item in enumerate(items):
            if item.ref not in self.rows:
                self.rows[item.ref] = ModelRow(self._library, self._themes, item)
                self._list.insertWidget(place, self.rows[item.ref])
            self.rows[item.ref].show_item(item)
        self.setVisible(bool(items))
