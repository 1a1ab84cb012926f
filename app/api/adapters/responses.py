"""OpenAI's /v1/responses. Nothing is stored, so each request brings its whole conversation."""

# ruff: noqa: RUF012 - pydantic copies a mutable default

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from app.api.adapters.base import (
    OPENAI_HINTS,
    Body,
    DataUrl,
    Fields,
    Function,
    Json,
    Level,
    Neutral,
    Speaker,
    TokenLimit,
    ToolName,
    Writer,
    message_of,
    new_id,
    string_as,
    unsupported,
    with_type,
    written,
)
from app.api.adapters.chat import WORD_AS_TYPE, ModeChoice, NamedSchema, PlainFormat
from app.api.errors import ApiError
from app.api.request import ApiRequest, ToolChoice, as_turns, tool_result
from app.engine.events import Finished, Started
from app.engine.jobs import Prompt
from app.messages import Message, Part, Reasoning, Text, ToolCall

_ITEM_LABELS = ("id", "status", "phase")
# A response repeats these. LangChain, for one, looks at `text` there to know that it holds JSON.
_ECHOED = {
    "max_output_tokens", "parallel_tool_calls", "reasoning", "temperature", "text", "tool_choice",
    "tools", "top_p", "truncation",
}  # fmt: skip


class _TextPart(Fields):
    inert = ("annotations", "logprobs", "parsed")

    type: Literal["input_text", "output_text", "reasoning_text", "summary_text", "text"]
    text: str

    def to_part(self) -> Part:
        return Text(self.text)


class _ImagePart(Fields):
    inert = ("detail",)

    type: Literal["input_image"]
    image_url: DataUrl

    def to_part(self) -> Part:
        return self.image_url


_Part = Annotated[_TextPart | _ImagePart, Field(discriminator="type")]


class _MessageItem(Fields):
    inert = _ITEM_LABELS

    type: Literal["message"]
    role: Speaker
    content: Annotated[list[_Part], string_as("input_text")]

    def to_message(self) -> Message:
        return message_of(self.role, [part.to_part() for part in self.content])


class _ReasoningItem(Fields):
    inert = (*_ITEM_LABELS, "encrypted_content")

    type: Literal["reasoning"]
    content: list[_TextPart] = []
    summary: list[_TextPart] = []

    def to_message(self) -> Message:
        return Message("assistant", tuple(Reasoning(p.text) for p in self.content or self.summary))


class _CallItem(Fields):
    inert = (*_ITEM_LABELS, "parsed_arguments")

    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str = ""

    def to_message(self) -> Message:
        return Message("assistant", (ToolCall(self.call_id, self.name, self.arguments),))


class _ResultItem(Fields):
    inert = (*_ITEM_LABELS, "name")

    type: Literal["function_call_output"]
    call_id: str
    output: Annotated[list[_TextPart], string_as("input_text")]

    def to_message(self) -> Message:
        return tool_result(self.call_id, "\n".join(part.text for part in self.output))


_Item = Annotated[
    _MessageItem | _ReasoningItem | _CallItem | _ResultItem, Field(discriminator="type")
]


def _as_items(items: object) -> object:
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    return with_type("message", items)


class _Tool(Function):
    neutral: ClassVar[Neutral] = {"defer_loading": (False,)}
    inert = ("output_schema",)

    type: Literal["function"]


class _NamedChoice(Fields):
    type: Literal["function"]
    name: ToolName

    def to_choice(self, parallel: bool) -> ToolChoice:
        return ToolChoice("required", (self.name,), parallel=False)


class _AllowedChoice(Fields):
    type: Literal["allowed_tools"]
    mode: Literal["auto", "required"]
    tools: list[_NamedChoice] = Field(min_length=1)

    def to_choice(self, parallel: bool) -> ToolChoice:
        return ToolChoice(self.mode, tuple(tool.name for tool in self.tools), parallel)


class _SchemaFormat(NamedSchema):
    type: Literal["json_schema"]

    def to_schema(self) -> Json:
        return self.schema_


class _TextOptions(Fields):
    neutral: ClassVar[Neutral] = {"verbosity": ("medium",)}

    format: Annotated[PlainFormat | _SchemaFormat, Field(discriminator="type")] = PlainFormat(
        type="text"
    )


class _ReasoningOptions(Fields):
    neutral: ClassVar[Neutral] = {"context": ("auto",), "mode": ("standard",)}
    inert = ("summary", "generate_summary")  # the reasoning is always sent whole

    effort: Level | None = None


def _refuse_logprobs(include: str) -> str:
    if include.endswith("logprobs"):
        raise unsupported(include[:60])
    return include


class ResponsesBody(Body):
    neutral: ClassVar[Neutral] = {"background": (False,), "top_logprobs": (0,)}
    inert = (*OPENAI_HINTS, "client_metadata", "max_tool_calls", "stream_options")

    input: Annotated[list[_Item], Field(min_length=1, fail_fast=True), BeforeValidator(_as_items)]
    instructions: str = ""
    include: list[Annotated[str, AfterValidator(_refuse_logprobs)]] = []
    max_output_tokens: TokenLimit | None = None
    reasoning: _ReasoningOptions = _ReasoningOptions()
    text: _TextOptions = _TextOptions()
    tools: list[_Tool] = Field([], fail_fast=True)
    tool_choice: Annotated[
        ModeChoice | _NamedChoice | _AllowedChoice, Field(discriminator="type"), WORD_AS_TYPE
    ] = ModeChoice(type="auto")
    parallel_tool_calls: bool = True
    truncation: Literal["auto", "disabled"] = "disabled"

    def to_request(self) -> ApiRequest:
        system = [Message.of("system", self.instructions)] * bool(self.instructions)
        effort = self.reasoning.effort
        prompt = Prompt(
            as_turns([*system, *(item.to_message() for item in self.input)], "input"),
            effort != "none" if effort else None,
            effort,
            drop_oldest=self.truncation == "auto",
            tools=tuple(tool.to_tool() for tool in self.tools),
        )
        return ApiRequest(
            prompt,
            self.sampling,
            self.max_output_tokens,
            schema=self.text.format.to_schema(),
            tool_choice=self.tool_choice.to_choice(self.parallel_tool_calls),
        )

    def writer(self, model: str, started: Started) -> Writer:
        asked = self.model_dump(include=_ECHOED, by_alias=True)
        if isinstance(self.tool_choice, ModeChoice):
            asked["tool_choice"] = self.tool_choice.type
        return _ResponseWriter(model, started, asked | {"instructions": self.instructions or None})


class _ResponseWriter(Writer):
    """The output is a list of items. Each is announced, filled by deltas and then sent whole."""

    def __init__(self, model: str, started: Started, asked: Json) -> None:
        super().__init__(model, started)
        identity = {"id": new_id("resp_"), "object": "response", "created_at": self.created}
        self._response = {**identity, **asked, "model": model, "store": False, "error": None}
        self._numbers = count()
        self._done: list[Json] = []
        self._open: Json | None = None
        self._kind: type[Part] = Text
        self._pieces: list[str] = []

    def whole(self, finished: Finished) -> Json:
        *_, last = *self.add(finished.parts), *self.end(finished)
        response: Json = last["response"]
        return response

    def begin(self) -> Iterator[Json]:
        response = self._response | {"status": "in_progress", "output": []}
        yield self._event("created", response=response)
        yield self._event("in_progress", response=response)

    def add(self, deltas: Iterable[Part]) -> Iterator[Json]:
        for part in written(deltas):
            if isinstance(part, ToolCall) or not (self._open and isinstance(part, self._kind)):
                yield from self._close_item("completed")
                yield from self._open_item(part)
            self._pieces.append(part.arguments if isinstance(part, ToolCall) else part.text)
            yield self._item_event(f"{_STREAMS[self._kind]}.delta", delta=self._pieces[-1])

    def end(self, finished: Finished) -> Iterator[Json]:
        is_cut = finished.reason == "length"
        status = "incomplete" if is_cut else "completed"
        yield from self._close_item("completed" if self._kind is ToolCall else status)
        read, wrote = self.started.prompt_tokens, len(finished.token_ids)
        cached = {"cached_tokens": self.started.reused_tokens, "cache_write_tokens": 0}
        usage = {
            "input_tokens": read,
            "input_tokens_details": cached,
            "output_tokens": wrote,
            "output_tokens_details": {"reasoning_tokens": finished.reasoning_tokens},
            "total_tokens": read + wrote,
        }
        why = {"reason": "max_output_tokens"} if is_cut else None
        ending = {"status": status, "incomplete_details": why, "output": self._done, "usage": usage}
        yield self._event(status, response=self._response | ending)

    def failure(self, error: ApiError) -> Json:
        # The format puts the error's fields at the top, and the openai client looks under "error":
        # https://github.com/openai/openai-python/issues/2487
        body = error.for_openai()
        event: Json = body["error"] | body
        return event | {"type": "error", "sequence_number": next(self._numbers)}

    def _open_item(self, part: Text | Reasoning | ToolCall) -> Iterator[Json]:
        item: Json
        if isinstance(part, ToolCall):
            item = {"id": new_id("fc_"), "type": "function_call", "arguments": ""}
            item |= {"call_id": part.id, "name": part.name}
        elif isinstance(part, Reasoning):
            item = {"id": new_id("rs_"), "type": "reasoning", "summary": [], "content": []}
        else:
            item = {"id": new_id("msg_"), "type": "message", "role": "assistant", "content": []}
        self._open, self._kind, self._pieces = item | {"status": "in_progress"}, type(part), []
        yield self._event("output_item.added", output_index=len(self._done), item=self._open)
        if self._kind is not ToolCall:
            yield self._item_event("content_part.added", part=self._content(""))

    def _close_item(self, status: str) -> Iterator[Json]:
        if not self._open:
            return
        text, done = "".join(self._pieces), f"{_STREAMS[self._kind]}.done"
        item = self._open | {"status": status}
        if self._kind is ToolCall:
            item["arguments"] = text
            yield self._item_event(done, name=item["name"], arguments=text)
        else:
            item["content"] = [self._content(text)]
            yield self._item_event(done, text=text)
            yield self._item_event("content_part.done", part=self._content(text))
        yield self._event("output_item.done", output_index=len(self._done), item=item)
        self._done.append(item)
        self._open = None

    def _content(self, text: str) -> Json:
        content: Json = {"type": _STREAMS[self._kind], "text": text}
        return content | {"annotations": []} if self._kind is Text else content

    def _item_event(self, name: str, /, **fields: Any) -> Json:
        assert self._open
        if self._kind is not ToolCall:
            fields["content_index"] = 0
        if name.startswith("output_text"):
            fields["logprobs"] = []
        return self._event(name, item_id=self._open["id"], output_index=len(self._done), **fields)

    def _event(self, name: str, /, **fields: Any) -> Json:
        return {"type": f"response.{name}", "sequence_number": next(self._numbers)} | fields


_STREAMS: dict[type[Part], str] = {
    Text: "output_text",
    Reasoning: "reasoning_text",
    ToolCall: "function_call_arguments",
}
