"""Where quantized copies live, and how one comes to exist whole or not at all. Imports no MLX."""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from app import paths
from app.engine.events import Stage
from app.engine.jobs import Report
from app.engine.model.folder import check_folder, digest, identity
from app.engine.options import Checkpoint
from app.errors import UserError

VERSION = 1  # of a copy's content; part of its name


def ensure_copy(source: Path, bits: int, write: Callable[[Path], None], report: Report) -> Path:
    """The copy's folder, which `write` fills first unless a whole copy exists. Raises OSError."""
    stem = f"{digest(source.resolve())}-{bits}bit-v{VERSION}"
    copy = _root() / f"{stem}-{identity(source)}"
    if _is_whole(copy):
        return copy
    _root().mkdir(parents=True, exist_ok=True)
    with _locked(_root() / f".{stem}.lock", report):
        if _is_whole(copy):
            return copy
        for outdated in _root().glob(f"{stem}-*"):  # what a killed process left, too
            shutil.rmtree(outdated)
        partial = _root() / f"{stem}-partial"
        partial.mkdir()
        try:
            write(partial)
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


def _root() -> Path:
    return paths.cache_dir() / "quantized"


def _is_whole(copy: Path) -> bool:
    try:
        check_folder(Checkpoint(copy.name, copy))
    except UserError:
        return False
    return True


@contextmanager
def _locked(path: Path, report: Report) -> Iterator[None]:
    """The system releases the lock if its holder dies. Polling keeps Stop working."""
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                report(Stage("waiting_for_copy"), None)
                time.sleep(0.1)
        yield
