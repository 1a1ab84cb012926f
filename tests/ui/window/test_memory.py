"""The recycling memory holds traces of replies, so it must be cleared when the window says so."""

import pytest

from app.chats.titles import naming_task
from app.engine import events
from app.engine.jobs import Task
from app.engine.options import Sampling, Speculation
from app.engine.worker import Worker
from app.messages import Message
from app.settings import Settings, SettingsFile
from tests.engine.tiny_models import write_tiny_model
from tests.ui.window.test_settings import open_settings


@pytest.fixture
def user(launch, tmp_path, home):
    """Has had one reply from a real engine, and the memory has been saved."""
    fixed = {"speculation": Speculation(rows=4), "sampling": Sampling(), "max_tokens": 12}
    SettingsFile().store(Settings(model_titles=False, **fixed))
    user = launch(str(write_tiny_model("qwen3", tmp_path).path), Worker(), "lookup")
    user.send("hi")
    user.wait_for_reply()
    assert in_engine(user) and on_disk(home)
    return user


def run(user, task):
    heard = []
    user.session.bridge.submit(task, heard.append)
    return user.until(lambda: [each for each in heard if isinstance(each, events.Done)])[0].result


def in_engine(user):
    return run(user, Task(lambda scheduler, _report: len(scheduler.memory._tops)))


def on_disk(home):
    return {file: file.read_bytes() for file in home.rglob("*.kfm")}


def test_the_switch_clears_it_even_of_a_reply_in_progress_and_keeps_it_empty(user, home):
    dialog = open_settings(user, "KFlash")
    user.session.conversation.regenerate(user.entries[-1].id)
    user.click("Remember between launches", dialog)
    dialog.close()
    user.activate(user.window)
    user.wait_for_reply()
    assert not in_engine(user) and not on_disk(home)
    user.send("again")
    user.wait_for_reply()
    user.quit()
    assert not on_disk(home)


def test_reset_clears_it_for_every_model(user, home):
    (file,) = on_disk(home)
    file.with_stem("of-another-model").write_bytes(file.read_bytes())
    user.choose("Reset what was learned", user.find("More about KFlash").menu())
    assert "forgotten" in user.banners
    assert not in_engine(user) and not on_disk(home)


@pytest.mark.parametrize("undone", [False, True])
@pytest.mark.parametrize("deleted", ["chat", "message"])
def test_a_deletion_clears_it_once_that_is_final(user, home, deleted, undone):
    if deleted == "chat":
        user.press("Ctrl+Shift+Backspace")
    else:
        user.session.conversation.delete_message(user.entries[-1].id)
    if undone:
        user.click("Undo")
    user.quit()
    assert bool(on_disk(home)) == undone


def test_a_title_adds_nothing_to_it(user, home):
    before = in_engine(user), on_disk(home)
    run(user, naming_task(Message.of("user", "what is the best way to boil an egg")))
    assert (in_engine(user), on_disk(home)) == before
