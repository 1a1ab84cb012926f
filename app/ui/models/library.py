"""The state that the welcome page, the library and the model picker share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.errors import UserError
from app.models.catalogue import Entry, PairedDrafter, entries, find_entry
from app.models.hub_cache import repo_id_in
from app.models.library import LocalModel, delete_model, scan
from app.models.machine import Fit, fit
from app.models.pairing import pair
from app.models.search import Result
from app.ui.background import Background
from app.ui.models.downloads import Downloads
from app.ui.models.search import Search
from app.ui.state.preferences import Preferences

Scan = tuple[list[LocalModel], dict[str, PairedDrafter | None]]


@dataclass(frozen=True)
class Item:
    """A model, with what the catalogue, the disk and a search each know of it."""

    ref: str  # an id or a folder
    entry: Entry | None = None
    local: LocalModel | None = None
    result: Result | None = None

    @property
    def name(self) -> str:
        described = self.entry or self.local
        return described.name if described and not self.result else self.ref

    @property
    def on_disk(self) -> bool:
        """All of it, whether or not it can be loaded."""
        return self.local is not None and not self.local.resumable

    @property
    def can_chat(self) -> bool:
        return self.local is not None and self.local.can_chat

    @property
    def fit(self) -> Fit | None:
        described = self.entry or self.result or (self.local if self.can_chat else None)
        return fit(described.weight_bytes) if described else None


class Library(QObject):
    changed = Signal()
    use_requested = Signal(str)
    unload_requested = Signal()
    search_requested = Signal(str)
    network_settings_requested = Signal()
    download_started = Signal(str)  # these three carry the id
    download_finished = Signal(str)
    download_failed = Signal(str, UserError)
    scan_failed = Signal(UserError)

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self.background = Background()
        self.downloads = Downloads()
        self.search = Search(self.background, preferences)
        self.on_disk: list[LocalModel] = []
        self.missing_drafters: dict[str, PairedDrafter | None] = {}  # by the model's ref
        self.errors: dict[str, UserError] = {}  # of a model's last download or deletion
        self.scanned = False
        self.loaded: str | None = None
        self._preferences = preferences
        self._scans = 0
        self._wanted: str | None = None  # to be used once it is downloaded
        self.downloads.ended.connect(self._after_download)
        self.downloads.failed.connect(self._after_failure)

    @property
    def models(self) -> list[LocalModel]:
        return [model for model in self.on_disk if not model.is_drafter]

    @property
    def items(self) -> list[Item]:
        """The catalogue, what is on disk, and what is being downloaded or failed to be."""
        items = {entry.id.lower(): Item(entry.id, entry) for entry in entries()}
        for local in self.on_disk:
            key = local.ref.lower() if local.source == "Hugging Face" else local.ref
            items[key] = Item(local.ref, find_entry(local.ref), local)
        listed = {item.ref for item in items.values()}
        for ref in (*self.downloads.by_id, *self.errors):
            if ref not in listed:
                items.setdefault(ref.lower(), Item(ref, find_entry(ref)))
        return list(items.values())

    @property
    def found_items(self) -> list[Item]:
        known = {item.ref.lower(): item for item in self.items}
        return [
            replace(known.get(result.id.lower(), Item(result.id)), result=result)
            for result in self.search.results
        ]

    @property
    def folders(self) -> tuple[str, ...]:
        return self._preferences.current.model_folders

    def refresh(self) -> None:
        self._scans += 1
        found = partial(self._take_scan, self._scans)
        self.background.run(partial(_scan, self.folders), found, self.scan_failed.emit)

    def set_loaded(self, ref: str | None) -> None:
        if ref != self.loaded:
            self.loaded = ref
            if ref is not None:
                self._wanted = None  # a download that ends later must not undo this choice
            self.changed.emit()

    def is_loaded(self, item: Item) -> bool:
        """However the user spelled its name."""
        if self.loaded is None or item.local is None:
            return False
        entry = find_entry(self.loaded)
        name = entry.id if entry else repo_id_in(self.loaded) or self.loaded
        names = (item.ref, item.local.name, str(item.local.path))
        return name.lower().rstrip("/") in map(str.lower, names)

    def download(self, model: str, *, use: bool = False) -> str:
        """Returns the id under which the download is known."""
        entry = find_entry(model)
        known = (local.ref for local in self.on_disk if local.ref.lower() == model.lower())
        repo_id = entry.id if entry else next(known, model)
        if use:
            self._wanted = repo_id
        if not self.downloads.is_running(repo_id):
            self.errors.pop(repo_id, None)
            self.downloads.start(repo_id, self._preferences.current.network)
            self.changed.emit()
            self.download_started.emit(repo_id)
        return repo_id

    def dismiss_error(self, ref: str) -> None:
        self.errors.pop(ref, None)
        self.changed.emit()

    def delete(self, item: Item) -> None:
        if item.local:
            if self.is_loaded(item):
                self.unload_requested.emit()
            self.dismiss_error(item.ref)
            failed = partial(self._keep_error, item.ref)
            self.background.run(partial(delete_model, item.local), lambda _: self.refresh(), failed)

    def add_folder(self, folder: Path) -> None:
        self._set_folders(tuple(dict.fromkeys((*self.folders, str(folder)))))

    def remove_folder(self, folder: str) -> None:
        self._set_folders(tuple(each for each in self.folders if each != folder))

    def close(self) -> None:
        self.search.clear()
        self.downloads.close()
        self.background.close()

    def _set_folders(self, folders: tuple[str, ...]) -> None:
        self._preferences.update(model_folders=folders)
        self.changed.emit()
        self.refresh()

    def _take_scan(self, number: int, found: Scan) -> None:
        if number == self._scans:
            (self.on_disk, self.missing_drafters), self.scanned = found, True
            self.downloads.forget_ended()
            self.changed.emit()

    def _after_download(self, repo_id: str, finished: bool) -> None:
        wanted = repo_id == self._wanted
        self.refresh()
        if finished:
            self.download_finished.emit(repo_id)
        if finished and wanted:
            self._wanted = None
            self.use_requested.emit(repo_id)

    def _after_failure(self, repo_id: str, error: UserError) -> None:
        self._keep_error(repo_id, error)
        self.download_failed.emit(repo_id, error)

    def _keep_error(self, ref: str, error: UserError) -> None:
        self.errors[ref] = error
        self.changed.emit()
        self.refresh()


def _scan(folders: Sequence[str]) -> Scan:
    models = scan(folders)
    return models, {m.ref: pair(m.checkpoint, models).to_download for m in models if m.can_chat}
