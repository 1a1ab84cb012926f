"""Choosing a model that no list offers, by its id or its folder."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QLineEdit, QWidget

from app.errors import UserError
from app.models.resolve import NotDownloadedError, find_model
from app.ui.controls import IconButton, Label, button, column, row
from app.ui.file_dialogs import choose_folder
from app.ui.models.library import Library
from app.ui.theme import Themes


class Chooser(QWidget):
    def __init__(self, library: Library, themes: Themes) -> None:
        super().__init__()
        self._library = library
        self._field = QLineEdit(placeholderText="A Hugging Face id (publisher/model) or a folder")
        self._field.setAccessibleName("Model id or folder")
        browse = IconButton(themes, "folder", "Choose a model’s folder")
        self._go = button("Get model", self._choose)
        self._error = Label(kind="danger", wrap=True)
        self.setLayout(column(row(self._field, browse, self._go, spacing=6), self._error))
        self.setFocusProxy(self._field)
        self._field.returnPressed.connect(self._go.click)
        self._field.textChanged.connect(self._follow_text)
        browse.clicked.connect(self._browse)
        self._follow_text()

    def _follow_text(self) -> None:
        self._go.setEnabled(bool(self._field.text().strip()))
        self._error.hide()

    def _browse(self) -> None:
        choose_folder(self, "Choose a Model’s Folder", self._take_folder)

    def _take_folder(self, chosen: list[Path]) -> None:
        self._field.setText(str(chosen[0]))
        self._choose()

    def _choose(self) -> None:
        name = self._field.text().strip()
        search = partial(find_model, name, self._library.folders)
        self._library.background.run(search, partial(self._found, name), self._not_found)

    def _found(self, name: str, _: object) -> None:
        self._library.use_requested.emit(name)

    def _not_found(self, error: UserError) -> None:
        if isinstance(error, NotDownloadedError):
            self._library.download(error.repo_id, use=True)
        else:
            self._error.setText(str(error))
            self._error.show()
