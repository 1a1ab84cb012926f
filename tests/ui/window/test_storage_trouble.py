import sqlite3
from contextlib import closing

import pytest

from app.chats.store.database import Database, StoreError
from app.settings import SettingsFile

FULL = "The disk is full. Free some space."


def refuse(*_, **__):
    raise StoreError(FULL)


@pytest.fixture
def fill_disk(monkeypatch):
    return lambda: monkeypatch.setattr(Database, "writing", refuse)


def test_on_a_full_disk_the_message_stays_in_the_composer(user, fill_disk):
    fill_disk()
    user.send("Precious words")
    assert FULL in user.banners
    assert user.editor.toPlainText() == "Precious words"


def test_on_a_full_disk_the_reply_stays_on_screen(user, fill_disk):
    reply = user.ask("Hello")
    fill_disk()
    user.finish(reply, "Precious", " reply")
    assert FULL in user.banners
    user.press("Ctrl+N")
    user.open_chat("Hello")
    assert user.messages == ["Hello", "Precious reply"]


@pytest.mark.parametrize("then", ["wait", "continue"])
def test_a_reply_that_the_disk_refused_is_saved_once_there_is_room(
    make_model, launch, monkeypatch, then
):
    monkeypatch.setattr("app.ui.state.replies.RETRY_MS", 10 if then == "wait" else 10**6)
    user = launch(make_model("Alpha"))
    reply = user.ask("Hello")
    with monkeypatch.context() as patch:
        patch.setattr(Database, "writing", refuse)
        user.finish(reply, "Precious", reason="length")
    if then == "continue":
        user.click("Continue")
    chat = user.session.conversation.chat
    user.until(lambda: user.session.store.branch(chat)[1].text == "Precious")


def test_on_a_full_disk_an_edit_stays_in_its_editor(user, fill_disk):
    user.exchange("Hello", "Hi")
    fill_disk()
    user.press("Up")
    user.find("Edited message").setFocus()
    user.type(" again")
    user.press("Return")
    assert user.find("Edited message").toPlainText() == "Hello again"


def test_a_damaged_store_is_kept_and_the_backup_restored(user, launch, home):
    user.exchange("Hello", "Hi")
    user.quit()
    (home / "chats.db").write_bytes(b"rubbish" * 1000)
    again = launch()
    assert "damaged" in again.banners
    assert "Hello" in again.sidebar


def test_a_newer_store_is_left_untouched_and_chatting_goes_on(user, launch, home):
    user.quit()
    with closing(sqlite3.connect(home / "chats.db")) as database:
        database.execute("PRAGMA user_version = 999")
    before = (home / "chats.db").read_bytes()
    again = launch()
    assert "newer" in again.banners
    again.exchange("Hello", "Hi")
    again.quit()
    assert (home / "chats.db").read_bytes() == before


def test_damage_that_the_window_meets_is_repaired_as_it_runs(user, launch, home, monkeypatch):
    user.exchange("Hello", "Precious reply")
    user.press("Ctrl+N")
    user.quit()
    store = home / "chats.db"
    store.write_bytes(store.read_bytes().replace(b"Precious reply", b"Precious replx"))
    monkeypatch.setattr("app.chats.store.database.SMALL_STORE_BYTES", 0)
    again = launch()
    again.open_chat("Hello")
    assert again.messages == ["Hello", "Precious reply"]
    assert "Restored: 1 message of “Hello”" in again.banners


def test_a_bad_setting_is_named_at_every_launch_until_it_is_accepted(make_model, launch):
    SettingsFile().path.write_text('{"version": 1, "text_zoom": 9000, "theme": "dark"}')
    for _ in range(2):
        user = launch()
        assert "'text_zoom'" in user.banners
        assert user.session.preferences.current.theme == "dark"
        user.quit()
    user = launch()
    user.click("Keep these settings")
    user.quit()
    assert "text_zoom" not in launch().banners


def test_a_home_that_cannot_be_made_still_gives_a_window(make_model, launch, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KFLASH_CHAT_HOME", str(tmp_path / "file" / "home"))
    user = launch(make_model("Alpha"))
    assert "only while this window is open" in user.banners
    user.exchange("Hello", "Hi")
    assert user.messages == ["Hello", "Hi"]
