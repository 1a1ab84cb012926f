"""Imports and exports of chats, off the UI thread."""

import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from PySide6.QtCore import QObject, Signal

from app import wording
from app.chats.store import ChatStore
from app.engine.events import Stage
from app.errors import CancelledError, UserError
from app.i18n import _, ngettext
from app.ui.background import Background
from app.ui.state.notices import Note, Notices, Offer, progress

if TYPE_CHECKING:
    from app.chats.exchange.importing import ImportResult

IMPORT_TOPIC = "import"
EXPORT_TOPIC = "export"
REPORT_SECONDS = 0.1
PROBLEMS_SHOWN = 5


class Transfer(QObject):
    imported = Signal()
    problems_wanted = Signal(object)  # every line of an import that has too many for a notice

    def __init__(self, store: ChatStore, background: Background, notices: Notices) -> None:
        super().__init__()
        self._store, self._background, self._notices = store, background, notices
        self._stopped = threading.Event()
        self._reported_at = 0.0
        self.importing = False

    def import_files(self, files: Sequence[Path]) -> None:
        if files and not self.importing:
            self.importing = True
            self._stopped.clear()
            self._show_progress(_("Importing"), None)
            self._background.run(partial(self._import, files), self._finish, self._fail)

    def stop_import(self) -> None:
        self._stopped.set()

    def export(
        self, path: Path, format_: Literal["json", "md"], chats: Sequence[int] | None
    ) -> None:
        """All of them for None."""

        def write() -> int:
            from app.chats.exchange.exporting import export_to_file

            return export_to_file(self._store, format_, path, chats)

        def done(count: int) -> None:
            text = ngettext(
                "Exported {count:,} chat to {path}.", "Exported {count:,} chats to {path}.", count
            ).format(count=count, path=path)
            self._notices.post(Note(text, "info", topic=EXPORT_TOPIC, lasts_ms=8000))

        def failed(error: UserError) -> None:
            self._notices.post(Note(str(error), "error", topic=EXPORT_TOPIC))

        self._notices.post(Note(_("Exporting…"), "info", topic=EXPORT_TOPIC))
        self._background.run(write, done, failed)

    def _import(self, files: Sequence[Path]) -> "ImportResult | None":
        from app.chats.exchange.importing import import_files

        try:
            return import_files(self._store, files, self._report)
        except CancelledError:
            return None

    def _report(self, stage: Stage, fraction: float | None) -> None:
        if self._stopped.is_set():
            raise CancelledError
        if time.monotonic() - self._reported_at > REPORT_SECONDS:
            self._reported_at = time.monotonic()
            self._background.post(partial(self._show_progress, wording.stage(stage), fraction))

    def _show_progress(self, stage: str, fraction: float | None) -> None:
        text = progress(stage, fraction)
        self._notices.post(Note(text, "info", Offer(_("Stop"), self.stop_import), IMPORT_TOPIC))

    def _finish(self, result: "ImportResult | None") -> None:
        if result is None:
            text = _("The import was stopped. Importing again adds the rest, with no duplicates.")
            self._end(Note(text, "info", topic=IMPORT_TOPIC))
            return
        problems = [*result.failed, *result.skipped]
        lines = [result.summary(), *problems[:PROBLEMS_SHOWN]]
        offer = None
        if (more := len(problems) - PROBLEMS_SHOWN) > 0:
            text = ngettext("…and {count:,} more problem.", "…and {count:,} more problems.", more)
            lines.append(text.format(count=more))
            offer = Offer(_("Show all"), partial(self.problems_wanted.emit, problems))
        self._end(Note("\n".join(lines), "notice" if problems else "info", offer, IMPORT_TOPIC))

    def _fail(self, error: UserError) -> None:
        self._end(Note(str(error), "error", topic=IMPORT_TOPIC))

    def _end(self, note: Note) -> None:
        self.importing = False
        self._notices.post(note)
        self.imported.emit()
