"""What the user saw in another app is there after an import, and none of that app's markers."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path

import pytest
from PIL import Image as Pillow

from app.chats import limits
from app.chats.exchange.importing import import_files
from app.messages import File, Image, Reasoning, Text, ToolCall, ToolResult
from tests.chats.samples import (
    chatgpt_chat,
    claude_chat,
    exported,
    lm_studio_chat,
    node,
    open_webui_chat,
    png,
    write_json,
)

CASES = Path(__file__).with_name("cases")


@pytest.fixture
def read(store, other_store, tmp_path):
    """Imports one chat and gives its branch. It must also survive our own export."""

    def read(content):
        path = content if isinstance(content, Path) else write_json(tmp_path / "a.json", content)
        result = import_files(store, [path, path])
        assert (result.added, result.unchanged, result.skipped, result.failed) == (1, 1, [], [])
        import_files(other_store, [write_json(tmp_path / "b.json", json.loads(exported(store)))])
        assert exported(other_store) == exported(store)
        return store.branch(1)

    return read


def said(message):
    return [(type(part), part.text) for part in message.parts if isinstance(part, Text | Reasoning)]


def colour(picture):
    return Pillow.open(io.BytesIO(picture.data)).getpixel((0, 0))


def chatgpt(*messages):
    nodes = {str(at): each | {"parent": str(at - 1)} for at, each in enumerate(messages)}
    return [{"id": "c", "mapping": {"-1": node("user", "Go", None), **nodes}}]


def calling(tool, **call):
    return node("assistant", json.dumps(call), None, recipient=tool)


def test_chatgpt_markers_become_names_and_links(read):
    assert read(CASES / "chatgpt-markers.json")[1].text == (
        "Try Lake Example. It is deep and cold. ([Lake facts](https://example.com/lake))"
    )


@pytest.mark.parametrize(
    ("text", "metadata", "shown"),
    [
        ("A \ue200filecite\ue202turn0file1\ue202L1-L4\ue201.", {}, "A."),
        ("\ue203A.\ue204 \ue200cite\ue202turn0search1\ue201\ue206", {}, "A."),
        ("A. \ue200cite\ue202turn0sea", {}, "A."),
        ("A.\ue200navlist\ue202The news\ue202turn0news1\ue201", {}, "A."),
        ("A. :contentReference[oaicite:0]{index=0}", {}, "A."),
        ('Buy \ue200product_entity\ue202["turn0product1","a kettle"]\ue201.', {}, "Buy a kettle."),
        ("\ue200url\ue202A\ue202https://example.com\ue201", {}, "[A](https://example.com)"),
        (':::writing{variant="email" id="1"}\nDear Sam\n:::', {}, "Dear Sam"),
        ("【重要】 stays, as does a†", {}, "【重要】 stays, as does a†"),
        (
            "A【11†L1-L4】.",
            {"citations": [{"start_ix": 1, "metadata": {"title": "B", "url": "https://b.test"}}]},
            "A ([B](https://b.test)).",
        ),
    ],
)
def test_every_kind_of_chatgpt_marker(read, text, metadata, shown):
    assert read(chatgpt(node("assistant", text, None, metadata=metadata)))[1].text == shown


def test_a_chatgpt_canvas_is_part_of_the_reply(read):
    assert read(CASES / "chatgpt-canvas.json")[1].text == (
        "**Note**\n\nDear neighbour, thank you for the plums.\n\nI have drafted it."
    )


@pytest.mark.parametrize(
    ("pattern", "shown"),
    [
        (".*", "**sum**\n\n```python\nb\n```"),
        (r"f\(a\)", "**sum**\n\n```python\nx = b\n```"),
        ("(a+)+$", "**A changed passage**\n\n```python\nb\n```"),
    ],
)
def test_a_canvas_is_shown_again_after_an_edit(read, pattern, shown):
    chat = chatgpt(
        calling("canmore.create_textdoc", name="sum", type="code/python", content="x = f(a)"),
        node("user", "Change it", None),
        calling("canmore.update_textdoc", updates=[{"pattern": pattern, "replacement": "b"}]),
    )
    assert [each.text for each in read(chat)[1::2]] == [
        "**sum**\n\n```python\nx = f(a)\n```",
        shown,
    ]


def test_edits_cannot_multiply_a_document_without_end(store, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "IMPORTED_CHAT_CHARS", 20_000)
    edit = calling("canmore.update_textdoc", updates=[{"pattern": "a", "replacement": "b"}])
    canvas = chatgpt(calling("canmore.create_textdoc", content="a" * 3000), *[edit] * 10)
    artifact = claude_chat()
    blocks = artifact["chat_messages"][2]["content"]
    blocks[4]["input"]["content"] = "11" * 1500
    blocks += [blocks[-1]] * 10
    result = import_files(store, [write_json(tmp_path / "a.json", [*canvas, artifact])])
    assert ["documents have over 20,000" in line for line in result.skipped] == [True, True]


def test_chatgpt_thoughts_and_code_runs_join_their_reply(read):
    thoughts = {"content_type": "thoughts", "thoughts": [{"summary": "Plan", "content": "Add."}]}
    result = {"content_type": "execution_output", "text": "2"}
    chat = chatgpt(
        node("assistant", "", None, content=thoughts),
        node("assistant", "1 + 1", None, recipient="python"),
        node("tool", "", None, author={"role": "tool", "name": "python"}, content=result),
        node("assistant", "Two.", None),
    )
    [_question, reply] = read(chat)
    assert said(reply) == [(Reasoning, "**Plan**\n\nAdd."), (Text, "Two.")]
    assert reply.parts[1:3] == (
        ToolCall("1", "python", '{"code": "1 + 1"}'),
        ToolResult("1", "python", "2"),
    )


def test_chatgpt_files_and_pictures_are_named_when_the_export_lacks_them(read, store):
    branch = read(CASES / "chatgpt-file-and-picture.json")
    assert [(m.role, m.text, [each.name for each in m.attachments]) for m in branch] == [
        ("user", "", ["lease.pdf"]),
        ("assistant", "The lease ends in June.", []),
        ("user", "Draw a house.", []),
        ("assistant", "", ["file-2"]),
        ("user", "Thanks.", []),
        ("assistant", "You are welcome.", []),
    ]
    assert branch[3].attachments[0].notices == ("This picture was not in the export.",)
    assert {each.reply.model for each in branch[1::2]} == {"gpt-5"}
    assert "Attached: file-2" in exported(store, "md")


@pytest.mark.parametrize("given", ["export.zip", "unpacked"])
@pytest.mark.parametrize("data", [png("red"), png("red")[:40]], ids=["whole", "cut off"])
def test_chatgpt_pictures_come_from_its_zip(read, store, tmp_path, given, data):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.write(CASES / "chatgpt-file-and-picture.json", "conversations.json")
        archive.writestr("dalle-generations/file-2-house.png", data)
        archive.writestr("file-23-other.png", png("blue"))
        archive.extractall(tmp_path / "unpacked")
    [picture] = read(tmp_path / given)[3].attachments
    if data == png("red"):
        assert (picture.name, colour(picture)) == ("file-2-house.png", (255, 0, 0))
        [written] = re.findall(r"house.png\]\(data:image/png;base64,(.*)\)", exported(store, "md"))
        assert base64.b64decode(written) == picture.data
    else:
        assert "damaged" in picture.notices[0]


def test_a_chat_cannot_name_a_picture_outside_its_export(read, tmp_path):
    (tmp_path / "private.png").write_bytes(png("red"))
    chat = chatgpt_chat()
    pointer = chat["mapping"]["question"]["message"]["content"]["parts"][0]
    pointer["asset_pointer"] = "../private.png"
    write_json(tmp_path / "export/conversations.json", [chat])
    assert not read(tmp_path / "export")[0].each(Image)


def test_lm_studio_gives_its_system_prompt_temperature_and_times(read, store):
    question, reply = read(CASES / "lmstudio-system-prompt.conversation.json")
    options = store.chats()[0].options
    assert options.system_prompt == "Answer like a harbour master."
    assert options.sampling.temperature == 0.2
    assert (question.created, reply.created) == (1_760_090_000, 1_760_090_001)
    assert said(reply) == [(Reasoning, "Check the table."), (Text, "At noon.")]


def test_lm_studio_keeps_each_thought_apart(read):
    assert said(read(CASES / "lmstudio-two-thoughts.conversation.json")[1]) == [
        (Reasoning, "I need the table."),
        (Text, "Looking it up."),
        (Reasoning, "The table says noon."),
        (Text, "At noon."),
    ]


@pytest.mark.parametrize("given", ["conversations", "conversations/Work/Sea/1.conversation.json"])
def test_lm_studio_gives_its_folders_pictures_and_draft(read, store, tmp_path, given):
    chat = lm_studio_chat() | {"clientInput": "Et la nuit"}
    picture = {"type": "file", "fileType": "image", "fileIdentifier": "17 - 1.png"}
    chat["messages"][0]["versions"][0]["content"].append(picture)
    write_json(tmp_path / "conversations/Work/Sea/1.conversation.json", chat)
    (tmp_path / "user-files").mkdir()
    (tmp_path / "user-files/17 - 1.png").write_bytes(png("blue"))
    assert colour(read(tmp_path / given)[0].attachments[0]) == (0, 0, 255)
    [written] = json.loads(exported(store))["chats"]
    assert (written["folder"], written["draft"]["text"]) == ("Work / Sea", "Et la nuit")


def test_ids_are_those_that_the_first_release_gave(store, tmp_path):
    """Or importing the same files again would double the chats."""
    unnamed = chatgpt_chat(key=None)
    two_thoughts = CASES / "lmstudio-two-thoughts.conversation.json"
    import_files(store, [two_thoughts, write_json(tmp_path / "a.json", [unnamed])])
    chats = json.loads(exported(store))["chats"]
    assert [(chat["id"], chat["leaf"]) for chat in chats] == [
        ("lmstudio:e654affbe4d95c449643639e536af6c2", "9abd63245ad72af280d8a039a99c3f45"),
        ("chatgpt:a3df520075af91f6a3cf3d954129552c", "first"),
    ]


def test_claude(read, store):
    question, reply = read([claude_chat()])
    [chat] = store.chats()
    assert (chat.title, chat.created, chat.updated) == ("Marées", 1_740_823_200, 1_740_823_260)
    files = [(each.name, each.text, bool(each.notices)) for each in question.each(File)]
    assert files == [
        ("log.txt", "High at 12.", False),
        ("quay.png", "", True),
        ("map.pdf", "", True),
    ]
    assert (question.text, reply.reasoning) == ("When?", "Look it up.")
    assert reply.answer == (
        "At noon. ([example.com](https://example.com/tides)) Here is code.\n\n"
        "**Tide**\n\n```python\nhour = 12\nprint(hour)\n```"
    )
    assert reply.each(ToolCall) == [ToolCall("t1", "web_search", '{"query": "marée"}')]
    assert [each.text for each in reply.each(ToolResult)] == ["Tides https://example.com/tides"]
    store.select(1, reply.siblings[0])
    assert said(store.branch(1)[1]) == [(Reasoning, "Hm."), (Text, "A poem:\n\n**Sea**\n\nWaves.")]


def test_an_older_claude_export_is_one_branch(read):
    turns = [{"sender": "human", "text": "Hi"}, {"sender": "assistant", "text": "Hello"}]
    branch = read([{"uuid": "c", "name": "", "chat_messages": turns}])
    assert [(each.role, each.text) for each in branch] == [("user", "Hi"), ("assistant", "Hello")]


def test_open_webui(read, store):
    question, reply = read([open_webui_chat()])
    [chat] = store.chats()
    assert (chat.title, chat.pinned, chat.options.system_prompt) == ("Marées", True, "Be brief.")
    assert (chat.options.sampling.temperature, chat.options.sampling.top_k) == (0.3, 20)
    picture, document = question.attachments
    assert (colour(picture), document) == ((255, 0, 0), File("log.txt", "High at 12."))
    assert (reply.reply.model, reply.created) == ("qwen3:4b", 1_740_000_002)
    assert said(reply) == [
        (Reasoning, "Is 11 < 12?\nYes."),
        (Text, "At noon [1].\n\n**Sources**\n\n1. [Tides](https://example.com/tides)"),
    ]
    assert reply.parts[1:3] == (
        ToolCall("t1", "clock", '{"port": 1}'),
        ToolResult("t1", "clock", "12:00"),
    )
    store.select(1, reply.siblings[1])
    assert store.branch(1)[1].reply.error == "Out of memory"
    store.select(1, reply.siblings[2])
    assert said(store.branch(1)[1]) == [(Reasoning, "Hm."), (Text, "Midday.")]


def test_an_older_open_webui_file_is_the_chat_itself(read):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    branch = read([{"title": "Old", "models": ["llama"], "messages": turns}])
    assert [each.text for each in branch] == ["Hi", "Hello"]


@pytest.mark.parametrize("sample", [chatgpt_chat, claude_chat, lm_studio_chat, open_webui_chat])
def test_a_role_or_a_type_in_another_case_costs_no_message(sample, store, other_store, tmp_path):
    keyword = r'"(role|sender)": "\w+"|"type": "contentBlock"|"name": "artifacts"'
    usual = json.dumps([sample()])
    shouted = re.sub(keyword, lambda m: re.sub(r'\w+"$', lambda v: v[0].upper(), m[0]), usual)
    assert shouted != usual
    import_files(store, [write_json(tmp_path / "a.json", json.loads(usual))])
    import_files(other_store, [write_json(tmp_path / "b.json", json.loads(shouted))])
    assert store.branch(1) and exported(other_store) == exported(store)
