"""The button that names the model in use and switches to another."""

from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QMenu, QPushButton

from app.i18n import _
from app.models.library import LocalModel
from app.models.machine import format_size
from app.ui.controls import ElidedLabel, IconLabel, menu_text, plain_tip, row, styled
from app.ui.models.library import Library
from app.ui.state.model import ModelControl, short_name
from app.ui.theme import Themes


class ModelPicker(QPushButton):
    library_requested = Signal()

    def __init__(self, themes: Themes, model: ModelControl, library: Library) -> None:
        super().__init__()
        styled(self, "quiet")
        self._model, self._library = model, library
        self._name = ElidedLabel(kind="heading")
        self._detail = ElidedLabel(kind="caption")
        chevron = IconLabel(themes, "chevron-down", size=14)
        self._row = row(self._name, self._detail, chevron, margins=(10, 7, 8, 7))
        self.setLayout(self._row)
        self.setAccessibleName(_("Model"))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._fill_menu)
        self.setMenu(self._menu)
        self._model.changed.connect(self._show_model)
        self._show_model()

    def sizeHint(self) -> QSize:
        return self._row.sizeHint().boundedTo(QSize(380, 40))

    def minimumSizeHint(self) -> QSize:
        return QSize(90, self.sizeHint().height())

    def _show_model(self) -> None:
        model, info = self._model, self._model.info
        detail, tip = "", ""
        if info and model.state == "ready":
            named = info.quantization.replace("-", "") in model.name.lower()
            detail = "" if named else info.quantization
            tip = _("{model}\nDrafter: {drafter}\nKernels: {kernels}").format(
                model=info.name, drafter=info.drafter, kernels=info.kernels
            )
        elif model.state == "none" and model.name:
            detail = _("not loaded")
        self._name.setText(model.name or _("Choose a model"))
        self._detail.setText(detail)
        self._detail.setVisible(bool(detail))
        self.setToolTip(plain_tip(tip))
        self.setAccessibleDescription(f"{self._name.text()} {detail}".strip())
        self.updateGeometry()

    def _fill_menu(self) -> None:
        self._menu.clear()
        for local in self._library.models:
            if not local.problem:
                self._add_model(local)
        self._menu.addSeparator()
        if offer := self._model.drafter_offer:
            self._menu.addAction(offer.label, offer.act)
        self._menu.addAction(_("Model Library…"), self.library_requested.emit)
        unload = self._menu.addAction(_("Unload Model"), self._model.unload)
        unload.setEnabled(self._model.state != "none")

    def _add_model(self, local: LocalModel) -> None:
        text = f"{menu_text(short_name(local.ref))}\t{format_size(local.size_bytes)}"
        action = self._menu.addAction(text, partial(self._model.load, local.ref))
        found = self._model.found if self._model.state != "none" else None
        action.setCheckable(True)
        action.setChecked(found is not None and found.spec.target.path == local.path)
