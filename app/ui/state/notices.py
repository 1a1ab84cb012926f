"""What the user should be told until they dismiss it, and the offers to undo a change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from PySide6.QtCore import QObject, Signal

from app.errors import UserError
from app.i18n import _

UNDO_TOPIC = "undo"
UNDO_OFFERED_MS = 12_000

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


class Undo(QObject):
    """Each step is offered in a notice. Deletions can also be undone later, the latest first."""

    changed = Signal()

    def __init__(self, notices: Notices) -> None:
        super().__init__()
        self._notices = notices
        self._deletions: list[Callable[[], object]] = []

    @property
    def has_deletions(self) -> bool:
        return bool(self._deletions)

    def offer(self, text: str, undo: Callable[[], object]) -> None:
        offer = Offer(_("Undo"), partial(self._run, undo))
        self._notices.post(Note(text, "info", offer, UNDO_TOPIC, UNDO_OFFERED_MS))

    def offer_deletion(self, text: str, undo: Callable[[], object]) -> None:
        self._deletions.append(undo)
        self.offer(text, undo)
        self.changed.emit()

    def undo_deletion(self) -> None:
        if self._deletions:
            self._run(self._deletions[-1])

    def _run(self, undo: Callable[[], object]) -> None:
        self._notices.dismiss(UNDO_TOPIC)
        with self._notices.reporting():
            undo()
            if undo in self._deletions:
                self._deletions.remove(undo)
                self.changed.emit()
