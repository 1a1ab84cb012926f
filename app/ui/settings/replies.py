"""The system prompt and sampling that every chat starts from."""

from app.chats.records import ChatOptions
from app.i18n import _
from app.ui.controls import Label, Switch
from app.ui.settings.form import SettingRow, SettingsPage, card, heading, prompt_field
from app.ui.settings.sampling import ReplyLength, SamplingEditor
from app.ui.state.model import ModelControl
from app.ui.state.preferences import Preferences
from app.ui.state.prompts import Prompts
from app.ui.theme import Themes


class RepliesPage(SettingsPage):
    def __init__(
        self, themes: Themes, preferences: Preferences, model: ModelControl, prompts: Prompts
    ) -> None:
        super().__init__()
        self._preferences, self._model = preferences, model
        self._prompts = prompts
        self._prompt = prompt_field(_("Instructions that the model follows in every chat"))
        self._prompt.setPlainText(self._preferences.current.system_prompt)
        self._prompt.textChanged.connect(self._take_prompt)
        self._sampling = SamplingEditor(themes, _("Use the model’s recommended values"))
        self._sampling.edited.connect(lambda sampling: self._preferences.update(sampling=sampling))
        length = ReplyLength(self._preferences.current.max_tokens)
        length.valueChanged.connect(lambda tokens: self._preferences.update(max_tokens=tokens))
        naming = Switch(themes, "", self._preferences.current.model_titles)
        naming.clicked.connect(lambda on: self._preferences.update(model_titles=on))
        hint = _("It does so while it is idle. Otherwise a title is taken from the first message.")
        about = _("These apply to every chat that has no preset and no options of its own.")
        self.fill(
            _("Replies"),
            Label(about, "muted", wrap=True),
            heading(_("System prompt")),
            self._prompt,
            heading(_("Length")),
            length.as_card(),
            heading(_("Sampling")),
            self._sampling,
            heading(_("Titles")),
            card(SettingRow(_("Let the model name new chats"), hint, naming)),
        )
        self._preferences.changed.connect(self._show)
        self._model.changed.connect(self._show)
        self._show()

    def _take_prompt(self) -> None:
        self._preferences.update(system_prompt=self._prompt.toPlainText())

    def _show(self) -> None:
        own = self._preferences.current.sampling
        self._sampling.show_values(own, self._prompts.recommended(ChatOptions()))
