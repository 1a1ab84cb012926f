"""The two sides of the window: the chats, and the KFlash panel with its link to the engine."""

from functools import partial

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDockWidget, QMainWindow, QWidget

from app.i18n import _
from app.ui.actions import Actions
from app.ui.controls import IconButton
from app.ui.panel.panel import KFlashPanel
from app.ui.state.session import Session

FLOAT_GAP = 16
LEAST_HEIGHT = 420
PANEL_WIDTH = 420


class SideDock(QDockWidget):
    """Has no title bar of its own; `toggle` shows and hides it."""

    asked = Signal()  # the user has shown or hidden it

    def __init__(
        self, key: str, title: str, content: QWidget, toggle: QAction, usual_width: int
    ) -> None:
        super().__init__(title)
        self.setObjectName(key)  # the saved layout finds it by this, so it is not translated
        self.setWidget(content)
        self.setTitleBarWidget(QWidget(self))
        self.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        self._content_width = content.minimumWidth()
        self.usual_width = usual_width
        toggle.triggered.connect(lambda: self.open(self.isHidden()))
        self.toggleViewAction().toggled.connect(toggle.setChecked)

    @property
    def least_width(self) -> int:
        """What it takes from the window when it is shown, its separator included."""
        return 0 if self.isFloating() else self._content_width + 1

    def open(self, shown: bool = True) -> None:
        self.setVisible(shown)
        self.asked.emit()


class Room(QObject):
    """Hides docks that a narrow window has no room for, and brings them back when it has.

    The dock that the user asked for last is the last to go. At first that is the panel.
    """

    def __init__(self, window: QMainWindow, centre: QWidget, *docks: SideDock) -> None:
        super().__init__(window)
        self._window = window
        self._docks = list(reversed(docks))  # the most wanted first
        self._squeezed: set[SideDock] = set()
        self._was_cramped = False
        self._least_width = centre.minimumWidth()
        window.setMinimumSize(self._least_width, LEAST_HEIGHT)  # less than its layout would allow
        for dock in docks:
            dock.asked.connect(partial(self._prefer, dock))
            dock.topLevelChanged.connect(partial(self._redocked, dock))

    def share(self) -> None:
        spare = self._window.width() - self._least_width
        for dock in self._docks:
            is_wanted = dock in self._squeezed or not dock.isHidden()
            if is_wanted and dock.least_width > spare:
                self._squeezed.add(dock)
                dock.hide()
            elif is_wanted:
                spare -= dock.least_width
                if dock in self._squeezed:
                    self._squeezed.remove(dock)
                    dock.show()
        # Qt narrows the docks with the window, but would not widen them again.
        docked = [dock for dock in self._docks if dock.least_width and not dock.isHidden()]
        wanted = [max(dock.width(), dock.usual_width) for dock in docked]
        is_cramped = self._window.width() <= self._least_width + sum(wanted) + len(docked)
        if is_cramped or self._was_cramped or self._squeezed:
            self._window.resizeDocks(docked, wanted, Qt.Orientation.Horizontal)
        self._was_cramped = is_cramped or bool(self._squeezed)

    def release(self) -> None:
        """Shows what was hidden for lack of room, so that a saved layout is the user's own."""
        while self._squeezed:
            self._squeezed.pop().show()

    def _redocked(self, dock: SideDock, _floating: bool) -> None:
        if self._window.isVisible():
            self._prefer(dock)

    def _prefer(self, dock: SideDock) -> None:
        self._squeezed.discard(dock)
        if not dock.isHidden():
            self._docks.sort(key=lambda each: each is not dock)
            needed = self._least_width + dock.least_width
            self._window.resize(max(self._window.width(), needed), self._window.height())
        self.share()


class PanelDock(SideDock):
    def __init__(self, session: Session, actions: Actions) -> None:
        panel = KFlashPanel(session.themes)
        super().__init__("KFlash", "KFlash", panel, actions.panel, PANEL_WIDTH)
        self.panel, self._session = panel, session
        self.setFeatures(self.features() | QDockWidget.DockWidgetFeature.DockWidgetFloatable)
        self.setAllowedAreas(Qt.DockWidgetArea.RightDockWidgetArea)
        self._float = IconButton(session.themes, "float", _("Float the panel"), size=16)
        self._float.clicked.connect(self._toggle_floating)
        panel.add_header_button(self._float)
        self.topLevelChanged.connect(self._show_floating)

        session.bridge.posted.connect(panel.handle)
        session.watching.changed.connect(self._show_reply)
        session.watching.character_picked.connect(panel.show_character)
        session.library.download_started.connect(self._play_sample)
        session.preferences.changed.connect(self._show_settings)
        panel.kflash_toggled.connect(lambda on: session.preferences.update_speculation(enabled=on))
        panel.tint_toggled.connect(lambda on: session.preferences.update(tint_drafted=on))
        panel.motion_toggled.connect(lambda on: session.preferences.update(reduce_motion=on))
        panel.reset_requested.connect(session.model.reset_learning)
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
            self._float.set_icon("panel", _("Dock the panel"))
        else:
            self._float.set_icon("float", _("Float the panel"))

    def _show_reply(self) -> None:
        self.panel.show_reply(self._session.watching.recording)

    def _show_settings(self) -> None:
        self.panel.show_settings(self._session.preferences.current)

    def _play_sample(self) -> None:
        """While the first model downloads, the panel has only its recording to show."""
        if self._session.model.state == "none" and self._session.watching.recording is None:
            self.panel.play_sample()
