"""From the body of a chat completion request to the worker's job."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from http import HTTPStatus
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError, from_json

from app.api.errors import ApiError
from app.engine.jobs import Generate, Prompt
from app.engine.options import Effort, Sampling
from app.engine.text.splitting import split
from app.messages import Message, Part, Reasoning, Text

Neutral = Mapping[str, tuple[object, ...]]

_UNSUPPORTED = "unsupported_parameter"
_SAMPLING_FIELDS = {each.name for each in fields(Sampling)}
_NO_PENALTIES: dict[str, Any] = {
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}
_ENOUGH_TOKENS = 10_000_000  # clients send the largest integer to mean no limit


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
        """Whoever names their own sampling gets no penalty that they did not ask for."""
        usual = (thinking is not False and self.thinking_sampling) or self.sampling
        named = {**self.flags, **asked}
        return replace(usual, **(_NO_PENALTIES if named.keys() - {"seed"} else {}) | named)


def _unsupported(what: str) -> PydanticCustomError:
    return PydanticCustomError(_UNSUPPORTED, "{what} is not supported", {"what": what})


class _Object(BaseModel):
    """Refuses what it does not know, so that nothing is silently ignored. Null means absent."""

    model_config = ConfigDict(extra="forbid", strict=True)

    # Features that we lack, with the values that ask for none of them.
    neutral: ClassVar[Neutral] = {}
    # Labels and hints that are no part of what is asked.
    inert: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_what_asks_for_nothing(cls, data: object) -> object:
        if not isinstance(data, dict):
            raise PydanticCustomError("object_type", "Input should be a JSON object")
        return {
            key: value
            for key, value in data.items()
            if not (value is None or key in cls.inert or value in cls.neutral.get(key, ()))
        }


def _join_parts(content: object) -> object:
    if not isinstance(content, list):
        return content
    texts = []
    for part in content:
        if isinstance(part, dict) and part.get("type", "text") != "text":
            raise _unsupported(f"Content of type {part['type']!r:.40}")
        if not isinstance(part, dict) or not isinstance(part.get("text"), str):
            raise PydanticCustomError("text_part", "Each part should have a string named text")
        texts.append(part["text"])
    return "\n".join(texts)


def _refuse_tool_roles(role: object) -> object:
    if role in ("tool", "function"):
        raise _unsupported("Tool calling")
    return "system" if role == "developer" else role


def _as_list(stop: object) -> object:
    return [stop] if isinstance(stop, str) else stop


class ChatMessage(_Object):
    neutral: ClassVar[Neutral] = {"tool_calls": ([],), "annotations": ([],)}
    inert = ("name",)

    role: Annotated[Literal["system", "user", "assistant"], BeforeValidator(_refuse_tool_roles)]
    content: Annotated[str, BeforeValidator(_join_parts)]
    reasoning_content: str = ""

    def to_message(self) -> Message:
        if self.role != "assistant":
            return Message(self.role, (Text(self.content),))
        # Some clients send the reasoning back inside the content, with its tags.
        parts: tuple[Part, ...] = split(self.content) or (Text(""),)
        if self.reasoning_content:
            parts = (Reasoning(self.reasoning_content), Text(self.content))
        return Message(self.role, parts)


class StreamOptions(_Object):
    neutral: ClassVar[Neutral] = {"include_obfuscation": (False,)}

    include_usage: bool = False


class ChatRequest(_Object):
    neutral: ClassVar[Neutral] = {
        "function_call": ("none", "auto"),
        "functions": ([],),
        "logit_bias": ({},),
        "logprobs": (False,),
        "modalities": (["text"],),
        "n": (1,),
        "parallel_tool_calls": (False, True),
        "response_format": ({"type": "text"},),
        "store": (False,),
        "tool_choice": ("none", "auto"),
        "tools": ([],),
        "top_logprobs": (0,),
    }
    inert = ("metadata", "prompt_cache_key", "safety_identifier", "service_tier", "user")

    model: str = ""  # there is one, and the answer names it
    messages: list[ChatMessage] = Field(min_length=1, fail_fast=True)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=1000)]],
        Field(max_length=64),
        BeforeValidator(_as_list),
    ] = []
    reasoning_effort: Effort | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None

    def to_job(self, served: Served) -> Generate:
        """Raises UserError for a value out of range."""
        messages = tuple(message.to_message() for message in self.messages)
        if served.system_prompt and messages[0].role != "system":
            messages = (Message.of("system", served.system_prompt), *messages)
        effort = self.reasoning_effort
        thinking = effort != "none" if effort else served.thinking
        chosen = self.model_dump(include=_SAMPLING_FIELDS, exclude_none=True)
        limit = self.max_completion_tokens or self.max_tokens or served.max_tokens
        return Generate(
            Prompt(messages, thinking, effort),
            served.sampling_for(thinking, chosen),
            max_tokens=limit and min(limit, _ENOUGH_TOKENS),
            stop=tuple(self.stop),
            ignore_eos=served.ignore_eos,
        )


def parse_request(body: bytes) -> ChatRequest:
    try:
        data = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise ApiError(HTTPStatus.BAD_REQUEST, f"The body is not valid JSON: {error}.") from error
    try:
        return ChatRequest.model_validate(data)
    except ValidationError as error:
        # A message that calls a tool lacks content too, but the tool is the cause.
        raise _explain(min(error.errors(), key=lambda e: e["type"] == "missing")) from error


def _explain(problem: Mapping[str, Any]) -> ApiError:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in problem["loc"])
    param = "".join(steps).removeprefix(".") or None
    if problem["type"] == "extra_forbidden":
        what = "This value of" if problem["loc"][-1] in ChatRequest.neutral else "The parameter"
        message = f"{what} '{param}' is not supported. Leave it out."
        return ApiError(HTTPStatus.BAD_REQUEST, message, _UNSUPPORTED, param)
    code = _UNSUPPORTED if problem["type"] == _UNSUPPORTED else None
    return ApiError(HTTPStatus.BAD_REQUEST, f"{param or 'body'}: {problem['msg']}.", code, param)
