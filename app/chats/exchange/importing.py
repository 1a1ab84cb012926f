"""Bringing chats in. Each comes whole or not at all, and bringing it again changes nothing."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from app.chats.exchange.json_stream import JsonStream
from app.chats.exchange.reading import Skipped, read_chats
from app.chats.exchange.sources import ChatFile, sources_in, unpacking
from app.chats.records import PortableChat
from app.chats.store import ChatStore, transfer
from app.chats.store.backups import refresh_backup
from app.chats.store.database import StoreError, is_small, once_more
from app.chats.text import one_line
from app.engine.events import Stage
from app.engine.jobs import Report
from app.errors import UserError
from app.i18n import _, ngettext
from app.messages import Image

BATCH_MESSAGES = 500
BATCH_BYTES = 2_000_000
PAUSE_S = 0.005  # between batches, so that a window that is saving gets its turn
MOST_SKIPPED = 10_000


@dataclass(frozen=True)
class ImportResult:
    added: int
    updated: int  # already there, and given new messages
    unchanged: int
    skipped: list[str]  # a line for each chat that was left out
    failed: list[str]  # a line for each file that could not be read to its end

    def summary(self) -> str:
        others = {
            _(", {n:,} updated"): self.updated,
            _(", {n:,} already here"): self.unchanged,
            _(", {n:,} skipped"): len(self.skipped),
        }
        counts = "".join(wording.format(n=count) for wording, count in others.items() if count)
        text = ngettext("Imported {n:,} chat{counts}.", "Imported {n:,} chats{counts}.", self.added)
        return text.format(n=self.added, counts=counts)


def import_files(
    store: ChatStore, paths: Sequence[Path], report: Report | None = None
) -> ImportResult:
    """Raises only if the store cannot be written; what is wrong with a file is in the result."""
    run = _Import(store, report or (lambda stage, fraction: None))
    for place, path in enumerate(paths):
        with run.noting_failure(str(path)), sources_in(path) as sources:
            total, done = sum(source.size for source in sources) or 1, 0
            for source in sources:
                with run.noting_failure(source.name):
                    run.read(source, (place + done / total) / len(paths), 1 / total / len(paths))
                done += source.size
    counts = run.outcomes
    if (counts["added"] or counts["updated"]) and not is_small(store.database.path):
        refresh_backup(store.database)  # a small store is backed up as it closes
    return ImportResult(
        counts["added"], counts["updated"], counts["unchanged"], run.skipped, run.failed
    )


class _Import:
    def __init__(self, store: ChatStore, report: Report) -> None:
        self.outcomes: Counter[transfer.MergeOutcome] = Counter()
        self.skipped: list[str] = []
        self.failed: list[str] = []
        self._store = store
        self._report = report

    @contextmanager
    def noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except StoreError:
            raise
        except UserError as error:
            text = _("Could not import {name}. {reason}")
            self.failed.append(one_line(text.format(name=name, reason=error)))

    def read(self, source: ChatFile, start: float, per_byte: float) -> None:
        """Reports progress from `start`, going up by `per_byte`."""
        with unpacking(), source.open() as file:
            stream = JsonStream(file)
            self._report(Stage("importing"), start)
            for batch in self._batches(stream, source):
                self.outcomes.update(self._merge(batch))
                self._report(Stage("importing"), min(1.0, start + stream.bytes_read * per_byte))

    @once_more
    def _merge(self, batch: list[PortableChat]) -> list[transfer.MergeOutcome]:
        with self._store.database.writing() as db:
            return [transfer.merge(db, chat) for chat in batch]

    def _batches(self, stream: JsonStream, source: ChatFile) -> Iterator[list[PortableChat]]:
        batch: list[PortableChat] = []
        messages = began_at = made = 0
        try:
            with unpacking():
                for number, chat in enumerate(read_chats(stream, source.find), 1):
                    if isinstance(chat, Skipped):
                        self._skip(number, chat, source.name)
                        continue
                    batch.append(replace(chat, folder=chat.folder or source.folder))
                    messages += 1 + len(chat.messages)
                    made += _size(chat)  # pictures and revised documents can far exceed the JSON
                    size = max(made, stream.bytes_read - began_at)
                    if messages > BATCH_MESSAGES or size > BATCH_BYTES:
                        yield batch
                        batch, messages, made, began_at = [], 0, 0, stream.bytes_read
                        time.sleep(PAUSE_S)
        except UserError:
            yield batch  # the chats before the fault still come in
            raise
        yield batch

    def _skip(self, number: int, chat: Skipped, name: str) -> None:
        if len(self.skipped) >= MOST_SKIPPED:
            problem = _("More than {limit:,} chats are unreadable.")
            raise UserError(problem.format(limit=MOST_SKIPPED))
        which = f"{number} ({chat.title})" if chat.title else number
        text = _("Skipped chat {chat} of {name}. {reason}")
        self.skipped.append(one_line(text.format(chat=which, name=name, reason=chat.reason)))


def _size(chat: PortableChat) -> int:
    pictures = (image for message in chat.messages for image in message.each(Image))
    return sum(len(each.text) for each in chat.messages) + sum(len(each.data) for each in pictures)
