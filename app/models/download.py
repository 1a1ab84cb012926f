"""Downloads into the Hugging Face cache that can be cancelled and resumed.

huggingface_hub throws a partial file away, so the bytes are written here, in its cache's layout.
"""

import hashlib
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from app.engine.model.power import no_sleep
from app.errors import CancelledError, UserError
from app.i18n import _
from app.models import hub_cache
from app.models.catalogue import find_entry
from app.models.checkpoints import config_problem, problem_with
from app.models.machine import format_size
from app.models.network import interruptibly
from app.models.problems import INCOMPLETE, Defect, ModelError, Remedy, unusable
from app.settings import Network
from app.stored import write_atomically

if TYPE_CHECKING:
    from app.models.hub import Hub, RemoteFile

SPARE_BYTES = 200_000_000  # left free, so that chats can still be saved
REPORT_EVERY_S = 0.1
RETRY_WAITS_S = (0.2, 1.0, 3.0)  # between attempts that bring nothing


def download(
    repo_id: str,
    network: Network,
    progress: Callable[[int, int], None],
    cancel: threading.Event | None = None,
) -> Path:
    """Blocks, and tells `progress` the bytes done and in all. Returns the model's folder."""
    # Imported late, since they would delay the window's first paint.
    from filelock import FileLock, Timeout

    from app.models.hub import Hub

    if not hub_cache.is_repo_id(repo_id):
        text = _("{name!r} is not a Hugging Face id, which looks like publisher/model.")
        raise UserError(text.format(name=repo_id))
    hub, cancel = Hub(network), cancel or threading.Event()
    [(commit, files)] = interruptibly(lambda: [hub.list_files(repo_id)], cancel)
    locks = hub_cache.cache_root() / ".locks" / hub_cache.repo_folder(repo_id).name
    try:
        locks.mkdir(parents=True, exist_ok=True)
        with FileLock(locks / "kflash.lock", timeout=0), no_sleep("Downloading a model"):
            return _Download(hub, repo_id, files, progress, cancel).into_snapshot(commit)
    except Timeout:
        text = _("{name} is already being downloaded. Wait for that.")
        raise UserError(text.format(name=repo_id)) from None
    except OSError as error:
        text = _(
            "Could not save {name} in {folder}: {cause}. Free some disk space or check the "
            "folder’s permissions, then resume."
        )
        raise UserError(
            text.format(name=repo_id, folder=hub_cache.cache_root(), cause=error.strerror)
        ) from error


class _Download:
    def __init__(
        self,
        hub: "Hub",
        repo_id: str,
        files: list["RemoteFile"],
        progress: Callable[[int, int], None],
        cancel: threading.Event,
    ) -> None:
        self._hub = hub
        self._repo_id = repo_id
        self._repo = hub_cache.repo_folder(repo_id)
        self._files = files
        self._progress = progress
        self._cancel = cancel
        self._total = sum(file.size for file in files)
        self._next_report = 0.0

    def into_snapshot(self, commit: str) -> Path:
        self._check_free_space()
        snapshot = self._repo / "snapshots" / commit
        snapshot.mkdir(parents=True, exist_ok=True)
        (self._repo / "blobs").mkdir(exist_ok=True)
        self._report()
        weights = [file for file in self._files if file.name.endswith(".safetensors")]
        self._place([file for file in self._files if file not in weights], snapshot)
        if problem := config_problem(snapshot):
            defect = Defect("no_tokenizer") if problem == INCOMPLETE else problem
            raise unusable(self._repo_id, defect)
        self._place(weights, snapshot)
        if problem_with(snapshot):
            text = _("{name} has damaged weights. Delete it and download it again.")
            raise UserError(text.format(name=self._repo_id))
        write_atomically(self._repo / "refs" / "main", commit.encode())
        self._progress(self._total, self._total)
        return snapshot

    def _place(self, files: list["RemoteFile"], snapshot: Path) -> None:
        for file in files:
            if not self._blob(file).exists() or _size(self._blob(file)) != file.size:
                self._fetch(file)
            link = snapshot / file.name
            link.unlink(missing_ok=True)
            link.symlink_to(Path("../../blobs") / file.etag)

    def _blob(self, file: "RemoteFile") -> Path:
        return self._repo / "blobs" / file.etag

    def _partial(self, file: "RemoteFile") -> Path:
        return self._repo / "blobs" / f"{file.etag}.incomplete"

    def _done(self) -> int:
        return sum(
            min(file.size, max(_size(self._blob(file)), _size(self._partial(file))))
            for file in self._files
        )

    def _check_free_space(self) -> None:
        missing = self._total - self._done()
        entry = find_entry(self._repo_id)
        quantized_later = entry and entry.weight_bytes < entry.download_bytes
        needed = missing + SPARE_BYTES + (entry.weight_bytes if entry and quantized_later else 0)
        free = shutil.disk_usage(hub_cache.cache_root()).free
        if missing and free < needed:
            text = _(
                "{name} needs {needed} of disk space, and {folder} has {free} free. "
                "Free some and try again."
            )
            sizes = {"needed": format_size(needed), "free": format_size(free)}
            raise UserError(text.format(name=self._repo_id, folder=hub_cache.cache_root(), **sizes))

    def _fetch(self, file: "RemoteFile") -> None:
        from app.models.hub import ConnectionLostError

        arriving = self._partial(file)
        arriving.touch()
        again = Remedy("download", self._repo_id)
        waits = list(RETRY_WAITS_S)
        while (before := _size(arriving)) < file.size:
            failure = ConnectionLostError(
                _("The download of {name} was cut off.").format(name=self._repo_id), again
            )
            try:
                self._append(file, before)
            except ConnectionLostError as error:
                failure = error
            if _size(arriving) > before:
                waits = list(RETRY_WAITS_S)
            elif not waits:
                raise failure
            elif self._cancel.wait(waits.pop(0)):
                raise CancelledError
        if not self._is_intact(file):
            arriving.unlink()
            text = _("{file} of {name} arrived damaged, and must be downloaded again.")
            raise ModelError(text.format(file=file.name, name=self._repo_id), again)
        arriving.replace(self._blob(file))

    def _append(self, file: "RemoteFile", start: int) -> None:
        chunks = interruptibly(partial(self._hub.stream, self._repo_id, file, start), self._cancel)
        with closing(chunks), self._partial(file).open("ab") as out:
            for chunk in chunks:
                out.write(chunk)
                out.flush()
                if out.tell() > file.size:
                    break
                self._report()

    def _is_intact(self, file: "RemoteFile") -> bool:
        """The tag of a large file is its SHA-256."""
        if _size(self._partial(file)) != file.size:
            return False
        if len(file.etag) != 64:
            return True
        digest = hashlib.sha256()
        with self._partial(file).open("rb") as content:
            while block := content.read(1 << 22):
                if self._cancel.is_set():
                    raise CancelledError
                digest.update(block)
        return digest.hexdigest() == file.etag

    def _report(self) -> None:
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + REPORT_EVERY_S
            self._progress(self._done(), self._total)


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
