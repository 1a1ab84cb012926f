"""The one field for a model that no list offers: words to search for, an id or a folder."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from app.errors import UserError
from app.i18n import _
from app.models.resolve import NotDownloadedError, find_model
from app.ui.controls import IconButton, button, column, row
from app.ui.dialogs import choose_folder
from app.ui.models.cards import ErrorNote
from app.ui.models.library import Library
from app.ui.theme import Themes


class Finder(QWidget):
    """Nothing is sent anywhere until Return or the button is pressed."""

    search_requested = Signal(str)
    search_ended = Signal()  # the field was emptied, or used for an id or a folder
    failed = Signal()

    def __init__(self, library: Library, themes: Themes) -> None:
        super().__init__()
        self._library = library
        self._downloading: str | None = None  # the id that was last asked for here
        self.field = QLineEdit(placeholderText=_("Search Hugging Face, or paste an id or a folder"))
        self.field.setAccessibleName(_("Search words, model id or folder"))
        browse = IconButton(themes, "folder", _("Choose a model’s folder"))
        self._go = button("", self._submit)
        self._go.setMinimumWidth(96)
        self.error = ErrorNote(library, themes)
        self.setLayout(column(row(self.field, browse, self._go, spacing=6), self.error))
        self.setFocusProxy(self.field)
        self.field.returnPressed.connect(self._go.click)
        self.field.textChanged.connect(self._follow_text)
        browse.clicked.connect(self._browse)
        library.download_failed.connect(self._take_download_error)
        self._follow_text()

    @property
    def _text(self) -> str:
        return self.field.text().strip()

    @property
    def _names_one_model(self) -> bool:
        """Ids, addresses and folders all hold a slash."""
        return "/" in self._text

    def _follow_text(self) -> None:
        self._go.setText(_("Get model") if self._names_one_model else _("Search"))
        self._go.setEnabled(bool(self._text))
        self.error.show_error(None)
        self._downloading = None
        if not self._text:
            self.search_ended.emit()

    def _browse(self) -> None:
        choose_folder(self, _("Choose a Model’s Folder"), self._take_folder)

    def _take_folder(self, chosen: list[Path]) -> None:
        self.field.setText(str(chosen[0]))
        self._submit()

    def _submit(self) -> None:
        self.error.show_error(None)
        if not self._names_one_model:
            self.search_requested.emit(self._text)
            return
        self.search_ended.emit()
        name, library = self._text, self._library
        find = partial(find_model, name, library.folders)
        library.background.run(find, lambda _: library.use_requested.emit(name), self._not_found)

    def _not_found(self, error: UserError) -> None:
        if isinstance(error, NotDownloadedError):
            self._downloading = self._library.download(error.repo_id, use=True)
        else:
            self._fail(error)

    def _take_download_error(self, repo_id: str, error: UserError) -> None:
        """It belongs beside the text that caused it, not in a row that may be out of sight."""
        if repo_id == self._downloading and self.isVisible():
            self._downloading = None
            self._library.dismiss_error(repo_id)
            self._fail(error)

    def _fail(self, error: UserError) -> None:
        self.error.show_error(error)
        self.failed.emit()
