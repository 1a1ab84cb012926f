"""Sampling values, either inherited or the user's own."""

from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QLineEdit, QSpinBox, QWidget

from app.engine.options import Sampling
from app.errors import UserError
from app.i18n import _
from app.ui.controls import Switch, column
from app.ui.settings.form import SettingRow, card
from app.ui.theme import Themes

NUMBER_WIDTH = 110
_RANGES = {  # field: lowest, highest, step
    "temperature": (0, 5, 0.1),
    "top_p": (0, 1, 0.05),
    "top_k": (0, 1_000_000, 1),
    "min_p": (0, 1, 0.01),
    "repetition_penalty": (0.1, 5, 0.05),
    "presence_penalty": (-2, 2, 0.1),
    "frequency_penalty": (-2, 2, 0.1),
}


class ReplyLength(QSpinBox):
    """In tokens. 0 is no limit."""

    def __init__(self, tokens: int) -> None:
        super().__init__(maximum=10_000_000, singleStep=256)
        self.setSpecialValueText(_("No limit"))
        self.setValue(tokens)
        self.setKeyboardTracking(False)
        self.setFixedWidth(NUMBER_WIDTH)

    def as_card(self) -> QWidget:
        hint = _("In tokens, reasoning included. A reply that is cut off can be continued.")
        return card(SettingRow(_("Longest reply"), hint, self))


class SamplingEditor(QWidget):
    edited = Signal(object)  # a Sampling, or None to inherit

    def __init__(self, themes: Themes, inherit_name: str) -> None:
        super().__init__()
        self._shown = Sampling()
        self._inherit = Switch(themes, inherit_name)
        self._inherit.clicked.connect(self._toggle)
        self._numbers: dict[str, QDoubleSpinBox] = {}
        wording = {  # field: name, hint
            "temperature": (_("Temperature"), _("Higher is more varied. 0 is always the same.")),
            "top_p": ("Top-p", _("Keeps the likeliest tokens up to this share.")),
            "top_k": ("Top-k", _("Keeps this many tokens. 0 keeps all.")),
            "min_p": ("Min-p", _("Drops tokens far less likely than the best.")),
            "repetition_penalty": (_("Repetition penalty"), _("Above 1 discourages repeats.")),
            "presence_penalty": (_("Presence penalty"), _("Discourages words already used.")),
            "frequency_penalty": (
                _("Frequency penalty"),
                _("Discourages a word more with each use."),
            ),
        }
        settings = [self._number(field, *wording[field], *_RANGES[field]) for field in _RANGES]
        self._seed_hint = _("The same seed gives the same reply, with KFlash on or off.")
        self._seed = QLineEdit(placeholderText=_("Random"))
        self._seed.setFixedWidth(NUMBER_WIDTH)
        self._seed.editingFinished.connect(self._take_seed)
        self._seed_setting = SettingRow(_("Seed"), self._seed_hint, self._seed)
        inherit = SettingRow(
            inherit_name, _("Changing a value below turns this off."), self._inherit
        )
        self.setLayout(column(card(inherit, *settings, self._seed_setting)))

    def show_values(self, own: Sampling | None, inherited: Sampling) -> None:
        self._shown = own or inherited
        self._inherit.setChecked(own is None)
        for field, box in self._numbers.items():
            if box.value() != getattr(self._shown, field):
                box.blockSignals(True)
                box.setValue(getattr(self._shown, field))
                box.blockSignals(False)
        self._seed.setText("" if self._shown.seed is None else str(self._shown.seed))
        self._seed_setting.set_hint(self._seed_hint)

    def _number(
        self, field: str, name: str, hint: str, low: float, high: float, step: float
    ) -> SettingRow:
        box = self._numbers[field] = QDoubleSpinBox(decimals=0 if step == 1 else 2)
        box.setRange(low, high)
        box.setSingleStep(step)
        box.setKeyboardTracking(False)
        box.setFixedWidth(NUMBER_WIDTH)
        box.setToolTip(_("From {low} to {high:,}").format(low=low, high=high))
        box.valueChanged.connect(partial(self._take_number, field))
        return SettingRow(name, hint, box)

    def _toggle(self, inherit: bool) -> None:
        self.edited.emit(None if inherit else self._shown)

    def _take_number(self, field: str, value: float) -> None:
        change: dict[str, Any] = {field: int(value) if field == "top_k" else value}
        self.edited.emit(replace(self._shown, **change))

    def _take_seed(self) -> None:
        typed = self._seed.text().strip()
        try:
            sampling = replace(self._shown, seed=int(typed) if typed else None)
        except ValueError:
            self._seed_setting.set_problem(_("The seed must be a whole number, or empty."))
        except UserError as error:
            self._seed_setting.set_problem(str(error))
        else:
            self._seed_setting.set_hint(self._seed_hint)
            if sampling != self._shown:
                self.edited.emit(sampling)
