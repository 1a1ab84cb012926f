"""The real app in a process of its own, used by a scenario that runs inside it.

A scenario is a module-level function of a `User` and JSON arguments. What it passes to `tell`
reaches whoever started the process, and when it returns the window is closed.
"""

import json
import os
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from importlib import import_module
from tempfile import TemporaryFile

from PySide6.QtCore import QEvent, QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from app.cli.main import main
from app.ui.shell.window import MainWindow
from app.ui.state.session import Session
from tests.chats.processes import ROOT
from tests.ui.window.user import PATIENCE_MS, User

OFFSCREEN_CHATTER = "This plugin does not support"


class AppProcess:
    def __init__(self, process, errors):
        self.process, self._errors = process, errors

    def __iter__(self):
        """What the scenario tells, until the process ends. A kill may cut the last line."""
        return (json.loads(line) for line in self.process.stdout if line.endswith("\n"))

    def hear(self):
        for told in self:
            return told
        raise AssertionError(f"The app ended early:\n{self.errors()}")

    def errors(self):
        self._errors.seek(0)
        return "".join(line for line in self._errors if OFFSCREEN_CHATTER not in line)

    def ended(self, status=0):
        """Waits for a silent end with this status, and returns what was still to be heard."""
        told = list(self)
        outcome = self.process.wait(), self.errors()
        assert outcome == (status, ""), "status {}\n{}".format(*outcome)
        return told


@contextmanager
def running(scenario, *arguments, through=()):
    """`through` is a command that starts the app, such as one that takes away privileges."""
    call = json.dumps([scenario.__module__, scenario.__name__, arguments])
    command = [*through, sys.executable, "-X", "faulthandler", "-m", __name__, call]
    with (
        TemporaryFile("a+") as errors,
        subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=errors, text=True) as it,
    ):
        try:
            yield AppProcess(it, errors)
        finally:
            it.kill()


def play(scenario, *arguments, status=0, through=()):
    with running(scenario, *arguments, through=through) as app:
        return app.ended(status)


def tell(value):
    print(json.dumps(value), flush=True)


class AppUser(User):
    """Uses the window that the app opened by itself."""

    def __init__(self, session):
        self.session = session
        (self.window,) = (w for w in QApplication.topLevelWidgets() if isinstance(w, MainWindow))
        self.activate(self.window)

    def until(self, condition):
        deadline, loop = time.monotonic() + PATIENCE_MS / 1000, QEventLoop()
        while not (result := condition()):
            assert time.monotonic() < deadline, f"gave up; the window says:\n{self.text()}"
            QTimer.singleShot(10, loop.quit)
            loop.exec()
            # Qt leaves these to the main loop, which does not turn while a scenario runs.
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        return result


def _open_app_and_play(module, name, arguments):
    scenario, start = getattr(import_module(module), name), Session.start

    def start_and_play(session, *choices):
        start(session, *choices)
        try:
            user = AppUser(session)
            scenario(user, *arguments)
        except Exception:  # noqa: BLE001 - the app would show it in a banner and stay open
            traceback.print_exc()
            os._exit(1)
        user.choose("Quit")
        if user.all("Quit"):  # it asks first while a reply is being written
            user.click("Quit")

    Session.start = start_and_play
    main()


if __name__ == "__main__":
    _open_app_and_play(*json.loads(sys.argv.pop()))
