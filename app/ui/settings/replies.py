"""The system prompt and sampling that every chat starts from."""

from app.chats.records import ChatOptions
from app.ui.control.session import Session
from app.ui.controls import Label
from app.ui.settings.form import Page, heading, prompt_field
from app.ui.settings.sampling import ReplyLength, SamplingEditor


class RepliesPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._preferences, self._model = session.preferences, session.model
        self._prompts = session.prompts
        self._prompt = prompt_field("Instructions that the model follows in every chat")
        self._prompt.setPlainText(self._preferences.current.system_prompt)
        self._prompt.textChanged.connect(self._take_prompt)
        self._sampling = SamplingEditor(session.themes, "Use the model’s recommended values")
        self._sampling.edited.connect(lambda sampling: self._preferences.update(sampling=sampling))
        length = ReplyLength(self._preferences.current.max_tokens)
        length.valueChanged.connect(lambda tokens: self._preferences.update(max_tokens=tokens))
        self.fill(
            "Replies",
            Label("These apply to every chat that has no options of its own.", "muted", wrap=True),
            heading("System prompt"),
            self._prompt,
            heading("Length"),
            length.as_card(),
            heading("Sampling"),
            self._sampling,
        )
        self._preferences.changed.connect(self._show)
        self._model.changed.connect(self._show)
        self._show()

    def _take_prompt(self) -> None:
        self._preferences.update(system_prompt=self._prompt.toPlainText())

    def _show(self) -> None:
        own = self._preferences.current.sampling
        self._sampling.show_values(own, self._prompts.recommended(ChatOptions()))
