"""Saving a reply while it grows."""

from collections.abc import Callable
from dataclasses import replace

from app.chats import rows
from app.chats.database import Database, LockedError, StoreError
from app.chats.records import Ending, Reply
from app.chats.text import well_formed
from app.engine.events import ReplyStats


class ReplyWriter:
    """The row says "interrupted" until `finish`, so a crash leaves nothing to put right."""

    def __init__(
        self,
        database: Database,
        message: int,
        earlier_text: str,
        reply: Reply,
        on_finish: Callable[[int], None],
    ) -> None:
        self.message = message
        self._database = database
        self._earlier_text = earlier_text
        self._reply = self._saved_reply = reply
        self._on_finish = on_finish
        self._parts: list[str] = []
        self._saved_parts = 0
        self._warned = False

    @property
    def text(self) -> str:
        return self._earlier_text + "".join(self._parts)

    def open_reasoning(self) -> None:
        """The template opened a <think> block. A continued reply keeps the way it began."""
        if not self._earlier_text:
            self._reply = replace(self._reply, in_reasoning=True)

    def append(self, text: str) -> None:
        """Never waits for a lock: what cannot be saved now goes with the next call."""
        if text:
            self._parts.append(well_formed(text))
        if self._saved_parts == len(self._parts):
            return
        try:
            self._save_parts()
        except LockedError:
            pass
        except StoreError:
            if not self._warned:
                self._warned = True
                raise

    def finish(
        self,
        ending: Ending,
        *,
        text: str | None = None,
        stats: ReplyStats | None = None,
        rounds: bytes | None = None,
        error: str = "",
    ) -> None:
        """`text` replaces what was appended. If this raises, it can be called again."""
        if text is not None:
            self._parts = [text]
        reply = replace(self._reply, ending=ending, error=error, stats=stats or self._reply.stats)
        try:
            with self._database.writing() as db:
                rows.set_text(db, self.message, self.text)
                rows.set_reply(db, self.message, reply)
                if rounds is not None:
                    rows.set_rounds(db, self.message, rounds)
        finally:
            self._on_finish(self.message)

    def _save_parts(self) -> None:
        unsaved = "".join(self._parts[self._saved_parts :])
        with self._database.writing(wait=False) as db:
            db.execute(
                "INSERT INTO parts (message, text) SELECT id, ? FROM messages WHERE id = ?",
                (unsaved, self.message),
            )
            if self._reply is not self._saved_reply:
                rows.set_reply(db, self.message, self._reply)
        self._saved_parts, self._saved_reply = len(self._parts), self._reply
