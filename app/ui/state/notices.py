"""What the user should be told, until they dismiss it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

from PySide6.QtCore import QObject, Signal

from app.errors import UserError
from app.i18n import _

Level = Literal["info", "notice", "error"]


def progress(stage: str, fraction: float | None) -> str:
    text = _("{stage}…") if fraction is None else _("{stage}… {fraction:.0%}")
    return text.format(stage=stage, fraction=fraction)


class Offer(NamedTuple):
    label: str
    act: Callable[[], object]


@dataclass(frozen=True)
class Note:
    text: str
    level: Level = "notice"
    offer: Offer | None = None
    topic: str = ""  # a later note on the same topic takes its place
    lasts_ms: int | None = None  # None: until dismissed

    @property
    def key(self) -> str:
        return self.topic or self.text


class Notices(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.current: dict[str, Note] = {}

    def post(self, note: Note) -> None:
        self.current[note.key] = note
        self.changed.emit()

    def warn(self, text: str) -> None:
        self.post(Note(text))

    def fail(self, error: UserError) -> None:
        self.post(Note(str(error), "error"))

    def dismiss(self, key: str) -> None:
        if self.current.pop(key, None):
            self.changed.emit()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Ends the block at a UserError, and shows it."""
        try:
            yield
        except UserError as error:
            self.fail(error)
