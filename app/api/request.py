"""What a client asks for, whichever route it came by, and the worker's job for it."""

import base64
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from app.api.errors import refusal
from app.engine.jobs import Generate, Prompt
from app.engine.options import Sampling
from app.messages import Image, Message, Text, Tool, ToolCall, ToolResult

NO_LIMIT = -1

_NO_PENALTIES: dict[str, Any] = {
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}
_ENOUGH_TOKENS = 10_000_000  # clients also send the largest integer to mean no limit


@dataclass(frozen=True)
class Served:
    """The loaded model, and what applies where a request says nothing."""

    name: str
    sampling: Sampling  # the model's own values, or those in settings
    thinking: bool | None = None
    system_prompt: str = ""
    max_tokens: int | None = None
    ignore_eos: bool = False
    thinking_sampling: Sampling | None = None  # in place of `sampling` while the model thinks
    flags: Mapping[str, Any] = field(default_factory=dict)  # sampling values given to `serve`

    def sampling_for(self, thinking: bool | None, asked: Mapping[str, Any]) -> Sampling:
        """A model's recommended penalties suit its own sampling, so naming any value drops them."""
        usual = (thinking is not False and self.thinking_sampling) or self.sampling
        named = {**self.flags, **asked}
        return replace(usual, **(_NO_PENALTIES if named.keys() - {"seed"} else {}) | named)


class ToolChoice(NamedTuple):
    mode: Literal["auto", "none", "required"] = "auto"
    names: tuple[str, ...] = ()  # only these tools may be called; empty for all
    parallel: bool = True


@dataclass(frozen=True)
class ApiRequest:
    prompt: Prompt
    sampling: Mapping[str, Any]  # the values that it names
    max_tokens: int | None = None  # None: the server's own limit
    stop: Sequence[str] = ()
    schema: Mapping[str, Any] | None = None
    tool_choice: ToolChoice = ToolChoice()  # noqa: RUF009 - a tuple cannot change

    def to_job(self, served: Served) -> Generate:
        """Raises UserError for a value out of range."""
        messages, choice = self.prompt.messages, self.tool_choice
        if served.system_prompt and messages and messages[0].role != "system":
            messages = (Message.of("system", served.system_prompt), *messages)
        thinking = served.thinking if self.prompt.thinking is None else self.prompt.thinking
        callable_tools = self._callable_tools()
        is_required = choice.mode == "required"
        # A required call is enforced, so the prompt can keep every tool and its cache stays useful.
        offered = self.prompt.tools if is_required else callable_tools
        limit = self.max_tokens or served.max_tokens or NO_LIMIT
        return Generate(
            replace(self.prompt, messages=messages, thinking=thinking, tools=offered),
            served.sampling_for(thinking, self.sampling),
            max_tokens=None if limit == NO_LIMIT else min(limit, _ENOUGH_TOKENS),
            stop=tuple(self.stop),
            ignore_eos=served.ignore_eos,
            remember=False,  # another program's text must leave no trace on disk
            schema=None if self.schema is None else json.dumps(self.schema),
            required_tools=tuple(tool.name for tool in callable_tools if is_required),
            parallel_calls=choice.parallel,
        )

    def _callable_tools(self) -> tuple[Tool, ...]:
        tools, (mode, chosen, _) = self.prompt.tools, self.tool_choice
        names = Counter(tool.name for tool in tools)
        if twice := [name for name, count in names.items() if count > 1]:
            raise refusal(f"Two tools are named {twice[0]}. Rename one.", "tools")
        if unknown := [name for name in chosen if name not in names]:
            raise refusal(f"No tool is named {unknown[0]}. Add it to 'tools'.", "tool_choice")
        if mode == "required" and not tools:
            raise refusal("A call is required, but there are no tools. Add one.", "tool_choice")
        return tuple(t for t in tools if mode != "none" and (t.name in chosen or not chosen))


def tool_result(call_id: str, text: str, failed: bool = False) -> Message:
    """For `as_turns`, which puts it into the turn that made the call."""
    return Message("assistant", (ToolResult(call_id, "", text, failed),))


def as_turns(messages: Iterable[Message], param: str) -> tuple[Message, ...]:
    """Clients send a turn with tools as several messages. The engine takes it as one."""
    turns: list[Message] = []
    for message in messages:
        last = turns[-1] if turns and turns[-1].role == message.role == "assistant" else None
        for result in message.each(ToolResult):
            if not (last and result.call_id in (call.id for call in last.each(ToolCall))):
                cause = f"The tool result {result.call_id!r:.80} follows no call with that id."
                raise refusal(f"{cause} Send the assistant's call before it.", param)
        if last and (last.uses_tools or message.uses_tools or not last.each(Text)):
            turns[-1] = Message("assistant", last.parts + message.parts)
        else:
            turns.append(message)
    return tuple(turns)


def image_of(media_type: str, encoded: str) -> Image:
    """Raises ValueError unless it is a picture's type and valid base 64."""
    if not media_type.startswith("image/"):
        raise ValueError(f"{media_type!r:.40} is not a type of picture")
    try:
        data = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError as error:
        raise ValueError("The picture is not valid base 64") from error
    return Image("The picture", media_type, data)  # its name begins any refusal
