from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from app.models.resolve import find_model
from app.ui.models.welcome import WelcomePage
from tests.models.folders import model_files, write_cached, write_folder
from tests.ui.finding import click, find, labels
from tests.ui.models.helpers import (
    FIELD,
    LARGE,
    PATIENCE_MS,
    SMALL,
    enter,
    pick_folder,
    wait_for,
    wait_for_words,
)


def test_it_offers_two_models_with_their_sizes_and_fetches_nothing(welcome, hub):
    assert {"Recommended", "3.4 GB download"} <= set(labels(find(welcome, "SmolLM2 1.7B")))
    assert {"Quick start", "272 MB download"} <= set(labels(find(welcome, "SmolLM2 135M")))
    assert hub.requests == []


def test_one_click_downloads_a_model_and_uses_it(welcome, library, hub, qtbot):
    hub.repos[SMALL] = model_files()
    signals = [library.download_started, library.download_finished, library.use_requested]
    checks = [SMALL.__eq__] * len(signals)
    with qtbot.waitSignals(signals, order="strict", check_params_cbs=checks, timeout=PATIENCE_MS):
        click(welcome, "Download SmolLM2 135M")
    assert find_model(SMALL).name == "SmolLM2 135M"


def test_a_download_is_cancelled_and_resumed_by_keyboard(welcome, library, hub, qtbot):
    hub.repos[LARGE] = model_files(weight_bytes=300_000)
    hub.bytes_left, hub.stall = 150_000, True
    find(welcome, "Download SmolLM2 1.7B").setFocus()
    qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Space)
    wait_for_words(qtbot, welcome, " of 300 kB")
    qtbot.waitUntil(lambda: ("model.safetensors", 0) in hub.fetched, timeout=PATIENCE_MS)
    qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Space)
    wait_for(qtbot, welcome, "Resume SmolLM2 1.7B")
    hub.bytes_left, hub.fetched = None, []
    with qtbot.waitSignal(library.use_requested, timeout=PATIENCE_MS):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Space)
    assert [name for name, _ in hub.fetched] == ["model.safetensors"]


def test_a_failure_is_told_and_can_be_tried_again(welcome, library, hub, qtbot):
    hub.refusal = (503, {}, b"")
    click(welcome, "Download SmolLM2 135M")
    wait_for_words(qtbot, welcome, "error 503")
    hub.refusal, hub.repos[SMALL] = None, model_files()
    with qtbot.waitSignal(library.use_requested, timeout=PATIENCE_MS):
        click(welcome, "Try again to download SmolLM2 135M")
    assert not any("error 503" in label for label in labels(welcome))


def test_a_model_on_disk_is_used_without_a_download(show, cache, library, qtbot):
    write_cached(cache, SMALL, model_files())
    welcome = show(WelcomePage)
    with qtbot.waitSignal(library.use_requested) as used:
        click(welcome, "Use SmolLM2 135M")
    assert used.args == [SMALL]


def test_a_model_is_chosen_by_id(welcome, library, hub, qtbot):
    hub.repos["maker/model"] = model_files()
    with qtbot.waitSignal(library.use_requested, timeout=PATIENCE_MS) as used:
        enter(qtbot, welcome, " maker/model ")
    assert used.args == ["maker/model"]


def test_a_model_is_chosen_by_folder(welcome, library, qtbot, tmp_path):
    folder = write_folder(tmp_path / "mine", model_files())
    click(welcome, "Choose a model’s folder")
    with qtbot.waitSignal(library.use_requested) as used:
        pick_folder(welcome, folder)
    assert used.args == [str(folder)]


def test_a_wrong_name_gets_a_message_and_is_kept(welcome, qtbot):
    enter(qtbot, welcome, "<b>non/sense")
    wait_for_words(qtbot, welcome, "no model or folder called '<b>non/sense'")
    assert find(welcome, FIELD).text() == "<b>non/sense"
