"""Saving a reply while it grows."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from app.chats.records import Ending, Reply
from app.chats.store import rows
from app.chats.store.database import Database, LockedError, StoreError
from app.engine.events import ReplyStats
from app.messages import Message, Part, extended


class ReplyWriter:
    """The row says "interrupted" until `save`, so a crash leaves nothing to put right."""

    def __init__(
        self,
        database: Database,
        message: int,
        earlier: tuple[Part, ...],
        reply: Reply,
        on_finish: Callable[[int], None],
    ) -> None:
        self.message = message
        self.written = Message("assistant", earlier)
        self.reply = self._saved_reply = reply
        self._database = database
        self._on_finish = on_finish
        self._unsaved: tuple[Part, ...] = ()
        self._warned = False

    def open_reasoning(self) -> None:
        """The template opened the reasoning. A continued reply keeps the way it began."""
        if not self.written.parts:
            self.reply = replace(self.reply, in_reasoning=True)

    def append(self, deltas: Iterable[Part]) -> None:
        """Never waits for a lock: what cannot be saved now goes with the next call."""
        self._take(deltas)
        if not self._unsaved:
            return
        try:
            with self._database.writing(wait=False) as db:
                rows.add_tail(db, self.message, self._unsaved)
                if self.reply is not self._saved_reply:
                    rows.set_reply(db, self.message, self.reply)
            self._unsaved, self._saved_reply = (), self.reply
        except LockedError:
            pass
        except StoreError:
            if not self._warned:
                self._warned = True
                raise

    def end(
        self,
        ending: Ending,
        last_deltas: Iterable[Part] = (),
        stats: ReplyStats | None = None,
        error: str = "",
        repeated: bool = False,
    ) -> "ReplyWriter":
        """Notes how the reply ended, for `save`."""
        self._take(last_deltas)
        stats = stats or self.reply.stats
        self.reply = replace(self.reply, ending=ending, error=error, stats=stats, repeated=repeated)
        return self

    def save(self, rounds: bytes | None = None) -> None:
        """Stores the whole reply. If this raises, it can be called again."""
        try:
            with self._database.writing() as db:
                rows.set_parts(db, self.message, self.written.parts)
                rows.set_reply(db, self.message, self.reply)
                if rounds is not None:
                    rows.set_rounds(db, self.message, rounds)
        finally:
            self._on_finish(self.message)

    def _take(self, deltas: Iterable[Part]) -> None:
        deltas = tuple(deltas)
        self.written = Message("assistant", extended(self.written.parts, deltas))
        self._unsaved = extended(self._unsaved, deltas)
