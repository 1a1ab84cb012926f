"""Opens the window, unless one is open already."""

import gc
import os
import sys

from PySide6.QtCore import QLoggingCategory
from PySide6.QtWidgets import QApplication

from app import __version__, paths
from app.errors import UserError
from app.invocation import command_line
from app.ui import icons
from app.ui.single_instance import SingleInstance

# With Python's default of 5 ms, a busy window would hold up each round and skew its measured cost.
SWITCH_INTERVAL = 0.0005
DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def run(model: str | None, drafter: str | None) -> int:
    application = _application()
    instance = SingleInstance(paths.data_dir())
    if instance.claim(model):
        gc.disable()  # until the first paint: what is made before it lives as long as the app
        from app.ui.lifetime import live  # a second launch is spared these imports

        sys.setswitchinterval(SWITCH_INTERVAL)
        live(application, instance, model, drafter)
    return 0


def _application() -> QApplication:
    if sys.platform == "linux" and not any(map(os.environ.get, DISPLAY_VARIABLES)):
        raise UserError(
            "There is no display to open the window on. Start it from a desktop, "
            f"or chat in the terminal with: {command_line('ask', 'Hello')}"
        )
    # Text in a script that no font covers would print a line for every installed font.
    QLoggingCategory.setFilterRules("qt.text.font.db=false")
    application = QApplication(sys.argv[:1])
    application.setApplicationName("KFlash Chat")
    application.setApplicationVersion(__version__)
    application.setDesktopFileName("kflash-chat")
    application.setWindowIcon(icons.app_icon())
    return application
