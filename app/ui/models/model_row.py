"""One model in the library."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QWidget

from app.models.catalogue import recommended
from app.models.sizes import format_size
from app.ui.controls import (
    STRETCH,
    ElidedLabel,
    IconButton,
    IconLabel,
    Label,
    button,
    column,
    plain_tip,
    row,
    styled,
)
from app.ui.models.items import Item, missing_drafter
from app.ui.models.library import Library
from app.ui.models.offer import FitNote, Offer
from app.ui.theme import Themes


class ModelRow(Offer):
    def __init__(self, library: Library, themes: Themes, item: Item) -> None:
        super().__init__(library, item)
        self._badge = Label(kind="badge")
        self._summary = Label(kind="muted", wrap=True)
        self._facts = Label(kind="caption")
        self._remove = IconButton(themes, "trash", "", size=16)
        self._remove.clicked.connect(self._ask_to_delete)
        self._drafter = QWidget()
        self._drafter_text = Label(kind="caption", wrap=True)
        self._get_drafter = button("Download drafter", self._download_drafter, "quiet")
        self._get_drafter.setAccessibleName(f"Download the drafter of {item.name}")
        bolt = IconLabel(themes, "bolt", "accent", 14)
        offer = row(bolt, self._drafter_text, self._get_drafter, spacing=6)
        offer.setStretchFactor(self._drafter_text, 1)
        self._drafter.setLayout(column(styled(QWidget(), "rule"), offer, spacing=6))
        self.action.setMinimumWidth(96)
        fit = [FitNote(themes, item.fit)] if item.fit else []
        words = column(
            row(ElidedLabel(item.name, "heading"), self._badge, STRETCH),
            self._summary,
            row(self._facts, *fit, STRETCH, spacing=14),
            spacing=4,
        )
        top = row(words, 8, self._remove, self.action, spacing=6)
        top.setStretchFactor(words, 1)
        self.setLayout(column(top, self.progress, self._drafter, margins=(16, 12, 14, 12)))

    def show_item(self, item: Item) -> None:
        super().show_item(item)
        local = item.local
        source = local.source if local and item.on_disk else ""
        if problem := item.problem:
            summary = f"{problem[0].upper()}{problem[1:]}."
        else:
            summary = item.entry.summary if item.entry else ""
        facts = "" if self.progress.running else "  ·  ".join(filter(None, (item.size, source)))
        texts = (self._badge, self._status()), (self._summary, summary), (self._facts, facts)
        for label, text in texts:
            label.setText(text)
            label.setVisible(bool(text))
        self.setToolTip(plain_tip(item.ref))
        removal = ("trash", f"Delete {item.name}") if local else ("close", f"Dismiss {item.name}")
        self._remove.set_icon(*removal)
        self._remove.setToolTip("Delete" if local else "Dismiss")
        failed = item.ref in self.library.downloads.by_id
        self._remove.setVisible((local is not None or failed) and not self.progress.running)
        self._offer_drafter()

    def _status(self) -> str:
        if self.library.is_loaded(self.item):
            return "In use"
        if self.item.local and self.item.local.is_drafter:
            return "Drafter"
        return "Recommended" if self.item.ref == recommended().id else ""

    def _offer_drafter(self) -> None:
        drafter = missing_drafter(self.item, self.library.on_disk) if self.item.can_chat else None
        self._drafter.setVisible(drafter is not None)
        if drafter:
            name, size = drafter.id.rpartition("/")[2], format_size(drafter.download_bytes)
            self._drafter_text.setText(f"It can reply faster with its drafter, {name} ({size}).")
            self._get_drafter.setEnabled(not self.library.downloads.is_running(drafter.id))

    def _download_drafter(self) -> None:
        if drafter := missing_drafter(self.item, self.library.on_disk):
            self.library.download(drafter.id)

    def _ask_to_delete(self) -> None:
        local = self.item.local
        if local is None:
            self.library.dismiss(self.item.ref)
            return
        place = "the Hugging Face cache" if local.source == "Hugging Face" else local.path
        box = QMessageBox(self.window())
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setWindowTitle("Delete Model")
        box.setText(
            f"Delete {local.name}?\n\nThis removes {format_size(local.size_bytes)} from {place} "
            "for good, also for other apps that use it. Your chats are kept."
        )
        delete = styled(box.addButton("Delete", QMessageBox.ButtonRole.DestructiveRole), "danger")
        box.setDefaultButton(box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
        delete.clicked.connect(partial(self.library.delete, self.item))
        box.open()
