"""Progress and notices on stderr, so that stdout holds only the result."""

import sys


class Status:
    """On a terminal one line is redrawn; in a pipe each stage is named once."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self._stage = ""

    def progress(self, stage: str, fraction: float | None = None) -> None:
        if sys.stderr.isatty():
            done = "…" if fraction is None else f" {fraction:.0%}"
            print(f"\r\x1b[K{stage}{done}", end="", file=sys.stderr, flush=True)
        elif stage != self._stage:
            print(stage, file=sys.stderr, flush=True)
        self._stage = stage

    def passing(self, stage: str, fraction: float | None = None) -> None:
        """Progress that is not worth a line in a pipe."""
        if sys.stderr.isatty():
            self.progress(stage, fraction)

    def notice(self, text: str) -> None:
        if text in self.notices:
            return
        self.notices.append(text)
        self.line(f"Note: {text}")

    def line(self, text: str) -> None:
        """It may quote a model or a server, whose text must not steer the terminal."""
        self.clear()
        shown = "".join(c if c.isprintable() else " " for c in text)
        print(shown, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._stage and sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self._stage = ""
