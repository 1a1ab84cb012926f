"""Our own JSON, which holds everything that the store does."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import IO, Annotated, Literal

from pydantic import ConfigDict, Field, ValidationError, with_config

from app.chats.exchange.formats.fields import Json, as_number
from app.chats.limits import LAST_SECOND
from app.chats.records import ChatOptions, Draft, PortableChat, PortableMessage, Reply
from app.chats.store.rows import adapter
from app.chats.text import well_formed
from app.engine.text.splitting import split
from app.errors import UserError
from app.i18n import _
from app.messages import File, Image, Message, Part

FORMAT = "kflash-chat"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Message:
    """`text` and `attachments` are all that the first release reads. `parts` holds more."""

    id: str
    parent: str | None
    role: Literal["user", "assistant"]
    text: str
    created: float
    attachments: tuple[File, ...] = ()
    reply: Reply | None = None
    rounds: bytes | None = None
    parts: tuple[Annotated[Part, Field(discriminator="type")], ...] | None = None


@dataclass(frozen=True)
class _Draft:
    text: str = ""
    attachments: tuple[File, ...] = ()
    pictures: tuple[Image, ...] = ()


@with_config(
    ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings")
)
@dataclass(frozen=True)
class _Chat:
    id: str
    title: str
    created: float
    updated: float
    messages: tuple[_Message, ...]
    leaf: str | None = None
    pinned: bool = False
    options: ChatOptions = field(default_factory=ChatOptions)
    draft: _Draft = field(default_factory=_Draft)
    folder: str | None = None


def write(chats: Iterable[PortableChat], out: IO[bytes]) -> None:
    out.write(f'{{"format": "{FORMAT}", "version": {FORMAT_VERSION}, "chats": ['.encode())
    separator = b"\n"
    for chat in chats:
        attached = Message.of("user", "", chat.draft.attachments)
        draft = _Draft(chat.draft.text, tuple(attached.each(File)), tuple(attached.each(Image)))
        fields: Json = vars(chat) | {"messages": tuple(map(_out, chat.messages)), "draft": draft}
        written = _Chat(**fields)
        out.write(separator + adapter(_Chat).dump_json(written, indent=2))
        separator = b",\n"
    out.write(b"\n]}\n")


def _out(message: PortableMessage) -> _Message:
    return _Message(**vars(message), text=message.text, attachments=tuple(message.each(File)))


def _in(stored: _Message) -> PortableMessage:
    """`text` and `attachments` win over `parts` that a script has left behind them."""
    message = Message(stored.role, stored.parts or ())
    if (message.text, tuple(message.each(File))) != (stored.text, stored.attachments):
        message = Message.of(stored.role, stored.text, (*stored.attachments, *message.each(Image)))
        if stored.role == "assistant":
            in_reasoning = bool(stored.reply and stored.reply.in_reasoning)
            message = Message(stored.role, message.attachments + split(stored.text, in_reasoning))
    return PortableMessage(
        message.role,
        message.parts,
        id=stored.id,
        parent=stored.parent,
        created=stored.created,
        reply=stored.reply,
        rounds=stored.rounds,
    )


def check_header(header: Json) -> None:
    version = as_number(header.get("version"))
    if version is None or not version >= 1:
        raise UserError(_("It states no format version."))
    if version > FORMAT_VERSION:
        raise UserError(
            _("It is from a newer version of KFlash Chat. Update the app to import it.")
        )


def parse(item: Json) -> PortableChat:
    try:
        text = well_formed(json.dumps(item, ensure_ascii=False))
        read: _Chat = adapter(_Chat).validate_json(text)
    except RecursionError as error:
        raise UserError(_("It is nested too deeply.")) from error
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "JSON"
        problem = _("Its {field} is wrong ({cause}).")
        raise UserError(problem.format(field=place, cause=first["msg"])) from error
    draft = Draft(read.draft.text, read.draft.attachments + read.draft.pictures)
    fields: Json = vars(read) | {"messages": tuple(map(_in, read.messages)), "draft": draft}
    # A file must not choose which of the user's servers a chat starts.
    fields["options"] = replace(read.options, tools=())
    chat = PortableChat(**fields)
    _check(chat)
    return chat


def _check(chat: PortableChat) -> None:
    earlier: set[str | None] = {None}
    for message in chat.messages:
        if message.id in earlier or message.parent not in earlier:
            problem = _("Its message “{id}” is repeated or comes before its parent.")
            raise UserError(problem.format(id=message.id[:40]))
        earlier.add(message.id)
    if chat.leaf not in earlier or (chat.leaf is None and chat.messages):
        raise UserError(_("Its leaf is not one of its messages."))
    times = [chat.created, chat.updated, *(message.created for message in chat.messages)]
    if not all(0 <= moment < LAST_SECOND for moment in times):
        raise UserError(_("One of its times is out of range."))
