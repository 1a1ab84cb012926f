"""The real window with a real model, in a scratch home, for scripts to drive."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from app import paths
from app.chats.records import Draft
from app.engine.events import Event, Failed, Finished, Round
from app.engine.worker import Worker
from app.ui.shell.application import SWITCH_INTERVAL
from app.ui.shell.window import MainWindow
from app.ui.state.session import Session

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def application() -> QApplication:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    sys.setswitchinterval(SWITCH_INTERVAL)
    found = QApplication.instance()
    return found if isinstance(found, QApplication) else QApplication([])


def pause(ms: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(ms, loop.quit)
    loop.exec()


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        pause(100)


@dataclass
class Driver:
    session: Session
    window: MainWindow

    def chat(self, text: str, most_tokens: int = 400) -> Finished:
        """Sends a message in a new chat and waits for its reply, stopping one that runs on."""
        worker, conversation = self.session.bridge.worker, self.session.conversation
        endings: list[Finished | Failed] = []
        written = 0

        def listen(event: Event) -> None:
            nonlocal written
            if isinstance(event, Finished | Failed):
                endings.append(event)
            elif (
                isinstance(event, Round) and (written := written + len(event.tokens)) >= most_tokens
            ):
                worker.cancel(event.job)

        self.session.bridge.posted.connect(listen)
        conversation.open(None)
        conversation.set_draft(Draft(text))
        conversation.send()
        wait_until(lambda: endings)
        self.session.bridge.posted.disconnect(listen)
        if isinstance(endings[0], Failed):
            raise SystemExit(endings[0].message)
        return endings[0]


@contextmanager
def scratch_home() -> Iterator[Path]:
    """Only the cache of quantized copies is shared with the user's own home."""
    cache = paths.cache_dir()
    cache.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as home:
        (Path(home) / "cache").symlink_to(cache)
        os.environ["KFLASH_CHAT_HOME"] = home
        yield Path(home)


@contextmanager
def real_window(model: str, size: tuple[int, int]) -> Iterator[Driver]:
    application()
    with scratch_home():
        session = Session(Worker())
        try:
            window = MainWindow(session)
            window.resize(*size)
            window.show()
            problems: list[str] = []
            session.model.settled.connect(problems.append)
            gc.freeze()  # as the app does after its first paint
            session.start(model)
            wait_until(lambda: problems)
            if session.model.state != "ready":
                raise SystemExit(problems[0] or f"{model} did not load.")
            yield Driver(session, window)
        finally:
            session.close()
