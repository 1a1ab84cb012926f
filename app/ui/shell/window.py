"""The main window: the chats, the conversation and the panel, side by side."""

from PySide6.QtCore import QByteArray, Qt, Signal
from PySide6.QtGui import QCloseEvent, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QMainWindow

from app.i18n import _
from app.ui.actions import Actions
from app.ui.background import delayed
from app.ui.shell import parts
from app.ui.shell.commands import Commands
from app.ui.shell.docks import PANEL_WIDTH, PanelDock, Room, SideDock
from app.ui.shell.library_link import LibraryLink
from app.ui.state.session import Session

FIRST_SIZE = 1400, 880


class MainWindow(QMainWindow):
    painted = Signal()  # once, at the first paint
    closed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._has_painted = False
        self.setWindowTitle("KFlash Chat")
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setAnimated(False)
        self.menu = actions = Actions(self)
        actions.fill(self.menuBar())
        self.sidebar = parts.sidebar(session, actions)
        usual_width = self.sidebar.sizeHint().width()
        self._chats_dock = SideDock("Chats", _("Chats"), self.sidebar, actions.sidebar, usual_width)
        self.addDockWidget(Qt.DockWidgetArea.LeftDockWidgetArea, self._chats_dock)
        self.page = parts.chat_page(session, actions)
        self.setCentralWidget(self.page)
        self.panel_dock = PanelDock(session, actions)
        self.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.panel_dock)
        self._connect(Commands(session, actions, self))
        self._room = Room(self, self.page, self._chats_dock, self.panel_dock)
        self._restore_layout()
        self.page.focus_composer()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._has_painted:
            self._has_painted = True
            self.painted.emit()
            delayed(self, 50, self._finish_opening).start()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._room.share()

    def closeEvent(self, event: QCloseEvent) -> None:
        geometry = self.saveGeometry()
        self._room.release()
        self._session.preferences.update(
            window_geometry=_as_text(geometry), window_layout=_as_text(self.saveState())
        )
        self.closed.emit()

    def _connect(self, commands: Commands) -> None:
        actions, page, sidebar = self.menu, self.page, self.sidebar
        actions.new_chat.triggered.connect(self._new_chat)
        actions.attach.triggered.connect(page.composer.choose_files)
        actions.write.triggered.connect(page.focus_composer)
        actions.switch_model.triggered.connect(page.header.picker.showMenu)
        actions.library.triggered.connect(LibraryLink(self._session, self, page.welcome).show)
        actions.search.triggered.connect(self._search)
        actions.rename.triggered.connect(self._rename)
        actions.previous_chat.triggered.connect(lambda: self._step(-1))
        actions.next_chat.triggered.connect(lambda: self._step(1))
        actions.close.triggered.connect(self._close_front_window)
        page.attachment_opened.connect(commands.show_attachment)
        sidebar.left.connect(page.focus_composer)
        sidebar.search.cleared.connect(page.unmark_hits)
        sidebar.export_requested.connect(commands.export)

    def _restore_layout(self) -> None:
        settings = self._session.preferences.current
        if not self.restoreGeometry(_as_bytes(settings.window_geometry)):
            room = self.screen().availableSize() * 0.94
            self.resize(min(FIRST_SIZE[0], room.width()), min(FIRST_SIZE[1], room.height()))
        if not self.restoreState(_as_bytes(settings.window_layout)):
            self.resizeDocks([self.panel_dock], [PANEL_WIDTH], Qt.Orientation.Horizontal)

    def _finish_opening(self) -> None:
        self.page.transcript.ensurePolished()  # built now, so that the first chat opens quickly
        if self.panel_dock.isFloating() and self.panel_dock.isVisible():
            self.panel_dock.hide()  # restored before this window existed, it would stay behind
            self.panel_dock.show()
            self.activateWindow()

    def _new_chat(self) -> None:
        self.sidebar.search.clear()
        self._session.conversation.open(None)
        self.page.focus_composer()

    def _step(self, direction: int) -> None:
        chat = self._session.conversation.chat
        self.sidebar.list.step(direction)
        if self._session.conversation.chat != chat and self.page.transcript.hasFocus():
            self.page.focus_composer()  # the message that held the focus is gone

    def _search(self) -> None:
        self._chats_dock.open()
        self.sidebar.search.setFocus()
        self.sidebar.search.selectAll()

    def _rename(self) -> None:
        self._chats_dock.open()
        self.sidebar.rename(self._session.conversation.chat)

    def _close_front_window(self) -> None:
        (QApplication.activeWindow() or self).close()


def _as_text(data: QByteArray) -> str:
    return bytes(data.toBase64().data()).decode()


def _as_bytes(text: str) -> QByteArray:
    return QByteArray.fromBase64(text.encode(errors="ignore"))
