import random
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from app.chats import backups, checksums, opening, schema
from app.chats.store import ChatStore
from app.errors import UserError
from tests.chats.processes import python, script
from tests.chats.samples import converse, exported, rich_chat, texts, titles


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
    assert "was damaged. It has been restored from the backup" in notice
    assert Path(notice.rpartition("kept as ")[2][:-1]).read_bytes() == damaged
    with ChatStore(pytest.fail) as store:
        assert titles(store) == ["Later", "Backed up"]


def test_any_damaged_page_still_lets_the_app_start(path, full):
    with ChatStore(pytest.fail) as store:
        rich_chat(store)
    sound, backup = path.read_bytes(), backups.backup_of(path).read_bytes()
    pages = range(len(sound) // 4096)
    for page in pages if full else pages[::3]:
        noise = random.Random(page).randbytes(4096)
        path.write_bytes(sound[: page * 4096] + noise + sound[(page + 1) * 4096 :])
        backups.backup_of(path).write_bytes(backup)
        with ChatStore(lambda notice: None) as store:
            assert titles(store) == ["Maps", "Backed up"]


def test_damage_in_a_large_store_is_found_in_use_and_newer_chats_are_rescued(path, monkeypatch):
    monkeypatch.setattr(backups, "SMALL_STORE_BYTES", 0)
    with ChatStore(pytest.fail) as store:
        converse(store, "After the backup")
    wreck_table(path, "message_index_data")
    with ChatStore(pytest.fail) as store, pytest.raises(UserError, match=r"damaged\. Restart"):
        store.search("backup")
    notices = []
    with ChatStore(notices.append) as store:
        assert titles(store) == ["After the backup", "Backed up"]
    assert "Newer messages of 1 chat were rescued" in notices[0]


def test_a_damaged_store_never_replaces_a_good_backup(path):
    good = backups.backup_of(path).read_bytes()
    wreck_table(path, "drafts")
    backups.refresh_backup(path)
    assert backups.backup_of(path).read_bytes() == good


def test_with_the_backup_damaged_too_the_app_starts_empty_and_keeps_both(path):
    path.write_bytes(b"first" * 999)
    backups.backup_of(path).write_bytes(b"second" * 999)
    notices = []
    with ChatStore(notices.append) as store:
        assert titles(store) == []
    kept = sorted(file.read_bytes()[:6] for file in path.parent.glob("*damaged*.db"))
    assert kept == [b"firstf", b"second"]
    assert "So was its backup" in notices[0]


def test_a_store_in_use_is_not_replaced_under_its_user(path, monkeypatch):
    monkeypatch.setattr(opening, "ALONE_WAIT_S", 0)
    with ChatStore(pytest.fail) as window:
        path.with_name("chats.db.check").touch()
        with pytest.raises(UserError, match="it is in use"):
            ChatStore(pytest.fail)
        assert titles(window) == ["Backed up"]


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


@pytest.mark.parametrize("trouble", ["read-only", "full"])
def test_chats_can_be_read_where_nothing_can_be_written(trouble):
    with tempfile.TemporaryDirectory() as name:  # one that another user can reach
        folder = Path(name)
        with ChatStore(pytest.fail, folder) as store:
            converse(store, "Still here")
            before = exported(store)
        if trouble == "read-only":
            for file in (*folder.iterdir(), folder):
                file.chmod(0o555)
        notice, title, refusal = script(
            """
            import os, pathlib, resource, sys
            from app.chats.store import ChatStore
            from app.chats import records, rows
            from app.errors import UserError

            rows.adapter(records.ChatOptions)  # imports the rest while it can still be read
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
        assert title == "Still here"
        assert refusal.startswith(f"Could not save chats in {folder}")
        for file in (folder, *folder.iterdir()):
            file.chmod(0o700)
        with ChatStore(pytest.fail, folder) as store:
            assert exported(store) == before


def test_a_folder_that_cannot_be_made_is_refused_in_words(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Could not save chats in"):
        ChatStore(pytest.fail, tmp_path / "file" / "home")


def test_chats_are_private_to_their_user(path):
    assert {file.stat().st_mode & 0o077 for file in path.parent.glob("chats*")} == {0}
