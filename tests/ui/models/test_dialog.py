import threading

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from app.models import machine
from tests.models.folders import dflash_files, model_files, write_cached, write_folder
from tests.ui.finding import click, find, labels
from tests.ui.models.helpers import (
    LARGE,
    PATIENCE_MS,
    SMALL,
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
    find(dialog, "Model id or folder").setFocus()
    names = []
    for _ in range(6):
        qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        names.append(
            QApplication.focusWidget().accessibleName() or QApplication.focusWidget().text()
        )
    assert names == [
        *("Choose a model’s folder", "Delete SmolLM2 135M", "Use SmolLM2 135M"),
        *("Download SmolLM2 360M", "Download SmolLM2 1.7B", "Add folder…"),
    ]
