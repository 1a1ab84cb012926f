"""Starts the window, and ends it cleanly."""

import asyncio
import os
import signal
import sys
from functools import partial
from types import TracebackType

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication
from qasync import QEventLoop

from app import __version__, paths
from app.engine.worker import Worker
from app.errors import UserError
from app.ui import icons
from app.ui.background import unexpected
from app.ui.control.session import Session
from app.ui.controls import bring_forward
from app.ui.single_instance import SingleInstance
from app.ui.window import MainWindow

# With Python's default of 5 ms, a busy window would hold up each round and skew its measured cost.
SWITCH_INTERVAL = 0.0005
DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def run(model: str | None, drafter: str | None) -> int:
    application = _application()
    instance = SingleInstance(paths.data_dir())
    if not instance.claim(model):
        return 0
    sys.setswitchinterval(SWITCH_INTERVAL)
    with QEventLoop(application) as loop:
        asyncio.set_event_loop(loop)
        session = Session(Worker())
        window = MainWindow(session)
        start = partial(session.start, model, drafter)
        window.painted.connect(start, Qt.ConnectionType.QueuedConnection)
        window.closed.connect(loop.stop)
        instance.relaunched.connect(partial(_wake, window, session))
        # Not after the loop: when a Mac quits the app from the Dock, the loop may never return.
        shut_down = partial(_shut_down, session, instance)
        application.aboutToQuit.connect(shut_down, Qt.ConnectionType.SingleShotConnection)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, window.close)
        sys.excepthook = partial(_show_bug, session)
        window.show()
        loop.run_forever()
        loop.run_until_complete(session.api.close())
    return 0


def _application() -> QApplication:
    if sys.platform == "linux" and not any(map(os.environ.get, DISPLAY_VARIABLES)):
        raise UserError(
            "There is no display to open the window on. Start it from a desktop, "
            'or chat in the terminal with: kflash-chat ask "your question"'
        )
    application = QApplication(sys.argv[:1])
    application.setApplicationName("KFlash Chat")
    application.setApplicationVersion(__version__)
    application.setDesktopFileName("kflash-chat")
    application.setWindowIcon(icons.app_icon())
    return application


def _shut_down(session: Session, instance: SingleInstance) -> None:
    sys.excepthook = sys.__excepthook__
    instance.stop_listening()
    for window in QApplication.topLevelWidgets():
        window.hide()
    session.close()
    instance.release()


def _wake(window: MainWindow, session: Session, model: str) -> None:
    bring_forward(window)
    if model:
        session.model.load(model)


def _show_bug(
    session: Session, _type: type[BaseException], error: BaseException, _trace: TracebackType | None
) -> None:
    session.notices.fail(error if isinstance(error, UserError) else unexpected(error))
