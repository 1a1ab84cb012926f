"""Saving a reply's rounds, or a picture of the panel."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QBuffer, Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from app.chats.recording import Recording
from app.stored import write_atomically


def export_rounds(parent: QWidget, recording: Recording) -> None:
    def content() -> bytes:
        return "".join(recording.json_lines()).encode(errors="backslashreplace")

    _save(parent, "Export rounds", "kflash-rounds.jsonl", "JSON Lines (*.jsonl)", content)


def export_image(panel: QWidget) -> None:
    picture = QBuffer()
    panel.grab().save(picture, "PNG")  # now, before a live reply moves on
    content = bytes(picture.data().data())
    _save(panel, "Save the view", "kflash-panel.png", "PNG image (*.png)", lambda: content)


def _save(parent: QWidget, title: str, name: str, kinds: str, content: Callable[[], bytes]) -> None:
    chosen, _ = QFileDialog.getSaveFileName(parent, title, str(Path.home() / name), kinds)
    if not chosen:
        return
    try:
        write_atomically(Path(chosen), content())
    except OSError as error:
        text = f"Could not save {chosen}: {error.strerror}. Choose another folder."
        box = QMessageBox(QMessageBox.Icon.Warning, title, text, parent=parent)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.open()
