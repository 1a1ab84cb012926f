"""The system prompt, format and sampling of the chat in view."""

from dataclasses import replace
from gettext import gettext as _

from PySide6.QtWidgets import QDialog, QWidget

from app.engine.options import Sampling
from app.ui.control.session import Session
from app.ui.controls import STRETCH, Label, button, column, row
from app.ui.settings.form import Page, heading, prompt_field
from app.ui.settings.sampling import ReplyLength, SamplingEditor
from app.ui.settings.schema import SchemaEditor


class ChatOptionsDialog(QDialog):
    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle(_("Chat options"))
        self.resize(560, 720)
        self._options = session.conversation.options
        self._conversation = session.conversation
        self._inherited = session.prompts.sampling(replace(self._options, sampling=None))
        self._shared_prompt = session.preferences.current.system_prompt
        self._prompt = prompt_field(_("Instructions that the model follows in this chat"))
        self._prompt.setPlainText(session.prompts.system_prompt(self._options))
        self._sampling = SamplingEditor(session.themes, _("Use the default values"))
        self._sampling.edited.connect(self._take_sampling)
        self._shared_length = session.preferences.current.max_tokens
        self._length = ReplyLength(session.prompts.max_tokens(self._options))
        self._schema = SchemaEditor(session.themes, self._options.json_schema)
        self._page = page = Page()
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
        note = Label(_("For this chat only, from its next reply."), "caption")
        done = button(_("Done"), self.accept, "primary")
        self.setLayout(column(page, row(note, STRETCH, done, margins=(24, 8, 24, 16)), spacing=0))
        self._take_sampling(self._options.sampling)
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

    def _take_sampling(self, sampling: Sampling | None) -> None:
        self._options = replace(self._options, sampling=sampling)
        self._sampling.show_values(sampling, self._inherited)

    def _save(self) -> None:
        self.setFocus()  # commits a number that is still being typed
        text = self._prompt.toPlainText()
        own_prompt = None if text == self._shared_prompt else text
        length = None if self._length.value() == self._shared_length else self._length.value()
        options = replace(self._options, system_prompt=own_prompt, max_tokens=length)
        self._conversation.set_options(options)
