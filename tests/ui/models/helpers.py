from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QLineEdit

from tests.ui.finding import find, labels

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
FIELD = "Search words, model id or folder"
PATIENCE_MS = 30_000


def enter(qtbot, page, text):
    find(page, FIELD).clear()
    qtbot.keyClicks(find(page, FIELD), text)
    qtbot.keyClick(find(page, FIELD), Qt.Key.Key_Return)


def wait_for(qtbot, page, name):
    qtbot.waitUntil(lambda: find(page, name) is not None, timeout=PATIENCE_MS)


def wait_for_words(qtbot, page, words):
    qtbot.waitUntil(lambda: any(words in label for label in labels(page)), timeout=PATIENCE_MS)


def pick_folder(page, folder):
    dialog = page.findChild(QFileDialog)
    dialog.findChild(QLineEdit).setText(str(folder))
    dialog.accept()
