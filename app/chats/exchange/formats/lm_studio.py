"""One of LM Studio's *.conversation.json files."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from app.chats.exchange.formats import building
from app.chats.exchange.formats.building import Media, attached_file
from app.chats.exchange.formats.fields import (
    Json,
    as_dict,
    as_dicts,
    as_id,
    as_json,
    as_keyword,
    as_list,
    as_number,
    as_text,
    as_time,
    fingerprint,
)
from app.chats.records import ChatOptions, Draft, PortableChat, PortableMessage, Reply
from app.engine.text.splitting import split
from app.messages import Attachment, Message, Part, Reasoning, ToolResult

T = TypeVar("T")

NAME = "LM Studio"


def matches(item: Json) -> bool:
    first = as_dict(next(iter(as_list(item.get("messages"))), None))
    return "versions" in first or ("messages" in item and "createdAt" in item)


def parse(item: Json, media: Media) -> PortableChat:
    """Versions become branches. LM Studio keeps what follows only for the selected one."""
    started = as_time(item.get("createdAt"))
    created = written = started or time.time()
    model = as_text(as_dict(item.get("lastUsedModel")).get("identifier"))
    options = _options(item)
    messages: list[PortableMessage] = []
    leaf = identified = first_id = None
    for slot in as_dicts(item.get("messages")):
        versions = [as_dict(version) for version in as_list(slot.get("versions"))]
        place = as_number(slot.get("currentlySelected"))
        ids = [_identity(version, identified) for version in versions]
        read = [
            _message(version, key or fingerprint(leaf, number), leaf, written, model, media)
            for number, (version, key) in enumerate(zip(versions, ids, strict=True))
        ]
        messages += filter(None, read)
        first_id = first_id or next(filter(None, ids), None)
        identified = _selected(ids, place) or identified
        if shown := _selected(read, place):
            leaf, written = shown.id, shown.created
        elif versions and _role(versions[-1]) == "system" and not options.system_prompt:
            options = replace(options, system_prompt=_plain(versions[-1]) or None)
    asked, answered = map(as_time, map(item.get, ("userLastMessagedAt", "assistantLastMessagedAt")))
    last_question = max((n for n, each in enumerate(messages) if each.role == "user"), default=None)
    if asked and last_question is not None:
        messages[last_question] = replace(messages[last_question], created=asked)
    tree, leaf = building.as_tree(messages, leaf)
    name = as_text(item.get("name"))
    return PortableChat(
        id=f"lmstudio:{fingerprint(started or name, first_id or tree[0].id)}",
        title=name,
        created=created,
        updated=max(created, asked or 0, answered or 0),
        messages=tree,
        leaf=leaf,
        pinned=item.get("pinned") is True,
        options=options,
        draft=Draft(as_text(item.get("clientInput"))),
    )


def _selected(versions: list[T | None], place: float | None) -> T | None:
    chosen = next((each for number, each in enumerate(versions) if number == place), None)
    return chosen or next(filter(None, reversed(versions)), None)


def _options(item: Json) -> ChatOptions:
    values: Json = {}
    if item.get("usePerChatPredictionConfig") is not False:
        for field in as_dicts(as_dict(item.get("perChatPredictionConfig")).get("fields")):
            value = field.get("value")
            if isinstance(value, dict):  # one that has a check box
                value = value.get("value") if value.get("checked") is not False else None
            values[as_text(field.get("key")).removeprefix("llm.prediction.")] = value
    sampling = building.sampling(
        temperature=values.get("temperature"),
        top_p=values.get("topPSampling"),
        top_k=values.get("topKSampling"),
        min_p=values.get("minPSampling"),
        repetition_penalty=values.get("repeatPenalty"),
    )
    prompt = as_text(values.get("systemPrompt")) or as_text(item.get("systemPrompt"))
    return ChatOptions(prompt or None, sampling)


def _message(
    version: Json, key: str, parent: str | None, created: float, model: str, media: Media
) -> PortableMessage | None:
    blocks = _blocks(version)
    items = [item for block in blocks for item in as_dicts(block.get("content"))]
    attached = [_attachment(item, media) for item in items if item.get("type") == "file"]
    if _role(version) == "user":
        text = "\n\n".join(filter(None, map(_text, blocks)))
        message = Message.of("user", text if text.strip() else "", attached)
    elif _role(version) == "assistant":
        parts = [part for block in blocks for part in _parts(block)]
        message = Message("assistant", building.reply_parts([*parts, *attached]))
    else:
        return None
    began = as_time(as_text(blocks[0].get("stepIdentifier")).partition("-")[0])
    sender = as_text(as_dict(version.get("senderInfo")).get("senderName"))
    reply = Reply(sender or as_text(as_dict(blocks[0].get("genInfo")).get("identifier")) or model)
    read = PortableMessage(
        message.role, message.parts, id=key, parent=parent, created=began or created, reply=reply
    )
    return read if read.parts else None


def _role(version: Json) -> str:
    return as_keyword(version.get("role"))


def _blocks(version: Json) -> list[Json]:
    steps = as_dicts(version.get("steps"))
    return [step for step in steps if as_keyword(step.get("type")) == "contentblock"] or [version]


def _is_thought(block: Json) -> bool:
    return as_dict(block.get("style")).get("type") == "thinking"


def _text(block: Json, with_files: bool = False) -> str:
    def piece(item: Json) -> str:
        if with_files and item.get("type") == "file":
            return "\n[Image]\n" if item.get("fileType") == "image" else "\n[File]\n"
        return as_text(item.get("text")) if item.get("type", "text") == "text" else ""

    return as_text(block.get("content")) or "".join(map(piece, as_dicts(block.get("content"))))


def _parts(block: Json) -> Iterator[Part]:
    yield from [Reasoning(_text(block))] if _is_thought(block) else split(_text(block))
    for item in as_dicts(block.get("content")):
        fields = as_dict(item.get("toolCallRequest")) | item
        call, name = as_id(fields.get("callId", fields.get("id"))), as_text(fields.get("name"))
        if item.get("type") == "toolCallRequest":
            yield building.tool_call(call, name, fields.get("parameters", fields.get("arguments")))
        elif item.get("type") == "toolCallResult":
            content = as_text(item.get("content"))
            texts = [as_text(each.get("text")) for each in as_dicts(as_json(content))]
            yield ToolResult(call, name, "\n".join(filter(None, texts)) or content)


def _attachment(item: Json, media: Media) -> Attachment:
    stored, name = as_text(item.get("fileIdentifier") or item.get("identifier")), item.get("name")
    if item.get("fileType") == "image":
        return media.picture(stored, as_text(name))
    return attached_file(as_text(name) or stored)


# LM Studio gives no ids, so they are made from the text. These two must never change, or a chat
# that an earlier release imported would be imported a second time.
def _identity(version: Json, parent: str | None) -> str | None:
    role, text = _role(version), _plain(version)
    return (
        fingerprint(parent, role, text) if role in ("user", "assistant") and text.strip() else None
    )


def _plain(version: Json) -> str:
    texts = ((_text(block, with_files=True), _is_thought(block)) for block in _blocks(version))
    return "\n\n".join(
        f"<think>{text}</think>" if thought else text for text, thought in texts if text
    )
