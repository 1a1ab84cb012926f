"""Chats as Markdown to read: the branch on show, with every message exactly as written."""

import base64
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from html import escape
from typing import IO
from urllib.parse import quote

from app.chats.records import PortableChat, PortableMessage, Reply
from app.chats.text import one_line
from app.messages import Attachment, File, Reasoning, Text, ToolCall, ToolResult, fenced

_FENCE = re.compile(r"^( {0,3})(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)
_ENDINGS = {
    "length": "Cut off at the length limit.",
    "cancelled": "Stopped.",
    "interrupted": "Interrupted.",
    "failed": "Failed.",
}


def write(chats: Iterable[PortableChat], out: IO[bytes]) -> None:
    separator = ""
    for chat in chats:
        out.write((separator + "\n\n".join(filter(None, _blocks(chat))) + "\n").encode())
        separator = "\n---\n\n"


def _blocks(chat: PortableChat) -> Iterator[str]:
    yield f"# {_literal(chat.title) or 'New chat'}"
    yield f"{datetime.fromtimestamp(chat.created):%Y-%m-%d %H:%M}"
    if chat.options.system_prompt:
        yield from ("## System", _closed(chat.options.system_prompt))
    for message in chat.branch():
        yield from _user(message) if message.role == "user" else _assistant(message)


def _user(message: PortableMessage) -> Iterator[str]:
    yield "## You"
    yield from map(_attached, message.attachments)
    yield _closed(message.text)


def _attached(attachment: Attachment) -> str:
    name = _literal(attachment.name)
    if isinstance(attachment, File):
        return f"Attached: {name}" + (f"\n\n{fenced(attachment.text)}" if attachment.text else "")
    data = base64.b64encode(attachment.data).decode()
    return f"![{name}](data:{quote(attachment.media_type)};base64,{data})"


def _assistant(message: PortableMessage) -> Iterator[str]:
    reply = message.reply or Reply()
    yield f"## Assistant ({_literal(reply.model)})" if reply.model else "## Assistant"
    for part in message.parts:
        if isinstance(part, Text):
            yield fenced(part.text, "json") if reply.typed else _closed(part.text)
        elif isinstance(part, Reasoning) and part.text:
            yield from _folded("Reasoning", _closed(part.text.rstrip()))
        elif isinstance(part, ToolCall):
            yield from _folded(f"Called {escape(part.name)}", fenced(part.arguments, "json"))
        elif isinstance(part, ToolResult):
            yield from _folded(f"Result of {escape(part.name)}", fenced(part.text))
    yield from map(_attached, message.attachments)
    if note := _ENDINGS.get(reply.ending or ""):
        yield f"*{_literal(f'{note} {reply.error}')}*"


def _folded(summary: str, body: str) -> tuple[str, ...]:
    return f"<details><summary>{one_line(summary)}</summary>", body, "</details>"


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_<>\[\]#&~$]", r"\\\g<0>", one_line(text))


def _closed(text: str) -> str:
    """A code block left open by a cut-off reply would swallow the rest of the file."""
    indent = opener = ""
    for margin, fence, rest in _FENCE.findall(text):
        if not opener:
            indent, opener = margin, fence
        elif fence.startswith(opener) and not rest.strip():
            opener = ""
    return text.removesuffix("\n") + f"\n{indent}{opener}" if opener else text
