"""A conversation from Claude's data export."""

import re
import time
from collections.abc import Iterator

from app.chats.exchange.formats import building
from app.chats.exchange.formats.building import Media, attached_file
from app.chats.exchange.formats.fields import (
    Json,
    as_dict,
    as_dicts,
    as_id,
    as_keyword,
    as_number,
    as_text,
    as_time,
    fingerprint,
)
from app.chats.records import PortableChat, PortableMessage, Reply
from app.messages import Attachment, Message, Part, Reasoning, Text, ToolResult

NAME = "Claude"

# Older replies hold these in their text.
_TAGGED = re.compile(r"<(antThinking|antArtifact)\b([^<>]*)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_ATTRIBUTE = re.compile(r'\b(\w++)="([^"]*+)"')
_STAND_IN = "```\nThis block is not supported on your current device yet.\n```"
_FIELDS = ("title", "type", "language", "content")  # of an artifact
_LANGUAGES = {"text/html": "html", "image/svg+xml": "svg", "application/vnd.ant.react": "jsx"}


def matches(item: Json) -> bool:
    return "chat_messages" in item


def parse(item: Json, media: Media) -> PortableChat:
    """Older exports name no parents, and so have one branch."""
    started = as_time(item.get("created_at"))
    created = started or time.time()
    artifacts: dict[str, Json] = {}
    messages: list[PortableMessage] = []
    for place, source in enumerate(as_dicts(item.get("chat_messages"))):
        blocks = as_dicts(source.get("content")) or [{"text": source.get("text")}]
        attached = _attachments(source, media)
        if as_keyword(source.get("sender")) == "assistant":
            parts = _reply(blocks, artifacts, media)
            message = Message("assistant", building.reply_parts([*parts, *attached]))
        else:
            text = "\n\n".join(filter(None, (as_text(block.get("text")) for block in blocks)))
            message = Message.of("user", text, attached)
        previous = messages[-1].id if messages else None
        messages.append(
            PortableMessage(
                message.role,
                message.parts,
                id=as_id(source.get("uuid")) or str(place),
                parent=as_id(source.get("parent_message_uuid")) or previous,
                created=as_time(source.get("created_at")) or created,
                reply=Reply(as_text(source.get("model") or item.get("model")) or NAME),
            )
        )
    tree, leaf = building.as_tree(messages, as_id(item.get("current_leaf_message_uuid")) or None)
    return PortableChat(
        id=f"claude:{as_id(item.get('uuid')) or fingerprint(started, tree[0].text)}",
        title=as_text(item.get("name")),
        created=created,
        updated=as_time(item.get("updated_at")) or max(message.created for message in tree),
        messages=tree,
        leaf=leaf,
        pinned=item.get("is_starred") is True,
    )


def _attachments(source: Json, media: Media) -> list[Attachment]:
    """`attachments` have their text. `files` are pictures and PDFs, and may repeat those."""
    from app.pictures import SUFFIXES  # Pillow is slow to import

    attached: list[Attachment] = [
        attached_file(as_text(each.get("file_name")), as_text(each.get("extracted_content")))
        for each in as_dicts(source.get("attachments"))
    ]
    named = {each.name for each in attached}
    for each in as_dicts(source.get("files") or source.get("files_v2")):
        name = as_text(each.get("file_name"))
        if name.lower().endswith(SUFFIXES):
            attached.append(media.picture(as_id(each.get("file_uuid")) or name, name))
        elif name not in named:
            attached.append(attached_file(name))
    return attached


def _reply(blocks: list[Json], artifacts: dict[str, Json], media: Media) -> Iterator[Part]:
    """An artifact is shown once in a reply, as it stands after the reply's last change to it."""
    calls = {
        place: as_dict(block.get("input"))
        for place, block in enumerate(blocks)
        if (block.get("type"), as_keyword(block.get("name"))) == ("tool_use", "artifacts")
    }
    last = {as_id(call.get("id")): place for place, call in calls.items()}
    for place, block in enumerate(blocks):
        if place in calls:
            key = as_id(calls[place].get("id"))
            artifacts[key] = _revised(artifacts.get(key, {}), calls[place])
            media.count_revision(artifacts[key].get("content", ""))
            if last[key] == place:
                yield _artifact(artifacts[key])
        elif as_keyword(block.get("name")) != "artifacts":
            yield from _parts(block)


def _parts(block: Json) -> Iterator[Part]:
    kind, name = block.get("type"), as_text(block.get("name"))
    if kind == "thinking":
        summaries = (as_text(each.get("summary")) for each in as_dicts(block.get("summaries")))
        yield Reasoning(as_text(block.get("thinking")) or "\n\n".join(summaries))
    elif kind == "tool_use":
        yield building.tool_call(as_id(block.get("id")), name, block.get("input"))
    elif kind == "tool_result":
        lines = map(_result_line, as_dicts(block.get("content")))
        text = as_text(block.get("content")) or "\n".join(filter(None, lines))
        yield ToolResult(as_id(block.get("tool_use_id")), name, text, block.get("is_error") is True)
    else:
        yield from _tagged(_with_citations(block).replace(_STAND_IN, ""))


def _result_line(item: Json) -> str:
    if url := as_text(item.get("url")):  # a page that a search found
        return f"{as_text(item.get('title'))} {url}".strip()
    return as_text(item.get("text"))


def _with_citations(block: Json) -> str:
    text, pieces, done = as_text(block.get("text")), [], 0
    citations = (each | as_dict(each.get("details")) for each in as_dicts(block.get("citations")))
    cited = [(as_number(c.get("end_index")) or 0, as_text(c.get("url"))) for c in citations]
    for end, url in sorted({(int(end), url) for end, url in cited if url and 0 < end <= len(text)}):
        site = re.sub(r"^\w+://|/.*", "", url)
        pieces += [text[done:end], f" ({building.link(site, url)})"]
        done = end
    return "".join(pieces) + text[done:]


def _tagged(text: str) -> Iterator[Part]:
    done = 0
    for found in _TAGGED.finditer(text):
        yield Text(text[done : found.start()])
        body, done = found[3].strip("\n"), found.end()
        if found[1] == "antThinking":
            yield Reasoning(body)
        else:
            yield _artifact(dict(_ATTRIBUTE.findall(found[2])) | {"content": body})
    yield Text(text[done:])


def _revised(artifact: Json, call: Json) -> Json:
    """After a call that creates, rewrites or updates it."""
    artifact = artifact | {key: text for key in _FIELDS if (text := as_text(call.get(key)))}
    if call.get("command") == "update":
        old, new = as_text(call.get("old_str")), as_text(call.get("new_str"))
        text = artifact.get("content", "")
        artifact["content"] = text.replace(old, new, 1) if old in text else f"{text}\n{new}"
    return artifact


def _artifact(artifact: Json) -> Text:
    kind = artifact.get("type", "text/markdown")
    language = artifact.get("language") or _LANGUAGES.get(kind, "")
    is_prose = kind in ("text/markdown", "text/plain")
    title, text = artifact.get("title", ""), artifact.get("content", "")
    return building.document(title, text, None if is_prose else language)
