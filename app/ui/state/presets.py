"""The presets, and changes to them. Each change raises UserError if it cannot be saved."""

from collections.abc import Iterator
from contextlib import contextmanager

from PySide6.QtCore import QObject, Signal

from app.chats.records import ChatOptions, Preset
from app.chats.store import ChatStore
from app.ui.state.notices import Notices


class Presets(QObject):
    changed = Signal(object)  # the list as it was before

    def __init__(self, store: ChatStore, notices: Notices) -> None:
        super().__init__()
        self._stored = store.presets
        self.all: list[Preset] = []
        with notices.reporting():
            self.all = self._stored.all()

    @property
    def default_options(self) -> ChatOptions:
        """What a new chat begins with."""
        return next((each.options for each in self.all if each.is_default), ChatOptions())

    def get(self, preset: int | None) -> Preset | None:
        return next((each for each in self.all if each.id == preset), None)

    def behind(self, options: ChatOptions) -> Preset | None:
        """The preset that these options began as. One that was renamed is known by its values."""
        if options.preset is None:
            return None
        named = [each for each in self.all if each.name == options.preset]
        return next(iter(named or [each for each in self.all if each.matches(options)]), None)

    def create(self, name: str, options: ChatOptions) -> Preset:
        with self._changing():
            made = self._stored.create(name, options)
        return next(each for each in self.all if each.id == made)

    def rename(self, preset: int, name: str) -> None:
        with self._changing():
            self._stored.rename(preset, name)

    def set_options(self, preset: int, options: ChatOptions) -> None:
        with self._changing():
            self._stored.set_options(preset, options)

    def set_default(self, preset: int | None) -> None:
        with self._changing():
            self._stored.set_default(preset)

    def remove(self, preset: int) -> None:
        with self._changing():
            self._stored.remove(preset)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        yield
        before, self.all = self.all, self._stored.all()
        self.changed.emit(before)
