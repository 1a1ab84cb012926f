"""Our own JSON, which holds everything that the store does."""

import json
from collections.abc import Iterable
from typing import IO

from pydantic import ValidationError

from app.chats.formats.fields import LAST_SECOND, Json, as_number
from app.chats.portable import PortableChat
from app.chats.rows import adapter
from app.chats.text import one_line, well_formed
from app.errors import UserError

FORMAT = "kflash-chat"
FORMAT_VERSION = 1


def write(chats: Iterable[PortableChat], out: IO[bytes]) -> None:
    out.write(f'{{"format": "{FORMAT}", "version": {FORMAT_VERSION}, "chats": ['.encode())
    separator = b"\n"
    for chat in chats:
        out.write(separator + adapter(PortableChat).dump_json(chat, indent=2))
        separator = b",\n"
    out.write(b"\n]}\n")


def check_header(header: Json) -> None:
    version = as_number(header.get("version"))
    if version is None or not version >= 1:
        raise UserError("it states no format version")
    if version > FORMAT_VERSION:
        raise UserError("it is from a newer version of KFlash Chat; update the app to import it")


def parse(item: Json) -> PortableChat:
    try:
        text = well_formed(json.dumps(item, ensure_ascii=False))
        chat: PortableChat = adapter(PortableChat).validate_json(text)
    except RecursionError as error:
        raise UserError("it is nested too deeply") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its JSON"
        raise UserError(one_line(f"{place} is wrong ({first['msg']})")) from error
    _check(chat)
    return chat


def _check(chat: PortableChat) -> None:
    earlier: set[str | None] = {None}
    for message in chat.messages:
        if message.id in earlier or message.parent not in earlier:
            raise UserError(f"message {message.id[:40]!r} is repeated or comes before its parent")
        earlier.add(message.id)
    if chat.leaf not in earlier or (chat.leaf is None and chat.messages):
        raise UserError("its leaf is not one of its messages")
    times = [chat.created, chat.updated, *(message.created for message in chat.messages)]
    if not all(0 <= moment < LAST_SECOND for moment in times):
        raise UserError("one of its times is out of range")
