"""The time from launch to the first paint, and the window's stalls under a flood of rounds."""

import argparse
import itertools
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from PySide6.QtCore import Qt, QTimer

from app.chats.records import Draft
from app.engine import events, jobs
from app.engine.worker import Worker
from app.ui.shell.window import MainWindow
from app.ui.state.session import Session
from benchmarks.real_window import MODEL, application, pause, wait_until
from benchmarks.store import CHATS, fill
from benchmarks.synthetic_rounds import synthetic_rounds

ROUNDS_A_SECOND = 300

# The real entry point. The session starts once the window has painted, so that is the finish line.
LAUNCH = """
import os, sys
from app.cli.main import main
from app.ui.state.session import Session

def painted(*_):
    print(*sorted({"mlx", "transformers"} & sys.modules.keys()), flush=True)
    os._exit(0)

Session.start = painted
main()
"""


def launch_seconds(home: Path) -> float:
    environment = {"QT_QPA_PLATFORM": "offscreen", **os.environ, "KFLASH_CHAT_HOME": str(home)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed app has its bytecode
    began = time.perf_counter()
    command = [sys.executable, "-c", LAUNCH]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    if result.stdout.strip():
        raise SystemExit(f"Imported before the first paint: {result.stdout}")
    return time.perf_counter() - began


def launch(folder: Path | None, repeats: int) -> None:
    with TemporaryDirectory() as empty, TemporaryDirectory() as scratch:
        full = folder or Path(scratch)
        fill(full, CHATS)
        homes = {"No chats": Path(empty), f"{CHATS:,} chats": full}
        launch_seconds(Path(empty))  # writes the bytecode
        runs = [[launch_seconds(home) for home in homes.values()] for _ in range(repeats)]
    for name, seconds in zip(homes, zip(*runs, strict=True), strict=True):
        spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"{name}: first paint after {median(seconds):.2f} s ({spread})")


class FloodingWorker(Worker):
    """Loads nothing, and answers with synthetic rounds from a thread of its own."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs = itertools.count(1)
        self._stopped = threading.Event()
        self.rounds = 0

    def subscribe(self, listener: Callable[[events.Event], None]) -> None:
        self._listener = listener

    def submit(self, job: jobs.Job, listener: object = None) -> int:
        job_id = next(self._jobs)
        if isinstance(job, jobs.Load):
            info = events.ModelInfo("flood", "", "", 10**6, "", "lookup", None, False, ())
            self._listener(events.Loaded(job_id, info))
        elif isinstance(job, jobs.Generate):
            threading.Thread(target=self._flood, args=[job_id]).start()
        return job_id

    def cancel(self, job: int) -> None:
        self._stopped.set()

    def _flood(self, job: int) -> None:
        rounds, began = itertools.cycle(synthetic_rounds(499)), time.perf_counter()
        while not self._stopped.wait(began + self.rounds / ROUNDS_A_SECOND - time.perf_counter()):
            self.rounds += 1
            text = "some words " if self.rounds % 40 else "and the end.\n\n"
            self._listener(replace(next(rounds), job=job, index=self.rounds, text=text))


def flood(model: str, seconds: int) -> None:
    """Through the bridge into the store, the transcript and the panel."""
    application()
    with TemporaryDirectory() as home:
        os.environ["KFLASH_CHAT_HOME"] = home
        worker = FloodingWorker()
        session = Session(worker)
        window = MainWindow(session)
        window.resize(1400, 880)
        window.show()
        session.start(model)
        session.conversation.set_draft(Draft("Go on."))
        session.conversation.send()
        wait_until(lambda: worker.rounds > 3 * ROUNDS_A_SECOND or not session.conversation.live)
        ticks, memory = [], []
        timer = QTimer(interval=3, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
        timer.start()
        for _ in range(5):
            pause(200 * seconds)
            memory.append(psutil.Process().memory_info().rss / 2**20)
        timer.stop()
        session.close()
    longest = max(later - earlier for earlier, later in itertools.pairwise(ticks))
    print(f"{worker.rounds:,} rounds; longest stall {1000 * longest:.0f} ms")
    print("Memory after each fifth, MB:", *(f"{megabytes:.1f}" for megabytes in memory))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["launch", "flood"])
    parser.add_argument("--folder", type=Path, help="keeps the large store between runs")
    parser.add_argument("--repeats", type=int, default=7, help="of each launch")
    parser.add_argument("--seconds", type=int, default=20, help="of the flood")
    parser.add_argument("--model", default=MODEL, help="any on disk; it is not loaded")
    arguments = parser.parse_args()
    if arguments.what == "launch":
        launch(arguments.folder, arguments.repeats)
    else:
        flood(arguments.model, arguments.seconds)


if __name__ == "__main__":
    main()
