import pytest

from app.ui.panel.panel import KFlashPanel
from app.ui.theme import Themes


@pytest.fixture
def themes(qapp):
    return Themes("light")


@pytest.fixture
def panel(qtbot, themes, monkeypatch):
    """Its player's time passes only when a test calls `advance`."""
    monkeypatch.setattr("app.ui.panel.player.STEP_MS", (10**7,) * 3)
    monkeypatch.setattr("app.ui.panel.player.WHOLE_ROUND_MS", 10**7)
    monkeypatch.setattr("app.ui.panel.panel.TURN_MS", 0)
    panel = KFlashPanel(themes)
    qtbot.addWidget(panel)
    panel.resize(420, 790)
    with qtbot.waitExposed(panel):
        panel.show()
    qtbot.waitUntil(lambda: panel.view is not None, timeout=60_000)
    return panel
