"""The disk, the files or the memory fail under the real window and engine."""

import os
import resource
import shutil
from pathlib import Path

import pytest

from app import paths
from tests.endurance.app_process import play, tell
from tests.endurance.steps import ask_and_stop, stop, stored_chats, watch_it_write


def fill_the_disk_mid_reply(user):
    user.send("Hello")
    watch_it_write(user)
    room = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, room[1]))
    try:
        user.until(lambda: "Free some disk space" in user.banners)
        watch_it_write(user)
        shown = user.messages[-1]
        stop(user)
        user.send("Precious words")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, room)
    assert user.messages[-1].startswith(shown)
    assert user.editor.toPlainText() == "Precious words"
    user.press("Return")
    watch_it_write(user)
    stop(user)
    tell(user.messages)


def test_on_a_full_disk_the_text_stays_and_is_saved_once_there_is_room():
    [shown] = play(fill_the_disk_mid_reply)
    assert shown[::2] == ["Hello", "Precious words"]
    assert [message.text for message in stored_chats()["Hello"]] == shown


def set_modes(folder, files, folders):
    for path in (folder, *folder.rglob("*")):
        if not path.is_symlink():
            path.chmod(folders if path.is_dir() else files)


def make_the_folder_read_only_mid_chat(user):
    ask_and_stop(user, "Hello")
    set_modes(paths.data_dir(), 0o400, 0o500)
    user.choose("Zoom In")
    ask_and_stop(user, "Again")
    user.until(lambda: "check the folder's permissions" in user.banners)
    tell(user.messages)


def send_from_a_read_only_folder(user):
    assert "can only be read" in user.banners
    user.open_chat("Hello")
    user.send("Precious words")
    assert user.editor.toPlainText() == "Precious words"
    tell(user.messages)


def test_in_a_read_only_folder_the_text_stays_and_the_chats_can_be_read(home):
    bound = []
    if os.getuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions, and there is no setpriv to change that")
        bound = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    try:
        [shown] = play(make_the_folder_read_only_mid_chat, through=bound)
        assert play(send_from_a_read_only_folder, through=bound) == [shown]
    finally:
        set_modes(home, 0o600, 0o700)
    assert [message.text for message in stored_chats()["Hello"]] == shown


def test_a_damaged_budget_is_kept_and_replaced_with_a_notice(open_window, home):
    user = open_window()
    ask_and_stop(user, "Hello")
    user.quit()
    [budget] = (home / "budgets").iterdir()
    budget.write_bytes(damaged := budget.read_bytes()[:-20])

    user = open_window()
    assert "The budget file was damaged" in user.banners
    assert Path(f"{budget}.damaged").read_bytes() == damaged
    ask_and_stop(user, "Again")
    user.quit()
    assert not open_window().banners


def test_running_out_of_memory_ends_that_reply_and_the_next_one_works(open_window, monkeypatch):
    def refuse(*_):
        raise RuntimeError("[metal::malloc] Attempting to allocate 68719476736 bytes")

    user = open_window()
    user.send("Hello")
    watch_it_write(user)
    shown = user.messages[-1]
    with monkeypatch.context() as patch:
        patch.setattr("app.engine.model.language_model.LanguageModel.verify", refuse)
        user.wait_for_reply()
    user.until(lambda: "Out of memory" in user.text(user.window.page))
    assert user.messages[-1].startswith(shown)
    ask_and_stop(user, "Again")
