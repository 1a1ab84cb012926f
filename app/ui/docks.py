"""The two sides of the window: the chats, and the KFlash panel with its link to the engine."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDockWidget, QWidget

from app.engine.jobs import ResetBudget
from app.ui.actions import Actions
from app.ui.control.session import Session
from app.ui.controls import IconButton
from app.ui.panel.panel import KFlashPanel

FLOAT_GAP = 16


class SideDock(QDockWidget):
    """Has no title bar of its own; `toggle` shows and hides it."""

    def __init__(self, title: str, content: QWidget, toggle: QAction) -> None:
        super().__init__(title)
        self.setObjectName(title)  # the saved layout finds it by this
        self.setWidget(content)
        self.setTitleBarWidget(QWidget(self))
        self.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        toggle.triggered.connect(self.toggleViewAction().trigger)
        self.toggleViewAction().toggled.connect(toggle.setChecked)


class PanelDock(SideDock):
    def __init__(self, session: Session, actions: Actions) -> None:
        panel = KFlashPanel(session.themes)
        super().__init__("KFlash", panel, actions.panel)
        self.panel, self._session = panel, session
        self.setFeatures(self.features() | QDockWidget.DockWidgetFeature.DockWidgetFloatable)
        self.setAllowedAreas(Qt.DockWidgetArea.RightDockWidgetArea)
        self._float = IconButton(session.themes, "float", "Float the panel", size=16)
        self._float.clicked.connect(self._toggle_floating)
        panel.add_header_button(self._float)
        self.topLevelChanged.connect(self._show_floating)

        session.bridge.posted.connect(panel.handle)
        session.watching.changed.connect(self._show_reply)
        session.watching.character_picked.connect(panel.show_character)
        session.library.download_started.connect(self._entertain)
        session.preferences.changed.connect(self._show_settings)
        panel.kflash_toggled.connect(lambda on: session.preferences.update_speculation(enabled=on))
        panel.tint_toggled.connect(lambda on: session.preferences.update(tint_drafted=on))
        panel.reset_requested.connect(self._reset_budget)
        panel.compare_requested.connect(actions.compare.trigger)
        self._show_settings()

    def _toggle_floating(self) -> None:
        self.setFloating(not self.isFloating())
        if self.isFloating():  # beside the window if there is room, and visibly apart if not
            room = self.screen().availableGeometry()
            left = min(self.x() + self.width() + FLOAT_GAP, room.right() - self.width())
            self.move(left, self.y())
            self.resize(self.width(), self.height() - 4 * FLOAT_GAP)

    def _show_floating(self, floating: bool) -> None:
        if floating:
            # Qt leaves a dock with its own title widget frameless; take the system's frame.
            shown = self.isVisible()
            self.setWindowFlags(Qt.WindowType.Tool)
            self.setVisible(shown)
            self._float.set_icon("panel", "Dock the panel")
        else:
            self._float.set_icon("float", "Float the panel")

    def _show_reply(self) -> None:
        self.panel.show_reply(self._session.watching.recording)

    def _show_settings(self) -> None:
        settings = self._session.preferences.current
        self.panel.set_kflash(settings.speculation.enabled)
        self.panel.set_tint(settings.tint_drafted)

    def _entertain(self) -> None:
        """While the first model downloads, the panel has only its recording to show."""
        if self._session.model.state == "none" and self._session.watching.recording is None:
            self.panel.play_sample()

    def _reset_budget(self) -> None:
        if self._session.model.state == "ready":
            self._session.bridge.worker.submit(ResetBudget())
