"""One of LM Studio's *.conversation.json files."""

import time

from app.chats.formats.fields import (
    Json,
    as_dict,
    as_list,
    as_number,
    as_text,
    as_time,
    fingerprint,
)
from app.chats.portable import PortableChat, PortableMessage
from app.chats.records import ChatOptions, Reply
from app.engine.text.splitting import THINK, split
from app.errors import UserError
from app.messages import Text


def matches(item: Json) -> bool:
    first = as_dict(next(iter(as_list(item.get("messages"))), None))
    return "versions" in first or ("messages" in item and "createdAt" in item)


def parse(item: Json) -> PortableChat:
    """Versions become branches. LM Studio keeps what follows only for the selected one."""
    started = as_time(item.get("createdAt"))
    created = started or time.time()
    model = as_text(as_dict(item.get("lastUsedModel")).get("identifier"))
    system_prompt = as_text(item.get("systemPrompt"))
    messages: dict[str, PortableMessage] = {}
    leaf = None
    for slot in map(as_dict, as_list(item.get("messages"))):
        versions = [as_dict(version) for version in as_list(slot.get("versions"))]
        read = [_message(version, leaf, created, model) for version in versions]
        messages.update((message.id, message) for message in read if message)
        place = as_number(slot.get("currentlySelected"))
        selected = next((each for index, each in enumerate(read) if index == place), None)
        if shown := selected or next(filter(None, reversed(read)), None):
            leaf = shown.id
        elif versions and versions[-1].get("role") == "system":
            system_prompt = system_prompt or _text(versions[-1])
    if not messages:
        raise UserError("it has no messages")
    times = [as_time(item.get(key)) for key in ("userLastMessagedAt", "assistantLastMessagedAt")]
    name = as_text(item.get("name"))
    return PortableChat(
        id=f"lmstudio:{fingerprint(started or name, next(iter(messages)))}",
        title=name,
        created=created,
        updated=max([created, *filter(None, times)]),
        messages=tuple(messages.values()),
        leaf=leaf,
        pinned=item.get("pinned") is True,
        options=ChatOptions(system_prompt or None),
    )


def _message(
    version: Json, parent: str | None, created: float, model: str
) -> PortableMessage | None:
    role, text = version.get("role"), _text(version)
    if role not in ("user", "assistant") or not text.strip():
        return None
    key = fingerprint(parent, role, text)
    if role == "user":
        return PortableMessage("user", (Text(text),), id=key, parent=parent, created=created)
    sender = as_text(as_dict(version.get("senderInfo")).get("senderName"))
    return PortableMessage(
        "assistant",
        split(text),
        id=key,
        parent=parent,
        created=created,
        reply=Reply(sender or model),
    )


def _text(version: Json) -> str:
    steps = map(as_dict, as_list(version.get("steps")))
    blocks = [step for step in steps if step.get("type") == "contentBlock"] or [version]
    return "\n\n".join(filter(None, map(_block, blocks)))


def _block(block: Json) -> str:
    content = block.get("content")
    text = as_text(content) or "".join(map(_item, map(as_dict, as_list(content))))
    thinking = as_dict(block.get("style")).get("type") == "thinking"
    return f"{THINK.opener}{text}{THINK.closer}" if thinking and text else text


def _item(item: Json) -> str:
    if item.get("type") == "file":
        return "\n[Image]\n" if item.get("fileType") == "image" else "\n[File]\n"
    return as_text(item.get("text")) if item.get("type", "text") == "text" else ""
