"""The choice of drafter: every one on disk, with those that do not fit disabled."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent, QStandardItemModel
from PySide6.QtWidgets import QWidget

from app.models.library import LocalModel, drafters_for
from app.ui.control.model import short_name
from app.ui.control.session import Session
from app.ui.controls import button, column, plain_tip, row
from app.ui.settings.form import Choice, Setting

BUILT_IN = {"auto": "Automatic", "lookup": "Lookup only"}
HINT = "Guesses the tokens ahead. Changing it stops the replies in progress."
WIDEST_LIST = 640

Fits = list[tuple[LocalModel, str | None]]


class DrafterSetting(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._model = session, session.model
        self._choice = Choice(BUILT_IN, lambda ref: session.preferences.update(drafter=ref))
        self._setting = Setting("Drafter", HINT, self._choice)
        self._download = button("", self._take_offer)
        self._offer = QWidget()
        self._offer.setLayout(row(self._download, None, margins=(14, 0, 0, 12)))
        self.setLayout(column(self._setting, self._offer, spacing=0))
        self._model.changed.connect(self._refresh)
        session.library.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _take_offer(self) -> None:
        if offer := self._model.drafter_offer:
            offer.act()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        info, offer, found = self._model.info, self._model.drafter_offer, self._model.found
        self._setting.set_hint(f"{HINT} In use: {short_name(info.drafter)}." if info else HINT)
        self._download.setText(offer.label if offer else "")
        self._offer.setVisible(offer is not None)
        on_disk = self._session.library.on_disk
        if found:
            work = partial(drafters_for, found.spec.target.path, on_disk)
            self._session.background.run(work, self._list, self._session.notices.fail)
        else:
            self._list([(each, "no model is loaded") for each in on_disk if each.is_drafter])

    def _list(self, fits: Fits) -> None:
        choice, chosen = self._choice, self._session.preferences.current.drafter
        items = choice.model()
        assert isinstance(items, QStandardItemModel)
        items.setRowCount(len(BUILT_IN))
        for drafter, misfit in fits:
            name = short_name(drafter.ref)
            choice.addItem(f"{name} — {misfit}" if misfit else name, drafter.ref)
            item = items.item(choice.count() - 1)
            item.setEnabled(misfit is None)
            item.setData(plain_tip(misfit or drafter.ref), Qt.ItemDataRole.ToolTipRole)
        if choice.findData(chosen) < 0:
            choice.addItem(short_name(chosen), chosen)
        choice.show_value(chosen)
        choice.view().setMinimumWidth(min(choice.view().sizeHintForColumn(0) + 24, WIDEST_LIST))
