"""A conversation from ChatGPT's data export.

One reply is a run of nodes: thoughts, calls of tools and their results, and then its text. The
reply takes the id of that last node, as it did in the first release, which kept nothing else.
"""

import re
import time
from dataclasses import dataclass, replace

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
from app.chats.records import PortableChat, PortableMessage, Reply
from app.messages import Attachment, Message, Part, Reasoning, Text, ToolResult, fenced

NAME = "ChatGPT"

_NOT_TEXT = ("thoughts", "reasoning_recap", "user_editable_context", "model_editable_context")
_THINKER = "a8km123"  # the tool under whose name o1's thoughts are filed
# What ChatGPT's page replaces with a link, a name or a widget.
_MARKER = re.compile(
    r"( ?)(?:\ue200([^\ue200\ue201]*+(?=\ue201)|\S*)\ue201?"
    r"|【[^【】†\n]*+†[^【】\n]*+】"
    r"|:{1,2}contentReference\[oaicite:\d+\]\{index=\d+\}"
    r"|(?:file)?cite(?:turn\d+[a-z]+\d+)+)"
)
_BARE_MARKS = re.compile(r"[\ue200-\ue206]")
_WRITING_BLOCK = re.compile(r"^:::writing\{[^\n]*\n((?:(?!:::).*\n)*+):::$", re.MULTILINE)


@dataclass(frozen=True)
class _Canvas:
    title: str = ""
    text: str = ""
    language: str | None = None


@dataclass(frozen=True)
class _Branch:
    """What has been read on the way to a node."""

    waiting: tuple[Part, ...] = ()  # the start of a reply whose text is yet to come
    canvas: _Canvas = _Canvas()


def matches(item: Json) -> bool:
    return not item.keys().isdisjoint(("mapping", "current_node", "conversation_id", "create_time"))


def parse(item: Json, media: Media) -> PortableChat:
    nodes = {as_text(key): as_dict(node) for key, node in as_dict(item.get("mapping")).items()}
    sources = {key: as_dict(node.get("message")) for key, node in nodes.items()}
    started, updated = as_time(item.get("create_time")), as_time(item.get("update_time"))
    created = started or updated or time.time()
    order = list(building.parents_first(_parents(nodes)))
    answered = {parent for key, parent in order if _role(sources[key]) != "user"}
    branches: dict[str | None, _Branch] = {None: _Branch()}
    messages = []
    for key, parent in order:
        source, branch = sources[key], branches[parent]
        parts: tuple[Part, ...] = ()
        if _role(source) == "user":
            parts = Message.of("user", _said(source), _attachments(source, media)).parts
        else:
            branch = _with_node(branch, key, source, media)
            if _said(source).strip() or key not in answered:
                parts = building.reply_parts(branch.waiting)
        branches[key] = replace(branch, waiting=()) if parts else branch
        model = as_dict(source.get("metadata")).get("model_slug") or item.get("default_model_slug")
        messages.append(
            PortableMessage(
                "user" if _role(source) == "user" else "assistant",
                parts,
                id=key,
                parent=parent,
                created=as_time(source.get("create_time")) or created,
                reply=Reply(as_text(model)),
            )
        )
    tree, leaf = building.as_tree(messages, as_id(item.get("current_node")) or None)
    source_id = as_id(item.get("conversation_id")) or as_id(item.get("id"))
    if not source_id:  # this must never change, or the chat would be imported a second time
        texts = ((key, _said(sources[key], "[Image]")) for key, _parent in order)
        source_id = fingerprint(started, *next((t for t in texts if t[1].strip()), [tree[0].id]))
    return PortableChat(
        id=f"chatgpt:{source_id}",
        title=as_text(item.get("title")),
        created=created,
        updated=updated or max(message.created for message in tree),
        messages=tree,
        leaf=leaf,
        pinned=item.get("is_starred") is True or bool(as_time(item.get("pinned_time"))),
    )


def _parents(nodes: dict[str, Json]) -> dict[str, str | None]:
    """Siblings come as their parent lists them, or else by time."""
    listed = {
        as_id(child): (place, key)
        for key, node in nodes.items()
        for place, child in enumerate(as_list(node.get("children")))
    }

    def order(key: str) -> tuple[float, float, str]:
        written = as_time(as_dict(nodes[key].get("message")).get("create_time"))
        return listed[key][0] if key in listed else len(nodes), written or 0, key

    return {
        key: as_id(nodes[key].get("parent")) or (listed[key][1] if key in listed else None)
        for key in sorted(nodes, key=order)
    }


def _role(source: Json) -> str:
    """Empty for a node that ChatGPT hides."""
    hidden = as_dict(source.get("metadata")).get("is_visually_hidden_from_conversation") is True
    return "" if hidden else as_keyword(as_dict(source.get("author")).get("role"))


def _said(source: Json, for_picture: str = "") -> str:
    """The text that the user and the assistant addressed to each other."""
    content = as_dict(source.get("content"))
    if (
        _role(source) not in ("user", "assistant")
        or (source.get("recipient") or "all") != "all"
        or content.get("content_type") in _NOT_TEXT
    ):
        return ""
    text = _text(source, for_picture)
    if content.get("content_type") == "code" and text:
        language = as_text(content.get("language"))
        return fenced(text, language if language.isalnum() and language != "unknown" else "")
    return text


def _text(source: Json, for_picture: str = "") -> str:
    if not isinstance(content := source.get("content"), dict):
        return as_text(content)
    texts = [
        for_picture if _is_picture(part) else as_text(part) or as_text(as_dict(part).get("text"))
        for part in as_list(content.get("parts"))
    ]
    texts = texts or [as_text(content.get("text") or content.get("parts"))]
    return "\n\n".join(filter(None, texts))


def _is_picture(part: object) -> bool:
    return as_dict(part).get("content_type") == "image_asset_pointer"


def _attachments(source: Json, media: Media) -> list[Attachment]:
    metadata = as_dict(source.get("metadata"))
    files = as_dicts(metadata.get("attachments"))
    names = {as_id(each.get("id")) or str(place): each for place, each in enumerate(files)}
    parts = filter(_is_picture, as_list(as_dict(source.get("content")).get("parts")))
    pointers = [as_text(part.get("asset_pointer")) for part in parts]
    plots = as_dicts(as_dict(metadata.get("aggregate_result")).get("messages"))
    pointers += filter(None, (as_text(each.get("image_url")) for each in plots))
    pictures = [
        media.picture(each, as_text(names.pop(each.rpartition("/")[2], {}).get("name")))
        for each in pointers
    ]
    return [*pictures, *(attached_file(as_text(each.get("name"))) for each in names.values())]


def _with_node(branch: _Branch, key: str, source: Json, media: Media) -> _Branch:
    role, recipient = _role(source), as_text(source.get("recipient"))
    tool = as_dict(source.get("author")).get("name") if role == "tool" else None
    parts: list[Part] = []
    if role == "assistant" and recipient.startswith("canmore."):
        canvas, parts = _edited(branch.canvas, as_dict(as_json(_text(source))), media)
        branch = replace(branch, canvas=canvas)
    elif role == "assistant" and recipient == "python":
        parts = [building.tool_call(key, "python", {"code": _text(source)})]
    elif role == "assistant":
        for thought in as_dicts(as_dict(source.get("content")).get("thoughts")):
            titled = building.document(*map(as_text, map(thought.get, ("summary", "content"))))
            parts.append(Reasoning(_without_markers(titled.text, {})))
        parts.append(Text(_without_markers(_said(source), as_dict(source.get("metadata")))))
    elif tool == "python" and branch.waiting:
        call = getattr(branch.waiting[-1], "id", "")
        parts = [ToolResult(call, "python", _text(source).replace("<<ImageDisplayed>>", ""))]
    elif tool == _THINKER:
        parts = [Reasoning(_text(source))]
    if role in ("assistant", "tool"):
        parts += _attachments(source, media)
    return replace(branch, waiting=(*branch.waiting, *parts)) if parts else branch


def _edited(canvas: _Canvas, call: Json, media: Media) -> tuple[_Canvas, list[Part]]:
    """The canvas after a call, and what to show of it."""
    passages = [as_text(each.get("comment")) for each in as_dicts(call.get("comments"))]
    before = canvas
    if "content" in call:
        kind, _slash, language = as_text(call.get("type")).partition("/")
        title, content = as_text(call.get("name")), as_text(call["content"])
        canvas = _Canvas(title, _without_markers(content, {}), language if kind == "code" else None)
    for update in as_dicts(call.get("updates")):
        media.count_revision(canvas.text)
        new = as_text(update.get("replacement"))
        text = _replaced(canvas.text, as_text(update.get("pattern")), new, update.get("multiple"))
        if text is None:
            passages.append(building.document("A changed passage", new, canvas.language).text)
        else:
            canvas = replace(canvas, text=text)
    shown = [building.document(canvas.title, canvas.text, canvas.language)] * (canvas != before)
    return canvas, [*shown, *map(Text, passages)]


def _replaced(text: str, pattern: str, new: str, everywhere: object) -> str | None:
    """Follows a pattern only if it is ".*" or plain text: any other could run for ever."""
    if pattern.removeprefix("(?s)").strip("^$") in (".*", r"[\s\S]*"):
        return new
    old = re.sub(r"\\(\W)", r"\1", pattern.replace(r"\n", "\n"))
    count = text.count(old) if everywhere is True else 1
    is_modest = count * len(new) <= 10 * (len(text) + len(new))
    return text.replace(old, new, count) if old and old in text and is_modest else None


def _without_markers(text: str, metadata: Json) -> str:
    references = as_dicts(metadata.get("content_references"))
    known = {as_text(each.get("matched_text")): each for each in references}
    cited = {as_number(each.get("start_ix")): each for each in as_dicts(metadata.get("citations"))}

    def shown(found: re.Match[str]) -> str:
        space, marker = found[1], found[0].removeprefix(found[1])
        kind, *values = (found[2] or "").split("\ue202")
        reference = known.get(marker) or as_dict(cited.get(found.end(1), {}).get("metadata"))
        words = "" if kind == "image_group" else _in_words(kind, values, reference)
        return (space or " " * words.startswith("(")) + words if words else ""

    plain = _WRITING_BLOCK.sub(r"\1", _BARE_MARKS.sub("", _MARKER.sub(shown, text)))
    return text if plain == text else plain.strip("\n")


def _in_words(kind: str, values: list[str], reference: Json) -> str:
    if kind.endswith("entity") and values and len(entity := as_list(as_json(values[0]))) > 1:
        return as_text(entity[1])
    if alt := as_text(reference.get("alt")):
        return alt
    pages = [reference, *as_dicts(reference.get("items"))]
    named = [(as_text(p.get("title") or p.get("name")), as_text(p.get("url"))) for p in pages]
    if links := ", ".join(building.link(*each) for each in named if any(each)):
        return f"({links})"
    if kind in ("url", "link", "video") and values:
        return building.link(values[0], values[-1])
    return ""
