"""Where quantized copies live, how one is saved whole, and how it is checked. Imports no MLX."""

import json
import os
import shutil
import threading
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from app import paths
from app.engine.events import Stage
from app.engine.jobs import Report
from app.engine.model.folder import digest, identity
from app.errors import UserError
from app.i18n import _

VERSION = 1  # of a copy's content; part of its name
CHECKSUMS = "checksums.json"  # a copy without this file is made again
READ_BYTES = 16 * 2**20  # large, since the checking thread waits for the GIL after each read
POLL_S = 0.1


class DamagedCopyError(UserError):
    """The copy differs from what was written. The next `ensure_copy` makes it again."""


def ensure_copy(source: Path, bits: int, write: Callable[[Path], None], report: Report) -> Path:
    """The copy's folder, which `write` fills first unless the copy exists. Raises OSError."""
    stem = f"{digest(source.resolve())}-{bits}bit-v{VERSION}"
    copy = _root() / f"{stem}-{identity(source)}"
    if (copy / CHECKSUMS).is_file():
        return copy
    with _locked(_root() / f".{stem}.lock", report):
        if (copy / CHECKSUMS).is_file():
            return copy
        for outdated in _root().glob(f"{stem}-*"):  # what a killed process left, too
            shutil.rmtree(outdated)
        partial = _root() / f"{stem}-partial"
        partial.mkdir()
        try:
            write(partial)
            (partial / CHECKSUMS).write_bytes(_checksums(partial, threading.Event()))
            for file in partial.iterdir():
                with file.open("rb") as stream:
                    os.fsync(stream.fileno())
            partial.rename(copy)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return copy


def quantized_copies(source: Path) -> list[Path]:
    """Every quantized copy made from this model folder, to count or to delete with it."""
    return sorted(_root().glob(f"{digest(source.resolve())}-*"))


class CopyCheck:
    """Compares a copy with its checksums on another thread, while the model loads from it.

    Leaving the `with` block waits for the result. If the copy is damaged, it raises
    DamagedCopyError, in place of any error that the damage caused in the block.
    """

    def __init__(self, name: str, report: Report) -> None:
        self._name, self._report = name, report
        self._thread = ThreadPoolExecutor(1, "checksums")
        self._stop = threading.Event()
        self._started: tuple[Path, Future[bool]] | None = None

    def start(self, copy: Path) -> None:
        self._started = copy, self._thread.submit(self._is_intact, copy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if self._started and isinstance(error, Exception | None):  # not after a Stop
                self._judge(*self._started)
        finally:
            self._stop.set()
            self._thread.shutdown()

    def _is_intact(self, copy: Path) -> bool:
        try:
            return (copy / CHECKSUMS).read_bytes() == _checksums(copy, self._stop)
        except OSError:
            return False

    def _judge(self, copy: Path, intact: Future[bool]) -> None:
        while wait([intact], POLL_S).not_done:
            self._report(Stage("checking"), None)
        if not intact.result():
            with suppress(OSError):  # then the next load finds the same damage
                (copy / CHECKSUMS).unlink()
            text = _(
                "The quantized copy of {name} in {folder} is damaged, and making it again "
                "did not help. The download is fine. Check that disk and the folder's permissions."
            )
            raise DamagedCopyError(text.format(name=self._name, folder=_root()))


def _root() -> Path:
    return paths.cache_dir() / "quantized"


def _checksums(folder: Path, stop: threading.Event) -> bytes:
    """The content of the checksums file: each file's CRC-32. Hidden files are the Finder's."""
    sums, buffer = {}, memoryview(bytearray(READ_BYTES))
    for file in sorted(folder.glob("[!.]*")):
        if file.name != CHECKSUMS:
            sums[file.name] = 0
            with file.open("rb") as stream:
                while not stop.is_set() and (size := stream.readinto(buffer)):
                    sums[file.name] = zlib.crc32(buffer[:size], sums[file.name])
    return json.dumps({"version": VERSION, "crc32": sums}).encode()


@contextmanager
def _locked(path: Path, report: Report) -> Iterator[None]:
    """The system releases the lock if its holder dies. Reporting while it waits lets Stop work."""
    from filelock import FileLock, Timeout  # 0.1 s to import, and a normal start takes no lock

    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=POLL_S)
        except Timeout:
            report(Stage("waiting_for_copy"), None)
    try:
        yield
    finally:
        lock.release()
