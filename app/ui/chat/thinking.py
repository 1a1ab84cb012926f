"""The composer's control for a thinking model: a switch, or a menu if it has levels of effort."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu

from app.engine.options import Effort
from app.i18n import _
from app.ui.controls import IconButton
from app.ui.state.conversation import Conversation
from app.ui.state.model import ModelControl
from app.ui.state.prompts import Prompts
from app.ui.theme import Themes


def _level_name(effort: Effort) -> str:
    return {
        "none": _("Off"),
        "minimal": _("Minimal"),
        "low": _("Low"),
        "medium": _("Medium"),
        "high": _("High"),
        "xhigh": _("Very high"),
    }[effort]


class ThinkingButton(IconButton):
    def __init__(
        self, themes: Themes, conversation: Conversation, model: ModelControl, prompts: Prompts
    ) -> None:
        super().__init__(themes, "bulb", _("Think before answering"), size=16)
        self._conversation, self._model, self._prompts = conversation, model, prompts
        self._levels = QMenu(self)
        self._levels.setAccessibleName(_("How long to think"))
        self.setCheckable(True)
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.clicked.connect(self._press)
        conversation.options_changed.connect(self.refresh)
        model.changed.connect(self.refresh)

    def refresh(self) -> None:
        options = self._conversation.options
        thinking, effort = self._prompts.thinking(options), self._prompts.effort(options)
        self.setVisible(thinking is not None or self._has_levels)
        self.setChecked(thinking is not False)
        if thinking is False:
            self.setText(_("Thinking off"))
        elif effort and self._has_levels:
            self.setText(_("Thinking: {level}").format(level=_level_name(effort)))
        else:
            self.setText(_("Thinking on"))

    @property
    def _has_levels(self) -> bool:
        return bool(self._model.info and len(self._model.info.efforts) > 1)

    def _press(self, on: bool) -> None:
        options, info = self._conversation.options, self._model.info
        if not (info and self._has_levels):
            self._conversation.set_options(replace(options, thinking=on))
            return
        self.refresh()  # the click has toggled it, though nothing is chosen yet
        chosen = self._prompts.effort(options) if self.isChecked() else "none"
        off: tuple[Effort, ...] = ("none",) if info.can_think else ()
        self._levels.clear()
        for effort in off + info.efforts:
            action = self._levels.addAction(_level_name(effort), partial(self._choose, effort))
            action.setCheckable(True)
            action.setChecked(effort == chosen)
        above = self.rect().topLeft()
        above.setY(-self._levels.sizeHint().height() - 4)
        self._levels.popup(self.mapToGlobal(above))

    def _choose(self, effort: Effort) -> None:
        options = replace(self._conversation.options, thinking=effort != "none")
        self._conversation.set_options(
            options if effort == "none" else replace(options, effort=effort)
        )
