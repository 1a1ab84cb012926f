"""What the transcript is told about a message."""

from dataclasses import dataclass, replace
from typing import Literal

Range = tuple[int, int]  # [start, end) in a message's source


@dataclass(frozen=True)
class Entry:
    id: int
    role: Literal["user", "assistant"]
    text: str  # the stored source, reasoning included
    attachments: tuple[str, ...] = ()  # file names
    in_reasoning: bool = False  # the template opened the <think> tag
    model: str = ""
    speed: float | None = None  # tokens a second
    note: str = ""  # why KFlash was on and did not speculate
    ending: str | None = None  # as stored with the reply; None if unknown
    error: str = ""
    version: int = 1
    versions: int = 1
    drafted: tuple[Range, ...] = ()  # in order
    streaming: bool = False

    @property
    def cut_off(self) -> bool:
        return bool(self.text) and self.ending not in (None, "stop")

    def extended(self, pieces: list[tuple[str, int]]) -> "Entry":
        """With more text. Each piece says how many of its leading characters were drafted."""
        end, drafted = len(self.text), []
        for text, drafted_chars in pieces:
            if drafted_chars:
                drafted.append((end, end + drafted_chars))
            end += len(text)
        added = "".join(text for text, _ in pieces)
        return replace(self, text=self.text + added, drafted=self.drafted + tuple(drafted))
