import copy
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from app.chats.exchange import json_stream
from app.chats.exchange.exporting import export_to_file
from app.chats.exchange.importing import import_files
from app.errors import CancelledError, UserError
from app.messages import Message, Text
from tests.chats.samples import (
    CODE,
    JSON,
    chatgpt_chat,
    claude_chat,
    converse,
    exported,
    lm_studio_chat,
    long_chatgpt_chat,
    open_webui_chat,
    places,
    rich_chat,
    texts,
    titles,
    write_json,
)


@pytest.fixture
def bring(store, tmp_path):
    def bring(content, into=store):
        path = tmp_path / "chats.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return import_files(into, [path])

    return bring


def test_our_json_comes_back_without_loss(store, other_store, bring):
    rich_chat(store)
    store.create_chat()
    original = exported(store)
    assert bring(original.encode(), other_store).summary() == "Imported 2 chats."
    assert exported(other_store) == original
    assert other_store.rounds(other_store.branch(1)[1].id) == b"\x00\xff packed"
    assert bring(original.encode()).summary() == "Imported 0 chats, 2 already here."
    assert exported(store) == original


def test_a_later_export_adds_what_is_new_and_overwrites_nothing(store, other_store, bring):
    chat = converse(store, "Hi")
    writer = store.start_reply(chat, store.branch(chat)[0].id, "model")
    writer.append([Text("Hel")])
    early = exported(store).encode()
    bring(early, other_store)
    other_store.rename(1, "Mine")
    writer.end("stop", [Text("lo")]).save()
    store.add_message(chat, writer.message, Message.of("user", "Bye"))
    assert bring(exported(store).encode(), other_store).updated == 1
    assert bring(early, other_store).unchanged == 1
    assert (titles(other_store), texts(other_store, 1)) == (["Mine"], ["Hi", "Hello", "Bye"])


@pytest.mark.parametrize("with_children", [True, False])
def test_chatgpt_keeps_its_branches_and_drops_what_it_hides(store, bring, with_children):
    assert bring([chatgpt_chat(with_children=with_children)]).added == 1
    [chat] = store.chats()
    assert (chat.title, chat.created, chat.updated) == ("Café ☕", 1_700_000_000.5, 1_700_000_020)
    question, answer = store.branch(chat.id)
    assert (question.text, answer.text) == ("What is this?", CODE)
    assert answer.reply.model == "gpt-4o"
    store.select(chat.id, answer.siblings[1])
    assert texts(store, chat.id)[1] == "A cup, señor."


@pytest.mark.parametrize(
    "names",
    [["conversations.json"], ["export/conversations-000.json", "export/conversations-001.json"]],
)
def test_chatgpt_zips_and_their_unpacked_folders(store, tmp_path, names):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, json.dumps([chatgpt_chat(name)]))
        for name in ("user.json", "shared_conversations.json", "__MACOSX/._conversations.json"):
            archive.writestr(name, "not a chat")
        archive.extractall(tmp_path / "unpacked")
    result = import_files(store, [tmp_path / "export.zip", tmp_path / "unpacked"])
    assert (result.added, result.unchanged, result.failed) == (len(names), len(names), [])


def test_a_chatgpt_chat_may_be_deeper_than_the_stack(store, bring):
    bring([long_chatgpt_chat(1, messages=1500)])
    assert len(store.branch(1)) == 1500


def test_lm_studio_versions_become_branches(store, tmp_path):
    write_json(tmp_path / "conversations/work/17.conversation.json", lm_studio_chat())
    assert import_files(store, [tmp_path]).added == 1
    [chat] = store.chats()
    assert (chat.title, chat.created) == ("Le ciel d'été", 1_700_000_000)
    assert chat.options.system_prompt == "Réponds en français."
    assert texts(store, chat.id) == ["Quelle couleur ?", "<think>Hmm.</think>\n\nBleu.", "Merci"]
    answer = store.branch(chat.id)[1]
    assert (answer.reply.model, len(answer.siblings)) == ("qwen3-4b", 2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_saved_again_by_an_editor_imports_the_same(store, other_store, bring, encoding):
    rich_chat(store)
    others = [chatgpt_chat()], lm_studio_chat(), [claude_chat()], [open_webui_chat()]
    for content in (json.loads(exported(store)), *others):
        bring(content)
        resaved = json.dumps(content, indent="\t", ensure_ascii=False, sort_keys=True)
        assert bring(resaved.replace("\n", "\r\n").encode(encoding), other_store).added == 1
    assert exported(other_store) == exported(store)


@pytest.mark.parametrize("spelled", [float, str])
def test_numbers_may_be_spelled_another_way(store, bring, spelled):
    bring(lm_studio_chat())
    assert bring(json.loads(json.dumps(lm_studio_chat()), parse_int=spelled)).unchanged == 1


def test_a_windows_code_page_is_read_too(store, bring):
    bring(json.dumps(lm_studio_chat(), ensure_ascii=False).encode("cp1252"))
    assert titles(store) == ["Le ciel d'été"]


def test_bad_chats_are_reported_and_the_rest_come_in(store, bring):
    loop = chatgpt_chat("loop", "Loop", with_children=False)
    loop["mapping"]["root"]["parent"] = "retry"
    chats = [7, chatgpt_chat("a", "A"), loop, {"id": "x", "title": "Bare", "create_time": 5}]
    broken = ['{"title": oops, "text": "]}"}', "[" * 50_000 + "]" * 50_000]
    items = [*map(json.dumps, chats), *broken, json.dumps(chatgpt_chat("b", "B \ud800"))]
    result = bring(f"[{','.join(items)}]".encode())
    assert (sorted(titles(store)), result.failed) == (["A", "B \ufffd"], [])
    assert [line.partition("chats.json. ")[2] for line in result.skipped] == [
        "It is not a chat.",
        "Its messages form a loop.",
        "It has no messages.",
        "It is not valid JSON at line 1.",
        "It is nested too deeply.",
    ]
    assert result.skipped[1].startswith("Skipped chat 3 (Loop) of ")


def test_a_bad_chat_of_ours_names_its_field(store, other_store, bring):
    converse(store, "a"), converse(store, "b")
    content = json.loads(exported(store))
    content["chats"][0]["messages"][0]["role"] = "robot"
    result = bring(content, other_store)
    assert titles(other_store) == ["b"]
    assert "messages.0.role is wrong" in result.skipped[0]


def test_a_file_that_is_cut_off_gives_the_chats_before_the_cut(store, bring):
    result = bring(json.dumps([chatgpt_chat("a"), chatgpt_chat("b")]).encode()[:-50])
    assert result.added == 1
    assert "ends too early" in result.failed[0]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "It is empty"),
        (b"# Notes", "It is not JSON"),
        (b"\x89PNG\0\1\2\3\xff", "It is not a JSON or zip file"),
        (b"PK\3\4 cut off", "It is damaged or incomplete"),
        ({"name": "package"}, "not an export of"),
        ([1, 2, 3], "not an export of"),
        ({"format": "kflash-chat", "version": 2, "chats": [{}]}, "from a newer version"),
    ],
)
def test_a_wrong_file_gets_one_line(store, bring, content, reason):
    result = bring(content)
    [line] = result.failed
    assert reason in line
    assert (titles(store), result.skipped) == ([], [])


def test_an_import_reports_progress_and_can_be_stopped(store, tmp_path):
    path = write_json(tmp_path / "many.json", [long_chatgpt_chat(number) for number in range(60)])

    def stop(stage, fraction):
        if fraction:
            raise CancelledError

    with pytest.raises(CancelledError):
        import_files(store, [path], stop)
    assert 0 < len(titles(store)) < 60
    fractions = []
    import_files(store, [path], lambda stage, fraction: fractions.append(fraction))
    assert (len(titles(store)), fractions[-1]) == (60, pytest.approx(1))


def test_markdown_shows_the_branch_with_code_as_written(store):
    rich_chat(store)
    converse(store, "<b>Next</b>", "```python\ncut_off(")
    converse(store, "Last")
    text = exported(store, "md")
    assert CODE in text
    assert "an edit" not in text
    html = MarkdownIt().render(text)
    for heading in ("<h1>Maps", "<h2>Assistant (SmolLM2 1.7B)", "<h1>&lt;b&gt;Next", "<h1>Last"):
        assert heading in html
    assert "Maps" not in exported(store, "md", chats=[2])


def test_a_failed_export_leaves_the_old_file(store, tmp_path):
    converse(store, "Hi")
    assert export_to_file(store, "json", tmp_path / "out.json") == 1
    with pytest.raises(UserError):
        export_to_file(store, "json", tmp_path / "out.json", chats=[1, 99])
    assert [file.read_text() for file in tmp_path.iterdir()] == [exported(store)]
    with pytest.raises(UserError, match="part of the chat store"):
        export_to_file(store, "json", store.database.path)


@given(st.lists(JSON, max_size=5), st.integers(1, 9), st.sampled_from([None, 2]))
def test_streaming_reads_what_the_json_module_reads(tmp_path, monkeypatch, items, chunk, indent):
    monkeypatch.setattr(json_stream, "CHUNK_BYTES", chunk)
    (tmp_path / "a.json").write_text(json.dumps(items, indent=indent))
    with (tmp_path / "a.json").open("rb") as file:
        assert json.dumps(list(json_stream.JsonStream(file).items())) == json.dumps(items)


@pytest.fixture(params=[None, chatgpt_chat, lm_studio_chat, claude_chat, open_webui_chat])
def sample(request, other_store):
    rich_chat(other_store)
    return [request.param()] if request.param else json.loads(exported(other_store))


def assert_sound(store, result):
    assert all("\n" not in line and line.encode() for line in result.skipped + result.failed)
    assert exported(store, "md") is not None
    assert len(json.loads(exported(store))["chats"]) == len(titles(store))
    for chat in store.chats():
        store.branch(chat.id)
        store.delete(chat.id)


@given(st.data())
def test_any_field_may_hold_anything(store, bring, sample, data):
    content = copy.deepcopy(sample)
    for _ in range(data.draw(st.integers(1, 3))):
        found = list(places(content))
        holder, key = found[data.draw(st.integers(0, 999)) % len(found)]
        holder[key] = data.draw(JSON)
    assert_sound(store, bring(content))


@given(st.integers(0, 3000), st.binary(max_size=6), st.booleans())
def test_any_bytes_may_be_damaged(store, bring, sample, tmp_path, place, junk, zipped):
    data = json.dumps(sample).encode()
    if zipped:
        with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("conversations.json", data)
        data = (tmp_path / "a.zip").read_bytes()
    place %= len(data)
    assert_sound(store, bring(data[:place] + junk + data[place + 3 :]))
