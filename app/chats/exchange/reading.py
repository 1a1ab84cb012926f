"""Telling the formats apart, and reading the chats of one JSON file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from app.chats import limits
from app.chats.exchange.formats import chatgpt, claude, lm_studio, native, open_webui
from app.chats.exchange.formats.building import Find, Media
from app.chats.exchange.formats.fields import Json, as_dict, as_list, as_text
from app.chats.exchange.json_stream import JsonStream, Unreadable
from app.chats.records import PortableChat
from app.chats.text import one_line
from app.chats.titles import key_phrase, shortened
from app.errors import UserError
from app.i18n import _

Parser = Callable[[Json], PortableChat]

# Each has NAME, matches(item) and parse(item, media). The first that matches reads the chat.
READERS = (lm_studio, claude, open_webui, chatgpt)
APPS = ", ".join(["KFlash Chat", *sorted(reader.NAME for reader in READERS)])

MOST_UNKNOWN_IN_A_ROW = 100
MOST_FIELDS = 200  # at the top of a file


class Skipped(NamedTuple):
    title: str
    reason: str
    is_unreadable: bool = False  # as JSON


def read_chats(stream: JsonStream, find: Find) -> Iterator[PortableChat | Skipped]:
    """If the file goes wrong, yields the chats before that place and then raises UserError."""
    if not stream.peek():
        raise UserError(_("It is empty."))
    while start := stream.peek():  # more than one document: JSON Lines, or files joined together
        if start == "[":
            yield from _foreign(stream.items(), find)
        elif start == "{":
            yield from _object(stream, find)
        else:
            raise UserError(_("It is not JSON, or has something after its JSON."))


def _object(stream: JsonStream, find: Find) -> Iterator[PortableChat | Skipped]:
    fields: Json = {}
    for key in stream.keys():  # noqa: SIM118  (not a dict)
        is_ours = fields.get("format") == native.FORMAT and "version" in fields
        if key == "chats" and is_ours and stream.peek() == "[":
            native.check_header(fields)
            yield from (_parsed(native.parse, item) for item in stream.items())
            fields[key] = []
        else:
            fields[key] = stream.value()
        if len(fields) > MOST_FIELDS:
            raise _unknown_format()
    broken = next((value for value in fields.values() if isinstance(value, Unreadable)), None)
    if broken:
        raise UserError(broken.reason)
    if fields.get("format") == native.FORMAT:  # an editor may have sorted the header to the end
        native.check_header(fields)
        if not isinstance(fields.get("chats"), list):
            raise UserError(_("It has no list of chats."))
        yield from (_parsed(native.parse, item) for item in fields["chats"])
    else:
        yield from _foreign(as_list(fields.get("conversations")) or [fields], find)


def _foreign(items: Iterable[object], find: Find) -> Iterator[PortableChat | Skipped]:
    """Items that no reader knows are skipped chats, unless all are such: then the file is wrong."""
    unknown: list[Skipped] = []
    recognised = False
    for item in items:
        fields = as_dict(item)
        reader = next((each for each in READERS if each.matches(fields)), None)
        if reader is None:
            unknown.append(_skipped(item, _("It is not a chat.")))
        else:
            recognised = True
            yield from unknown
            unknown.clear()
            yield _parsed(partial(reader.parse, media=Media(find)), item)
        if len(unknown) > MOST_UNKNOWN_IN_A_ROW:
            raise _unknown_format()
    if unknown and not recognised:
        raise UserError(unknown[0].reason) if unknown[0].is_unreadable else _unknown_format()
    yield from unknown


def _unknown_format() -> UserError:
    problem = _("It is not an export of an app that can be imported ({apps}).")
    return UserError(problem.format(apps=APPS))


def _parsed(parse: Parser, item: object) -> PortableChat | Skipped:
    if not isinstance(item, dict):
        return _skipped(item, _("It is not a chat."))
    try:
        chat = parse(item)
    except UserError as error:
        return _skipped(item, str(error))
    except RecursionError:  # in JSON that one of its strings holds
        return _skipped(item, _("It is nested too deeply."))
    if any(len(message.text) > limits.MESSAGE_CHARS for message in chat.messages):
        problem = _("A message has over {limit:,} characters.")
        return _skipped(item, problem.format(limit=limits.MESSAGE_CHARS))
    if chat.title.strip() or parse is native.parse:
        return chat
    first = chat.messages[0]
    named = (shortened(one_line(each.name)) for each in first.attachments)
    return replace(chat, title=key_phrase(first.text) or next(named, ""))


def _skipped(item: object, reason: str) -> Skipped:
    fields = as_dict(item)
    title = shortened(one_line(as_text(fields.get("title") or fields.get("name"))[:1000]))
    return (
        Skipped("", item.reason, True) if isinstance(item, Unreadable) else Skipped(title, reason)
    )
