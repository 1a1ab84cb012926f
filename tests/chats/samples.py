"""Chats in every format, and ways to look at a store."""

import base64
import io
import json

from hypothesis import strategies as st
from PIL import Image as Pillow

from app.chats.exchange.exporting import export_chats
from app.chats.records import ChatOptions, Draft
from app.engine.events import ReplyStats
from app.engine.options import Sampling
from app.messages import File, Message, Reasoning, Text

STATS = ReplyStats(12, 4, 3, 2.5, 20.0, 2.0, 17.0, 125.0, 80.0, 140.0, True)
CODE = "Use Map<K, V>:\n```java\n\tMap<K, V> m;  \n```\n"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=6,
)


def converse(store, *texts):
    """A new chat in which the user and the assistant take turns."""
    chat, parent = store.create_chat(), None
    for place, text in enumerate(texts):
        parent = store.add_message(chat, parent, Message.of(("user", "assistant")[place % 2], text))
    return chat


def texts(store, chat):
    return [message.text for message in store.branch(chat)]


def titles(store):
    return [chat.title for chat in store.chats(limit=100_000)]


def exported(store, format="json", chats=None):
    out = io.BytesIO()
    export_chats(store, format, out, chats)
    return out.getvalue().decode()


def rich_chat(store, rounds=b"\x00\xff packed"):
    """A chat that uses every field of the store."""
    options = ChatOptions("Be brief.", Sampling(0.7, 0.9, 40, 0.05, 1.1, 7), thinking=False)
    chat = store.create_chat(options)
    files = [File("notes.txt", "café\n```\n")]
    question = store.add_message(
        chat, None, Message.of("user", "How do I map keys? 你好世界 😀", files)
    )
    failed = store.start_reply(chat, question, "SmolLM2 135M")
    failed.end("failed", error="Out of memory.").save()
    answer = store.start_reply(chat, question, "SmolLM2 1.7B")
    answer.open_reasoning()
    answer.end("stop", [Reasoning("A map."), Text(CODE, "</think>")], STATS).save(rounds)
    edited = store.add_message(chat, None, Message.of("user", "A NUL\0 and an edit"))
    store.start_reply(chat, edited, "SmolLM2 1.7B").append([Text("Cut sho")])
    store.select(chat, answer.message)
    store.rename(chat, "Maps")
    store.pin(chat, True)
    store.save_draft(chat, Draft("And sets?", (File("a.py", "pass\n"),)))
    return chat


def node(role, text, parent, at=1_700_000_000, **fields):
    content = {"content_type": "text", "parts": [text]}
    message = {"author": {"role": role}, "create_time": at, "content": content, **fields}
    return {"parent": parent, "message": message}


def chatgpt_chat(key="c1", title="Café ☕", with_children=True):
    """A retry, with the older answer selected, among nodes that ChatGPT does not show."""
    hidden = {"is_visually_hidden_from_conversation": True}
    picture = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://1"}
    mixed = {"content_type": "multimodal_text", "parts": [picture, "What is this?"]}
    mapping = {
        "root": {"parent": None, "message": None},
        "system": node("system", "", "root"),
        "context": node("user", "About me", "system", metadata=hidden),
        "question": node("user", "", "context", content=mixed),
        "call": node("assistant", "search('cup')", "question", recipient="web"),
        "result": node("tool", "10 results", "call"),
        "first": node(
            "assistant", CODE, "result", 1_700_000_010, metadata={"model_slug": "gpt-4o"}
        ),
        "retry": node("assistant", "A cup, señor.", "question", 1_700_000_020, recipient="all"),
    }
    for name, entry in mapping.items() if with_children else ():
        entry["children"] = [child for child in mapping if mapping[child]["parent"] == name]
    times = {"create_time": 1_700_000_000.5, "update_time": 1_700_000_020}
    return {"id": key, "title": title, **times, "current_node": "first", "mapping": mapping}


def long_chatgpt_chat(number, messages=20):
    mapping = {
        f"m{i}": node(
            ("user", "assistant")[i % 2], f"Line {i} of chat {number}. " * 10, f"m{i - 1}"
        )
        for i in range(messages)
    }
    return {"id": f"c{number}", "title": f"Chat {number}", "create_time": 1.7e9, "mapping": mapping}


def lm_studio_chat():
    def step(text, **fields):
        return {"type": "contentBlock", "content": [{"type": "text", "text": text}], **fields}

    def single(role, text):
        return {"role": role, "type": "singleStep", "content": step(text)["content"]}

    steps = [step("Hmm.", style={"type": "thinking"}), {"type": "debugInfoBlock"}, step("Bleu.")]
    answers = [
        {"role": "assistant", "type": "multiStep", "steps": steps},
        single("assistant", "Non"),
    ]
    return {
        "name": "Le ciel d'été",
        "createdAt": 1_700_000_000_000,
        "systemPrompt": "Réponds en français.",
        "lastUsedModel": {"identifier": "qwen3-4b"},
        "messages": [
            {"versions": [single("user", "Quelle couleur ?")], "currentlySelected": 0},
            {"versions": answers, "currentlySelected": 0},
            {"versions": [single("user", "Merci")], "currentlySelected": 0},
        ],
    }


def png(colour):
    Pillow.new("RGB", (8, 6), colour).save(out := io.BytesIO(), "PNG")
    return out.getvalue()


def claude_chat():
    """A retry, of which the newer answer searches, cites, and writes and edits an artifact."""

    def message(key, parent, sender, second, *content, **fields):
        at = f"2025-03-01T10:00:{second:02}.000000Z"
        own = {"uuid": key, "parent_message_uuid": parent, "sender": sender, "created_at": at}
        return own | {"text": "", "content": list(content), **fields}

    def artifact(**call):
        return {"type": "tool_use", "name": "artifacts", "input": {"id": "tide", **call}}

    page = {"type": "knowledge", "title": "Tides", "url": "https://example.com/tides"}
    cited = {"start_index": 0, "end_index": 8, "details": {"url": page["url"]}}
    code = {"type": "application/vnd.ant.code", "language": "python", "title": "Tide"}
    answer = [
        {"type": "thinking", "thinking": "Look it up."},
        {"type": "tool_use", "id": "t1", "name": "web_search", "input": {"query": "marée"}},
        {"type": "tool_result", "tool_use_id": "t1", "name": "web_search", "content": [page]},
        {"type": "text", "text": "At noon. Here is code.", "citations": [cited]},
        artifact(command="create", content="hour = 11\nprint(hour)", **code),
        {"type": "tool_result", "name": "artifacts", "content": [{"type": "text", "text": "OK"}]},
        artifact(command="update", old_str="11", new_str="12"),
    ]
    old = (
        '<antThinking>Hm.</antThinking>\nA poem:\n<antArtifact title="Sea">\nWaves.\n</antArtifact>'
    )
    files = {
        "attachments": [{"file_name": "log.txt", "extracted_content": "High at 12."}],
        "files": [{"file_name": "log.txt"}, {"file_name": "quay.png"}, {"file_name": "map.pdf"}],
    }
    root = "00000000-0000-4000-8000-000000000000"
    return {
        "uuid": "c-1",
        "name": "Marées",
        "created_at": "2025-03-01T10:00:00Z",
        "updated_at": "2025-03-01T11:01:00+01:00",
        "chat_messages": [
            message("q", root, "human", 1, {"type": "text", "text": "When?"}, **files),
            message("old", "q", "assistant", 2, text=old),
            message("new", "q", "assistant", 3, *answer),
        ],
    }


def open_webui_chat():
    """Three answers to one question: one that is selected, one that failed, and a newer kind."""
    picture = "data:image/png;base64," + base64.b64encode(png("red")).decode()
    document = {"type": "file", "name": "log.txt", "file": {"data": {"content": "High at 12."}}}
    text = (
        '<details type="reasoning" done="true" duration="2">\n<summary>Thought for 2 seconds'
        "</summary>\n> Is 11 &lt; 12?\n> Yes.\n</details>\n"
        '<details type="tool_calls" done="true" id="t1" name="clock" '
        'arguments="&quot;{\\&quot;port\\&quot;: 1}&quot;" result="&quot;12:00&quot;">\n'
        "<summary>Tool Executed</summary>\n</details>\nAt noon [1]."
    )
    source = {"metadata": [{"source": "https://example.com/tides", "title": "Tides"}]}
    output = [
        {"type": "reasoning", "content": [{"type": "output_text", "text": "Hm."}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Midday."}]},
    ]
    asked = {"role": "user", "content": "When?", "timestamp": 1_740_000_001, "parentId": None}
    reply = {"role": "assistant", "parentId": "q", "model": "qwen3:4b", "content": ""}
    messages = {
        "q": asked | {"files": [{"type": "image", "url": picture}, document]},
        "a": reply | {"timestamp": 1_740_000_002, "content": text, "sources": [source]},
        "b": reply | {"timestamp": 1_740_000_003, "error": {"content": "Out of memory"}},
        "c": reply | {"timestamp": 1_740_000_004, "output": output},
    }
    chat = {
        "title": "Marées",
        "models": ["qwen3:4b"],
        "params": {"system": "Be brief.", "temperature": 0.3, "top_k": 20},
        "history": {"currentId": "a", "messages": messages},
    }
    times = {"created_at": 1_740_000_000, "updated_at": 1_740_000_009}
    return {"id": "w-1", "pinned": True, "chat": chat, **times}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])
