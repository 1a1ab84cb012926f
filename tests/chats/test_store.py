import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.chats import limits
from app.chats.exchange.importing import import_files
from app.chats.records import Chat, ChatOptions, Draft, Reply, date_group
from app.chats.store import ChatStore
from app.errors import UserError
from app.messages import File, Image, Message, Reasoning, Text, ToolCall, ToolResult
from tests.chats.samples import STATS, converse, exported, rich_chat, texts, titles


def test_everything_is_there_after_a_restart():
    with ChatStore(pytest.fail) as store:
        chat = rich_chat(store)
        store.save_draft(None, Draft("Not sent yet"))
        before = exported(store)
    with ChatStore(pytest.fail) as store:
        assert exported(store) == before
        question, answer = store.branch(chat)
        assert question.attachments == (File("notes.txt", "café\n```\n"),)
        assert answer.reply == Reply("SmolLM2 1.7B", "stop", "", STATS, in_reasoning=True)
        assert answer.has_rounds
        assert store.rounds(answer.id) == b"\x00\xff packed"
        assert store.chat(chat).options.sampling.top_k == 40
        assert (store.draft(chat).text, store.draft(None).text) == ("And sets?", "Not sent yet")


def test_an_edit_is_a_branch_and_the_old_one_comes_back_whole(store):
    chat = converse(store, "a", "b", "c", "d")
    old = store.branch(chat)[2]
    new = store.add_message(chat, old.parent, Message.of("user", "C"))
    assert texts(store, chat) == ["a", "b", "C"]
    assert store.branch(chat)[2].siblings == (old.id, new)
    store.select(chat, old.id)
    assert texts(store, chat) == ["a", "b", "c", "d"]
    store.select(chat, old.parent)
    assert texts(store, chat) == ["a", "b", "c", "d"]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=15))
def test_any_message_of_any_tree_can_be_shown_under_its_ancestors(store, picks):
    chat, paths = store.create_chat(), {None: []}
    for pick in picks:
        parent = list(paths)[pick % len(paths)]
        added = store.add_message(chat, parent, Message.of("user", "x"))
        paths[added] = [*paths[parent], added]
    for message, path in list(paths.items())[1:]:
        store.select(chat, message)
        assert [shown.id for shown in store.branch(chat)][: len(path)] == path


def test_a_reply_is_live_to_its_writer_and_interrupted_until_it_ends(store):
    chat = converse(store, "Hi")
    writer = store.start_reply(chat, store.branch(chat)[0].id, "model")
    writer.append([Text("Hel")])
    assert store.branch(chat)[1].reply.ending is None
    with ChatStore(pytest.fail) as after_a_crash:
        cut = after_a_crash.branch(chat)[1]
        assert (cut.text, cut.reply.ending) == ("Hel", "interrupted")
        assert after_a_crash.search("hel")[0].message == writer.message
    writer.append([Text("lo")])
    assert texts(store, chat) == ["Hi", "Hello"]
    writer.end("length").save()
    more = store.continue_reply(writer.message)
    more.append([Text(" the")])
    more.end("stop", [Text("re")]).save()
    assert texts(store, chat) == ["Hi", "Hello there"]
    assert store.branch(chat)[1].reply == Reply("model", "stop")


def test_appending_does_not_wait_for_another_writer_and_loses_nothing(store):
    chat = converse(store, "Hi")
    writer = store.start_reply(chat, store.branch(chat)[0].id, "model")
    with closing(sqlite3.connect(store.database.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        writer.append([Text("one ")])
    writer.append([Text("two")])
    assert texts(store, chat)[1] == "one two"


@given(st.text(st.characters(codec="utf-8")))
def test_any_text_comes_back_exactly(store, text):
    assert texts(store, converse(store, text, f"\0{text}\0")) == [text, f"\0{text}\0"]


def test_half_a_surrogate_pair_costs_only_itself(store):
    odd = "a\ud800b \ud83d\ude00"
    chat = store.create_chat(ChatOptions(odd))
    question = store.add_message(chat, None, Message.of("user", odd, [File(odd, odd)]))
    store.start_reply(chat, question, odd).append([Text(odd)])
    store.save_draft(chat, Draft(odd))
    assert texts(store, chat) == ["a\ufffdb 😀"] * 2
    assert store.draft(chat).text == store.chat(chat).options.system_prompt == "a\ufffdb 😀"
    assert store.search(odd)


def test_pinned_chats_come_first_then_the_latest(store):
    first, second, _, _ = (converse(store, name) for name in "abcd")
    store.pin(first, True)
    store.add_message(second, None, Message.of("user", "again"))
    assert titles(store) == ["a", "b", "d", "c"]
    assert [chat.title for chat in store.chats(limit=2, offset=1)] == ["b", "d"]


def test_a_deletion_can_be_undone_until_the_store_closes():
    with ChatStore(pytest.fail) as store:
        kept, gone = converse(store, "kept"), rich_chat(store)
        store.delete(kept)
        store.delete(gone)
        assert (titles(store), store.search("kept")) == ([], [])
        ChatStore(pytest.fail).close()  # a command beside the window
        store.undelete(kept)
    with ChatStore(pytest.fail) as store:
        store.undelete(gone)
        assert (titles(store), store.search("map")) == (["kept"], [])
        with pytest.raises(UserError, match="no longer exists"):
            store.branch(gone)


def test_an_overlong_message_is_refused_with_both_sizes(store):
    with pytest.raises(UserError, match=r"10,000,001 characters .* 10,000,000"):
        converse(store, "x" * (limits.MESSAGE_CHARS + 1))


def test_threads_can_write_at_once(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: converse(store, f"{number:02}", "b"), range(20)))
    assert sorted(titles(store)) == [f"{number:02}" for number in range(20)]


@pytest.mark.parametrize(
    ("when", "group"),
    [
        ("2026-03-11 09:00", "today"),
        ("2026-03-10 00:00", "today"),
        ("2026-03-09 23:59", "yesterday"),
        ("2026-03-03 12:00", "week"),
        ("2026-03-02 12:00", "month"),
        ("2025-12-31 12:00", date(2025, 12, 1)),
    ],
)
def test_chats_are_grouped_by_calendar_day(when, group):
    moment, now = datetime.fromisoformat(when).timestamp(), datetime(2026, 3, 10, 0, 5)
    assert date_group(Chat(1, "", 0, moment), now) == group
    assert date_group(Chat(1, "", 0, moment, pinned=True), now) == "pinned"


def test_every_kind_of_part_is_stored_exported_and_erased(store, tmp_path):
    picture = Image("red.png", "image/png", b"\x89PNG\0")
    question = Message.of(
        "user", "Look", [File("a.pdf", "one two", ("A notice.",), (0, 4)), picture]
    )
    call, result = ToolCall("1", "add", '{"a": 1}', "<call>…</call>"), ToolResult("1", "add", "2")
    parts = (Reasoning("Hm", "<think>"), Text("So", "</think>"), call, result, Text("Two."))
    chat = store.create_chat()
    writer = store.start_reply(chat, store.add_message(chat, None, question), "model")
    for part in parts:
        writer.append([part])
    store.save_draft(chat, Draft("", (replace(picture, data=b"other"),)))
    assert [each.parts for each in store.branch(chat)] == [question.parts, parts]
    writer.end("stop").save()
    (tmp_path / "all.json").write_text(exported(store))
    with ChatStore(pytest.fail, tmp_path) as other:
        import_files(other, [tmp_path / "all.json"])
        assert [each.parts for each in other.branch(1)] == [question.parts, parts]
        assert other.draft(1) == store.draft(chat)
        other.delete(1)
    with ChatStore(pytest.fail, tmp_path) as other, other.database.reading() as db:
        assert not db.execute("SELECT * FROM pictures").fetchall()
