"""A conversation from ChatGPT's data export."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator

from app.chats.formats.fields import Json, as_dict, as_id, as_list, as_text, as_time, fingerprint
from app.chats.portable import PortableChat, PortableMessage
from app.chats.records import Reply
from app.errors import UserError
from app.messages import Text, fenced

_UNSHOWN_CONTENT = (
    "thoughts",
    "reasoning_recap",
    "user_editable_context",
    "model_editable_context",
)
_CITATION = re.compile(" ?\ue200(?:file)?cite\ue202[^\ue200\ue201]*\ue201")


def matches(item: Json) -> bool:
    return not item.keys().isdisjoint(("mapping", "current_node", "conversation_id", "create_time"))


def parse(item: Json) -> PortableChat:
    nodes = {as_text(key): as_dict(node) for key, node in as_dict(item.get("mapping")).items()}
    started, updated = as_time(item.get("create_time")), as_time(item.get("update_time"))
    created = started or updated or time.time()
    messages: list[PortableMessage] = []
    shown_as: dict[str | None, str | None] = {None: None}  # a skipped node counts as its parent
    for key, parent in _parents_first(nodes):
        message = _message(key, shown_as[parent], as_dict(nodes[key].get("message")), created)
        shown_as[key] = key if message else shown_as[parent]
        if message:
            messages.append(message)
    if len(shown_as) <= len(nodes):
        raise UserError("its messages form a loop")
    if not messages:
        raise UserError("it has no messages")
    newest = max(reversed(messages), key=lambda message: message.created)
    source_id = as_id(item.get("conversation_id")) or as_id(item.get("id"))
    return PortableChat(
        id=f"chatgpt:{source_id or fingerprint(started, messages[0].id, messages[0].text)}",
        title=as_text(item.get("title")),
        created=created,
        updated=updated or newest.created,
        messages=tuple(messages),
        leaf=shown_as.get(as_id(item.get("current_node"))) or _last_under(newest, messages),
        pinned=item.get("is_starred") is True or bool(as_time(item.get("pinned_time"))),
    )


def _parents_first(nodes: dict[str, Json]) -> Iterator[tuple[str, str | None]]:
    listed = {
        as_id(child): (place, key)
        for key, node in nodes.items()
        for place, child in enumerate(as_list(node.get("children")))
    }

    def order(key: str) -> tuple[float, float, str]:
        written = as_time(as_dict(nodes[key].get("message")).get("create_time"))
        return listed[key][0] if key in listed else len(nodes), written or 0, key

    children: dict[str | None, list[str]] = defaultdict(list)
    for key in sorted(nodes, key=order, reverse=True):
        parent = as_id(nodes[key].get("parent")) or (listed[key][1] if key in listed else None)
        children[parent if parent in nodes else None].append(key)
    stack: list[tuple[str, str | None]] = [(root, None) for root in children[None]]
    while stack:
        key, parent = stack.pop()
        yield key, parent
        stack += [(child, key) for child in children[key]]


def _last_under(start: PortableMessage, messages: list[PortableMessage]) -> str:
    last_child = {message.parent: message.id for message in messages}
    leaf = start.id
    while leaf in last_child:
        leaf = last_child[leaf]
    return leaf


def _message(key: str, parent: str | None, source: Json, created: float) -> PortableMessage | None:
    role = as_dict(source.get("author")).get("role")
    metadata = as_dict(source.get("metadata"))
    if (
        role not in ("user", "assistant")
        or metadata.get("is_visually_hidden_from_conversation") is True
        or (source.get("recipient") or "all") != "all"
        or not (text := _text(source.get("content"))).strip()
    ):
        return None
    created = as_time(source.get("create_time")) or created
    if role == "user":
        return PortableMessage("user", (Text(text),), id=key, parent=parent, created=created)
    reply = Reply(as_text(metadata.get("model_slug")))
    parts = (Text(_CITATION.sub("", text)),)
    return PortableMessage("assistant", parts, id=key, parent=parent, created=created, reply=reply)


def _text(content: object) -> str:
    if not isinstance(content, dict):
        return as_text(content)
    kind, parts = content.get("content_type"), content.get("parts")
    if kind in _UNSHOWN_CONTENT:
        return ""
    texts = [_part(part) for part in as_list(parts)] or [as_text(content.get("text") or parts)]
    text = "\n\n".join(filter(None, texts))
    if kind == "code" and text:
        language = as_text(content.get("language"))
        return fenced(text, language if language.isalnum() and language != "unknown" else "")
    return text


def _part(part: object) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    is_image = part.get("content_type") == "image_asset_pointer"
    return "[Image]" if is_image else as_text(part.get("text"))
