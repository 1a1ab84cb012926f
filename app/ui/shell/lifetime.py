"""The event loop, from the first paint to a clean exit."""

import asyncio
import gc
import sys
from functools import partial
from types import TracebackType

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication
from qasync import QEventLoop

from app import interrupts
from app.engine.worker import Worker
from app.errors import UserError
from app.ui.background import unexpected
from app.ui.controls import bring_forward
from app.ui.shell import language
from app.ui.shell.application import Application
from app.ui.shell.desktop import Desktop
from app.ui.shell.single_instance import SingleInstance
from app.ui.shell.window import MainWindow
from app.ui.state.session import Session

SAVING_S = 20.0  # after a signal, for the engine to stop and for everything to be saved


def live(
    application: Application, instance: SingleInstance, model: str | None, drafter: str | None
) -> None:
    with QEventLoop(application) as loop:
        asyncio.set_event_loop(loop)
        language.install(application)
        session = Session(Worker())
        window = MainWindow(session)
        start = partial(_start, session, model, drafter)
        window.painted.connect(start, Qt.ConnectionType.QueuedConnection)
        desktop = Desktop(window, session.bridge, session.library.downloads)
        desktop.ended.connect(loop.stop)
        application.may_quit = desktop.may_quit
        instance.relaunched.connect(partial(_wake, window, session))
        # Not after the loop: when a Mac quits the app from the Dock, the loop may never return.
        shut_down = partial(_shut_down, session, instance)
        application.aboutToQuit.connect(shut_down, Qt.ConnectionType.SingleShotConnection)
        interrupts.call_on_signal(partial(loop.call_soon_threadsafe, desktop.quit_now), SAVING_S)
        sys.excepthook = partial(_show_bug, session)
        window.show()
        loop.run_forever()
        loop.run_until_complete(session.api.close())


def _start(session: Session, model: str | None, drafter: str | None) -> None:
    gc.freeze()  # later collections skip the window; no model exists yet to be kept for ever
    gc.enable()
    session.start(model, drafter)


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
