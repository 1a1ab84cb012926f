"""Folders, presets, unsent edits, deleted messages and forks, in the store."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.chats.exchange.importing import import_files
from app.chats.records import ChatOptions, Draft, Reply
from app.chats.store import ChatStore
from app.engine.options import Sampling
from app.errors import UserError
from app.messages import File, Image, Message
from tests.chats.samples import converse, exported, rich_chat, texts

PICTURE = Image("red.png", "image/png", b"\x89PNG\0")


def ids(store, chat):
    return [message.id for message in store.branch(chat)]


def say(store, chat, parent, text):
    return store.add_message(chat, parent, Message.of("user", text))


def filed(store):
    """The titles in each folder, and under None those in no folder."""
    folders = {folder.name: folder.id for folder in store.folders.all()} | {None: None}
    return {name: [chat.title for chat in store.chats_in(id)] for name, id in folders.items()}


def test_folders_hold_chats_and_removing_one_keeps_them(store):
    a, b, _ = (converse(store, name) for name in "abc")
    work, home = store.folders.create(" Work\n"), store.folders.create("home")
    store.folders.move([a, b], work)
    assert filed(store) == {"home": [], "Work": ["b", "a"], None: ["c"]}
    assert store.folders.create("Work") == work
    with pytest.raises(UserError, match="called “Work” already"):
        store.folders.rename(home, "Work")
    with pytest.raises(UserError, match="needs a name"):
        store.folders.create(" \n")
    assert sorted(store.folders.remove(work)) == [a, b]
    assert filed(store) == {"home": [], None: ["c", "b", "a"]}
    with pytest.raises(UserError, match="no longer exists"):
        store.folders.move([a], work)


def test_a_folder_survives_export_and_import(store, other_store, tmp_path):
    store.folders.move([converse(store, "a")], store.folders.create("工作 'x'"))
    converse(store, "b")
    (tmp_path / "all.json").write_text(text := exported(store))
    assert json.loads(text)["version"] == 1
    import_files(other_store, [tmp_path / "all.json"])
    assert filed(other_store) == filed(store) == {"工作 'x'": ["a"], None: ["b"]}
    other_store.folders.move([other_store.chats()[-1].id], None)
    import_files(other_store, [tmp_path / "all.json"])
    assert filed(other_store)[None] == ["b", "a"]


def test_what_was_chosen_is_there_for_another_process_without_a_close(store):
    options = ChatOptions("Be brief.", Sampling(0.3), max_tokens=64)
    chat = converse(store, "a", "b")
    question, answer = ids(store, chat)
    store.presets.set_default(store.presets.create("Other", ChatOptions()))
    store.presets.set_default(store.presets.create("Brief", options))
    store.folders.collapse(store.folders.create("Work"), True)
    store.set_new_chat_options(options)
    store.save_draft(None, Draft("typed"))
    store.save_draft(None, Draft())
    edits = {question: Draft("A", (File("a.txt", "x"), PICTURE)), answer: Draft()}
    for message, edit in edits.items():
        store.save_edit(message, edit)
    with ChatStore(pytest.fail) as later:
        brief, other = later.presets.all()
        assert (brief.is_default, other.is_default) == (True, False)
        assert brief.options == replace(options, preset="Brief")
        assert later.folders.all()[0].collapsed
        assert (later.new_chat_options(), later.edits(chat)) == (options, edits)
        later.set_new_chat_options(None)
        later.save_edit(question, None)
    assert (store.new_chat_options(), store.edits(chat)) == (None, {answer: Draft()})


def test_two_presets_cannot_share_a_name(store):
    first, _ = (store.presets.create(name, ChatOptions()) for name in "ab")
    store.presets.rename(first, "a")
    with pytest.raises(UserError, match="called “b” already"):
        store.presets.rename(first, " b ")


def test_looking_at_another_branch_does_not_choose_it(store):
    chat = converse(store, "a", "b")
    first = ids(store, chat)[0]
    say(store, chat, None, "A")
    assert [message.text for message in store.branch(chat, through=first)] == ["a", "b"]
    assert texts(store, chat) == ["A"]


def test_a_version_comes_back_with_the_later_versions_that_were_chosen(store):
    chat = converse(store, "a", "first")
    question, first = ids(store, chat)
    say(store, chat, question, "second")
    store.select(chat, first)
    say(store, chat, None, "A")
    store.select(chat, question)
    assert texts(store, chat) == ["a", "first"]


def test_a_message_is_deleted_alone_and_a_version_with_what_followed_it(store):
    chat = converse(store, "a", "b", "c", "d")
    _, b, c, _ = ids(store, chat)
    say(store, chat, b, "C")
    store.select(chat, c)
    hidden = store.delete_message(chat, c)
    assert (texts(store, chat), len(hidden), store.search("d")) == (["a", "b", "C"], 2, [])
    store.undelete_messages(chat, hidden)
    assert store.delete_message(chat, b) == [b]
    assert texts(store, chat) == ["a", "c", "d"]
    assert len(store.branch(chat)[1].siblings) == 2


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("aaadsu"), st.integers(0, 30)), max_size=25))
def test_undo_restores_and_closing_or_exporting_changes_nothing_on_show(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("store")
    with ChatStore(pytest.fail, folder) as store:
        chat, undoable = store.create_chat(), []
        for number, (step, pick) in enumerate(steps):
            shown = store.branch(chat)
            message = shown[pick % len(shown)] if shown else None
            if step == "a" or not message:
                say(store, chat, message and (message.id, message.parent)[pick % 2], f"m{number}")
            elif step == "s":
                store.select(chat, message.siblings[pick % len(message.siblings)])
            elif step == "d":
                store.undelete_messages(chat, store.delete_message(chat, message.id))
                assert store.branch(chat) == shown
                undoable.append(store.delete_message(chat, message.id))
                assert message.id not in ids(store, chat)
            elif undoable:
                store.undelete_messages(chat, undoable.pop())
        before, export = texts(store, chat), exported(store)
    with ChatStore(pytest.fail, folder) as store:
        assert (texts(store, chat), exported(store)) == (before, export)
        (whole,) = json.loads(export)["chats"]
        assert bool(before) == bool(whole["messages"])
        with store.database.reading() as db:
            assert len(db.execute("SELECT * FROM messages").fetchall()) == len(whole["messages"])
            indexed = db.execute("SELECT rowid FROM message_index('m*')").fetchall()
            assert len(indexed) == len(whole["messages"])


def test_importing_brings_back_a_deleted_message(store, tmp_path):
    chat = converse(store, "a", "b", "c")
    (tmp_path / "all.json").write_text(exported(store))
    store.delete_message(chat, ids(store, chat)[1])
    assert import_files(store, [tmp_path / "all.json"]).updated == 1
    assert texts(store, chat) == ["a", "b", "c"]


def test_a_fork_copies_one_path_with_its_options_and_folder(store):
    chat = rich_chat(store)
    store.folders.move([chat], store.folders.create("Work"))
    question, answer = store.branch(chat)
    say(store, chat, answer.id, "later")
    fork = store.fork(chat, answer.id, "Copy")
    copies = store.branch(fork)
    assert [(m.parts, m.reply) for m in copies] == [(m.parts, m.reply) for m in (question, answer)]
    assert [len(each.siblings) for each in copies] == [1, 1]
    assert store.rounds(copies[1].id) == store.rounds(answer.id)
    assert store.chat(fork).options == store.chat(chat).options
    assert (filed(store)["Work"], store.draft(fork)) == (["Maps", "Copy"], Draft())


def test_the_names_of_attachments_are_searched(store):
    chat = converse(store, "Hello")
    files = [File("Q3_budget.xlsx", "payroll"), File("季度报告.pdf", "x"), PICTURE]
    message = store.add_message(chat, ids(store, chat)[0], Message.of("user", "See", files))
    for query, match in ("budg", "budg"), ("报告", "报告"), ("red.png", "red.png"):
        (hit,) = store.search(query)
        assert (hit.message, hit.match, hit.in_name) == (message, match, True)
    assert store.search("payroll") == []


def test_a_suggested_title_never_replaces_the_users(store):
    chat = converse(store, "Hello")
    store.rename(chat, "Mine")
    store.replace_title(chat, "Hello", "Greeting")
    assert store.chat(chat).title == "Mine"


def test_an_edited_reply_stays_labelled_when_it_is_continued(store):
    chat = converse(store, "a")
    edited = Message.of("assistant", "b"), Reply("model", edited=True)
    store.continue_reply(store.add_message(chat, ids(store, chat)[0], *edited)).end("stop").save()
    assert store.branch(chat)[1].reply == Reply("model", "stop", edited=True)
