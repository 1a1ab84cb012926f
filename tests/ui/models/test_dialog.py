import threading

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLabel, QMessageBox

from app.models import machine
from tests.models.folders import dflash_files, model_files, write_cached, write_folder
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


def test_the_catalogue_tells_size_and_fit(open_dialog, monkeypatch):
    monkeypatch.setattr(machine, "this_machine", lambda: machine.Machine(False, 2_200_000_000))
    dialog = open_dialog()
    assert {"272 MB download", "Fits in memory"} <= set(labels(find(dialog, "SmolLM2 135M")))
    assert "A tight fit in memory" in labels(find(dialog, "SmolLM2 360M"))
    assert "Too large for this computer’s memory" in labels(find(dialog, "SmolLM2 1.7B"))


def test_what_cannot_chat_is_listed_with_the_reason(open_dialog, cache, tmp_path):
    write_folder(tmp_path / "user/.lmstudio/models/maker/old", {"old.gguf": b"GGUF"})
    write_cached(cache, "maker/half", {"config.json": model_files()["config.json"]})
    write_cached(cache, "maker/drafts", dflash_files())
    dialog = open_dialog()
    assert any(label.startswith("It is in GGUF format") for label in labels(dialog))
    assert any(label.startswith("Incomplete") for label in labels(find(dialog, "maker/half")))
    assert find(dialog, "Resume maker/half")
    assert "Drafter" in labels(find(dialog, "maker/drafts"))
    assert not any(find(dialog, f"Use maker/{name}") for name in ("old", "half", "drafts"))


def test_use_and_unload(open_dialog, cache, library, qtbot):
    write_cached(cache, "maker/model", model_files())
    dialog = open_dialog()
    with qtbot.waitSignal(library.use_requested) as used:
        click(dialog, "Use maker/model")
    assert used.args == ["maker/model"] and not dialog.isVisible()
    library.set_loaded("maker/model")
    dialog.show()
    assert "In use" in labels(find(dialog, "maker/model"))
    with qtbot.waitSignal(library.unload_requested):
        click(dialog, "Unload maker/model")


@pytest.mark.parametrize("name", ["smollm2-135m", f"https://huggingface.co/{SMALL}"])
def test_the_model_in_use_is_known_by_any_of_its_names(open_dialog, cache, library, name):
    write_cached(cache, SMALL, model_files())
    library.set_loaded(name)
    assert find(open_dialog(), "Unload SmolLM2 135M")


def test_deleting_asks_first_and_unloads(open_dialog, cache, library, qtbot):
    snapshot = write_cached(cache, "maker/model", model_files())
    library.set_loaded("maker/model")
    dialog = open_dialog()
    click(dialog, "Delete maker/model")
    with qtbot.assertNotEmitted(library.unload_requested):
        qtbot.keyClick(dialog.findChild(QMessageBox), Qt.Key.Key_Return)
    assert snapshot.exists()
    click(dialog, "Delete maker/model")
    with qtbot.waitSignal(library.unload_requested):
        click(dialog.findChildren(QMessageBox)[-1], "Delete")
    qtbot.waitUntil(lambda: find(dialog, "maker/model") is None, timeout=PATIENCE_MS)
    assert not snapshot.exists()


def test_a_folder_is_added_and_removed(open_dialog, preferences, qtbot, tmp_path):
    folder = write_folder(tmp_path / "shelf" / "mine", model_files()).parent
    dialog = open_dialog()
    click(dialog, "Add folder…")
    pick_folder(dialog, folder)
    wait_for(qtbot, dialog, "Use mine")
    assert preferences.current.model_folders == (str(folder),)
    click(dialog, f"Stop searching {folder}")
    qtbot.waitUntil(lambda: find(dialog, "mine") is None)
    assert preferences.current.model_folders == () and (folder / "mine").exists()


def test_the_paired_drafter_is_offered_with_its_size(open_dialog, cache, hub, library, qtbot):
    write_cached(cache, LARGE, model_files())
    hub.repos[SMALL] = model_files()
    dialog = open_dialog()
    assert any("SmolLM2-135M-Instruct (272 MB)" in label for label in labels(dialog))
    with qtbot.assertNotEmitted(library.use_requested):
        click(dialog, "Download the drafter of SmolLM2 1.7B")
        wait_for(qtbot, dialog, "Use SmolLM2 135M")
    assert find(dialog, "Download the drafter of SmolLM2 1.7B") is None


def test_a_download_outlives_the_dialog_but_not_a_later_choice(open_dialog, hub, library, qtbot):
    hub.repos[SMALL] = model_files()
    dialog = open_dialog()
    finished = qtbot.waitSignal(library.download_finished, timeout=PATIENCE_MS)
    with qtbot.assertNotEmitted(library.use_requested), finished:
        click(dialog, "Download SmolLM2 135M")
        library.set_loaded("another/model")
        qtbot.keyClick(dialog, Qt.Key.Key_Escape)
    assert not dialog.isVisible()


def test_closing_the_app_ends_a_stalled_download(open_dialog, hub, library, qtbot):
    hub.repos[SMALL] = model_files(weight_bytes=300_000)
    hub.bytes_left, hub.stall = 1000, True
    before = set(threading.enumerate())
    dialog = open_dialog()
    click(dialog, "Download SmolLM2 135M")
    wait_for_words(qtbot, dialog, " of 300 kB")
    library.close()
    assert not any(
        thread.name.startswith("background") for thread in set(threading.enumerate()) - before
    )


def test_tab_goes_down_the_page(open_dialog, cache, qtbot):
    write_cached(cache, SMALL, model_files())
    dialog = open_dialog()
    find(dialog, FIELD).setFocus()
    names = []
    for _ in range(7):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        names.append(
            QApplication.focusWidget().accessibleName() or QApplication.focusWidget().text()
        )
    assert names == [
        *("Choose a model’s folder", "Delete SmolLM2 135M", "Use SmolLM2 135M"),
        *("Download SmolVLM 256M", "Download SmolLM2 360M", "Download SmolLM2 1.7B", "Add folder…"),
    ]


def in_sight(dialog, words):
    """The label with these words, if all of it is on screen."""
    for label in dialog.findChildren(QLabel):
        if words in label.text() and label.visibleRegion().boundingRect() == label.rect():
            return label
    return None


def test_a_search_lists_models_and_downloads_one(open_dialog, hub, library, qtbot):
    repo = "maker/Qwen3.5-4B-6bit"
    hub.repos = {repo: model_files(5000, quantization_config={"bits": 6}), SMALL: model_files()}
    dialog = open_dialog()
    qtbot.keyClicks(find(dialog, FIELD), "qwen")
    assert hub.requests == []
    click(dialog, "Search")
    wait_for(qtbot, dialog, repo)
    shown = {"5 kB download  ·  6-bit", "Fits in memory", "Has a drafter"}
    assert shown <= set(labels(find(dialog, repo)))
    assert find(dialog, "Download SmolLM2 135M") is None
    with qtbot.waitSignal(library.use_requested, timeout=PATIENCE_MS) as used:
        click(dialog, f"Download {repo}")
    assert used.args == [repo]
    dialog.show()
    wait_for(qtbot, dialog, f"Use {repo}")
    enter(qtbot, dialog, "<b>nothing")
    wait_for_words(qtbot, dialog, "No model that KFlash Chat can run")
    click(dialog, "Back to the library")
    assert find(dialog, "Download SmolLM2 135M")


def test_more_results_come_when_asked_for_and_a_failure_keeps_the_first(open_dialog, hub, qtbot):
    hub.repos = {f"maker/chat-{number}": model_files() for number in range(22)}
    dialog = open_dialog()
    enter(qtbot, dialog, "chat")
    wait_for(qtbot, dialog, "Show more")
    assert find(dialog, "maker/chat-19") and not find(dialog, "maker/chat-20")
    hub.refusal = (429, {"RateLimit": '"api";r=0;t=9'}, b"")
    click(dialog, "Show more")
    wait_for_words(qtbot, dialog, "Try again in 9 s")
    hub.refusal = None
    click(dialog, "Show more")
    wait_for(qtbot, dialog, "maker/chat-21")
    assert find(dialog, "maker/chat-0") and not find(dialog, "Show more")


@pytest.mark.parametrize(
    ("typed", "refusal", "words", "button"),
    [
        ("maker/absent", None, "has no model maker/absent", "Add a token…"),
        ("maker/gated", (403, {"X-Error-Code": "GatedRepo"}, b""), "is gated", "Add a token…"),
        (LARGE, (200, {}, b"<html>"), "sign-in page", "Network settings…"),
        ("qwen", (404, {}, b""), "offer no search", "Network settings…"),
    ],
)
def test_an_error_is_beside_the_field_and_offers_the_button(
    open_dialog, hub, library, qtbot, typed, refusal, words, button
):
    dialog = open_dialog()
    dialog.resize(660, 420)
    hub.refusal = refusal
    enter(qtbot, dialog, typed)
    qtbot.waitUntil(lambda: in_sight(dialog, words) is not None, timeout=PATIENCE_MS)
    assert find(dialog, FIELD).parent().isAncestorOf(in_sight(dialog, words))
    assert sum(words in label for label in labels(dialog)) == 1
    with qtbot.waitSignal(library.network_settings_requested):
        click(dialog, button)


def test_a_failed_download_is_scrolled_into_sight(open_dialog, hub, library, qtbot):
    dialog = open_dialog()
    dialog.resize(660, 420)
    hub.refusal = (503, {}, b"")
    library.download(LARGE)
    qtbot.waitUntil(lambda: in_sight(dialog, "error 503") is not None, timeout=PATIENCE_MS)
    assert find(dialog, "SmolLM2 1.7B").isAncestorOf(in_sight(dialog, "error 503"))
