"""What the readers of other apps' exports share: building replies, trees and attachments."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from app.chats import limits
from app.chats.exchange.formats.fields import as_number, as_text
from app.chats.records import PortableMessage
from app.engine.options import Sampling
from app.engine.text.splitting import THINK
from app.errors import UserError
from app.i18n import _
from app.messages import Attachment, File, Part, Reasoning, Text, ToolCall, fenced

USUAL_TEMPERATURE = 0.8  # LM Studio's and Ollama's default


def reply_parts(parts: Iterable[Part]) -> tuple[Part, ...]:
    """With the tags and blank lines that a model would have written between them."""
    written: list[Part] = []
    last: Text | Reasoning | None = None
    for part in parts:
        if isinstance(part, Text | Reasoning):
            text = part.text.lstrip("\n") if last else part.text
            if not text.strip():
                continue
            if written and written[-1] is last and type(part) is type(last):
                part = replace(last, text=f"{last.text.rstrip()}\n\n{text}")
                written.pop()
            else:
                lead = THINK.closer * isinstance(last, Reasoning) + "\n\n" * bool(last)
                part = type(part)(text, lead + THINK.opener * isinstance(part, Reasoning))
            last = part
        written.append(part)
    return tuple(written)


def document(title: str, text: str, language: str | None = None) -> Text:
    """What the other app showed beside the chat. `language` is None for prose."""
    if language is not None:
        text = fenced(text, language if language.isalnum() else "")
    title = " ".join(title.replace("*", "").split())
    return Text(f"**{title}**\n\n{text}" if title else text)


def link(title: str, url: str) -> str:
    title = " ".join((title or url).replace("[", "(").replace("]", ")").split())
    if not url.startswith(("http://", "https://")):
        return title
    return f"[{title}]({url.replace(' ', '%20').replace('(', '%28').replace(')', '%29')})"


def tool_call(id: str, name: str, arguments: object) -> ToolCall:
    as_object = arguments if isinstance(arguments, dict) else {"input": arguments}
    return ToolCall(id, name, as_text(json.dumps(as_object, ensure_ascii=False)))


def sampling(**values: object) -> Sampling | None:
    """From the values that are numbers within our ranges."""
    chosen = None
    for name, value in values.items():
        if (number := as_number(value)) is not None:
            with suppress(UserError, ValueError, OverflowError):
                change = {name: int(number) if name == "top_k" else number}
                chosen = replace(chosen or Sampling(USUAL_TEMPERATURE), **change)  # type: ignore[arg-type]
    return chosen


def parents_first(parents: Mapping[str, str | None]) -> Iterator[tuple[str, str | None]]:
    """Each key with its parent, siblings in the order given. An unknown parent becomes None."""
    children: dict[str | None, list[str]] = defaultdict(list)
    for key, parent in reversed(list(parents.items())):
        children[parent if parent in parents else None].append(key)
    stack: list[tuple[str, str | None]] = [(root, None) for root in children[None]]
    reached = 0
    while stack:
        key, parent = stack.pop()
        reached += 1
        yield key, parent
        stack += [(child, key) for child in children[key]]
    if reached < len(parents):
        raise UserError(_("Its messages form a loop."))


def as_tree(
    messages: Sequence[PortableMessage], current: str | None
) -> tuple[tuple[PortableMessage, ...], str]:
    """The messages that have parts, each after its parent, and the leaf to show."""
    by_id = {message.id: message for message in messages}
    shown_as: dict[str | None, str | None] = {None: None}  # an empty message counts as its parent
    kept = []
    for key, parent in parents_first({key: each.parent for key, each in by_id.items()}):
        shown_as[key] = key if by_id[key].parts else shown_as[parent]
        if by_id[key].parts:
            kept.append(replace(by_id[key], parent=shown_as[parent]))
    if not kept:
        raise UserError(_("It has no messages."))
    if leaf := shown_as.get(current):
        return tuple(kept), leaf
    leaf = max(reversed(kept), key=lambda message: message.created).id
    last_child = {message.parent: message.id for message in kept}
    while leaf in last_child:
        leaf = last_child[leaf]
    return tuple(kept), leaf


# Gives the name and the bytes of the export's file with this name or id. May raise a UserError.
Find = Callable[[str], tuple[str, bytes] | None]

_DATA_URL = re.compile(r"data:image/(\w+)[^,]{0,100};base64,")


class Media:
    """For one chat, whose media share limits. What cannot be had becomes a placeholder."""

    def __init__(self, find: Find) -> None:
        self._find = find
        self._room = limits.IMPORTED_CHAT_PICTURE_BYTES
        self._revised_chars = 0

    def count_revision(self, text: str) -> None:
        """A short edit gives a whole new copy of a document, so a small file can ask for a lot."""
        self._revised_chars += len(text)
        if self._revised_chars > limits.IMPORTED_CHAT_CHARS:
            problem = _("Its documents have over {limit:,} characters.")
            raise UserError(problem.format(limit=limits.IMPORTED_CHAT_CHARS))

    def picture(self, reference: str, name: str = "") -> Attachment:
        """`reference` is a file's name, its id, a URL that ends in one, or a data URL."""
        from app import pictures  # Pillow is slow to import, and most chats have no picture

        inline = _DATA_URL.match(reference)
        key = f"picture.{inline[1]}" if inline else reference.rpartition("/")[2]
        try:
            if self._room <= 0:
                raise UserError(_("This chat has too many pictures, so this one was left out."))
            found = (key, _decoded(reference[inline.end() :])) if inline else self._find(key)
            if found is None:
                return File(
                    name or key or "picture", "", (_("This picture was not in the export."),)
                )
            picture = pictures.normalised(name or found[0], found[1])
        except UserError as error:
            return File(name or key, "", (str(error),))
        self._room -= len(picture.data)
        return picture


def attached_file(name: str, text: str = "") -> File:
    notices = () if text else (_("Only this file’s name was in the export."),)
    return File(name or "file", text, notices)


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""  # which is then refused as a damaged picture
