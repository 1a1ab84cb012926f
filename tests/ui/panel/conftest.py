import pytest

from app.ui.panel.panel import KFlashPanel
from app.ui.theme import Themes


@pytest.fixture
def themes(qapp):
    return Themes("light")


@pytest.fixture
def panel(qtbot, themes):
    panel = KFlashPanel(themes)
    qtbot.addWidget(panel)
    panel.resize(420, 750)
    with qtbot.waitExposed(panel):
        panel.show()
    return panel
