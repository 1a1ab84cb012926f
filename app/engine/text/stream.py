"""A reply's bytes as text: never half a character, never the start of a stop string."""

import codecs
from collections.abc import Sequence


class TextStream:
    def __init__(self, stop: Sequence[str] = (), trim_first_space: bool = False) -> None:
        self.stopped = False
        self._stop = [text for text in stop if text]
        self._trim_first_space = trim_first_space
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""

    def add(self, data: bytes) -> str:
        """The text that can be shown now."""
        text = self._held + self._decoder.decode(data)
        if self._trim_first_space and text:
            text, self._trim_first_space = text.removeprefix(" "), False
        if hits := [at for stop in self._stop if (at := text.find(stop)) >= 0]:
            self.stopped, self._held = True, ""
            return text[: min(hits)]
        safe = min((_start_of_partial(text, stop) for stop in self._stop), default=len(text))
        self._held = text[safe:]
        return text[:safe]

    def finish(self) -> str:
        """What was held back. The bytes of an unfinished character are dropped."""
        held, self._held = self._held, ""
        return held


def _start_of_partial(text: str, stop: str) -> int:
    starts = range(max(0, len(text) - len(stop) + 1), len(text))
    return next((start for start in starts if stop.startswith(text[start:])), len(text))
