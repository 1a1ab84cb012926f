"""The state that the welcome page, the library and the model picker share."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.errors import UserError
from app.models.catalogue import find_entry
from app.models.library import LocalModel, scan
from app.models.removal import delete_model
from app.models.resolve import repo_id_in
from app.ui.background import Background
from app.ui.control.preferences import Preferences
from app.ui.models.downloads import Downloads
from app.ui.models.items import Item, all_items


class Library(QObject):
    changed = Signal()
    use_requested = Signal(str)
    unload_requested = Signal()
    download_started = Signal(str)  # these two carry the id
    download_finished = Signal(str)
    download_failed = Signal(str)  # these two carry a message
    failed = Signal(str)

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self.background = Background()
        self.downloads = Downloads()
        self.on_disk: list[LocalModel] = []
        self.scanned = False
        self.loaded: str | None = None
        self._preferences = preferences
        self._scans = 0
        self._wanted: str | None = None  # to be used once it is downloaded
        self.downloads.ended.connect(self._after_download)

    @property
    def models(self) -> list[LocalModel]:
        return [model for model in self.on_disk if not model.is_drafter]

    @property
    def items(self) -> list[Item]:
        return all_items(self.on_disk, self.downloads.by_id)

    @property
    def folders(self) -> tuple[str, ...]:
        return self._preferences.current.model_folders

    def refresh(self) -> None:
        self._scans += 1
        found = partial(self._take_scan, self._scans)
        self.background.run(partial(scan, self.folders), found, self._fail)

    def set_loaded(self, ref: str | None) -> None:
        if ref != self.loaded:
            self.loaded = ref
            if ref is not None:
                self._wanted = None  # a later choice stands; a download must not undo it
            self.changed.emit()

    def is_loaded(self, item: Item) -> bool:
        """However the user spelled its name."""
        if self.loaded is None or item.local is None:
            return False
        entry = find_entry(self.loaded)
        name = entry.id if entry else repo_id_in(self.loaded) or self.loaded
        names = (item.ref, item.name, str(item.local.path))
        return name.lower().rstrip("/") in map(str.lower, names)

    def download(self, model: str, *, use: bool = False) -> None:
        entry = find_entry(model)
        known = (local.ref for local in self.on_disk if local.ref.lower() == model.lower())
        repo_id = entry.id if entry else next(known, model)
        if use:
            self._wanted = repo_id
        if not self.downloads.is_running(repo_id):
            self.downloads.start(repo_id)
            self.download_started.emit(repo_id)
            self.changed.emit()

    def dismiss(self, repo_id: str) -> None:
        """Forgets a download that has ended."""
        self.downloads.by_id.pop(repo_id, None)
        self.changed.emit()

    def delete(self, item: Item) -> None:
        if item.local:
            if self.is_loaded(item):
                self.unload_requested.emit()
            self.dismiss(item.ref)
            self.background.run(partial(delete_model, item.local), self._deleted, self._not_deleted)

    def add_folder(self, folder: Path) -> None:
        self._set_folders(tuple(dict.fromkeys((*self.folders, str(folder)))))

    def remove_folder(self, folder: str) -> None:
        self._set_folders(tuple(each for each in self.folders if each != folder))

    def close(self) -> None:
        self.downloads.close()
        self.background.close()

    def _set_folders(self, folders: tuple[str, ...]) -> None:
        self._preferences.update(model_folders=folders)
        self.changed.emit()
        self.refresh()

    def _take_scan(self, number: int, models: list[LocalModel]) -> None:
        if number == self._scans:
            self.on_disk, self.scanned = models, True
            for repo_id, record in list(self.downloads.by_id.items()):
                if record.state in ("finished", "cancelled"):  # the disk tells their story now
                    del self.downloads.by_id[repo_id]
            self.changed.emit()

    def _after_download(self, repo_id: str) -> None:
        record, wanted = self.downloads.by_id[repo_id], repo_id == self._wanted
        self.refresh()
        self.changed.emit()
        if record.state == "failed":
            self.download_failed.emit(record.error)
        elif record.state == "finished":
            self.download_finished.emit(repo_id)
            if wanted:
                self._wanted = None
                self.use_requested.emit(repo_id)

    def _deleted(self, _: None) -> None:
        self.refresh()

    def _not_deleted(self, error: UserError) -> None:
        self._fail(error)
        self.refresh()

    def _fail(self, error: UserError) -> None:
        self.failed.emit(str(error))
