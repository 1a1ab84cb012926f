"""The button that names the chat's preset and switches to another. It is hidden without presets."""

from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QMenu, QPushButton

from app.chats.records import ChatOptions, Preset
from app.chats.titles import shortened
from app.i18n import _
from app.ui.controls import ElidedLabel, IconLabel, menu_text, plain_tip, row, styled
from app.ui.state.conversation import Conversation
from app.ui.state.presets import Presets
from app.ui.theme import Themes

WIDEST = 220


class PresetPicker(QPushButton):
    editing_requested = Signal()

    def __init__(self, themes: Themes, presets: Presets, conversation: Conversation) -> None:
        super().__init__()
        styled(self, "quiet")
        self._presets, self._conversation = presets, conversation
        self._name = ElidedLabel()
        icon = IconLabel(themes, "preset", size=16)
        self._row = row(icon, self._name, spacing=6, margins=(9, 7, 10, 7))
        self.setLayout(self._row)
        self.setAccessibleName(_("Preset"))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._menu = QMenu(self)
        self._menu.aboutToShow.connect(self._fill_menu)
        self.setMenu(self._menu)
        conversation.options_changed.connect(self.refresh)

    def sizeHint(self) -> QSize:
        return self._row.sizeHint().boundedTo(QSize(WIDEST, 40))

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint().boundedTo(QSize(90, 40))

    def choose(self) -> None:
        """With no preset to choose, it leads to where they are made."""
        if self._presets.all:
            self.showMenu()
        else:
            self.editing_requested.emit()

    def refresh(self) -> None:
        options = self._conversation.options
        if (preset := self._presets.behind(options)) is None:
            name = _("No preset")
        elif preset.matches(options):
            name = preset.name
        else:
            name = _("{preset} (changed)").format(preset=preset.name)
        styled(self._name, "" if preset else "muted").setText(name)
        self.setAccessibleDescription(name)
        self.setToolTip(plain_tip(_("Preset: {name}").format(name=name) if preset else ""))
        self.setVisible(bool(self._presets.all))
        self.updateGeometry()

    def _fill_menu(self) -> None:
        self._menu.clear()
        options = self._conversation.options
        in_use = self._presets.behind(options)
        self._add(_("No Preset"), None, options == options.with_preset(ChatOptions()))
        for preset in self._presets.all:
            name = menu_text(shortened(preset.name))
            text = _("{preset} (default)").format(preset=name) if preset.is_default else name
            self._add(text, preset, preset == in_use and preset.matches(options))
        self._menu.addSeparator()
        self._menu.addAction(_("Edit Presets…"), self.editing_requested.emit)

    def _add(self, text: str, preset: Preset | None, checked: bool) -> None:
        action = self._menu.addAction(text, partial(self._conversation.use_preset, preset))
        action.setCheckable(True)
        action.setChecked(checked)
