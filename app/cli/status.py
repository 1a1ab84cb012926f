"""Progress, notices and advice on stderr, so that stdout holds only the result."""

import sys

from app.invocation import command_line
from app.models.problems import Remedy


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


def advised(text: str, remedy: Remedy | None) -> str:
    """Adds what to type next. A command comes last, with no full stop, so it can be copied."""
    if remedy is None:
        return text
    advice = {
        "download": f"Download it with: {command_line('pull', remedy.repo_id)}",
        "choose": f"List the models with: {command_line('models')}",
        "token": "Give the token in HF_TOKEN, or in the window under Settings › Network.",
        "network": "The mirror and the proxy are those in the window's Settings › Network, "
        "or else HF_ENDPOINT and HTTPS_PROXY.",
        "online": "Unset HF_HUB_OFFLINE.",
    }[remedy.code]
    return f"{text} {advice}"
