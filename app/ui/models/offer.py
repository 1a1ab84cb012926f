"""What a model's card and its row in the library share: the one obvious next step."""

from PySide6.QtWidgets import QWidget

from app.ui.controls import ElidedLabel, IconLabel, button, row, styled
from app.ui.models.items import FIT_WORDS, Item
from app.ui.models.library import Library
from app.ui.models.progress import DownloadProgress
from app.ui.theme import Themes

FIT_ICONS = {
    "fits": ("check", "success"),
    "tight": ("warning", "warning"),
    "too_large": ("error", "danger"),
}


class FitNote(QWidget):
    def __init__(self, themes: Themes, fit: str) -> None:
        super().__init__()
        icon = IconLabel(themes, *FIT_ICONS[fit], size=14)
        self.setLayout(row(icon, ElidedLabel(FIT_WORDS[fit], "caption"), spacing=4))


class Offer(QWidget):
    """A card whose button says Download, Resume, Use or Unload. Subclasses lay it out."""

    def __init__(self, library: Library, item: Item, button_kind: str = "") -> None:
        super().__init__()
        styled(self, "card")
        self.library, self.item = library, item
        self.action = button("", self._act, button_kind)
        self.progress = DownloadProgress(library.downloads, item.ref, item.name)
        self.setAccessibleName(item.name)

    def show_item(self, item: Item) -> None:
        self.item = item
        had_focus = self.action.hasFocus() or self.progress.hasFocus()
        self.progress.refresh()
        verb = self._verb()
        self.action.setText(verb)
        self.action.setAccessibleName(f"{verb} {item.name}")
        self.action.setVisible(bool(verb) and not self.progress.running)
        if had_focus:
            (self.progress if self.progress.running else self.action).setFocus()

    def _verb(self) -> str:
        item = self.item
        if self.library.is_loaded(item):
            return "Unload"
        if item.on_disk:
            return "Use" if item.can_chat else ""
        if item.local:
            return "Resume"
        return "Try again" if item.ref in self.library.downloads.by_id else "Download"

    def _act(self) -> None:
        item, library = self.item, self.library
        if library.is_loaded(item):
            library.unload_requested.emit()
        elif item.on_disk:
            library.use_requested.emit(item.ref)
        else:
            drafter = item.local is not None and item.local.is_drafter
            library.download(item.ref, use=library.loaded is None and not drafter)
