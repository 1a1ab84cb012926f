"""Faults in the chat store. Each returns how it ended, or fails an assertion.

The judge is a snapshot of all that a user can see, taken before the fault and after it.
"""

import itertools
import json
import random
import shutil
import time
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

from app.chats.records import ChatOptions, Draft
from app.chats.store import ChatStore, database
from app.chats.store.backups import refresh_backup
from app.errors import UserError
from app.messages import Image, Message, Text
from tests.chats.faults import harm
from tests.chats.samples import converse, exported, rich_chat

SECRET = "xylophone"  # only in a chat that is deleted after the backup
WORDS = ["river", "stone", "amber", "cloud", "maple", "otter", "prism", "quilt", "海", "café"]
QUERIES = [*WORDS, "r", "st", "amb", "maps", "notes", "cat", "later", "grown", "世界", SECRET]
VERSION_1 = Path(__file__).parents[2] / "fixtures/v1/chats.db"

homes = {}  # to copy: "old" is in the backup of "stale" and "crashed", which have had every step
states = []  # before the steps, and after each
upgraded = {}  # the state of the first release's store


def fail(notice):
    raise AssertionError(notice)


@contextmanager
def repeatable(start=1000):
    ids = (uuid.UUID(int=number) for number in itertools.count(start))
    clock = itertools.count(1_750_000_000.25 + start)
    with patch.object(uuid, "uuid4", ids.__next__), patch.object(time, "time", clock.__next__):
        yield


def fill(store):
    rng = random.Random(0)
    maps = rich_chat(store)
    for number, length in enumerate((6, 900, 40, 200, 12)):
        converse(store, f"Topic {number}", *(" ".join(rng.choices(WORDS, k=length)),) * 3)
    converse(store, f"Forget the {SECRET}", "Done")
    picture = Image("cat.png", "image/png", rng.randbytes(5000))
    chat = store.create_chat()
    store.add_message(chat, None, Message.of("user", "Picture", [picture]))
    store.folders.move([maps, chat], store.folders.create("Work"))
    store.presets.create("Brief", ChatOptions("Be brief."))
    store.save_edit(store.branch(2)[0].id, Draft("An edit"))
    store.save_draft(None, Draft("Not sent"))


def steps(store):
    """Each step is one transaction."""
    yield store.delete(7)
    yield store.rename(3, "Renamed")
    yield (chat := store.create_chat())
    yield (question := store.add_message(chat, None, Message.of("user", "Later river")))
    yield (writer := store.start_reply(chat, question, "model"))
    yield writer.append([Text("grown ")])
    yield writer.end("stop", [Text("stone " * 30)]).save(b"rounds")
    yield store.add_message(2, store.branch(2)[-1].id, Message.of("user", "Later amber"))
    yield store.delete_message(4, store.branch(4)[1].id)
    yield store.save_draft(5, Draft("Later draft"))
    yield (writer := store.start_reply(2, store.branch(2)[-1].id, "model"))
    yield writer.append([Text("unfinished ")])


def snapshot(store):
    state = {}
    store.chats()
    whole = json.loads(exported(store))["chats"]
    if not database.is_small(store.database.path):
        refresh_backup(store.database)  # as the window does, soon after it starts
    chats = sorted(store.chats(), key=lambda chat: chat.id)
    for chat, content in zip(chats, whole, strict=True):
        shown = [message.text for message in store.branch(chat.id)]
        folder = content.pop("folder")
        state[chat.id] = [chat.title, content, shown, repr(store.edits(chat.id))]
        state[f"folder of {chat.id}"] = [chat.title, folder]
    state["draft"] = ["New chat", repr(store.draft(None))]
    state["presets"] = ["Brief", repr(store.presets.all())]
    state["folders"] = ["Work", repr(store.folders.all())]
    state["search"] = [{query: {h.chat for h in store.search(query)} for query in QUERIES}]
    return state


def opened_snapshot(home, notify):
    with ChatStore(notify, home) as store:
        return snapshot(store)


def prepare(scratch):
    old, stale, crashed, fresh, first = (
        homes.setdefault(name, scratch / name)
        for name in ("old", "stale", "crashed", "fresh", "version 1")
    )
    with repeatable(0), ChatStore(fail, old) as store:
        fill(store)
    states.append(opened_snapshot(old, fail))
    shutil.copytree(old, fresh)
    with repeatable(), ChatStore(fail, fresh) as store:
        for number, _ in enumerate(steps(store)):
            copy = shutil.copytree(fresh, scratch / f"step {number}")
            shutil.rmtree(crashed, ignore_errors=True)
            shutil.copytree(fresh, crashed)
            states.append(copy)
    states[1:] = [opened_snapshot(copy, fail) for copy in states[1:]]
    shutil.copytree(fresh, stale)
    shutil.copy(old / "chats.backup.db", stale)
    first.mkdir()
    for name in ("chats.db", "chats.backup.db"):
        shutil.copy(VERSION_1, first / name)
    upgraded.update(opened_snapshot(shutil.copytree(first, scratch / "upgraded"), fail))


@contextmanager
def as_small_or_large(rng):
    """A large store is not checked as it opens, so its damage is met in use."""
    with patch.object(database, "SMALL_STORE_BYTES", rng.choice((0, 10**9))):
        yield


def judged(rng, home, expected, in_backup, notices=()):
    """`in_backup`: what a good backup held before the fault."""
    notices = list(notices)
    try:
        with as_small_or_large(rng):
            state = opened_snapshot(home, notices.append)
    except UserError as error:  # a flipped bit in the version
        assert "newer version" in str(error)
        (home / "chats.db").unlink()
        judged(rng, home, expected, in_backup)
        return "refused, then restored"
    assert opened_snapshot(home, fail) == state
    said = " ".join(notices)
    restored = home / "restored"
    restored.mkdir()
    shutil.copy(home / "chats.backup.db", restored / "chats.db")
    assert opened_snapshot(restored, fail) == state, "the new backup differs from the store"
    is_vague = "since the backup of" in said or "no backup yet" in said
    assert is_vague or not state["search"][0][SECRET], "a deleted chat is back"
    if state == expected:
        return "repaired" if notices else "whole"
    assert notices, "silent"
    assert not all("Nothing was lost" in notice for notice in notices), said
    changed = {k for k in state.keys() | expected.keys() if state.get(k) != expected.get(k)}
    assert changed - {"search"}, "only the search differs"
    for key in changed - {"search"}:
        assert in_backup.get(key, ()) != expected.get(key), f"{key} was in the backup: {said}"
        names = [each[key][0][:30] for each in (state, expected) if key in each]
        assert is_vague or any(name in said for name in [*names, "Work"]), (key, said)
    return "loss since the backup" if is_vague else "named loss"


def _damage(damage, rng, home, files, kinds):
    kind = rng.choice(kinds)
    shutil.copytree(homes[kind], home)
    for name in files:
        damage(home / name, rng)
    in_backup = {} if "chats.backup.db" in files else states[-1 if kind == "fresh" else 0]
    return judged(rng, home, states[-1], in_backup)


def flip_store(rng, home):
    return _damage(harm.flip, rng, home, ["chats.db"], ["fresh", "stale", "stale", "crashed"])


def cut_store(rng, home):
    return _damage(harm.cut, rng, home, ["chats.db"], ["fresh", "stale", "crashed"])


def flip_log(rng, home):
    return _damage(harm.flip, rng, home, ["chats.db-wal"], ["crashed"])


def cut_log(rng, home):
    return _damage(harm.cut, rng, home, ["chats.db-wal"], ["crashed"])


def flip_backup(rng, home):
    return _damage(harm.flip, rng, home, ["chats.backup.db"], ["fresh", "stale"])


def cut_backup(rng, home):
    return _damage(harm.cut, rng, home, ["chats.backup.db"], ["fresh", "stale"])


def flip_both(rng, home):
    return _damage(harm.flip, rng, home, ["chats.db", "chats.backup.db"], ["fresh", "stale"])


def flip_version_1(rng, home):
    shutil.copytree(homes["version 1"], home)
    harm.flip(home / "chats.db", rng)
    try:
        return judged(rng, home, upgraded, {})
    except AssertionError as error:
        if str(error) == "silent":
            return "unnoticed"
        raise


def _use(home):
    def work(say):
        with repeatable(), ChatStore(say, home) as store:
            try:
                for number, _ in enumerate(steps(store), 1):
                    say(number)
            except UserError as error:
                say(str(error))

    return work


def _open(home):
    def work(say):
        with ChatStore(say, home) as store:
            say(json.loads(exported(store)))

    return work


@cache
def _duration(start, make_work):
    home = homes["old"].with_name("timed")
    shutil.rmtree(home, ignore_errors=True)
    start(random.Random(0), home)
    return harm.cpu_seconds(make_work(home))


def _sound(rng, home):
    shutil.copytree(homes["old"], home)


def _broken(rng, home):
    """One row, which is mended in place, or the table of contents of the file, which is not."""
    shutil.copytree(homes["fresh"], home)
    old, new = rng.choice(
        [(b"CREATE TABLE totals", b"CREATE TABLE t0tals"), (b"Topic 2", b"T0pic 2")]
    )
    (home / "chats.db").write_bytes((home / "chats.db").read_bytes().replace(old, new))


def _first_release(rng, home):
    shutil.copytree(homes["version 1"], home)


def _after_use(home, said):
    """Every step that was confirmed is there. The one under way is there whole, or not at all."""
    assert all("disk space" in each for each in said if isinstance(each, str)), said
    done = max((each for each in said if isinstance(each, int)), default=0)
    backup = home / "backup alone"
    backup.mkdir()
    shutil.copy(home / "chats.backup.db", backup / "chats.db")
    assert opened_snapshot(backup, fail) in states, "the backup was harmed"
    assert opened_snapshot(home, fail) in states[done : done + 2]
    assert not list(home.glob("*.partial"))
    return "whole"


def kill_in_use(rng, home):
    _sound(rng, home)
    return _after_use(home, harm.killed(_use(home), rng.uniform(0, _duration(_sound, _use))))


def fill_disk_in_use(rng, home):
    _sound(rng, home)
    return _after_use(home, harm.on_full_disk(_use(home), rng.randrange(600_000)))


def _after_opening(rng, home, said, expected):
    notices = [each for each in said if isinstance(each, str) and "damaged" in each]
    for export in (each for each in said if isinstance(each, dict)):
        contents = [value[1] for key, value in expected.items() if isinstance(key, int)]
        assert [chat | {"folder": 0} for chat in export["chats"]] == [
            chat | {"folder": 0} for chat in contents
        ]
    ending = judged(rng, home, expected, expected, notices)
    assert ending in ("whole", "repaired")
    return ending


def kill_in_repair(rng, home):
    _broken(rng, home)
    with as_small_or_large(rng):
        said = harm.killed(_open(home), rng.uniform(0, 1.2 * _duration(_broken, _open)))
    return _after_opening(rng, home, said, states[-1])


def fill_disk_in_repair(rng, home):
    _broken(rng, home)
    with as_small_or_large(rng):
        said = harm.on_full_disk(_open(home), rng.randrange(300_000) * (rng.random() > 0.1))
    return _after_opening(rng, home, said, states[-1])


def kill_in_upgrade(rng, home):
    _first_release(rng, home)
    said = harm.killed(_open(home), rng.uniform(0, _duration(_first_release, _open)))
    return _after_opening(rng, home, said, upgraded)


def fill_disk_in_upgrade(rng, home):
    _first_release(rng, home)
    said = harm.on_full_disk(_open(home), rng.randrange(200_000) * (rng.random() > 0.1))
    return _after_opening(rng, home, said, upgraded)
