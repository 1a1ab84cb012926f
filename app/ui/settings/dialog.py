"""The settings window. It leaves the chat usable, and every change applies at once."""

from PySide6.QtWidgets import QButtonGroup, QDialog, QStackedWidget, QWidget

from app.i18n import _
from app.ui.controls import STRETCH, NavButton, column, row, styled
from app.ui.settings.api import ApiPage
from app.ui.settings.appearance import AppearancePage
from app.ui.settings.kflash import KFlashPage
from app.ui.settings.network import NetworkPage
from app.ui.settings.presets import PresetsPage
from app.ui.settings.replies import RepliesPage
from app.ui.settings.tools import ToolsPage
from app.ui.state.session import Session

_PAGES = (
    ("bolt", KFlashPage),
    ("chat", RepliesPage),
    ("preset", PresetsPage),
    ("tool", ToolsPage),
    ("image", AppearancePage),
    ("download", NetworkPage),
    ("server", ApiPage),
)


class SettingsDialog(QDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(_("Settings"))
        self.resize(800, 690)
        self.setMinimumSize(700, 400)
        pages = QStackedWidget()
        self._tabs = tabs = QButtonGroup(self)
        for place, (icon, page_type) in enumerate(_PAGES):
            page = page_type(session)
            pages.addWidget(page)
            tab = NavButton(session.themes, icon, page.accessibleName())
            tab.setCheckable(True)
            tab.setChecked(place == 0)
            tabs.addButton(tab, place)
        tabs.idClicked.connect(pages.setCurrentIndex)
        tabs.buttonClicked.connect(self._drop_stale_focus)
        side = styled(QWidget(), "side")
        side.setFixedWidth(180)
        side.setLayout(column(*tabs.buttons(), STRETCH, spacing=2, margins=(10, 16, 10, 10)))
        self.setLayout(row(side, pages, spacing=0))
        self.setFocus()  # not the first tab: its focus ring would look like a second selection

    def show_page(self, page_type: type[QWidget]) -> None:
        place = next(place for place, page in enumerate(_PAGES) if page[1] is page_type)
        self._tabs.button(place).click()

    def _drop_stale_focus(self, tab: QWidget) -> None:
        if not tab.hasFocus():
            self.setFocus()
