"""Small versioned JSON files, written atomically and never lost when unreadable."""

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from app.errors import UserError

T = TypeVar("T")

# What parsing raises when a file holds something other than it should.
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    UserError,
)


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, whenever the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


class StoredJson(Generic[T]):
    """One JSON object with a `version` key. `parse` raises if the content is wrong."""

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
            if content.pop("version") <= self._version:
                return self._parse(content)
            problem = "is from a newer version of KFlash Chat"
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            problem = f"cannot be read ({error.strerror})"
        except _DAMAGE:
            notify(f"The {self._what} file was damaged, so defaults are in use. {self._keep()}")
            return None
        self._leave_alone = True
        notify(f"The {self._what} file {problem}, so defaults are in use and it is left as it is.")
        return None

    def save(self, content: dict[str, Any]) -> None:
        if self._leave_alone:
            return
        text = json.dumps({"version": self._version, **content})
        try:
            write_atomically(self.path, text.encode())
        except OSError as error:
            raise UserError(
                f"Could not save the {self._what} file in {self.path.parent}: {error.strerror}. "
                "Free some space or check the folder's permissions."
            ) from error

    def _keep(self) -> str:
        kept = self.path.with_name(self.path.name + ".damaged")
        try:
            self.path.replace(kept)
        except OSError:
            self._leave_alone = True
            kept = self.path
        return f"It is kept as {kept}."
