"""A chat from Open WebUI's JSON export."""

import html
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
    as_json,
    as_keyword,
    as_text,
    as_time,
    fingerprint,
)
from app.chats.records import ChatOptions, PortableChat, PortableMessage, Reply
from app.engine.text.splitting import split
from app.messages import Attachment, Message, Part, Reasoning, Text, ToolResult

NAME = "Open WebUI"

# Its page folds these. A <details> without one of these types is the model's own text.
_FOLDED = re.compile(
    r'<details type="(reasoning|tool_calls|code_interpreter)"([^<>]*+)>\s*+'
    r"(?:<summary>[^<]*+</summary>)?(.*?)(?:</details>|\Z)",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r'\b(\w++)="([^"]*+)"')
_QUOTE_MARK = re.compile(r"^> ?", re.MULTILINE)


def matches(item: Json) -> bool:
    chat = as_dict(item.get("chat")) or item
    return "messages" in as_dict(chat.get("history")) or {"messages", "models"} <= chat.keys()


def parse(item: Json, media: Media) -> PortableChat:
    chat = as_dict(item.get("chat")) or item  # in older files the item is the chat
    history, settings = as_dict(chat.get("history")), as_dict(chat.get("params"))
    started = as_time(item.get("created_at")) or as_time(chat.get("timestamp"))
    created = started or time.time()
    sources = {as_text(k): as_dict(each) for k, each in as_dict(history.get("messages")).items()}
    if not sources:  # only the branch on show
        listed = enumerate(as_dicts(chat.get("messages")))
        sources = {str(place): each | {"parentId": str(place - 1)} for place, each in listed}
    messages = [_message(key, source, created, media) for key, source in sources.items()]
    messages.sort(key=lambda message: (message.created, message.id))
    tree, leaf = building.as_tree(messages, as_id(history.get("currentId")) or None)
    source_id = as_id(item.get("id")) or as_id(chat.get("id"))
    sampling = building.sampling(
        **{name: settings.get(name) for name in ("temperature", "top_p", "top_k", "min_p")},
        repetition_penalty=settings.get("repeat_penalty"),
    )
    return PortableChat(
        id=f"openwebui:{source_id or fingerprint(started, tree[0].id, tree[0].text)}",
        title=as_text(item.get("title")) or as_text(chat.get("title")),
        created=created,
        updated=as_time(item.get("updated_at")) or max(message.created for message in tree),
        messages=tree,
        leaf=leaf,
        pinned=item.get("pinned") is True,
        options=ChatOptions(
            as_text(settings.get("system") or chat.get("system")) or None, sampling
        ),
    )


def _message(key: str, source: Json, created: float, media: Media) -> PortableMessage:
    text, role = as_text(source.get("content")), as_keyword(source.get("role"))
    attached = [_attachment(each, media) for each in as_dicts(source.get("files"))]
    message = Message.of("user", text, attached) if role == "user" else None
    error = as_text(as_dict(source.get("error")).get("content"))
    reply = Reply(
        as_text(source.get("modelName") or source.get("model")),
        "failed" if error else "interrupted" if source.get("done") is False else None,
        error,
    )
    parts: tuple[Part, ...] = message.parts if message else ()
    if role == "assistant":
        written = _from_text(text) if text else _from_output(as_dicts(source.get("output")))
        parts = building.reply_parts([*written, Text(_sources(source)), *attached])
        parts = parts or ((Text(""),) if error else ())
    return PortableMessage(
        "user" if message else "assistant",
        parts,
        id=key,
        parent=as_id(source.get("parentId")) or None,
        created=as_time(source.get("timestamp")) or created,
        reply=reply,
    )


def _attachment(file: Json, media: Media) -> Attachment:
    stored = as_dict(file.get("file"))
    name = as_text(file.get("name") or stored.get("filename"))
    if file.get("type") == "image" or as_text(file.get("content_type")).startswith("image/"):
        return media.picture(as_text(file.get("url")).removesuffix("/content"), name)
    return attached_file(name, as_text(as_dict(stored.get("data")).get("content")))


def _from_text(text: str) -> Iterator[Part]:
    done = 0
    for found in _FOLDED.finditer(text):
        yield from split(text[done : found.start()].rstrip("\n"))
        body, done = html.unescape(found[3]).strip("\n"), found.end()
        values = {name: html.unescape(value) for name, value in _ATTRIBUTE.findall(found[2])}
        if found[1] == "reasoning":
            yield Reasoning(_QUOTE_MARK.sub("", body))
            continue
        call, name = values.get("id", ""), values.get("name", found[1])
        is_code = found[1] == "code_interpreter"
        arguments = {"code": body} if is_code else _unwrapped(values.get("arguments", "{}"))
        yield building.tool_call(call, name, arguments)
        result = values.get("output", "") if is_code else values.get("result") or body
        yield ToolResult(call, name, as_text(as_json(result)) or result)
    yield from split(text[done:])


def _unwrapped(arguments: str) -> object:
    """Some versions encode the JSON twice."""
    value = as_json(arguments)
    return as_json(value) if isinstance(value, str) else value


def _from_output(items: list[Json]) -> Iterator[Part]:
    """Newer versions keep a reply as the items of OpenAI's Responses API."""
    names = {as_id(each.get("call_id")): as_text(each["name"]) for each in items if "name" in each}
    for item in items:
        kind, call = item.get("type"), as_id(item.get("call_id"))
        body = item.get("content") or item.get("summary") or item.get("output")
        text = as_text(body) or "".join(as_text(each.get("text")) for each in as_dicts(body))
        if kind == "function_call":
            yield building.tool_call(call, names.get(call, ""), as_json(item.get("arguments")))
        elif kind == "function_call_output":
            yield ToolResult(call, names.get(call, ""), text)
        else:
            yield Reasoning(text) if kind == "reasoning" else Text(text)


def _sources(source: Json) -> str:
    """What the reply's [1], [2] and so on refer to: each document or page, once."""
    found: dict[str, str] = {}
    for each in as_dicts(source.get("sources") or source.get("citations")):
        origin = as_dict(each.get("source"))
        for passage in as_dicts(each.get("metadata")) or [{}]:
            where = as_text(passage.get("source") or origin.get("url") or origin.get("id"))
            title = as_text(passage.get("title") or passage.get("name") or origin.get("name"))
            found.setdefault(where or title, building.link(title, where))
    lines = "\n".join(f"{number}. {each}" for number, each in enumerate(found.values(), 1))
    return building.document("Sources", lines).text if any(found) else ""
