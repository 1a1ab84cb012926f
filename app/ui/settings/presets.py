"""Making and changing presets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFrame, QLineEdit, QWidget

from app.chats.limits import TITLE_CHARS
from app.chats.records import ChatOptions, Preset
from app.chats.titles import shortened
from app.errors import UserError
from app.i18n import _
from app.ui.controls import STRETCH, Label, Switch, button, column, row, styled
from app.ui.dialogs import NameDialog
from app.ui.settings.form import (
    FIELD_WIDTH,
    Dropdown,
    SettingRow,
    SettingsPage,
    card,
    heading,
    prompt_field,
)
from app.ui.settings.sampling import ReplyLength, SamplingEditor
from app.ui.state.conversation import Conversation
from app.ui.state.model import ModelControl
from app.ui.state.preferences import Preferences
from app.ui.state.presets import Presets
from app.ui.state.prompts import Prompts
from app.ui.theme import Themes


def save_as_preset(
    conversation: Conversation,
    presets: Presets,
    prompts: Prompts,
    parent: QWidget,
    then: Callable[[str], object],
) -> None:
    """Asks for a name for the options of the chat in view. `then` is told the name, once saved."""

    def create(name: str) -> None:
        options = conversation.options
        prompt, length = prompts.system_prompt(options), prompts.max_tokens(options)
        spelt_out = replace(options, system_prompt=prompt, max_tokens=length)
        preset = presets.create(name, spelt_out)
        conversation.set_options(options.with_preset(preset.options))
        then(preset.name)

    NameDialog(_("Save as a preset"), create, parent).open()


class PresetsPage(SettingsPage):
    def __init__(
        self,
        themes: Themes,
        presets: Presets,
        conversation: Conversation,
        prompts: Prompts,
        preferences: Preferences,
        model: ModelControl,
    ) -> None:
        super().__init__()
        self._presets, self._prompts = presets, prompts
        self._conversation = conversation
        self._shown: int | None = None
        self._deleted: Preset | None = None
        self._choice = Dropdown({}, self._show_preset)
        self._choice.setAccessibleName(_("Preset to edit"))
        self._new = button(_("New preset…"), self._ask_for_name)
        self._delete = button(_("Delete preset"), self._remove, "danger")
        self._message = Label(wrap=True)
        self._message.setMinimumWidth(1)
        self._undo = button(_("Undo"), self._restore)
        self._banner = QFrame()
        self._banner.setLayout(line := row(self._message, self._undo, margins=(12, 7, 7, 7)))
        line.setStretchFactor(self._message, 1)
        self._banner.hide()

        self._name = QLineEdit(maxLength=TITLE_CHARS)
        self._name.setFixedWidth(FIELD_WIDTH)
        self._name.editingFinished.connect(self._take_name)
        self._naming = SettingRow(_("Name"), "", self._name)
        self._default = Switch(themes, "")
        self._default.clicked.connect(self._take_default)
        hint = _("You can choose another at the top of any chat.")
        default = SettingRow(_("Use for new chats"), hint, self._default)
        self._prompt = prompt_field(_("Instructions that the model follows with this preset"))
        self._prompt.textChanged.connect(self._take_prompt)
        self._length = ReplyLength(0)
        self._length.valueChanged.connect(lambda tokens: self._change(max_tokens=tokens))
        self._sampling = SamplingEditor(themes, _("Use the default values"))
        self._sampling.edited.connect(lambda sampling: self._change(sampling=sampling))
        self._editor = QWidget()
        self._editor.setLayout(
            column(
                card(self._naming, default),
                heading(_("System prompt")),
                self._prompt,
                heading(_("Length")),
                self._length.as_card(),
                heading(_("Sampling")),
                self._sampling,
                spacing=10,
            )
        )
        tools = QWidget()
        tools.setLayout(row(self._choice, self._new, STRETCH, self._delete))
        about = _(
            "A preset is a named system prompt with its sampling and reply length. "
            "Changing one leaves earlier chats as they are."
        )
        self.fill(_("Presets"), Label(about, "muted", wrap=True), tools, self._banner, self._editor)
        self._presets.changed.connect(self._refresh)
        preferences.changed.connect(self._refresh)
        model.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous():
            in_use = self._presets.behind(self._conversation.options)
            self._show_preset(in_use.id if in_use else self._shown)

    def _show_preset(self, preset: int | None) -> None:
        self._shown = preset
        self._naming.set_hint("")
        self._name.setModified(False)
        self._refresh()

    def _refresh(self) -> None:
        every = self._presets.all
        preset = self._presets.get(self._shown) or next(iter(every), None)
        self._shown = preset.id if preset else None
        for widget in (self._choice, self._delete, self._editor):
            widget.setVisible(preset is not None)
        self._choice.clear()
        for each in every:
            self._choice.addItem(each.name, each.id)
        if preset is None:
            return
        options = preset.options
        self._choice.show_value(preset.id)
        self._default.setChecked(preset.is_default)
        if not self._name.isModified():
            self._name.setText(preset.name)
        with QSignalBlocker(self._prompt), QSignalBlocker(self._length):
            if self._prompt.toPlainText() != (options.system_prompt or ""):
                self._prompt.setPlainText(options.system_prompt or "")
            self._length.setValue(options.max_tokens or 0)
        self._sampling.show_values(options.sampling, self._prompts.sampling(ChatOptions()))

    def _ask_for_name(self) -> None:
        dialog = NameDialog(_("New preset"), self._create, self)
        dialog.accepted.connect(self._prompt.setFocus, Qt.ConnectionType.QueuedConnection)
        dialog.open()

    def _create(self, name: str) -> None:
        self._show_preset(self._presets.create(name, ChatOptions("", max_tokens=0)).id)

    def _take_name(self) -> None:
        if self._shown is not None and self._name.isModified():
            try:
                self._presets.rename(self._shown, self._name.text())
            except UserError as error:
                self._naming.set_problem(str(error))
            else:
                self._show_preset(self._shown)

    def _take_default(self, on: bool) -> None:
        self._attempt(partial(self._presets.set_default, self._shown if on else None))

    def _take_prompt(self) -> None:
        self._change(system_prompt=self._prompt.toPlainText())

    def _change(self, **fields: Any) -> None:
        if preset := self._presets.get(self._shown):
            options = replace(preset.options, **fields)
            self._attempt(partial(self._presets.set_options, preset.id, options))

    def _remove(self) -> None:
        self._new.setFocus()  # commits a name or a number that is still being typed
        preset = self._presets.get(self._shown)
        if preset and self._attempt(partial(self._presets.remove, preset.id)):
            self._deleted = preset
            self._show_preset(None)
            self._tell(_("Deleted “{title}”.").format(title=shortened(preset.name)), "info")

    def _restore(self) -> None:
        def create_again() -> None:
            assert self._deleted
            preset = self._presets.create(self._deleted.name, self._deleted.options)
            if self._deleted.is_default:
                self._presets.set_default(preset.id)
            self._show_preset(preset.id)

        self._attempt(create_again)

    def _attempt(self, change: Callable[[], object]) -> bool:
        self._banner.hide()
        try:
            change()
        except UserError as error:
            self._tell(str(error), "error")
            return False
        return True

    def _tell(self, text: str, level: str) -> None:
        self._message.setText(text)
        self._undo.setVisible(level == "info")
        styled(self._banner, level).show()
