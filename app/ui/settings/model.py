"""The settings that are remembered for each model: its drafter and its quantization."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from app.i18n import _
from app.models.library import LocalModel
from app.models.pairing import useful_drafters
from app.ui.controls import STRETCH, button, column, plain_tip, row
from app.ui.models.library import Library
from app.ui.settings.form import Dropdown, SettingRow, card, heading
from app.ui.state.model import ModelControl, short_name

WIDEST_LIST = 640


class ModelSettings(QWidget):
    """Disabled until a model has been chosen."""

    def __init__(self, model: ModelControl, library: Library) -> None:
        super().__init__()
        self._model, self._library = model, library
        self._built_in = {"auto": _("Automatic"), "lookup": _("Lookup only")}
        self._drafters = Dropdown(self._built_in, lambda ref: model.set_options(drafter=ref))
        self._drafter = SettingRow(_("Drafter"), "", self._drafters)
        self._download = button("", self._take_offer)
        self._offer = QWidget()
        self._offer.setLayout(row(self._download, STRETCH, margins=(14, 0, 0, 12)))
        drafter = QWidget()
        drafter.setLayout(column(self._drafter, self._offer, spacing=0))
        widths = {"4": _("4 bits"), "8": _("8 bits"), "none": _("Do not quantize")}
        self._bits = Dropdown(
            {"auto": _("Automatic"), **widths}, lambda bits: model.set_options(bits=bits)
        )
        hint = _("For a model that is not quantized already. The copy is made once and kept.")
        self._title = heading("")
        settings = card(drafter, SettingRow(_("Quantization"), hint, self._bits))
        self.setLayout(column(self._title, settings, spacing=10))
        model.changed.connect(self._refresh)
        library.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _take_offer(self) -> None:
        if offer := self._model.drafter_offer:
            offer.act()

    def _refresh(self) -> None:
        model, chosen = self._model, self._model.chosen
        if not self.isVisible():
            return
        self.setEnabled(chosen is not None)
        title = _("For {name}") if chosen else _("For the model, once you have chosen one")
        self._title.setText(title.format(name=short_name(chosen.ref) if chosen else ""))
        self._bits.show_value(model.options.bits)
        hint = _("Guesses the tokens ahead. Those on this computer that could help are listed.")
        if model.info:
            in_use = self._built_in.get(model.info.drafter) or short_name(model.info.drafter)
            hint += "\n" + _("In use: {name}.").format(name=in_use)
        self._drafter.set_hint(hint)
        offer = model.drafter_offer
        self._download.setText(offer.label if offer else "")
        self._offer.setVisible(offer is not None)
        if chosen:
            library, spec = self._library, chosen.spec
            work = partial(useful_drafters, spec.target, library.on_disk, spec.bits)
            library.background.run(work, partial(self._list, chosen.key), library.scan_failed.emit)

    def _list(self, key: str, drafters: list[LocalModel]) -> None:
        if not (self._model.chosen and self._model.chosen.key == key):
            return
        choice, current = self._drafters, self._model.options.drafter
        while choice.count() > len(self._built_in):
            choice.removeItem(choice.count() - 1)
        for ref in dict.fromkeys([*(drafter.ref for drafter in drafters), current]):
            if ref not in self._built_in:
                choice.addItem(short_name(ref), ref)
                choice.setItemData(choice.count() - 1, plain_tip(ref), Qt.ItemDataRole.ToolTipRole)
        choice.show_value(current)
        choice.view().setMinimumWidth(min(choice.view().sizeHintForColumn(0) + 24, WIDEST_LIST))
