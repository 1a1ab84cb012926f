"""The settings in force. A change applies at once and is saved a moment later."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, Signal

from app.i18n import _
from app.settings import Settings, SettingsFile
from app.ui.background import delayed
from app.ui.state.notices import Note, Notices, Offer

TOPIC = "settings"
ZOOM_STEPS = (70, 80, 90, 100, 110, 125, 150, 175, 200, 250)


class Preferences(QObject):
    changed = Signal(object)  # the settings as they were before

    def __init__(self, notices: Notices) -> None:
        super().__init__()
        self._notices = notices
        self._file = SettingsFile()
        self.current = self._file.load(self._tell) or Settings()
        self._saved = self.current
        self._saver = delayed(self, 300, self.save)

    def update(self, **fields: Any) -> None:
        before, self.current = self.current, replace(self.current, **fields)
        if self.current != before:
            self._saver.start()
            self.changed.emit(before)

    def update_speculation(self, **fields: Any) -> None:
        self.update(speculation=replace(self.current.speculation, **fields))

    def zoom_in(self) -> None:
        now = self.current.text_zoom
        self.update(text_zoom=min((step for step in ZOOM_STEPS if step > now), default=now))

    def zoom_out(self) -> None:
        now = self.current.text_zoom
        self.update(text_zoom=max((step for step in ZOOM_STEPS if step < now), default=now))

    def save(self) -> None:
        self._saver.stop()
        if self.current != self._saved:
            with self._notices.reporting():
                self._file.store(self.current)
                self._saved = self.current
            if self._file.can_be_saved and not self._file.has_doubts:
                self._notices.dismiss(TOPIC)

    def _tell(self, trouble: str) -> None:
        offer = Offer(_("Keep these settings"), self._accept) if self._file.can_be_saved else None
        self._notices.post(Note(trouble, offer=offer, topic=TOPIC))

    def _accept(self) -> None:
        with self._notices.reporting():
            self._file.accept(self.current)
