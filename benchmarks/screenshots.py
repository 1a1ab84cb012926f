"""Makes the pictures of the docs, and the shipped recording, from real replies.

Needs ImageMagick's `convert`, and on Linux the Inter font, without which the text is DejaVu.
Run it on an idle machine: the pictures show measured speeds.
"""

import argparse
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QPoint, QRect, QTimer
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QWidget

from app import paths
from app.chats.recording import Recording
from app.chats.records import Draft
from app.engine.events import Round
from app.engine.jobs import Task
from app.engine.options import Sampling
from app.ui.panel.compare import CompareDialog
from app.ui.panel.panel import REFRESH_MS, SAMPLE
from app.ui.panel.player import Step
from benchmarks.real_window import MODEL, Driver, pause, real_window, wait_until

SIZE = 1320, 880
SHARPNESS = 2
FRAME_MS = REFRESH_MS // 2

EARLIER = "Why is the sky blue? Answer in a short paragraph."
ANIMATED = "Write a Python function that checks whether a number is prime, and explain it briefly."
PICTURED = """Add type hints and a docstring to this function.

```python
def count_words(lines):
    counts = {}
    for line in lines:
        for word in line.lower().split():
            counts[word] = counts.get(word, 0) + 1
    return counts
```"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--out", type=Path, default=paths.asset("screenshots"))
    parser.add_argument("--sample", action="store_true", help=f"also replace assets/{SAMPLE}")
    parser.add_argument("--only", choices=["animation", "stills", "comparison"])
    arguments = parser.parse_args()
    os.environ["QT_SCALE_FACTOR"] = str(SHARPNESS)
    out = arguments.out
    out.mkdir(parents=True, exist_ok=True)
    with real_window(arguments.model, SIZE) as driver:
        driver.session.preferences.update(theme="light", sampling=Sampling())
        driver.chat(EARLIER)
        if arguments.only in (None, "animation"):
            animate(driver, out / "reply.gif")
        if arguments.only in (None, "stills"):
            # Guesses from the earlier chats would be drawn without their words.
            driver.session.bridge.worker.submit(Task(lambda scheduler, _: scheduler.forget_text()))
            driver.chat(PICTURED)
            recording = driver.window.panel_dock.panel.player.recording
            if arguments.sample:
                paths.asset(SAMPLE).write_bytes(recording.pack())
            picture_panel(driver, out)
        if arguments.only in (None, "comparison"):
            picture_comparison(driver, out / "compare.png")


def animate(driver: Driver, path: Path) -> None:
    """In real time. Taking the frames slows the reply a little."""
    frames: list[QPixmap] = []
    window = driver.window
    area = QRect(window.page.geometry().topLeft(), window.rect().bottomRight())
    camera = QTimer(interval=FRAME_MS)
    camera.timeout.connect(lambda: frames.append(frame(window, area)))
    camera.start()
    driver.chat(ANIMATED, most_tokens=250)
    pause(2 * REFRESH_MS)
    camera.stop()
    with TemporaryDirectory() as folder:
        files = [f"{folder}/{number:04}.bmp" for number in range(len(frames))]
        for picture, file in zip(frames, files, strict=True):
            picture.save(file)
        palette = f"{folder}/palette.gif"
        convert(*files[len(files) // 2 :: 8], "-append", "+dither", "-colors", "127", palette)
        timed = "-delay", str(FRAME_MS // 10), *files[:-1], "-delay", "500", files[-1]
        convert(*timed, "+dither", "-remap", palette, "-layers", "Optimize", str(path))


def frame(widget: QWidget, area: QRect) -> QPixmap:
    """At one pixel a point, to keep the animation small."""
    picture = QPixmap(area.size())
    widget.render(picture, QPoint(), area)
    return picture


def picture_panel(driver: Driver, out: Path) -> None:
    panel = driver.window.panel_dock.panel
    view, place = panel.view, most_telling(panel.player.recording)
    save(panel, out / "panel-summary.png")
    with TemporaryDirectory() as folder:
        steps = [Path(folder, f"{step}.png") for step in Step]
        for step, file in zip(Step, steps, strict=True):
            panel.player.seek(place, step)
            pause(REFRESH_MS)
            save(panel, file, around(panel, view.round, view.round))
        convert(*map(str, steps), "+append", "-strip", str(out / "panel-steps.png"))
    for theme in "dark", "light":
        driver.session.preferences.update(theme=theme)
        save(driver.window, out / f"window-{theme}.png")
    save(panel, out / "panel.png")
    for tab, name in enumerate(("budget", "calibration")):
        view.tabs.setCurrentIndex(tab)
        save(panel, out / f"panel-{name}.png", around(panel, view.tabs, view.budget))
    view.tabs.setCurrentIndex(0)


def around(panel: QWidget, first: QWidget, last: QWidget) -> QRect:
    """The panel's whole width, from one of its parts down to another."""
    top, bottom = first.mapTo(panel, QPoint()).y(), last.mapTo(panel, last.rect().bottomLeft()).y()
    return QRect(0, top - 3, panel.width(), bottom - top + 9)


def picture_comparison(driver: Driver, path: Path) -> None:
    driver.session.conversation.open(None)
    driver.session.conversation.set_draft(Draft(PICTURED))
    driver.window.menu.compare.trigger()
    dialog = driver.window.findChildren(CompareDialog)[-1]
    wait_until(lambda: not (dialog.running or dialog.racing))
    save(dialog, path)
    dialog.close()


def most_telling(recording: Recording) -> int:
    """A round that shows every state of a node, in a tree of words that is small enough to read."""

    def merit(round_: Round) -> tuple[int, bool, bool, int]:
        accepted = len(round_.path) - 1
        counts = accepted, round_.rows - 1 - accepted, len(round_.nodes) - round_.rows
        shallow = max(node.depth for node in round_.nodes) <= 6 and accepted <= 3
        in_words = all(round_.nodes[row].label.strip().isalpha() for row in round_.path[1:])
        return sum(map(bool, counts)), shallow, in_words, sum(min(count, 3) for count in counts)

    return max(range(len(recording) - 1), key=lambda place: (merit(recording[place]), place))


def save(widget: QWidget, path: Path, area: QRect | None = None) -> None:
    pause(2 * REFRESH_MS)
    widget.grab(area or widget.rect()).save(str(path), quality=90)
    convert(str(path), "+dither", "-colors", "255", "-strip", f"PNG8:{path}")


def convert(*arguments: str) -> None:
    subprocess.run(["convert", *arguments], check=True)


if __name__ == "__main__":
    main()
