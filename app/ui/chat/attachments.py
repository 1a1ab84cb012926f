"""The files attached to a draft, as chips that can be removed."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QGridLayout, QWidget

from app.messages import Attachment
from app.ui.controls import ElidedLabel, IconButton, IconLabel, plain_tip, row, styled
from app.ui.theme import Themes

COLUMNS = 3
MOST_CHIPS = 9


class AttachmentChips(QWidget):
    remove_requested = Signal(object)

    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        self._shown: tuple[Sequence[Attachment], Sequence[str]] = (), ()
        self._chips: list[QFrame] = []
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(2, 0, 2, 4)
        self._grid.setSpacing(6)
        self._grid.setColumnStretch(COLUMNS, 1)
        self.hide()

    def show_files(self, attached: Sequence[Attachment], reading: Sequence[str]) -> None:
        if (attached, reading) == self._shown:
            return
        self._shown = attached, reading
        for chip in self._chips:
            chip.hide()
            chip.deleteLater()
        files: list[tuple[str, Attachment | None]] = [(each.name, each) for each in attached]
        files += [(f"Reading {name}…", None) for name in reading]
        if len(files) > MOST_CHIPS:
            files[MOST_CHIPS - 1 :] = [(f"{len(files) - MOST_CHIPS + 1} more", None)]
        self._chips = [self._chip(*file) for file in files]
        for place, chip in enumerate(self._chips):
            self._grid.addWidget(chip, *divmod(place, COLUMNS))
        self.setVisible(bool(self._chips))

    def _chip(self, name: str, attachment: Attachment | None) -> QFrame:
        chip = styled(QFrame(), "chip")
        chip.setMaximumWidth(220)
        chip.setMinimumHeight(30)
        chip.setToolTip(plain_tip(name))
        icon = IconLabel(self._themes, "file", size=15)
        layout = row(icon, ElidedLabel(name), spacing=6, margins=(8, 0, 3 if attachment else 10, 0))
        if attachment:
            remove = IconButton(self._themes, "close", "Remove", size=12)
            remove.setAccessibleName(f"Remove {name}")
            remove.clicked.connect(partial(self._remove, attachment))
            layout.addWidget(remove)
        chip.setLayout(layout)
        return chip

    def _remove(self, attachment: Attachment, _checked: bool = False) -> None:
        self.remove_requested.emit(attachment)
