"""The panel's title, its on/off switch and its menu."""

from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from app.ui.controls import STRETCH, IconButton, Label, Switch, row
from app.ui.theme import Themes


class Header(QWidget):
    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self.setFixedHeight(themes.current.header_height)
        self.switch = Switch(themes, "KFlash", checked=True)
        self.switch.setToolTip("Takes effect at the next round, even in the middle of a reply")
        self.compare = IconButton(themes, "chart", "Compare on and off")
        menu = QMenu(self)
        self.tint = menu.addAction("Tint drafted text")
        self.tint.setCheckable(True)
        menu.addSeparator()
        self.export_rounds = menu.addAction("Export rounds as JSON Lines…")
        self.export_image = menu.addAction("Save the view as PNG…")
        menu.addSeparator()
        self.reset = menu.addAction("Reset what was learned")
        more = IconButton(themes, "more", "More about KFlash")
        more.setMenu(menu)
        more.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        items = Label("KFlash", "title"), 6, self.switch, STRETCH, self.compare, more
        self._row = row(*items, spacing=2, margins=(16, 0, 10, 0))
        self.setLayout(self._row)

    def add_button(self, button: QWidget) -> None:
        self._row.addWidget(button)
