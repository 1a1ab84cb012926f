"""Taking back what was just deleted, moved or replaced."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.i18n import _
from app.ui.state.notices import Note, Notices, Offer

TOPIC = "undo"
OFFERED_MS = 12_000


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
        self._notices.post(Note(text, "info", offer, TOPIC, OFFERED_MS))

    def offer_deletion(self, text: str, undo: Callable[[], object]) -> None:
        self._deletions.append(undo)
        self.offer(text, undo)
        self.changed.emit()

    def undo_deletion(self) -> None:
        if self._deletions:
            self._run(self._deletions[-1])

    def _run(self, undo: Callable[[], object]) -> None:
        self._notices.dismiss(TOPIC)
        with self._notices.reporting():
            undo()
            if undo in self._deletions:
                self._deletions.remove(undo)
                self.changed.emit()
