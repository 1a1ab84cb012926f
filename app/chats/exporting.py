"""Writing chats out, one at a time."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from app.chats import transfer
from app.chats.formats import markdown, native
from app.chats.portable import PortableChat
from app.chats.store import ChatStore
from app.errors import UserError

Format = Literal["json", "md"]

_WRITERS = {"json": native.write, "md": markdown.write}


def export_chats(
    store: ChatStore, format: Format, out: IO[bytes], chats: Sequence[int] | None = None
) -> int:
    """Writes the given chats, or all of them, and returns how many."""
    with store.database.reading() as db:
        chosen = transfer.chat_ids(db) if chats is None else chats
    _WRITERS[format](_dumped(store, chosen), out)
    return len(chosen)


def export_to_file(
    store: ChatStore, format: Format, path: Path, chats: Sequence[int] | None = None
) -> int:
    """A file that is already there is replaced only by a whole export."""
    try:
        target = path.resolve()
        own = store.database.path.resolve()
        if target.parent == own.parent and target.match(f"{own.stem}*.db*"):
            raise UserError(f"{path} is part of the chat store. Export to another file.")
        is_stream = path.exists() and not path.is_file()  # /dev/stdout, say
        with path.open("wb") if is_stream else _replacing(target) as out:
            return export_chats(store, format, out, chats)
    except OSError as error:
        raise UserError(
            f"Could not write {path}: {error.strerror}. Free some space or choose another file."
        ) from error


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".kflash-export-{os.getpid()}")
    try:
        with partial.open("wb") as out:
            yield out
            out.flush()
            os.fsync(out.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _dumped(store: ChatStore, chats: Sequence[int]) -> Iterator[PortableChat]:
    for chat in chats:
        with store.database.reading() as db:
            whole = transfer.dump(db, chat)
        yield whole
