"""The model library: what is on this computer, and what can be downloaded."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QWidget

from app.models.machine import this_machine
from app.ui.controls import STRETCH, Label, column, styled
from app.ui.models.chooser import Chooser
from app.ui.models.folders import Folders
from app.ui.models.items import Item
from app.ui.models.library import Library
from app.ui.models.page import Page
from app.ui.models.shelf import Shelf
from app.ui.theme import Themes

DOWNLOADS, HERE, CATALOGUE, UNUSABLE = SHELVES = (
    "Downloads",
    "On this computer",
    "Available to download",
    "Found, but cannot be loaded",
)


class LibraryDialog(QDialog):
    """Closing it leaves downloads running."""

    def __init__(self, library: Library, themes: Themes, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._library = library
        self._shelves = {title: Shelf(library, themes, title) for title in SHELVES}
        self._folders = Folders(library, themes)
        self._error = Label(kind="danger", wrap=True)
        self._error.hide()
        self._page = Page()
        parts = (*self._shelves.values(), self._folders, STRETCH)
        self._page.set_content(column(*parts, spacing=22, margins=(24, 18, 24, 24)))
        memory = f"This computer has {this_machine().memory / 2**30:.0f} GB of memory."
        title = column(Label("Model library", "title"), Label(memory, "muted"), spacing=2)
        chooser = Chooser(library, themes)
        header = column(title, chooser, self._error, spacing=14, margins=(24, 20, 24, 16))
        self.setLayout(column(header, styled(QWidget(), "rule"), self._page, spacing=0))
        self.setWindowTitle("Model Library")
        self.setMinimumSize(540, 420)
        self.resize(720, 720)
        library.changed.connect(self._refresh)
        library.failed.connect(self._show_error)
        library.use_requested.connect(self.accept)
        library.download_started.connect(self._show_download)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._error.hide()
        self._refresh()
        self._library.refresh()

    def focusNextPrevChild(self, forward: bool) -> bool:
        self._page.order_tabs()
        return super().focusNextPrevChild(forward)

    def _refresh(self) -> None:
        if self.isVisible():
            items = self._library.items if self._library.scanned else []
            for title, shelf in self._shelves.items():
                shelf.show_items([item for item in items if _shelf_of(item) == title])
            self._folders.refresh()

    def _show_download(self, repo_id: str) -> None:
        if any(
            item.ref == repo_id and _shelf_of(item) == DOWNLOADS for item in self._library.items
        ):
            self._page.verticalScrollBar().setValue(0)

    def _show_error(self, message: str) -> None:
        self._error.setText(message)
        self._error.show()


def _shelf_of(item: Item) -> str:
    if item.on_disk:
        return UNUSABLE if item.problem else HERE
    return CATALOGUE if item.entry else DOWNLOADS
