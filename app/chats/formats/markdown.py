"""Chats as Markdown to read: the branch on show, with every message exactly as written."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import IO

from app.chats.portable import PortableChat, PortableMessage
from app.chats.records import Reply
from app.chats.text import fenced, one_line
from app.engine.reasoning import split_reasoning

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
    for file in message.attachments:
        yield from (f"Attached: {_literal(file.name)}", fenced(file.text))
    yield _closed(message.text)


def _assistant(message: PortableMessage) -> Iterator[str]:
    reply = message.reply or Reply()
    yield f"## Assistant ({_literal(reply.model)})" if reply.model else "## Assistant"
    parts = split_reasoning(message.text, reply.in_reasoning)
    if parts.reasoning:
        yield from ("<details><summary>Reasoning</summary>", _closed(parts.reasoning), "</details>")
    yield _closed(parts.answer)
    if note := _ENDINGS.get(reply.ending or ""):
        yield f"*{_literal(f'{note} {reply.error}')}*"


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
