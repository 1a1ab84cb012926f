"""Writing chats out, one at a time."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Literal

from app.chats.exchange.formats import markdown, native
from app.chats.records import PortableChat
from app.chats.store import ChatStore, checks, transfer
from app.chats.store.database import Database, once_more
from app.errors import UserError
from app.i18n import _
from app.stored import replacing

Format = Literal["json", "md"]

_WRITERS = {"json": native.write, "md": markdown.write}


def export_chats(
    store: ChatStore, format: Format, out: IO[bytes], chats: Sequence[int] | None = None
) -> int:
    """Writes the given chats, or all of them, and returns how many."""
    everything = _checked_chats(store.database)
    chosen = everything if chats is None else chats
    _WRITERS[format]((_dump(store.database, chat) for chat in chosen), out)
    return len(chosen)


def export_to_file(
    store: ChatStore, format: Format, path: Path, chats: Sequence[int] | None = None
) -> int:
    """A file that is already there is replaced only by a whole export."""
    try:
        target = path.resolve()
        own = store.database.path.resolve()
        if target.parent == own.parent and target.match(f"{own.stem}*.db*"):
            text = _("{path} is part of the chat store. Export to another file.")
            raise UserError(text.format(path=path))
        is_stream = path.exists() and not path.is_file()  # /dev/stdout, say
        with (
            nullcontext(path) if is_stream else replacing(target, 0o666) as file,
            file.open("wb") as out,
        ):
            return export_chats(store, format, out, chats)
    except OSError as error:
        text = _("Could not write {path}: {cause}. Free some space or choose another file.")
        raise UserError(text.format(path=path, cause=error.strerror)) from error


@once_more
def _checked_chats(database: Database) -> list[int]:
    """Reading a chat cannot show that one of its rows has vanished, so the store is checked."""
    with database.reading() as db:
        checks.check_file(db)
        checks.check_rows(db)
        return transfer.chat_ids(db)


@once_more
def _dump(database: Database, chat: int) -> PortableChat:
    with database.reading() as db:
        return transfer.dump(db, chat)
