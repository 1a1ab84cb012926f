"""The folders that are searched for models."""

from functools import partial

from PySide6.QtWidgets import QWidget

from app.ui.controls import ElidedLabel, IconButton, IconLabel, Label, button, column, row, styled
from app.ui.file_dialogs import choose_folder
from app.ui.models.library import Library
from app.ui.theme import Themes

ALWAYS_SEARCHED = "The Hugging Face cache and LM Studio’s models are always searched."


class Folders(QWidget):
    def __init__(self, library: Library, themes: Themes) -> None:
        super().__init__()
        self._library, self._themes = library, themes
        self._rows: dict[str, QWidget] = {}
        self._list = column(spacing=6)
        words = column(Label("Folders", "strong"), Label(ALWAYS_SEARCHED, "caption", wrap=True))
        words.setSpacing(2)
        heading = row(words, button("Add folder…", self._add))
        heading.setStretchFactor(words, 1)
        self.setLayout(column(heading, self._list))

    def refresh(self) -> None:
        for folder in self._rows.keys() - set(self._library.folders):
            self._rows[folder].hide()
            self._rows.pop(folder).deleteLater()
        for folder in self._library.folders:
            if folder not in self._rows:
                self._rows[folder] = self._row(folder)
                self._list.addWidget(self._rows[folder])

    def _row(self, folder: str) -> QWidget:
        remove = IconButton(self._themes, "close", "Stop searching this folder", size=14)
        remove.setAccessibleName(f"Stop searching {folder}")
        remove.clicked.connect(partial(self._library.remove_folder, folder))
        icon, name = IconLabel(self._themes, "folder", size=16), ElidedLabel(folder)
        result = styled(QWidget(), "chip")
        result.setLayout(row(icon, name, remove, margins=(12, 4, 4, 4)))
        return result

    def _add(self) -> None:
        choose_folder(self, "Add a Folder of Models", lambda c: self._library.add_folder(c[0]))
