"""Anthropic's /v1/messages."""

# ruff: noqa: RUF012 - pydantic copies a mutable default

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from app.api.adapters.base import (
    Body,
    Fields,
    Function,
    Json,
    Level,
    Neutral,
    Speaker,
    Stops,
    TokenLimit,
    ToolName,
    Writer,
    message_of,
    new_id,
    string_as,
    written,
)
from app.api.errors import ApiError
from app.api.request import ApiRequest, ToolChoice, as_turns, image_of, tool_result
from app.engine.events import Finished, Started
from app.engine.jobs import Prompt
from app.messages import Image, Message, Part, Reasoning, Text, ToolCall

_SIGNATURE = "unsigned"  # clients send a thinking block back only if it has one


class _TextBlock(Fields):
    inert = ("citations", "parsed_output")

    type: Literal["text"]
    text: str

    def to_parts(self) -> list[Part]:
        return [Text(self.text)]


class _Base64(Fields):
    type: Literal["base64"]
    media_type: str
    data: str


def _decoded(source: object) -> Image:
    """A source of another type, such as a URL, is refused: nothing is ever fetched."""
    encoded = _Base64.model_validate(source)
    return image_of(encoded.media_type, encoded.data)


class _ImageBlock(Fields):
    type: Literal["image"]
    source: Annotated[Image, BeforeValidator(_decoded)]

    def to_parts(self) -> list[Part]:
        return [self.source]


class _ThinkingBlock(Fields):
    inert = ("signature", "data")

    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""

    def to_parts(self) -> list[Part]:
        return [Reasoning(self.thinking)] if self.thinking else []


class _CallBlock(Fields):
    inert = ("caller",)

    type: Literal["tool_use"]
    id: str
    name: str
    input: Json = {}

    def to_parts(self) -> list[Part]:
        return [ToolCall(self.id, self.name, json.dumps(self.input))]


class _ResultBlock(Fields):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Annotated[
        list[Annotated[_TextBlock | _ImageBlock, Field(discriminator="type")]], string_as("text")
    ] = []
    is_error: bool = False

    def to_result(self) -> Message:
        texts = (block.text for block in self.content if isinstance(block, _TextBlock))
        return tool_result(self.tool_use_id, "\n".join(texts), self.is_error)

    def to_parts(self) -> list[Part]:
        """Templates take only text from a tool, so its pictures follow as the user's."""
        return [p for each in self.content if each.type == "image" for p in each.to_parts()]


_Block = Annotated[
    _TextBlock | _ImageBlock | _ThinkingBlock | _CallBlock | _ResultBlock,
    Field(discriminator="type"),
]


class _Message(Fields):
    role: Speaker
    content: Annotated[list[_Block], string_as("text")]

    def to_messages(self) -> list[Message]:
        results = [block.to_result() for block in self.content if isinstance(block, _ResultBlock)]
        parts = [part for block in self.content for part in block.to_parts()]
        return [*results, *[message_of(self.role, parts)] * bool(parts or not results)]


class _Tool(Function):
    neutral: ClassVar[Neutral] = {"defer_loading": (False,), "allowed_callers": (["direct"],)}
    inert = ("eager_input_streaming",)

    type: Literal["custom"] = "custom"


class _Choice(Fields):
    type: Literal["auto", "none", "any", "tool"] = "auto"
    name: ToolName | None = None
    disable_parallel_tool_use: bool = False

    def to_choice(self) -> ToolChoice:
        parallel = not self.disable_parallel_tool_use
        if self.type == "auto" or self.type == "none":
            return ToolChoice(self.type, (), parallel)
        if self.name:
            return ToolChoice("required", (self.name,), parallel=False)
        return ToolChoice("required", (), parallel)


class _Thinking(Fields):
    inert = ("budget_tokens", "display")

    type: Literal["enabled", "adaptive", "disabled"] = "disabled"


class _Format(Fields):
    type: Literal["json_schema"]
    schema_: Json = Field(alias="schema")


class _OutputOptions(Fields):
    effort: Level | None = None
    format: _Format | None = None


class MessagesBody(Body):
    neutral: ClassVar[Neutral] = {"mcp_servers": ([],)}
    inert = (
        "context_management", "diagnostics", "inference_geo", "metadata", "service_tier", "speed",
    )  # fmt: skip

    messages: list[_Message] = Field(min_length=1, fail_fast=True)
    system: Annotated[list[_TextBlock], string_as("text")] = []
    max_tokens: TokenLimit | None = None
    stop_sequences: Stops = []
    thinking: _Thinking = _Thinking()
    tools: list[_Tool] = Field([], fail_fast=True)
    tool_choice: _Choice = _Choice()
    output_config: _OutputOptions = _OutputOptions()
    output_format: _Format | None = None  # the earlier name of `output_config.format`

    def to_request(self) -> ApiRequest:
        system = "\n".join(block.text for block in self.system)
        messages = [Message.of("system", system)] * bool(system)
        messages += [each for message in self.messages for each in message.to_messages()]
        thinks = self.thinking.type != "disabled"
        prompt = Prompt(
            as_turns(messages, "messages"),
            thinks,
            self.output_config.effort if thinks else None,
            continue_last=self.messages[-1].role == "assistant",
            tools=tuple(tool.to_tool() for tool in self.tools),
        )
        typed = self.output_config.format or self.output_format
        return ApiRequest(
            prompt,
            self.sampling,
            self.max_tokens,
            self.stop_sequences,
            typed.schema_ if typed else None,
            self.tool_choice.to_choice(),
        )

    def writer(self, model: str, started: Started) -> Writer:
        return _MessageWriter(model, started, self)


class _MessageWriter(Writer):
    def __init__(self, model: str, started: Started, body: MessagesBody) -> None:
        super().__init__(model, started)
        self._body = body
        self._message = {"id": new_id("msg_"), "type": "message", "role": "assistant"}
        self._index = -1  # of the block that is being sent
        self._kind: type[Part] | None = None

    def whole(self, finished: Finished) -> Json:
        blocks: list[Json] = []
        for kind, run in groupby(self._shown(finished.parts), type):
            parts = list(run)
            if kind is ToolCall:
                blocks += map(_block, parts)
            else:
                text = "".join(part.text for part in parts if not isinstance(part, ToolCall))
                blocks.append(_block(Text(text) if kind is Text else Reasoning(text)))
        return self._envelope(blocks, len(finished.token_ids)) | self._ending(finished)

    def begin(self) -> Iterator[Json]:
        yield {"type": "message_start", "message": self._envelope([], 0)}

    def add(self, deltas: Iterable[Part]) -> Iterator[Json]:
        for part in self._shown(deltas):
            empty: Json
            if isinstance(part, ToolCall):
                empty, delta = {"input": {}}, {"type": "input_json_delta"}
                delta["partial_json"] = part.arguments
            else:
                key = "text" if isinstance(part, Text) else "thinking"
                empty, delta = {key: ""}, {"type": f"{key}_delta", key: part.text}
            if isinstance(part, ToolCall) or type(part) is not self._kind:
                yield from self._close_block()
                self._index, self._kind = self._index + 1, type(part)
                yield self._block_event("start", content_block=_block(part) | empty)
            yield self._block_event("delta", delta=delta)

    def end(self, finished: Finished) -> Iterator[Json]:
        yield from self._close_block()
        usage = self._usage(len(finished.token_ids))
        yield {"type": "message_delta", "delta": self._ending(finished), "usage": usage}
        yield {"type": "message_stop"}

    def failure(self, error: ApiError) -> Json:
        return error.for_anthropic()

    def _shown(self, parts: Iterable[Part]) -> Iterator[Text | Reasoning | ToolCall]:
        """Some models always think. A client that did not ask expects the answer to come first."""
        thinks = self._body.thinking.type != "disabled"
        return (part for part in written(parts) if thinks or not isinstance(part, Reasoning))

    def _close_block(self) -> Iterator[Json]:
        if self._kind:
            yield self._block_event("stop")

    def _block_event(self, name: str, **fields: Any) -> Json:
        return {"type": f"content_block_{name}", "index": self._index} | fields

    def _envelope(self, blocks: list[Json], tokens: int) -> Json:
        unended = {"stop_reason": None, "stop_sequence": None, "usage": self._usage(tokens)}
        return {**self._message, "model": self.model, "content": blocks, **unended}

    def _ending(self, finished: Finished) -> Json:
        sequence = None
        if finished.reason == "length":
            reason = "max_tokens"
        elif any(isinstance(part, ToolCall) for part in finished.parts):
            reason = "tool_use"
        elif finished.stop_string in self._body.stop_sequences:
            reason, sequence = "stop_sequence", finished.stop_string
        else:
            reason = "end_turn"
        return {"stop_reason": reason, "stop_sequence": sequence}

    def _usage(self, tokens: int) -> Json:
        """Here `input_tokens` leaves out those that were cached."""
        cached = self.started.reused_tokens
        return {
            "input_tokens": self.started.prompt_tokens - cached,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": tokens,
        }


def _block(part: Text | Reasoning | ToolCall) -> Json:
    if isinstance(part, ToolCall):
        arguments = json.loads(part.arguments)
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    if isinstance(part, Reasoning):
        return {"type": "thinking", "thinking": part.text, "signature": _SIGNATURE}
    return {"type": "text", "text": part.text}
