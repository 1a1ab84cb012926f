"""Closing and quitting, as each desktop does them.

On Linux, closing the window quits. On a Mac the app stays in the Dock, with its replies, downloads
and API, until it is told to quit. On both, quitting asks first if it would stop some work.
"""

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtWidgets import QApplication, QMessageBox

from app.engine.events import Event, FinalEvent, Started
from app.i18n import _
from app.ui import actions
from app.ui.bridge import Bridge
from app.ui.controls import bring_forward
from app.ui.models.downloads import Downloads
from app.ui.shell.window import MainWindow


class Desktop(QObject):
    ended = Signal()  # the window is closed, and the event loop should stop

    def __init__(self, window: MainWindow, bridge: Bridge, downloads: Downloads) -> None:
        super().__init__(window)
        self._window, self._downloads = window, downloads
        self._replies: set[int] = set()  # the jobs of the window and of the API alike
        self._question: QMessageBox | None = None
        self._leaving = False
        bridge.posted.connect(self._follow_replies)
        window.menu.quit.triggered.connect(self._quit)
        if actions.ON_MAC:
            self._behave_as_on_a_mac()
        else:
            window.installEventFilter(self)
            window.closed.connect(self.ended)

    def may_quit(self) -> bool:
        """If not, the user is being asked, and the app quits if they agree."""
        warning = self._what_would_stop()
        if self._leaving or not warning:
            return True
        bring_forward(self._window)
        self._question = self._question or self._make_question()
        self._question.setText("\n\n".join([_("Quit KFlash Chat?"), warning]))
        self._question.open()
        return False

    def quit_now(self) -> None:
        self._leaving = True
        self._window.close()
        self.ended.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Close and not self.may_quit():
            event.ignore()
            return True
        return False

    def _quit(self) -> None:
        if self.may_quit():
            self.quit_now()

    def _follow_replies(self, event: Event) -> None:
        if isinstance(event, Started):
            self._replies.add(event.job)
        elif isinstance(event, FinalEvent):
            self._replies.discard(event.job)

    def _what_would_stop(self) -> str:
        reply = _("A reply is being written. Quitting stops it, and keeps what it has so far.")
        download = _("A model is being downloaded. Quitting stops that, and you can resume later.")
        running = {reply: bool(self._replies), download: self._downloads.any_running}
        return "\n\n".join(filter(running.get, running))

    def _make_question(self) -> QMessageBox:
        box = QMessageBox(self._window)
        box.setWindowTitle(_("Quit"))
        box.addButton(_("Quit"), QMessageBox.ButtonRole.AcceptRole).clicked.connect(self.quit_now)
        box.setDefaultButton(box.addButton(_("Cancel"), QMessageBox.ButtonRole.RejectRole))
        return box

    def _behave_as_on_a_mac(self) -> None:
        menu = self._window.menu
        menu.minimize.triggered.connect(self._minimize)
        menu.maximize.triggered.connect(self._zoom)
        for action in menu.show_window, menu.new_chat, menu.write, menu.search:
            action.triggered.connect(self._show_window)
        # Qt reports a click on the Dock's icon as the app becoming active, even if it already is.
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.applicationStateChanged.connect(self._reopen)

    def _minimize(self) -> None:
        (QApplication.activeWindow() or self._window).showMinimized()

    def _zoom(self) -> None:
        if window := QApplication.activeWindow():
            window.setWindowState(window.windowState() ^ Qt.WindowState.WindowMaximized)

    def _show_window(self) -> None:
        bring_forward(self._window)

    def _reopen(self, state: Qt.ApplicationState) -> None:
        active = state == Qt.ApplicationState.ApplicationActive
        if active and not (self._leaving or self._window.isVisible()):
            self._show_window()
