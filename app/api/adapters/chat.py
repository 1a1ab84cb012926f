"""OpenAI's /v1/chat/completions."""

# ruff: noqa: RUF012 - pydantic copies a mutable default

from collections.abc import Iterable, Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from app.api.adapters.base import (
    OPENAI_HINTS,
    Body,
    DataUrl,
    Fields,
    Function,
    Json,
    Level,
    Neutral,
    Stops,
    TokenLimit,
    ToolName,
    Writer,
    message_of,
    new_id,
    string_as,
    written,
)
from app.api.request import ApiRequest, ToolChoice, as_turns, tool_result
from app.engine.events import Finished, Started
from app.engine.jobs import Prompt
from app.messages import Message, Part, Reasoning, Text, ToolCall


class _TextPart(Fields):
    type: Literal["text"]
    text: str

    def to_part(self) -> Part:
        return Text(self.text)


class _ImageUrl(Fields):
    inert = ("detail",)

    url: DataUrl


class _ImagePart(Fields):
    type: Literal["image_url"]
    image_url: Annotated[
        _ImageUrl, BeforeValidator(lambda url: {"url": url} if isinstance(url, str) else url)
    ]

    def to_part(self) -> Part:
        return self.image_url.url


_Texts = Annotated[list[_TextPart], string_as("text")]
_Part = Annotated[_TextPart | _ImagePart, Field(discriminator="type")]


class _Said(Fields):
    inert = ("name",)

    role: Literal["system", "developer", "user"]
    content: Annotated[list[_Part], string_as("text")]

    def to_message(self) -> Message:
        parts = [part.to_part() for part in self.content]
        return message_of("user" if self.role == "user" else "system", parts)


class _Called(Fields):
    inert = ("parsed_arguments",)

    name: str
    arguments: str = ""


class _Call(Fields):
    inert = ("index",)

    type: Literal["function"] = "function"
    id: str
    function: _Called


class _Answered(Fields):
    neutral: ClassVar[Neutral] = {"annotations": ([],), "refusal": ("",)}
    inert = ("name", "parsed", "provider_specific_fields")

    role: Literal["assistant"]
    content: _Texts = []
    reasoning_content: str = ""
    reasoning: str = ""  # another name for it
    tool_calls: list[_Call] = []

    def to_message(self) -> Message:
        thought = self.reasoning_content or self.reasoning
        parts = [*[Reasoning(thought)] * bool(thought), *(part.to_part() for part in self.content)]
        parts += [ToolCall(c.id, c.function.name, c.function.arguments) for c in self.tool_calls]
        return message_of("assistant", parts)


class _Result(Fields):
    inert = ("name",)

    role: Literal["tool"]
    tool_call_id: str
    content: _Texts = []

    def to_message(self) -> Message:
        return tool_result(self.tool_call_id, "\n".join(part.text for part in self.content))


class _Tool(Fields):
    type: Literal["function"]
    function: Function


class _Name(Fields):
    name: ToolName


class _NamedChoice(Fields):
    type: Literal["function"]
    function: _Name

    def to_choice(self, parallel: bool) -> ToolChoice:
        return ToolChoice("required", (self.function.name,), parallel=False)


class _AllowedTools(Fields):
    mode: Literal["auto", "required"]
    tools: list[_NamedChoice] = Field(min_length=1)


class _AllowedChoice(Fields):
    type: Literal["allowed_tools"]
    allowed_tools: _AllowedTools

    def to_choice(self, parallel: bool) -> ToolChoice:
        allowed = self.allowed_tools
        names = tuple(tool.function.name for tool in allowed.tools)
        return ToolChoice(allowed.mode, names, parallel)


class ModeChoice(Fields):
    type: Literal["auto", "none", "required"]

    def to_choice(self, parallel: bool) -> ToolChoice:
        return ToolChoice(self.type, (), parallel)


WORD_AS_TYPE = BeforeValidator(lambda word: {"type": word} if isinstance(word, str) else word)


class PlainFormat(Fields):
    type: Literal["text", "json_object"]

    def to_schema(self) -> Json | None:
        return None if self.type == "text" else {"type": "object"}


class NamedSchema(Fields):
    inert = ("description", "strict")  # it is always strict

    name: str = "answer"
    schema_: Json = Field({"type": "object"}, alias="schema")


class _SchemaFormat(Fields):
    type: Literal["json_schema"]
    json_schema: NamedSchema

    def to_schema(self) -> Json:
        return self.json_schema.schema_


class StreamOptions(Fields):
    inert = ("include_obfuscation",)

    include_usage: bool = False


class _TemplateSwitches(Fields):
    enable_thinking: bool | None = None


class ChatBody(Body):
    neutral: ClassVar[Neutral] = {
        "function_call": ("none", "auto"),
        "functions": ([],),
        "logit_bias": ({},),
        "logprobs": (False,),
        "modalities": (["text"],),
        "n": (1,),
        "top_logprobs": (0,),
        "verbosity": ("medium",),
    }
    inert = (*OPENAI_HINTS, "cache_prompt", "keep_alive", "prediction", "ttl")

    messages: list[Annotated[_Said | _Answered | _Result, Field(discriminator="role")]] = Field(
        min_length=1, fail_fast=True
    )
    stream_options: StreamOptions = StreamOptions()
    max_tokens: TokenLimit | None = None
    max_completion_tokens: TokenLimit | None = None
    stop: Stops = []
    reasoning_effort: Level | None = None
    chat_template_kwargs: _TemplateSwitches = _TemplateSwitches()
    tools: list[_Tool] = Field([], fail_fast=True)
    tool_choice: Annotated[
        ModeChoice | _NamedChoice | _AllowedChoice, Field(discriminator="type"), WORD_AS_TYPE
    ] = ModeChoice(type="auto")
    parallel_tool_calls: bool = True
    response_format: Annotated[PlainFormat | _SchemaFormat, Field(discriminator="type")] = (
        PlainFormat(type="text")
    )

    def to_request(self) -> ApiRequest:
        effort = self.reasoning_effort
        prompt = Prompt(
            as_turns((message.to_message() for message in self.messages), "messages"),
            effort != "none" if effort else self.chat_template_kwargs.enable_thinking,
            effort,
            tools=tuple(tool.function.to_tool() for tool in self.tools),
        )
        return ApiRequest(
            prompt,
            self.sampling,
            self.max_completion_tokens or self.max_tokens,
            self.stop,
            self.response_format.to_schema(),
            self.tool_choice.to_choice(self.parallel_tool_calls),
        )

    def writer(self, model: str, started: Started) -> Writer:
        return _ChatWriter(model, started, self.stream_options.include_usage)


class ChoiceWriter(Writer):
    """For the two routes whose reply is a list of choices."""

    terminator = b"data: [DONE]\n\n"
    id_prefix: ClassVar[str]
    chunk_name: ClassVar[str]

    def __init__(self, model: str, started: Started, include_usage: bool) -> None:
        super().__init__(model, started)
        self._identity = {"id": new_id(self.id_prefix), "created": self.created, "model": model}
        self._include_usage = include_usage

    def completion(self, name: str, content: Json, finished: Finished) -> Json:
        choices = [_choice(content, finished)]
        return self._identity | {"object": name, "choices": choices, "usage": self._usage(finished)}

    def chunk(self, content: Json, finished: Finished | None = None) -> Json:
        choices = [_choice(content, finished)]
        chunk = self._identity | {"object": self.chunk_name, "choices": choices}
        return chunk | {"usage": None} if self._include_usage else chunk

    def last_chunks(self, content: Json, finished: Finished) -> Iterator[Json]:
        yield self.chunk(content, finished)
        if self._include_usage:
            yield self.chunk(content) | {"choices": [], "usage": self._usage(finished)}

    def _usage(self, finished: Finished) -> Json:
        prompt, completion = self.started.prompt_tokens, len(finished.token_ids)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": self.started.reused_tokens},
            "completion_tokens_details": {"reasoning_tokens": finished.reasoning_tokens},
        }


def _choice(content: Json, finished: Finished | None) -> Json:
    reason: str | None = finished.reason if finished else None
    if finished and reason == "stop" and any(isinstance(p, ToolCall) for p in finished.parts):
        reason = "tool_calls"
    return {"index": 0, "logprobs": None, "finish_reason": reason} | content


class _ChatWriter(ChoiceWriter):
    id_prefix, chunk_name = "chatcmpl-", "chat.completion.chunk"
    _calls_sent = 0

    def whole(self, finished: Finished) -> Json:
        said = _message_fields(finished.parts)
        empty = {"role": "assistant", "content": None if "tool_calls" in said else ""}
        message = empty | {"refusal": None} | said
        return self.completion("chat.completion", {"message": message}, finished)

    def begin(self) -> Iterator[Json]:
        yield self.chunk({"delta": {"role": "assistant", "content": ""}})

    def add(self, deltas: Iterable[Part]) -> Iterator[Json]:
        if delta := _message_fields(deltas):
            for call in delta.get("tool_calls", ()):
                call["index"], self._calls_sent = self._calls_sent, self._calls_sent + 1
            yield self.chunk({"delta": delta})

    def end(self, finished: Finished) -> Iterator[Json]:
        return self.last_chunks({"delta": {}}, finished)


def _message_fields(parts: Iterable[Part]) -> Json:
    """Parts of one kind are joined with nothing between, so that chunks add up to the whole."""
    found: Json = {}
    for part in written(parts):
        if isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": part.arguments}
            call = {"id": part.id, "type": "function", "function": function}
            found.setdefault("tool_calls", []).append(call)
        else:
            key = "content" if isinstance(part, Text) else "reasoning_content"
            found[key] = found.get(key, "") + part.text
    return found
