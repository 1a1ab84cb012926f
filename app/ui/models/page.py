"""A scrolling page whose controls come and go."""

from itertools import pairwise

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QLayout, QScrollArea, QWidget


class Page(QScrollArea):
    def __init__(self) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def set_content(self, layout: QLayout) -> None:
        content = QWidget()
        content.setLayout(layout)
        self.setWidget(content)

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
