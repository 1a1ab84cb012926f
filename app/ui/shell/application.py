"""Opens the window, unless one is open already."""

import gc
import os
import sys
from collections.abc import Callable

from PySide6.QtCore import QEvent, QLoggingCategory
from PySide6.QtWidgets import QApplication

from app import __version__, paths
from app.errors import UserError
from app.invocation import command_line
from app.ui import icons
from app.ui.shell.single_instance import SingleInstance

# With Python's default of 5 ms, a busy window would hold up each round and skew its measured cost.
SWITCH_INTERVAL = 0.0005
DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


class Application(QApplication):
    """Lets `may_quit` refuse a Quit from the system, such as the Dock's.

    An event filter would do too, but it would send every event of every widget through Python.
    """

    def __init__(self) -> None:
        self.may_quit: Callable[[], bool] = lambda: True
        super().__init__(sys.argv[:1])
        self.setQuitOnLastWindowClosed(False)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Quit and not self.may_quit():
            event.ignore()
            return True
        return super().event(event)


def run(model: str | None, drafter: str | None) -> int:
    application = _application()
    instance = SingleInstance(paths.data_dir())
    if instance.claim(model):
        gc.disable()  # until the first paint: what is made before it lives as long as the app
        from app.ui.shell.lifetime import live  # a second launch is spared these imports

        sys.setswitchinterval(SWITCH_INTERVAL)
        live(application, instance, model, drafter)
    return 0


def _application() -> Application:
    if sys.platform == "linux" and not any(map(os.environ.get, DISPLAY_VARIABLES)):
        raise UserError(
            "There is no display to open the window on. Start it from a desktop, "
            f"or chat in the terminal with: {command_line('ask', 'Hello')}"
        )
    # Text in a script that no font covers would print a line for every installed font.
    QLoggingCategory.setFilterRules("qt.text.font.db=false")
    application = Application()
    application.setApplicationName("KFlash Chat")
    application.setApplicationVersion(__version__)
    application.setDesktopFileName("kflash-chat")
    application.setWindowIcon(icons.app_icon())
    return application
