"""What a chat's options come to, once the app's settings and the model's defaults fill the gaps."""

from collections.abc import Sequence
from dataclasses import replace

from app.chats.records import ChatOptions, Draft, Message
from app.chats.turns import to_turns, user_content
from app.engine.jobs import Prompt, Turn
from app.engine.options import Sampling
from app.errors import UserError
from app.ui.control.model import ModelControl
from app.ui.control.preferences import Preferences


class Prompts:
    def __init__(self, preferences: Preferences, model: ModelControl) -> None:
        self._preferences, self._model = preferences, model

    def sampling(self, options: ChatOptions) -> Sampling:
        shared = self._preferences.current.sampling
        return options.sampling or shared or self._model.defaults.sampling

    def system_prompt(self, options: ChatOptions) -> str:
        own = options.system_prompt
        return self._preferences.current.system_prompt if own is None else own

    def thinking(self, options: ChatOptions) -> bool | None:
        """None if the model has no switch. Never left to the template, so the switch is true."""
        if not (self._model.info and self._model.info.can_think):
            return None
        if options.thinking is not None:
            return options.thinking
        return self._model.defaults.thinking is not False

    def prompt(
        self, options: ChatOptions, messages: Sequence[Message], continue_last: bool = False
    ) -> Prompt:
        turns = to_turns(messages, self.system_prompt(options))
        return Prompt(turns, self.thinking(options), continue_last, drop_old_turns=True)

    def with_draft(self, options: ChatOptions, messages: Sequence[Message], draft: Draft) -> Prompt:
        prompt = self.prompt(options, messages)
        if typed := user_content(draft.text, draft.attachments):
            return replace(prompt, turns=(*prompt.turns, Turn("user", typed)))
        return prompt

    def question(self, options: ChatOptions, messages: Sequence[Message], draft: Draft) -> Prompt:
        """The chat up to its latest question, be that sent or still a draft."""
        prompt = self.with_draft(options, messages, draft)
        asked = [place for place, turn in enumerate(prompt.turns) if turn.role == "user"]
        if not asked:
            raise UserError("There is no prompt yet. Type or send a message first.")
        return replace(prompt, turns=prompt.turns[: asked[-1] + 1])
