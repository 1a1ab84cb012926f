"""Says that the model cannot see the draft's pictures, and offers one that can."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from app.i18n import _
from app.models.machine import format_size
from app.models.pairing import model_that_sees
from app.ui.controls import IconLabel, Label, button, row, styled
from app.ui.models.library import Library
from app.ui.state.model import ModelControl
from app.ui.theme import Themes


class CannotSeeNote(QFrame):
    changed = Signal()  # `applies` may have

    def __init__(self, themes: Themes, model: ModelControl, library: Library) -> None:
        super().__init__()
        styled(self, "notice")
        self._model, self._library = model, library
        self._has_pictures = False
        self._text = Label(wrap=True)
        self._text.setMinimumWidth(1)
        self._offer = button("", self._accept)
        icon = IconLabel(themes, "warning", "warning")
        layout = row(icon, self._text, self._offer, spacing=10, margins=(10, 6, 6, 6))
        layout.setStretchFactor(self._text, 1)
        self.setLayout(layout)
        self.hide()
        model.changed.connect(self._refresh)
        library.changed.connect(self._refresh)

    @property
    def applies(self) -> bool:
        info = self._model.info if self._model.state == "ready" else None
        return self._has_pictures and info is not None and not info.sees

    def set_has_pictures(self, has_pictures: bool) -> None:
        if has_pictures != self._has_pictures:
            self._has_pictures = has_pictures
            self._refresh()

    def _refresh(self) -> None:
        self.setVisible(self.applies)
        if self.applies:
            self._text.setText(_("{model} cannot see pictures.").format(model=self._model.name))
            self.setAccessibleName(self._text.text())
            entry, local = self._offered = model_that_sees(
                self._library.on_disk, self._library.loaded
            )
            label = _("Use {model}") if local else _("Download {model} ({size})")
            size = format_size(entry.download_bytes)
            self._offer.setText(label.format(model=entry.name, size=size))
        self.changed.emit()

    def _accept(self) -> None:
        entry, local = self._offered
        if local:
            self._model.load(local.ref)
        else:
            self._model.download_wanted.emit(entry.id, True)
