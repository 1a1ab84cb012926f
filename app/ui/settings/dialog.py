"""The settings window. It leaves the chat usable, and every change applies at once."""

from collections.abc import Mapping

from PySide6.QtWidgets import QButtonGroup, QDialog, QStackedWidget, QWidget

from app.i18n import _
from app.ui.controls import STRETCH, NavButton, column, row, styled
from app.ui.settings.form import SettingsPage
from app.ui.theme import Themes


class SettingsDialog(QDialog):
    def __init__(self, themes: Themes, pages: Mapping[str, SettingsPage], parent: QWidget) -> None:
        """Each page is under the name of its icon."""
        super().__init__(parent)
        self.setWindowTitle(_("Settings"))
        self.resize(800, 690)
        self.setMinimumSize(700, 400)
        self._pages = QStackedWidget()
        self._tabs = tabs = QButtonGroup(self)
        for place, (icon, page) in enumerate(pages.items()):
            self._pages.addWidget(page)
            tab = NavButton(themes, icon, page.accessibleName())
            tab.setCheckable(True)
            tab.setChecked(place == 0)
            tabs.addButton(tab, place)
        tabs.idClicked.connect(self._pages.setCurrentIndex)
        tabs.buttonClicked.connect(self._drop_stale_focus)
        side = styled(QWidget(), "side")
        side.setFixedWidth(180)
        side.setLayout(column(*tabs.buttons(), STRETCH, spacing=2, margins=(10, 16, 10, 10)))
        self.setLayout(row(side, self._pages, spacing=0))
        self.setFocus()  # not the first tab: its focus ring would look like a second selection

    def show_page(self, page_type: type[QWidget]) -> None:
        (page,) = self.findChildren(page_type)
        self._tabs.button(self._pages.indexOf(page)).click()

    def _drop_stale_focus(self, tab: QWidget) -> None:
        if not tab.hasFocus():
            self.setFocus()
