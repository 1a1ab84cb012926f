"""The model library: what is on this computer, what can be downloaded, and a search's results."""

from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QWidget

from app.i18n import _
from app.models.machine import this_machine
from app.ui.controls import (
    STRETCH,
    ElidedLabel,
    IconButton,
    IconLabel,
    Label,
    button,
    column,
    row,
    styled,
)
from app.ui.dialogs import choose_folder
from app.ui.models.cards import ErrorNote
from app.ui.models.finder import Finder
from app.ui.models.library import Item, Library
from app.ui.models.page import ModelsPage, Shelf
from app.ui.theme import Themes


class LibraryDialog(QDialog):
    """Closing it leaves downloads running."""

    def __init__(self, library: Library, themes: Themes, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._library = library
        titles = {
            "downloads": _("Downloads"),
            "here": _("On this computer"),
            "catalogue": _("Available to download"),
            "unusable": _("Found, but cannot be loaded"),
        }
        self._shelves = {name: Shelf(library, themes, title) for name, title in titles.items()}
        self._folders = _Folders(library, themes)
        self._browsing = QWidget()
        self._browsing.setLayout(column(*self._shelves.values(), self._folders, spacing=22))
        self._finder = finder = Finder(library, themes)
        self._results = _Results(library, themes, finder)
        self._page = ModelsPage()
        parts = (self._browsing, self._results, STRETCH)
        self._page.set_content(column(*parts, spacing=0, margins=(24, 18, 24, 24)))
        memory = _("This computer has {gb:.0f} GB of memory.")
        memory = memory.format(gb=this_machine().memory / 2**30)
        title = column(Label(_("Model library"), "title"), Label(memory, "muted"), spacing=2)
        header = column(title, finder, spacing=14, margins=(24, 20, 24, 16))
        self.setLayout(column(header, styled(QWidget(), "rule"), self._page, spacing=0))
        self.setWindowTitle(_("Model Library"))
        self.setMinimumSize(660, 420)
        self.resize(720, 720)
        finder.search_requested.connect(self.search)
        finder.search_ended.connect(library.search.clear)
        library.changed.connect(self._refresh)
        library.search.changed.connect(self._follow_search)
        library.scan_failed.connect(finder.error.show_error)
        library.use_requested.connect(self.accept)
        library.download_started.connect(self._reveal)
        library.download_failed.connect(self._reveal)

    def search(self, words: str) -> None:
        self._finder.field.setText(words)
        self._library.search.start(words)
        self._page.verticalScrollBar().setValue(0)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._refresh()
        self._library.refresh()

    def focusNextPrevChild(self, forward: bool) -> bool:
        self._page.order_tabs()
        return super().focusNextPrevChild(forward)

    def _follow_search(self) -> None:
        search = self._library.search
        self._finder.error.show_error(None if search.more else search.error)
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        search = self._library.search
        searching = bool(search.words) and bool(search.more or not search.error)
        self._browsing.setVisible(not searching)
        self._results.setVisible(searching)
        self._results.refresh()
        items = self._library.items if self._library.scanned else []
        for name, shelf in self._shelves.items():
            shelf.show_items([item for item in items if _shelf_of(item) == name])
        self._folders.refresh()

    def _reveal(self, repo_id: str) -> None:
        for shelf in (*self._shelves.values(), self._results.shelf):
            if (shown := shelf.rows.get(repo_id)) and shown.isVisible():
                self._page.reveal(shown)


def _shelf_of(item: Item) -> str:
    if item.local and item.on_disk:
        return "unusable" if item.local.problem else "here"
    return "catalogue" if item.entry else "downloads"


class _Results(QWidget):
    def __init__(self, library: Library, themes: Themes, finder: Finder) -> None:
        super().__init__()
        self._library = library
        self._title = ElidedLabel(kind="strong")
        back = button(_("Back to the library"), finder.field.clear, "quiet")
        back.clicked.connect(finder.setFocus)
        self.shelf = Shelf(library, themes)
        self._status = Label(kind="muted", wrap=True)
        self._error = ErrorNote(library, themes)
        self._more = button(_("Show more"), self._fetch_more)
        parts = (self.shelf, self._status, self._error, row(STRETCH, self._more, STRETCH))
        heading = row(self._title, back)
        heading.setStretchFactor(self._title, 1)
        self.setLayout(column(heading, *parts, spacing=10))

    def refresh(self) -> None:
        search = self._library.search
        self._title.setText(_("“{words}” on Hugging Face").format(words=search.words))
        self.shelf.show_items(self._library.found_items)
        self._error.show_error(search.error if search.more else None)
        self._more.setText(_("Searching…") if search.running else _("Show more"))
        self._more.setVisible(search.more is not None)
        if search.running:
            status = "" if search.more else _("Searching…")
        elif search.results:
            status = ""
        else:
            status = _(
                "No model that KFlash Chat can run was found. It needs a chat model with MLX or "
                "safetensors weights. Try other words from the model’s name."
            )
        self._status.setText(status)
        self._status.setVisible(bool(status))

    def _fetch_more(self) -> None:
        """The button stays enabled meanwhile, since disabling it would move the keyboard focus."""
        if not self._library.search.running:
            self._library.search.fetch_more()


class _Folders(QWidget):
    """The folders that are searched for models."""

    def __init__(self, library: Library, themes: Themes) -> None:
        super().__init__()
        self._library, self._themes = library, themes
        self._rows: dict[str, QWidget] = {}
        self._list = column(spacing=6)
        always = _("The Hugging Face cache and LM Studio’s models are always searched.")
        words = column(
            Label(_("Folders"), "strong"), Label(always, "caption", wrap=True), spacing=2
        )
        heading = row(words, button(_("Add folder…"), self._add))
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
        remove = IconButton(self._themes, "close", _("Stop searching this folder"), size=14)
        remove.setAccessibleName(_("Stop searching {folder}").format(folder=folder))
        remove.clicked.connect(partial(self._library.remove_folder, folder))
        icon, name = IconLabel(self._themes, "folder", size=16), ElidedLabel(folder)
        result = styled(QWidget(), "chip")
        result.setLayout(row(icon, name, remove, margins=(12, 4, 4, 4)))
        return result

    def _add(self) -> None:
        title = _("Add a Folder of Models")
        choose_folder(self, title, lambda chosen: self._library.add_folder(chosen[0]))
