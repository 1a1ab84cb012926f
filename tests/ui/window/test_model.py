import re
from dataclasses import replace
from pathlib import Path

import pytest

from app.engine.events import Problem, Progress, Stage
from app.engine.jobs import Load, Unload
from app.settings import Settings, SettingsFile
from app.ui.state.model import CrashGuard
from tests.ui.window import scripted_worker
from tests.ui.window.scripted_worker import ScriptedWorker


@pytest.fixture
def loading(make_model, launch):
    worker = ScriptedWorker()
    worker.hold_loads = True
    user = launch(make_model("Alpha"), worker)
    user.until(lambda: worker.held_load)
    return user


def loaded(user):
    return [job.spec.target.name for job in user.worker.of(Load)]


def test_a_message_sent_while_loading_waits_for_the_model(loading):
    loading.send("Hello")
    loading.worker.post(Progress(loading.worker.held_load, Stage("quantizing", bits=4), 0.5))
    loading.until(lambda: "Quantizing to 4 bits, once… 50%" in loading.text())
    assert loading.worker.replies == []
    loading.worker.finish_load()
    loading.finish(loading.until(lambda: loading.worker.replies)[0], "Hi")
    assert loading.messages == ["Hello", "Hi"]
    assert loading.all("Stop loading") == []


def test_loading_can_be_stopped(loading):
    loading.send("Hello")
    loading.click("Stop loading")
    loading.wait_for_reply()
    assert "not loaded" in loading.text()
    assert loading.entries[-1].ending == "cancelled"


def test_a_failed_load_says_why_and_keeps_the_message(loading):
    loading.send("Hello")
    loading.worker.finish_load("The weights are damaged.")
    loading.until(lambda: "The weights are damaged." in loading.banners)
    assert loading.messages[0] == "Hello"


def test_with_no_model_the_text_stays_in_the_composer(make_model, launch):
    user = launch()
    user.send("Hello")
    assert "No model is loaded" in user.banners
    assert user.editor.toPlainText() == "Hello"
    user.click("Open the library")
    assert user.dialog().windowTitle() == "Model Library"


@pytest.mark.parametrize(
    ("model", "drafter", "button"),
    [
        ("someone/missing", None, "Download"),
        ("no such thing", None, "Open the library"),
        ("Alpha", "someone/missing", "Download drafter"),
        ("Alpha", "no such thing", "Choose a drafter"),
        ("SmolLM2-1.7B-Instruct", None, "Download drafter (272 MB)"),
    ],
)
def test_trouble_with_a_model_offers_a_button_and_no_command(
    make_model, launch, model, drafter, button
):
    user = launch(make_model(model) if model[0].isupper() else model, drafter=drafter)
    user.find(button, user.window.page)
    assert not re.search(r"pull|kflash-chat|--|HF_|`", user.banners)


def test_a_refusal_by_the_self_check_can_be_overridden_and_that_undone(
    make_model, launch, monkeypatch
):
    plain = scripted_worker.INFO
    refusal = Problem("no_trees", cause="its numbers differ", overridable=True)
    refused = replace(plain, tree_refusal=refusal, problems=(refusal,))
    monkeypatch.setattr(scripted_worker, "INFO", refused)
    user = launch(make_model("Alpha"))
    user.wait_for_model()
    warning = Problem("self_check_ignored", score=0.2, limit=0.15)
    user.worker.info = replace(plain, problems=(warning,))
    user.click("Use KFlash anyway")
    user.click("Turn it off again")
    user.wait_for_model()
    assert [job.spec.ignore_self_check for job in user.worker.of(Load)] == [False, True, False]


def test_switching_unloading_and_waking(make_model, launch):
    alpha, _ = make_model("Alpha"), make_model("Beta")
    SettingsFile().store(Settings(model=alpha, model_folders=(str(Path(alpha).parent),)))
    user = launch()
    user.wait_for_model()
    user.until(lambda: user.session.library.models)
    menu = user.find("Model").menu()
    menu.popup(user.window.pos())
    user.choose("Beta", menu)
    user.wait_for_model()
    user.choose("Unload Model")
    assert isinstance(user.worker.jobs[-1], Unload)
    user.exchange("Hello", "Hi")
    assert loaded(user) == ["Alpha", "Beta", "Beta"]
    user.quit()
    again = launch()
    again.wait_for_model()
    assert loaded(again) == ["Beta"]


def test_a_model_that_crashed_the_app_is_not_loaded_again_unasked(loading, launch):
    left_by_a_crash = CrashGuard().path.read_bytes()
    model = CrashGuard().suspect(print)
    loading.quit()
    assert CrashGuard().suspect(print) is None
    CrashGuard().path.write_bytes(left_by_a_crash)
    SettingsFile().store(Settings(model=model))
    user = launch()
    assert "closed while it was loading Alpha" in user.banners
    assert user.session.model.state == "none"
    user.press("Ctrl+,")
    dialog = user.dialog()
    user.until(lambda: "For Alpha" in user.text(dialog))
    user.pick("Quantization", "4 bits", dialog)
    assert loaded(user) == []
    user.click("Load anyway")
    user.wait_for_model()
    assert user.worker.of(Load)[0].spec.bits == "4"
    assert CrashGuard().suspect(print) is None
