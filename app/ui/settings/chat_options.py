"""The system prompt, format and sampling of the chat in view."""

from dataclasses import replace

from PySide6.QtWidgets import QDialog, QWidget

from app.engine.options import Sampling
from app.i18n import _
from app.ui.controls import STRETCH, ElidedLabel, button, column, row, styled
from app.ui.settings.form import SettingsPage, heading, prompt_field
from app.ui.settings.presets import save_as_preset
from app.ui.settings.sampling import ReplyLength, SamplingEditor
from app.ui.settings.schema import SchemaEditor
from app.ui.state.conversation import Conversation
from app.ui.state.preferences import Preferences
from app.ui.state.presets import Presets
from app.ui.state.prompts import Prompts
from app.ui.theme import Themes


class ChatOptionsDialog(QDialog):
    def __init__(
        self,
        themes: Themes,
        conversation: Conversation,
        presets: Presets,
        prompts: Prompts,
        preferences: Preferences,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(_("Chat options"))
        self.resize(560, 720)
        self._options = conversation.options
        self._conversation = conversation
        self._inherited = prompts.sampling(replace(self._options, sampling=None))
        self._shared_prompt = preferences.current.system_prompt
        self._prompt = prompt_field(_("Instructions that the model follows in this chat"))
        self._prompt.setPlainText(prompts.system_prompt(self._options))
        self._sampling = SamplingEditor(themes, _("Use the default values"))
        self._sampling.edited.connect(self._take_sampling)
        self._shared_length = preferences.current.max_tokens
        self._length = ReplyLength(prompts.max_tokens(self._options))
        self._schema = SchemaEditor(themes, self._options.json_schema)
        self._page = page = SettingsPage()
        page.fill(
            _("Chat options"),
            heading(_("System prompt")),
            self._prompt,
            heading(_("Length")),
            self._length.as_card(),
            heading(_("Format")),
            self._schema,
            heading(_("Sampling")),
            self._sampling,
        )
        self._note = ElidedLabel(kind="caption")
        self._show_note()
        done = button(_("Done"), self.accept, "primary")
        save = button(
            _("Save as preset…"),
            lambda: save_as_preset(conversation, presets, prompts, self, self._show_note),
        )
        buttons = row(self._note, STRETCH, save, done, margins=(24, 12, 24, 14))
        self.setLayout(column(page, styled(QWidget(), "rule"), buttons, spacing=0))
        self._take_sampling(self._options.sampling)
        for changed in self._prompt.textChanged, self._length.valueChanged, self._sampling.edited:
            changed.connect(self._keep)  # as they are typed, in case the app is killed
            changed.connect(lambda: self._show_note())
        self._conversation.options_changed.connect(self._take_options)
        self.finished.connect(self._save)

    def done(self, result: int) -> None:
        """A bad schema keeps it open. Closing it again, except by Done, keeps the old schema."""
        gives_up = result == QDialog.DialogCode.Rejected and self._schema.is_refused
        if not gives_up:
            if not self._schema.check():
                self._page.ensureWidgetVisible(self._schema, 0, 60)
                return
            self._options = replace(self._options, json_schema=self._schema.value())
        super().done(result)

    def _show_note(self, saved_as: str = "") -> None:
        """The dialog covers the preset's button, so it says itself that one was saved."""
        saved = _("Saved as the preset “{name}”.").format(name=saved_as)
        self._note.setText(saved if saved_as else _("For this chat only, from its next reply."))

    def _take_sampling(self, sampling: Sampling | None) -> None:
        self._options = replace(self._options, sampling=sampling)
        self._sampling.show_values(sampling, self._inherited)

    def _save(self) -> None:
        self.setFocus()  # commits a number that is still being typed
        self._keep()

    def _take_options(self) -> None:
        self._options = self._conversation.options

    def _keep(self) -> None:
        text, tokens = self._prompt.toPlainText(), self._length.value()
        inherits = self._options.preset is None  # a preset spells both out
        own_prompt = None if inherits and text == self._shared_prompt else text
        length = None if inherits and tokens == self._shared_length else tokens
        options = replace(self._options, system_prompt=own_prompt, max_tokens=length)
        self._conversation.set_options(options)
