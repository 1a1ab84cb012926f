"""What a chat's options come to, once the app's settings and the model's defaults fill the gaps."""

from collections.abc import Sequence
from dataclasses import replace

from app.assistant.turn import with_every_result
from app.chats.records import ChatOptions, Draft
from app.engine.jobs import Generate, Prompt
from app.engine.options import Effort, Sampling
from app.errors import UserError
from app.i18n import _
from app.messages import Message
from app.models.defaults import USUAL_FOR_THINKING
from app.ui.state.model import ModelControl
from app.ui.state.preferences import Preferences
from app.ui.state.tools import Tools


class Prompts:
    def __init__(self, preferences: Preferences, model: ModelControl, tools: Tools) -> None:
        self._preferences, self._model, self._tools = preferences, model, tools

    def sampling(self, options: ChatOptions) -> Sampling:
        return options.sampling or self._preferences.current.sampling or self.recommended(options)

    def recommended(self, options: ChatOptions) -> Sampling:
        """The model's own values, for thinking or not as these options say."""
        info, defaults = self._model.info, self._model.defaults
        if not (info and info.reasons) or self.thinking(options) is False:
            return defaults.sampling
        usual = USUAL_FOR_THINKING if defaults.sampling.is_greedy else defaults.sampling
        return defaults.thinking_sampling or usual

    def system_prompt(self, options: ChatOptions) -> str:
        own = options.system_prompt
        return self._preferences.current.system_prompt if own is None else own

    def max_tokens(self, options: ChatOptions) -> int:
        own = options.max_tokens
        return self._preferences.current.max_tokens if own is None else own

    def thinking(self, options: ChatOptions) -> bool | None:
        """None if the model has no switch. Never left to the template, so the switch is true."""
        if not (self._model.info and self._model.info.can_think):
            return None
        if options.thinking is not None:
            return options.thinking
        return self._model.defaults.thinking is not False

    def effort(self, options: ChatOptions) -> Effort | None:
        """None if the model has no levels. A level chosen for another model may not be one."""
        if not ((info := self._model.info) and info.efforts):
            return None
        wishes = options.effort, self._model.defaults.effort, info.default_effort
        return next((each for each in wishes if each in info.efforts), info.efforts[-1])

    def prompt(
        self, options: ChatOptions, messages: Sequence[Message], continue_last: bool = False
    ) -> Prompt:
        system = self.system_prompt(options)
        messages = [with_every_result(message) for message in messages]
        whole = (Message.of("system", system), *messages) if system.strip() else tuple(messages)
        thinking, effort = self.thinking(options), self.effort(options)
        tools = tuple(tool.offered for tool in self._tools.offered(options))
        return Prompt(whole, thinking, effort, continue_last, drop_oldest=True, tools=tools)

    def job(self, options: ChatOptions, messages: Sequence[Message], continuing: bool) -> Generate:
        prompt = self.prompt(options, messages, continuing)
        if continuing:  # the engine keeps the mode that the reply began in
            options = replace(options, thinking=bool(messages[-1].reasoning))
        return Generate(
            prompt,
            self.sampling(options),
            max_tokens=self.max_tokens(options) or None,
            stop_repeating=True,
            remember=self._preferences.current.remember_text,
            schema=options.json_schema,
        )

    def with_draft(self, options: ChatOptions, messages: Sequence[Message], draft: Draft) -> Prompt:
        typed = Message.of("user", draft.text, draft.attachments)
        return self.prompt(options, [*messages, typed] if typed.parts else messages)

    def question(self, options: ChatOptions, messages: Sequence[Message], draft: Draft) -> Prompt:
        """The chat up to its latest question, be that sent or still a draft."""
        prompt = self.with_draft(options, messages, draft)
        asked = [place for place, each in enumerate(prompt.messages) if each.role == "user"]
        if not asked:
            raise UserError(_("There is no prompt yet. Type or send a message first."))
        return replace(prompt, messages=prompt.messages[: asked[-1] + 1])
