"""What the panel costs: stalls and memory under a flood of rounds, and real decoding speed."""

import argparse
import gc
import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import geometric_mean, median
from time import perf_counter, thread_time

import psutil
from PySide6.QtCore import Qt, QTimer

from app.bench.prompts import shipped_prompts
from app.chats.recording import Recording
from app.engine.events import Event, Started
from app.engine.jobs import Task
from app.engine.options import Sampling
from app.ui.panel.panel import REFRESH_MS, KFlashPanel
from app.ui.theme import Themes
from benchmarks.real_window import MODEL, Driver, application, pause, real_window
from benchmarks.synthetic_rounds import synthetic_rounds

ROUNDS_A_SECOND = 300
WARM_UP_SECONDS = 3


def flood(seconds: int, hidden: bool) -> None:
    """Rounds of 32 nodes and 32 options, all in one reply."""
    application()
    panel, recording = KFlashPanel(Themes("light")), Recording()
    panel.resize(420, 750)
    panel.setVisible(not hidden)
    panel.show_reply(recording)
    rounds = itertools.cycle(synthetic_rounds(499))
    gc.freeze()  # as the app does after its first paint
    began = perf_counter()

    def feed() -> None:
        while len(recording) < (perf_counter() - began) * ROUNDS_A_SECOND:
            round_ = next(rounds)
            recording.feed(round_)
            panel.handle(round_)

    timer = QTimer(interval=3, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(feed)
    timer.start()
    with watching_for_stalls() as stalls:
        pause(1000 * WARM_UP_SECONDS)
    print(f"Longest stall while the plots were imported and built: {max(stalls):.0f} ms")
    busy, memory = thread_time(), []
    with watching_for_stalls() as stalls:
        for _ in range(5):
            pause(200 * seconds)
            memory.append(psutil.Process().memory_info().rss / 2**20)
    timer.stop()
    print(f"{len(recording):,} rounds, stored in {len(recording.pack()) / 1024:.0f} KB")
    print(f"Longest stall: {max(stalls):.1f} ms")
    print(f"UI thread busy: {(thread_time() - busy) / seconds:.1%}")
    print("Memory after each fifth, MB:", *(f"{megabytes:.1f}" for megabytes in memory))
    if not hidden:
        print(f"One repaint: {median(repaint_ms(panel, place) for place in range(1, 100)):.1f} ms")


def repaint_ms(panel: KFlashPanel, from_end: int) -> float:
    began = perf_counter()
    panel.player.seek(len(panel.player.recording) - from_end)
    panel.refresh()
    application().processEvents()
    return 1000 * (perf_counter() - began)


def decoding(model: str, tokens: int, count: int) -> None:
    """The window, with its panel open, against `ask`, taking turns. Both start each reply cold."""
    ratios, stalls = [], {"sending": 0.0, "writing": 0.0}
    with real_window(model, (1400, 880)) as driver:
        driver.session.preferences.update(sampling=Sampling())
        driver.chat("Describe how a bicycle pump works.", tokens)
        for name, text in shipped_prompts()[::2][:count]:
            driver.session.bridge.worker.submit(Task(lambda scheduler, _: scheduler.forget_text()))
            alone = ask(model, text, tokens)
            shown = driver.chat(text, tokens).stats.decode_tok_s
            ratios.append(shown / alone)
            print(f"{name}: ask {alone:.1f} tok/s, window {shown:.1f} tok/s", flush=True)
        for name, text in shipped_prompts()[::2][:count]:  # apart, since watching takes time too
            sending, writing = reply_stalls(driver, text, tokens)
            stalls = {
                "sending": max(stalls["sending"], sending),
                "writing": max(stalls["writing"], writing),
            }
            print(f"{name}: stalls of {sending:.0f} ms and {writing:.0f} ms", flush=True)
    print(f"The window keeps {geometric_mean(ratios):.1%} of the speed of ask")
    print("Longest stall: {sending:.0f} ms while sending, {writing:.0f} ms after".format(**stalls))


def reply_stalls(driver: Driver, text: str, tokens: int) -> tuple[float, float]:
    """The longest while a new chat opens and its message is sent, and from then to the summary."""
    started = []
    with watching_for_stalls() as stalls:

        def hear(event: Event) -> None:
            if isinstance(event, Started):
                started.append(len(stalls) + 1)  # the gap now under way holds the sending

        driver.session.bridge.posted.connect(hear)
        driver.chat(text, tokens)
        pause(2 * REFRESH_MS)
        driver.session.bridge.posted.disconnect(hear)
    return max(stalls[: started[0]]), max(stalls[started[0] :])


@contextmanager
def watching_for_stalls() -> Iterator[list[float]]:
    """The milliseconds between the ticks of a fast timer."""
    gaps, last = [], perf_counter()

    def tick() -> None:
        nonlocal last
        gaps.append(1000 * (perf_counter() - last))
        last = perf_counter()

    timer = QTimer(interval=3, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(tick)
    timer.start()
    yield gaps
    timer.stop()


def ask(model: str, text: str, tokens: int) -> float:
    command = [sys.executable, "-c", "from app.cli.main import main; main()", "ask", text]
    flags = ["--json", "--model", model, "--max-tokens", str(tokens)]
    result = subprocess.run([*command, *flags], capture_output=True, check=True)
    return float(json.loads(result.stdout)["decode_tok_s"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["flood", "decoding"])
    parser.add_argument("--seconds", type=int, default=30, help="of the flood")
    parser.add_argument("--hidden", action="store_true", help="flood a hidden panel")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--max-tokens", type=int, default=96)
    parser.add_argument("--prompts", type=int, default=6, help="how many to decode")
    arguments = parser.parse_args()
    if arguments.what == "flood":
        flood(arguments.seconds, arguments.hidden)
    else:
        decoding(arguments.model, arguments.max_tokens, arguments.prompts)


if __name__ == "__main__":
    main()
