"""Times the transcript: opening a long chat, scrolling it, and showing new tokens.

Run as `python -m benchmarks.transcript`. Every figure includes layout and painting, offscreen.
"""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QAbstractScrollArea, QApplication

from app.messages import Message, Text
from app.ui.background import Background
from app.ui.theme import Themes
from app.ui.transcript.entry import Entry
from app.ui.transcript.view import BATCH_MS, Transcript

MESSAGES, SCROLL_STEPS, SCROLL_PIXELS = 1000, 400, 84
REPLY_CHARACTERS, CODE_LINES = 50_000, 1000
TOKEN_CHARACTERS, TIMED_TOKENS = 4, 250

SENTENCE = "Step {n} keeps the **cache** warm, so the next `lookup` finds its key at once. "
FUNCTION = (
    'def step_{n}(items):\n    """Adds up."""\n    total = sum(items) + {n}\n    return total\n\n'
)
ANSWER = (
    f"## Part {{n}}\n\n{SENTENCE * 3}\n\n- {SENTENCE}\n- {SENTENCE}\n\n```python\n{FUNCTION}```\n\n"
    "| Name | Size |\n|---|--:|\n| small | {n} |\n| large | 2 |\n\n"
)
WORKING = (
    "With $x_{{{n}}} > 0$ we get:\n\n"
    "$$\n\\frac{{x^2 + {n}}}{{2}} = \\sqrt{{y}} \\text{{ metres}}\n$$\n\n"
)


def repeated(template: str, opening: str = "") -> str:
    text, numbers = opening, count()
    while len(text) < REPLY_CHARACTERS:
        text += template.format(n=next(numbers))
    return text


REPLIES = {
    "mixed Markdown": repeated(ANSWER),
    "one paragraph": repeated(SENTENCE),
    "one list": repeated(f"- {SENTENCE}\n"),
    "one table": repeated("| row {n} | some `words` in a cell | {n} |\n", "a | b | c\n-|-|-\n"),
    "maths": repeated(WORKING),
    "Arabic list": repeated("- الخطوة {n} تبقي **الذاكرة** جاهزة، فيجد `lookup` مفتاحه فوراً.\n"),
    "1,000 lines of code": "```python\n"
    + "".join(FUNCTION.format(n=n) for n in range(CODE_LINES // FUNCTION.count("\n"))),
}


def painted_ms(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return 1000 * (time.perf_counter() - start)


def time_long_chat(transcript: Transcript) -> None:
    entries = [
        Entry(
            n, Message.of("assistant", ANSWER.format(n=n)), model="Model", speed=40, ending="stop"
        )
        if n % 2
        else Entry(n, Message.of("user", SENTENCE.format(n=n)))
        for n in range(MESSAGES)
    ]
    for turn in ("the first chat of a launch", "a later one"):
        painted_ms(partial(transcript.set_entries, []))
        took = painted_ms(partial(transcript.set_entries, entries))
        print(f"Open {MESSAGES:,} messages, {turn}: {took:.0f} ms")
    area = transcript.findChild(QAbstractScrollArea)
    assert area is not None
    bar = area.verticalScrollBar()
    steps = sorted(
        painted_ms(lambda: bar.setValue(bar.value() - SCROLL_PIXELS)) for _ in range(SCROLL_STEPS)
    )
    print(
        f"Scroll up a wheel notch: median {statistics.median(steps):.1f} ms, "
        f"99th percentile {steps[len(steps) * 99 // 100]:.1f} ms, worst {steps[-1]:.1f} ms"
    )


def token_times(transcript: Transcript, text: str, start: int) -> Iterator[float]:
    def show(token: str) -> None:
        transcript.append(0, [Text(token)])
        transcript.flush()

    for at in range(start, start + TIMED_TOKENS * TOKEN_CHARACTERS, TOKEN_CHARACTERS):
        yield painted_ms(partial(show, text[at : at + TOKEN_CHARACTERS]))


def time_tokens(transcript: Transcript) -> None:
    print(f"\nMean ms to show a token. The app shows a batch at most every {BATCH_MS} ms.")
    print(f"{'':22}{'empty view':>12}{'full view':>12}{'at the end':>12}{'open it all':>13}")
    for name, text in REPLIES.items():
        # Painting grows until the text fills the view, which takes up to 3,000 characters.
        means, opening = [], 0.0
        for start in (0, 3000, len(text) - TIMED_TOKENS * TOKEN_CHARACTERS):
            painted_ms(partial(transcript.set_entries, []))
            entry = Entry(0, Message.of("assistant", text[:start]), streaming=True)
            opening = painted_ms(partial(transcript.set_entries, [entry]))
            means.append(statistics.mean(token_times(transcript, text, start)))
        print(f"{name:22}" + "".join(f"{mean:12.2f}" for mean in means) + f"{opening:13.0f}")


def main() -> None:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    application = QApplication([])
    transcript = Transcript(Themes("light"), Background())
    transcript.resize(860, 720)
    transcript.show()
    application.processEvents()
    time_long_chat(transcript)
    time_tokens(transcript)


if __name__ == "__main__":
    main()
