"""Chats in every format, and ways to look at a store."""

import io
import json

from hypothesis import strategies as st

from app.chats.exporting import export_chats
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


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])
