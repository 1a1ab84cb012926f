"""Remembers a load in progress, so that a model that kills the app is not loaded at each start."""

from collections.abc import Callable
from contextlib import suppress

from app import paths
from app.errors import UserError
from app.i18n import _
from app.stored import StoredJson

FORMAT_VERSION = 1


class CrashGuard(StoredJson[str]):
    def __init__(self) -> None:
        path = paths.data_dir() / "loading.json"
        super().__init__(
            path, _("model loading"), FORMAT_VERSION, lambda found: str(found["model"])
        )

    def suspect(self, notify: Callable[[str], None]) -> str | None:
        """The model whose load never ended."""
        return self.load(notify)

    def arm(self, model: str) -> None:
        with suppress(UserError):  # the chat store reports an unwritable folder; load anyway
            self.save({"model": model})

    def disarm(self) -> None:
        with suppress(OSError):
            self.path.unlink(missing_ok=True)
