"""Writing a file atomically, and small versioned JSON files that notice their own damage."""

import glob
import json
import os
import stat
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from app.errors import UserError
from app.i18n import _
from app.interrupts import unfinished_files

T = TypeVar("T")

# What parsing raises when a file holds something other than it should.
BAD_CONTENT = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    UserError,
)


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[Path]:
    """An empty file to fill, which takes the place of `path` only if the block ends well.

    A file that is already there keeps its mode. A new one gets `mode`, less the umask.
    """
    path = Path(os.path.realpath(path))
    stem = path.name[:48]
    _sweep(path.parent, stem)
    partial = path.with_name(f"{stem}.{os.getpid()}-{threading.get_native_id()}.partial")
    kept_mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    unfinished_files.add(partial)
    try:
        partial.unlink(missing_ok=True)
        partial.touch(mode if kept_mode is None else 0o600, exist_ok=False)
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        if kept_mode is not None:
            with suppress(PermissionError):  # a disk that has no modes
                partial.chmod(kept_mode)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
        unfinished_files.discard(partial)


def _sweep(folder: Path, stem: str) -> None:
    """Deletes what `replacing` was writing when its process was killed."""
    for file in folder.glob(f"{glob.escape(stem)}.*-*.partial"):
        with suppress(OSError, ValueError, OverflowError):
            try:
                os.kill(int(file.name[len(stem) + 1 :].partition("-")[0]), 0)  # sends nothing
            except ProcessLookupError:
                file.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(data)


def save_json(path: Path, content: dict[str, Any]) -> None:
    try:
        write_atomically(path, json.dumps(content).encode())
    except OSError as error:
        text = _(
            "Could not save {path}: {cause}. Free some space or check the folder's permissions."
        )
        raise UserError(text.format(path=path, cause=error.strerror)) from error


def json_checksum(value: object) -> int:
    """CRC-32, the same whatever the spacing and the order of keys."""
    return zlib.crc32(json.dumps(json.loads(json.dumps(value)), sort_keys=True).encode())


class StoredJson(Generic[T]):
    """One JSON object with `version` and `checksum` keys. `parse` raises if the rest is wrong."""

    def __init__(
        self, path: Path, what: str, version: int, parse: Callable[[dict[str, Any]], T]
    ) -> None:
        self.path = path
        self._what = what
        self._version = version
        self._parse = parse
        self._leave_alone = False

    def load(self, notify: Callable[[str], None]) -> T | None:
        """The content, or None if the caller must use defaults; `notify` is told why."""
        try:
            content = json.loads(self.path.read_bytes())
            if content["version"] <= self._version:
                return self._checked(content)
            problem = _(
                "The {what} file is from a newer version of KFlash Chat, "
                "so defaults are in use and it is left as it is."
            ).format(what=self._what)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            problem = _(
                "The {what} file cannot be read ({cause}), "
                "so defaults are in use and it is left as it is."
            ).format(what=self._what, cause=error.strerror)
        except BAD_CONTENT:
            problem = _(
                "The {what} file was damaged, so defaults are in use. It is kept as {path}."
            )
            notify(problem.format(what=self._what, path=self._set_aside()))
            return None
        self._leave_alone = True
        notify(problem)
        return None

    def save(self, content: dict[str, Any]) -> None:
        if not self._leave_alone:
            content = {"version": self._version, **content}
            save_json(self.path, {**content, "checksum": json_checksum(content)})

    def _checked(self, content: dict[str, Any]) -> T:
        stated = content.pop("checksum", None)  # the first release wrote none
        if stated not in (None, json_checksum(content)):
            raise ValueError("the checksum does not match")
        del content["version"]
        return self._parse(content)

    def _set_aside(self) -> Path:
        kept = self.path.with_name(self.path.name + ".damaged")
        try:
            self.path.replace(kept)
        except OSError:
            self._leave_alone = True
            kept = self.path
        return kept
