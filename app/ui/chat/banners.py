"""Notices and errors, shown above the conversation without interrupting it."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent
from PySide6.QtWidgets import QFrame, QWidget

from app.i18n import _
from app.ui.background import delayed
from app.ui.controls import IconButton, IconLabel, Label, button, column, row, styled
from app.ui.state.notices import Note, Notices
from app.ui.theme import Themes

MOST_SHOWN = 3  # the newest; older ones come back as these are dismissed

_ICON_AND_COLOUR = {
    "info": ("info", "accent"),
    "notice": ("warning", "warning"),
    "error": ("error", "danger"),
}


class Banner(QFrame):
    def __init__(self, themes: Themes, notices: Notices, note: Note) -> None:
        super().__init__()
        styled(self, note.level)
        self._notices = notices
        self._expiry = delayed(self, 0, self._dismiss)
        self._text = Label(wrap=True)
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._text.setMinimumWidth(1)  # a long path must not widen the window
        self._offer = button("", self._accept)
        close = IconButton(themes, "close", _("Dismiss"), size=14)
        close.clicked.connect(self._dismiss)
        icon = IconLabel(themes, *_ICON_AND_COLOUR[note.level])
        layout = row(icon, self._text, self._offer, close, spacing=10, margins=(12, 7, 7, 7))
        layout.setStretchFactor(self._text, 1)
        self.setLayout(layout)
        self.show_note(note)

    def show_note(self, note: Note) -> None:
        self.note = note
        self._text.setText(note.text)
        self.setAccessibleName(note.text)
        self._offer.setText(note.offer.label if note.offer else "")
        self._offer.setVisible(note.offer is not None)
        if note.lasts_ms:
            self._expiry.start(note.lasts_ms)
        else:
            self._expiry.stop()

    def _dismiss(self) -> None:
        self._notices.dismiss(self.note.key)

    def _accept(self) -> None:
        self._dismiss()
        if self.note.offer:
            self.note.offer.act()


class Banners(QWidget):
    def __init__(self, themes: Themes, notices: Notices) -> None:
        super().__init__()
        self._themes, self._notices = themes, notices
        self._banners: dict[str, Banner] = {}
        self._column = column(spacing=6, margins=(0, 4, 0, 6))
        self.setLayout(self._column)
        self.hide()
        notices.changed.connect(self.refresh)

    def refresh(self) -> None:
        wanted = dict(list(self._notices.current.items())[-MOST_SHOWN:])
        for key, banner in list(self._banners.items()):
            if key not in wanted or wanted[key].level != banner.note.level:
                self._banners.pop(key).hide()
                banner.deleteLater()
        for key, note in wanted.items():
            if key not in self._banners:
                self._banners[key] = Banner(self._themes, self._notices, note)
                self._column.addWidget(self._banners[key])
                QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(self, note.text))
            elif note is not self._banners[key].note:
                self._banners[key].show_note(note)
        self.setVisible(bool(wanted))
