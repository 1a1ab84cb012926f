import fcntl
import random
import shutil
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from app.chats.records import Draft
from app.chats.store import ChatStore, backups, checksums, database, opening, schema
from app.chats.store.database import DamagedError
from app.cli.main import run
from app.errors import UserError
from app.messages import Image, Message, Text
from tests.chats.processes import python, script
from tests.chats.samples import (
    chatgpt_chat,
    converse,
    exported,
    rich_chat,
    texts,
    titles,
    write_json,
)


@pytest.fixture
def path(home):
    """A closed store with one chat, which is in its backup too."""
    with ChatStore(pytest.fail) as store:
        converse(store, "Backed up", "Yes")
    return home / "chats.db"


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def wreck_table(path, name):
    [(page,)] = run_sql(path, f"SELECT rootpage FROM sqlite_master WHERE name = '{name}'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize("scenario", ["reply", "import", "migration"])
def test_a_kill_at_any_moment_loses_nothing(scenario, full, tmp_path):
    python("-m", "tests.chats.killing", scenario, 200 if full else 4, tmp_path, timeout=1800)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: b"text" + data[4:]],
    ids=["emptied", "cut", "overwritten"],
)
def test_a_damaged_store_is_kept_and_restored_from_its_backup(path, damage):
    path.write_bytes(damaged := damage(path.read_bytes()))
    notices = []
    with ChatStore(notices.append) as store:
        assert texts(store, store.search("backed")[0].chat) == ["Backed up", "Yes"]
        converse(store, "Later")
    [notice] = notices
    assert "was damaged, and has been repaired" in notice
    assert Path(notice.rpartition("kept as ")[2][:-1]).read_bytes() == damaged
    with ChatStore(pytest.fail) as store:
        assert titles(store) == ["Later", "Backed up"]


def test_any_damaged_page_still_lets_the_app_start(path, full):
    with ChatStore(pytest.fail) as store:
        rich_chat(store)
    sound, backup = path.read_bytes(), backups.backup_of(path).read_bytes()
    pages = range(len(sound) // 4096)
    for page in pages if full else pages[::6]:
        noise = random.Random(page).randbytes(4096)
        path.write_bytes(sound[: page * 4096] + noise + sound[(page + 1) * 4096 :])
        backups.backup_of(path).write_bytes(backup)
        with ChatStore(lambda notice: None) as store:
            assert titles(store) == ["Maps", "Backed up"]


def test_an_unfinished_reply_comes_back_from_the_backup_when_its_message_was_unharmed(path):
    with ChatStore(pytest.fail) as store:
        store.start_reply(1, store.branch(1)[0].id, "model").append([Text("Half a")])
    for table in "tails", "ledger", "totals":
        wreck_table(path, table)
    with ChatStore(lambda notice: None) as store:
        assert texts(store, 1) == ["Backed up", "Half a"]


def flip(path, old, new):
    """Changes bytes on the disk, behind SQLite's back."""
    data = path.read_bytes()
    assert old in data and len(old) == len(new)
    path.write_bytes(data.replace(old, new))


def behind_the_ledger(path, statement):
    """A change that no trigger sees, as when a page is lost or an old one comes back."""
    triggers = run_sql(path, "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
    with closing(sqlite3.connect(path)) as db, db:
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        db.executescript(statement)
        for _, sql in triggers:
            db.execute(sql)


@pytest.fixture
def large(monkeypatch):
    """A large store is neither checked as it opens nor backed up as it closes."""
    monkeypatch.setattr(database, "SMALL_STORE_BYTES", 0)


def test_a_slice_of_the_campaign_of_faults(full):
    python("-m", "tests.chats.faults", 0, 10_000 if full else 24, timeout=7200)


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("changed", [b"Backed \xf5p", b"Backed uq"], ids=["not UTF-8", "valid"])
def test_export_restores_a_changed_value_and_the_backup_stays_good(
    path, request, capsys, size, changed
):
    assert run(["export"]) == 0
    before = capsys.readouterr().out
    if size == "large":
        request.getfixturevalue("large")
    flip(path, b"Backed up", changed)
    assert run(["export"]) == 0
    assert capsys.readouterr() == (
        before,
        "The chat store was damaged, and has been repaired. Restored: the title and settings of "
        "“Backed up”; 1 message of “Backed up”. Nothing was lost.\n",
    )
    assert run(["export"]) == 0
    assert capsys.readouterr() == (before, "")
    assert changed not in backups.backup_of(path).read_bytes()
    assert not list(path.parent.glob("*damaged*"))


def test_a_damaged_message_that_is_newer_than_the_backup_is_kept_and_named(path, large):
    with ChatStore(pytest.fail) as store:
        chat = converse(store, "Newer", "A long answer", "Thanks")
    flip(path, b"A long answer", b"A long \xe1nswer")
    notices = []
    with ChatStore(notices.append) as store:
        assert texts(store, chat) == ["Newer", "A long \ufffdnswer", "Thanks"]
        assert titles(store) == ["Newer", "Backed up"]
        converse(store, "Still writable")
    [notice] = notices
    assert "not in the backup, so check: 1 message of “Newer”." in notice


def test_a_title_is_restored_without_losing_what_changed_since_the_backup(path, large):
    with ChatStore(pytest.fail) as store:
        store.pin(1, True)
    behind_the_ledger(path, "UPDATE chats SET title = 'Hacked up'")
    notices = []
    with ChatStore(notices.append) as store:
        assert [(chat.title, chat.pinned) for chat in store.chats()] == [("Backed up", True)]
    assert "Nothing was lost" in notices[0]


def test_a_row_that_vanishes_is_restored_or_named_and_a_deleted_chat_stays_gone(path, monkeypatch):
    with ChatStore(pytest.fail) as store:
        unwanted = converse(store, "Unwanted")
    monkeypatch.setattr(database, "SMALL_STORE_BYTES", 0)
    with ChatStore(pytest.fail) as store:
        store.delete(unwanted)
        chat = converse(store, "Newer", "Gone", "Thanks")
    behind_the_ledger(path, "DELETE FROM messages WHERE text IN ('Yes', 'Gone')")
    notices = []
    with ChatStore(notices.append) as store:
        assert "Yes" in exported(store)
        assert titles(store) == ["Newer", "Backed up"]
        assert texts(store, chat)[::2] == ["Newer", "Thanks"]
        assert "was lost" in texts(store, chat)[1]
        backups.refresh_backup(store.database)
    assert "Restored: 1 message of “Backed up”. Lost: 1 message of “Newer”." in notices[0]
    assert b"Unwanted" not in backups.backup_of(path).read_bytes()


def test_a_row_that_comes_back_is_removed(path):
    with ChatStore(pytest.fail) as store:
        store.save_draft(1, Draft("Sent long ago"))
    [row] = run_sql(path, "SELECT * FROM drafts")
    with ChatStore(pytest.fail) as store:
        store.save_draft(1, Draft())
    behind_the_ledger(path, f"INSERT INTO drafts VALUES {row}")
    notices = []
    with ChatStore(notices.append) as store:
        assert store.draft(1) == Draft()
    assert "Removed, since they had been deleted" in notices[0]


def test_a_lost_picture_leaves_its_message_readable(path, large):
    with ChatStore(pytest.fail) as store:
        store.add_message(
            1, 2, Message.of("user", "Look", [Image("a.png", "image/png", b"pixels")])
        )
    flip(path, b"pixels", b"pixelr")
    notices = []
    with ChatStore(notices.append) as store:
        [placeholder] = store.branch(1)[2].attachments
    assert (placeholder.name, "lost" in placeholder.notices[0]) == ("a.png", True)
    assert "Lost: 1 picture in “Backed up”." in notices[0]


def test_a_changed_word_in_the_search_index_is_noticed(path):
    flip(path, b"0backed", b"0backet")
    notices = []
    with ChatStore(notices.append) as store:
        assert [hit.title for hit in store.search("backed")] == ["Backed up"]
    assert "Nothing was lost" in notices[0]


def test_a_bad_page_is_repaired_under_two_users_who_both_go_on(path, large):
    with ChatStore(pytest.fail) as store:
        converse(store, "After the backup")
    wreck_table(path, "message_index_data")
    notices = []
    with ChatStore(pytest.fail) as window, ChatStore(notices.append) as command:
        assert titles(window) == ["After the backup", "Backed up"]
        assert [hit.title for hit in command.search("backup")] == ["After the backup"]
        converse(window, "Later")
        assert [hit.title for hit in command.search("later")] == ["Later"]
    [notice] = notices
    assert "Nothing was lost" in notice


def test_a_damaged_store_never_replaces_a_good_backup(path):
    good = backups.backup_of(path).read_bytes()
    flip(path, b"Backed up", b"Backed uq")
    with pytest.raises(DamagedError):
        backups.copy_store(path, backups.backup_of(path))
    assert backups.backup_of(path).read_bytes() == good


def test_an_import_into_a_large_store_refreshes_its_backup(path, large, tmp_path):
    assert run(["import", str(write_json(tmp_path / "a.json", [chatgpt_chat()]))]) == 0
    assert len(run_sql(backups.backup_of(path), "SELECT * FROM chats")) == 2


def test_a_bug_is_not_taken_for_damage(store):
    with pytest.raises(KeyError), store.database.reading():
        raise KeyError


@pytest.fixture
def first_release(home):
    """Its store and its backup, and how they read once upgraded."""
    for name in ("chats.db", "chats.backup.db", "sound/chats.db"):
        (home / name).parent.mkdir(exist_ok=True)
        shutil.copy(Path(__file__).parents[1] / "fixtures/v1/chats.db", home / name)
    with ChatStore(pytest.fail, home / "sound") as store:
        return exported(store)


@pytest.mark.parametrize("changed", [b"do I m\xe1p keys", b"do I mop keys"])
def test_a_damaged_store_of_version_1_is_repaired_from_its_backup(first_release, home, changed):
    flip(home / "chats.db", b"do I map keys", changed)
    notices = []
    with ChatStore(notices.append) as store:
        assert exported(store) == first_release
    assert "Restored: 1 message of “Maps”. Nothing was lost." in notices[0]


def test_an_upgraded_store_is_repaired_from_a_backup_of_version_1(first_release, home, large):
    ChatStore(pytest.fail).close()
    assert run_sql(home / "chats.backup.db", "PRAGMA user_version") == [(1,)]
    flip(home / "chats.db", b"do I map keys", b"do I mop keys")
    notices = []
    with ChatStore(notices.append) as store:
        assert exported(store) == first_release
    assert "Nothing was lost" in notices[0]


def test_a_store_of_version_1_that_the_first_release_has_open_can_be_read(
    first_release, home, monkeypatch
):
    monkeypatch.setattr(opening, "ALONE_WAIT_S", 0)
    notices = []
    with (home / "chats.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with ChatStore(notices.append) as store:
            assert exported(store) == first_release
            with pytest.raises(UserError, match="Could not save"):
                store.create_chat()
    assert "in use elsewhere" in notices[0]
    assert run_sql(home / "chats.db", "PRAGMA user_version") == [(1,)]


def test_with_the_backup_damaged_too_the_app_starts_empty_and_keeps_both(path):
    path.write_bytes(b"first" * 999)
    backups.backup_of(path).write_bytes(b"second" * 999)
    notices = []
    with ChatStore(notices.append) as store:
        assert titles(store) == []
    kept = sorted(file.read_bytes()[:6] for file in path.parent.glob("*damaged*.db"))
    assert kept == [b"firstf", b"second"]
    assert "The backup was damaged too" in notices[0]


def test_backups_are_made_while_the_store_is_open(path, monkeypatch):
    done, copy_store = threading.Event(), backups.copy_store
    monkeypatch.setattr(backups, "FIRST_DELAY_S", 0)
    monkeypatch.setattr(backups, "copy_store", lambda *args: (copy_store(*args), done.set()))
    with ChatStore(pytest.fail) as store:
        converse(store, "New")
        store.keep_backups()
        assert done.wait(60)
        assert len(run_sql(backups.backup_of(path), "SELECT * FROM chats")) == 2


def test_a_newer_store_is_refused_untouched(path):
    run_sql(path, f"PRAGMA user_version = {len(schema.MIGRATIONS) + 1}")
    before = path.read_bytes(), backups.backup_of(path).read_bytes()
    with pytest.raises(UserError, match="newer version of KFlash Chat"):
        ChatStore(pytest.fail)
    assert (path.read_bytes(), backups.backup_of(path).read_bytes()) == before


def test_a_migration_is_backed_up_first_and_is_all_or_nothing(path, monkeypatch):
    def shout(db):
        checksums.update(db, "chats", 1, title="BACKED UP")

    def fail(db):
        raise RuntimeError

    released = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", (*released, shout, fail))
    with pytest.raises(RuntimeError):
        ChatStore(pytest.fail)
    assert run_sql(path, "SELECT title FROM chats") == [("Backed up",)]
    monkeypatch.setattr(schema, "MIGRATIONS", (*released, shout))
    with ChatStore(pytest.fail) as store:
        assert titles(store) == ["BACKED UP"]
    before = path.with_name(f"chats.version-{len(released)}.db")
    assert run_sql(before, "SELECT title FROM chats") == [("Backed up",)]


def test_several_first_launches_at_once_share_one_store():
    def launch(number):
        with ChatStore(pytest.fail) as store:
            converse(store, str(number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(launch, range(4)))
    with ChatStore(pytest.fail) as store:
        assert sorted(titles(store)) == ["0", "1", "2", "3"]


def test_a_full_disk_is_reported_and_the_reply_is_saved_once_there_is_room(path):
    lines = script("""
        import resource
        from app.chats.store import ChatStore
        from app.errors import UserError
        from app.messages import Message, Text

        def attempt(action, *arguments):
            try:
                action(*arguments)
            except UserError as error:
                print(error)

        with ChatStore(print) as store:
            writer = store.start_reply(1, 1, "model")
            writer.append([Text("one ")])
            room = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, room[1]))
            attempt(writer.append, [Text("two ")])
            attempt(writer.append, [Text("three")])
            attempt(store.add_message, 1, None, Message.of("user", "More"))
            attempt(writer.end("stop").save)
            print(writer.written.text, len(store.chats()))
            resource.setrlimit(resource.RLIMIT_FSIZE, room)
            writer.end("stop").save()
    """)
    assert len(lines) == 4
    assert all("Could not save chats" in line and "disk space" in line for line in lines[:3])
    assert lines[3] == "one two three 1"
    with ChatStore(pytest.fail) as store:
        assert texts(store, 1) == ["Backed up", "one two three"]


@pytest.mark.parametrize(("trouble", "version"), [("read-only", 2), ("full", 2), ("read-only", 1)])
def test_chats_can_be_read_where_nothing_can_be_written(trouble, version, first_release, home):
    with tempfile.TemporaryDirectory() as name:  # one that another user can reach
        folder = Path(name)
        shutil.copy(home / ("chats.db" if version == 1 else "sound/chats.db"), folder)
        (folder / "chats.lock").touch()
        if trouble == "read-only":
            for file in (*folder.iterdir(), folder):
                file.chmod(0o555)
        notice, title, refusal = script(
            """
            import os, pathlib, resource, sys
            from app.chats.store import ChatStore
            from app.chats import records
            from app.chats.store import rows
            from app.errors import UserError

            rows.adapter(records.ChatOptions), rows.adapter(records.Reply)  # while it can import
            if sys.argv[2] == "full":
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            elif os.getuid() == 0:
                os.setuid(65534)
            with ChatStore(print, pathlib.Path(sys.argv[1])) as store:
                print(store.chats()[0].title)
                try:
                    store.create_chat()
                except UserError as error:
                    print(error)
            """,
            folder,
            trouble,
        )
        assert "can only be read" in notice
        assert title == "Maps"
        assert refusal.startswith(f"Could not save chats in {folder}")
        for file in (folder, *folder.iterdir()):
            file.chmod(0o700)
        with ChatStore(pytest.fail, folder) as store:
            assert exported(store) == first_release


def test_a_folder_that_cannot_be_made_is_refused_in_words(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Could not save chats in"):
        ChatStore(pytest.fail, tmp_path / "file" / "home")


def test_chats_are_private_to_their_user(path):
    assert {file.stat().st_mode & 0o077 for file in path.parent.glob("chats*")} == {0}
