"""How one model is shown: as a card on the welcome page, and as a row in the library."""

from functools import partial

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent, QDesktopServices
from PySide6.QtWidgets import QMessageBox, QProgressBar, QWidget

from app.errors import UserError
from app.i18n import _
from app.models.catalogue import Entry, recommended
from app.models.machine import format_size
from app.models.problems import Remedy, remedy_for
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
from app.ui.models.downloads import Downloads
from app.ui.models.library import Item, Library
from app.ui.theme import Themes

BAR_STEPS = 1000


class ErrorNote(QWidget):
    """An error, with the buttons that would help. Hidden while there is none."""

    def __init__(self, library: Library, themes: Themes) -> None:
        super().__init__()
        self._error: UserError | None = None
        self._remedy: Remedy | None = None
        self._text = Label(kind="danger", wrap=True)
        self._text.setMinimumWidth(1)  # a long path must not widen the page
        self._page = button(_("Open its page"), self._open_page)
        self._settings = button("", library.network_settings_requested.emit)
        icon = column(2, IconLabel(themes, "error", "danger", 15), STRETCH, spacing=0)
        words = column(self._text, row(self._page, self._settings, STRETCH))
        layout = row(icon, words, spacing=6)
        layout.setStretchFactor(words, 1)
        self.setLayout(layout)
        self.hide()

    def show_error(self, error: UserError | None) -> None:
        if error and error is not self._error:
            self._remedy = remedy = remedy_for(error)
            labels = {"token": _("Add a token…"), "network": _("Network settings…")}
            self._text.setText(str(error))
            self._settings.setText(labels.get(remedy.code, "") if remedy else "")
            self._settings.setVisible(bool(self._settings.text()))
            self._page.setVisible(bool(remedy and remedy.code == "token" and remedy.repo_id))
            QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, str(error)))
        self._error = error
        self.setVisible(error is not None)

    def _open_page(self) -> None:
        if self._remedy:
            QDesktopServices.openUrl(QUrl(f"https://huggingface.co/{self._remedy.repo_id}"))


class DownloadProgress(QWidget):
    """A bar with Cancel, shown while the download runs and until the disk has been read again."""

    def __init__(self, downloads: Downloads, repo_id: str, name: str) -> None:
        super().__init__()
        self._downloads, self._repo_id = downloads, repo_id
        self._bar = QProgressBar()
        self._bar.setAccessibleName(_("Download of {name}").format(name=name))
        self._bar.setRange(0, BAR_STEPS)
        self._figures = ElidedLabel(kind="caption")
        cancel = button(_("Cancel"), partial(downloads.cancel, repo_id))
        cancel.setAccessibleName(_("Cancel the download of {name}").format(name=name))
        self.setLayout(row(column(3, self._bar, self._figures, spacing=6), cancel, spacing=14))
        self.setFocusProxy(cancel)
        self.hide()
        downloads.progressed.connect(self.refresh)

    @property
    def running(self) -> bool:
        return self._repo_id in self._downloads.by_id

    def refresh(self) -> None:
        if record := self._downloads.by_id.get(self._repo_id):
            self._bar.setValue(BAR_STEPS * record.done // max(record.total, 1))
            self._figures.setText(record.describe())
        self.setVisible(self.running)


class _Card(QWidget):
    """Its one button says Download, Resume, Use or Unload. Subclasses lay it out."""

    def __init__(self, library: Library, themes: Themes, item: Item, button_kind: str = "") -> None:
        super().__init__()
        styled(self, "card")
        self.library, self.item = library, item
        self.action = button("", self._act, button_kind)
        self.progress = DownloadProgress(library.downloads, item.ref, item.name)
        self.error = ErrorNote(library, themes)
        self.setAccessibleName(item.name)

    def show_item(self, item: Item) -> None:
        self.item = item
        had_focus = self.action.hasFocus() or self.progress.hasFocus()
        self.progress.refresh()
        self.error.show_error(self.library.errors.get(item.ref))
        label, spoken = self._labels()
        self.action.setText(label)
        self.action.setAccessibleName(spoken.format(name=item.name))
        self.action.setVisible(bool(label) and not self.progress.running)
        if had_focus:
            (self.progress if self.progress.running else self.action).setFocus()

    def _labels(self) -> tuple[str, str]:
        """The button's text and its accessible name."""
        item = self.item
        if self.library.is_loaded(item):
            return _("Unload"), _("Unload {name}")
        if item.on_disk:
            return (_("Use"), _("Use {name}")) if item.can_chat else ("", "")
        if item.local:
            return _("Resume"), _("Resume {name}")
        if item.ref in self.library.errors:
            return _("Try again"), _("Try again to download {name}")
        return _("Download"), _("Download {name}")

    def _act(self) -> None:
        item, library = self.item, self.library
        if library.is_loaded(item):
            library.unload_requested.emit()
        elif item.on_disk:
            library.use_requested.emit(item.ref)
        else:
            drafter = item.local is not None and item.local.is_drafter
            library.download(item.ref, use=library.loaded is None and not drafter)


class ModelCard(_Card):
    def __init__(
        self, library: Library, themes: Themes, entry: Entry, badge: str, button_kind: str
    ) -> None:
        item = Item(entry.id, entry)
        super().__init__(library, themes, item, button_kind)
        self._size = Label(kind="caption")
        self.setLayout(
            column(
                row(Label(entry.name, "title"), STRETCH, Label(badge, "badge")),
                Label(_(entry.summary), "muted", wrap=True),
                STRETCH,
                row(self._size, *_fit_note(themes, item), STRETCH, spacing=14),
                2,
                self.error,
                self.progress,
                self.action,
                margins=18,
            )
        )

    def show_item(self, item: Item) -> None:
        super().show_item(item)
        size = _size(Item(item.ref, item.entry) if self.progress.running else item)
        self._size.setText(_("{size}, on disk").format(size=_size(item)) if item.on_disk else size)


class ModelRow(_Card):
    def __init__(self, library: Library, themes: Themes, item: Item) -> None:
        super().__init__(library, themes, item)
        self._badge = Label(kind="badge")
        self._summary = Label(kind="muted", wrap=True)
        self._facts = Label(kind="caption")
        self._remove = IconButton(themes, "trash", "", size=16)
        self._remove.clicked.connect(self._ask_to_delete)
        self._drafter = QWidget()
        self._drafter_text = Label(kind="caption", wrap=True)
        self._get_drafter = button(_("Download drafter"), self._download_drafter, "quiet")
        spoken = _("Download the drafter of {name}").format(name=item.name)
        self._get_drafter.setAccessibleName(spoken)
        bolt = IconLabel(themes, "bolt", "accent", 14)
        offer = row(bolt, self._drafter_text, self._get_drafter, spacing=6)
        offer.setStretchFactor(self._drafter_text, 1)
        self._drafter.setLayout(column(styled(QWidget(), "rule"), offer, spacing=6))
        self.action.setMinimumWidth(96)
        notes = _fit_note(themes, item)
        if item.result and item.result.has_drafter:
            notes.append(_note(themes, "bolt", "accent", _("Has a drafter")))
        words = column(
            row(ElidedLabel(item.name, "heading"), self._badge, STRETCH),
            self._summary,
            row(self._facts, *notes, STRETCH, spacing=14),
            spacing=4,
        )
        top = row(words, 8, self._remove, self.action, spacing=6)
        top.setStretchFactor(words, 1)
        parts = (top, self.progress, self.error, self._drafter)
        self.setLayout(column(*parts, margins=(16, 12, 14, 12)))

    def show_item(self, item: Item) -> None:
        super().show_item(item)
        local = item.local
        if local and local.problem and item.on_disk:
            summary = str(local.problem)
        else:
            summary = _(item.entry.summary) if item.entry and not item.result else ""
        source = ""
        if local and item.on_disk:
            source = _("Folder") if local.source == "Folder" else local.source
        about = (_size(item), item.result.precision if item.result else source)
        facts = "" if self.progress.running else "  ·  ".join(filter(None, about))
        texts = (self._badge, self._status()), (self._summary, summary), (self._facts, facts)
        for label, text in texts:
            label.setText(text)
            label.setVisible(bool(text))
        self.setToolTip(plain_tip(item.ref))
        icon, spoken = ("trash", _("Delete {name}")) if local else ("close", _("Dismiss {name}"))
        self._remove.set_icon(icon, spoken.format(name=item.name))
        self._remove.setToolTip(_("Delete") if local else _("Dismiss"))
        removable = local is not None or item.ref in self.library.errors
        self._remove.setVisible(removable and not self.progress.running)
        self._offer_drafter()

    def _status(self) -> str:
        item = self.item
        if self.library.is_loaded(item):
            return _("In use")
        if item.local and item.local.is_drafter:
            return _("Drafter")
        if item.result and item.result.gated and not item.on_disk:
            return _("Needs a token")
        return _("Recommended") if item.ref == recommended().id else ""

    def _offer_drafter(self) -> None:
        drafter = self.library.missing_drafters.get(self.item.ref)
        self._drafter.setVisible(drafter is not None)
        if drafter:
            name, size = drafter.id.rpartition("/")[2], format_size(drafter.download_bytes)
            running = self.library.downloads.is_running(drafter.id)
            if running:
                text = _("Its drafter, {name} ({size}), is being downloaded.")
            else:
                text = _("It can reply faster with its drafter, {name} ({size}).")
            self._drafter_text.setText(text.format(name=name, size=size))
            self._get_drafter.setEnabled(not running)

    def _download_drafter(self) -> None:
        if drafter := self.library.missing_drafters.get(self.item.ref):
            self.library.download(drafter.id)

    def _ask_to_delete(self) -> None:
        local = self.item.local
        if local is None:
            self.library.dismiss_error(self.item.ref)
            return
        if local.source == "Hugging Face":
            text = _(
                "Delete {name}?\n\nThis removes {size} from the Hugging Face cache for good, also "
                "for other apps that use it. Your chats are kept."
            )
        else:
            text = _(
                "Delete {name}?\n\nThis removes {size} from {folder} for good, also for other "
                "apps that use it. Your chats are kept."
            )
        box = QMessageBox(self.window())
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setWindowTitle(_("Delete Model"))
        size = format_size(local.size_bytes)
        box.setText(text.format(name=local.name, size=size, folder=local.path))
        roles = QMessageBox.ButtonRole
        delete = styled(box.addButton(_("Delete"), roles.DestructiveRole), "danger")
        box.setDefaultButton(box.addButton(_("Cancel"), roles.RejectRole))
        delete.clicked.connect(partial(self.library.delete, self.item))
        box.open()


def _size(item: Item) -> str:
    remote = item.result or item.entry
    whole = format_size(remote.download_bytes) if remote else ""
    if not item.local:
        return _("{size} download").format(size=whole) if whole else ""
    arrived = format_size(item.local.size_bytes)
    if item.on_disk:
        return arrived
    text = _("Incomplete: {arrived} of {whole}") if whole else _("Incomplete: {arrived} so far")
    return text.format(arrived=arrived, whole=whole)


def _fit_note(themes: Themes, item: Item) -> list[QWidget]:
    looks = {
        "fits": ("check", "success", _("Fits in memory")),
        "tight": ("warning", "warning", _("A tight fit in memory")),
        "too_large": ("error", "danger", _("Too large for this computer’s memory")),
    }
    return [_note(themes, *looks[item.fit])] if item.fit else []


def _note(themes: Themes, icon: str, colour: str, text: str) -> QWidget:
    note = QWidget()
    note.setLayout(
        row(IconLabel(themes, icon, colour, 14), ElidedLabel(text, "caption"), spacing=4)
    )
    return note
