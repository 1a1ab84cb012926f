"""What the adapters share: strict reading of a body, fields that recur, and a reply's writer."""

import json
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError, from_json

from app.api.errors import ApiError, refusal
from app.api.request import NO_LIMIT, ApiRequest, image_of
from app.engine.events import Finished, Started
from app.engine.options import Effort, Sampling
from app.engine.text.splitting import split
from app.messages import Image, Message, Part, Reasoning, Role, Text, Tool, ToolCall

Json = dict[str, Any]
Neutral = Mapping[str, tuple[object, ...]]

# Labels, and hints on caching and billing, that OpenAI's routes take.
OPENAI_HINTS = (
    "metadata", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention",
    "safety_identifier", "service_tier", "store", "user",
)  # fmt: skip

_UNSUPPORTED = "unsupported_parameter"
_SAMPLING_FIELDS = {each.name for each in fields(Sampling)}
_DATA_URL = re.compile(r"data:([^;,]*)(?:;[^;,]*)*?;base64,")


class Fields(BaseModel):
    """Refuses what it does not know, so that nothing is silently ignored. Null means absent."""

    model_config = ConfigDict(extra="forbid", strict=True)

    # Features that we lack, with the values that ask for none of them.
    neutral: ClassVar[Neutral] = {}
    # Labels and hints that cannot change the answer. `cache_control` is one, wherever it stands.
    inert: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _drop_what_asks_for_nothing(cls, data: object) -> object:
        if not isinstance(data, dict):
            raise PydanticCustomError("object_type", "Input should be a JSON object")
        return {
            key: value
            for key, value in data.items()
            if key not in (*cls.inert, "cache_control")
            and value not in (None, *cls.neutral.get(key, ()))
        }


def unsupported(what: str) -> PydanticCustomError:
    return PydanticCustomError(_UNSUPPORTED, "{what} is not supported", {"what": what})


def string_as(part_type: str) -> BeforeValidator:
    """For a list of parts, where a string is short for one part of this type."""

    def as_parts(content: object) -> object:
        if isinstance(content, str):
            content = [{"text": content}]
        return with_type(part_type, content)

    return BeforeValidator(as_parts)


def with_type(default: str, items: object) -> object:
    if not isinstance(items, list):
        return items
    return [{"type": default} | item if isinstance(item, dict) else item for item in items]


def _check_limit(limit: int) -> int:
    if limit < 1 and limit != NO_LIMIT:
        raise ValueError("Input should be above 0, or -1 for no limit")
    return limit


def _from_data_url(url: object) -> Image:
    if not (isinstance(url, str) and (found := _DATA_URL.match(url))):
        raise unsupported("Nothing is ever fetched, so a picture outside a base 64 data URL")
    return image_of(found[1], url[found.end() :])


TokenLimit = Annotated[int, AfterValidator(_check_limit)]
Stops = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=1000)]],
    Field(max_length=64),
    BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop),
]
Level = Annotated[Effort, BeforeValidator(lambda level: "xhigh" if level == "max" else level)]
Speaker = Annotated[Role, BeforeValidator(lambda role: "system" if role == "developer" else role)]
DataUrl = Annotated[Image, BeforeValidator(_from_data_url)]
ToolName = Annotated[str, Field(pattern=r"^[\w.:-]{1,128}$")]


class Function(Fields):
    name: ToolName
    description: str = ""
    parameters: Json = Field({}, validation_alias=AliasChoices("parameters", "input_schema"))
    strict: bool = False

    def to_tool(self) -> Tool:
        parameters = self.parameters or {"type": "object", "properties": {}}
        return Tool(self.name, self.description, json.dumps(parameters), self.strict)


def message_of(role: Role, parts: Sequence[Part]) -> Message:
    """Pieces of text are joined by newlines. Anything else keeps its order around them."""
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    before = [part for part in parts if isinstance(part, Image | Reasoning)]
    calls = [part for part in parts if isinstance(part, ToolCall)]
    if role != "assistant" and any(isinstance(part, Reasoning | ToolCall) for part in parts):
        raise refusal(f"A {role} message holds reasoning or a tool call. Give it to the assistant.")
    # Some clients send the reasoning back inside the content, with its tags.
    said = split(text) if role == "assistant" and not before else (Text(text),)
    return Message(role, (*before, *(said if text or calls else [Text("")]), *calls))


class Writer(ABC):
    """One reply in a route's objects: `whole`, or the events of `begin`, `add` and `end`."""

    terminator = b""  # what follows the last event

    def __init__(self, model: str, started: Started) -> None:
        self.model, self.started, self.created = model, started, int(time.time())

    @abstractmethod
    def whole(self, finished: Finished) -> Json: ...

    @abstractmethod
    def begin(self) -> Iterator[Json]: ...

    @abstractmethod
    def add(self, deltas: Iterable[Part]) -> Iterator[Json]: ...

    @abstractmethod
    def end(self, finished: Finished) -> Iterator[Json]: ...

    def failure(self, error: ApiError) -> Json:
        return error.for_openai()


def written(parts: Iterable[Part]) -> Iterator[Text | Reasoning | ToolCall]:
    """The parts that a client is sent. One that holds only a tag is not among them."""
    for part in parts:
        if isinstance(part, ToolCall) or (isinstance(part, Text | Reasoning) and part.text):
            yield part


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex


class Body(Fields):
    """A route's whole request."""

    model: str = ""  # there is one, and the answer names it
    stream: bool = False
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = Field(
        None, validation_alias=AliasChoices("repetition_penalty", "repeat_penalty")
    )
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            data = from_json(body, allow_inf_nan=False)
        except ValueError as error:
            raise refusal(f"The body is not valid JSON: {error}.") from error
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            # What is missing is often missing because something unsupported stands in its place.
            problem = min(error.errors(), key=lambda each: each["type"] == "missing")
            raise _explain(problem, data, cls.neutral) from error

    @property
    def sampling(self) -> Json:
        return self.model_dump(include=_SAMPLING_FIELDS, exclude_none=True)

    @abstractmethod
    def to_request(self) -> ApiRequest: ...

    @abstractmethod
    def writer(self, model: str, started: Started) -> Writer: ...


def _explain(problem: Mapping[str, Any], data: object, neutral: Neutral) -> ApiError:
    kind, place = problem["type"], problem["loc"]
    param = _path_in(data, place, is_missing=kind == "missing")
    if kind == "extra_forbidden":
        what = "This value of" if place[-1] in neutral else "The parameter"
        return refusal(f"{what} '{param}' is not supported. Leave it out.", param, _UNSUPPORTED)
    cause, code = problem["msg"].removeprefix("Value error, "), None
    if kind == "union_tag_invalid":
        cause, code = f"{problem['ctx']['tag']!r:.60} is not supported", _UNSUPPORTED
    elif kind == "literal_error" and place[-1] == "type":
        cause, code = f"{problem['input']!r:.60} is not supported", _UNSUPPORTED
    return refusal(f"{param or 'body'}: {cause}.", param, kind if kind == _UNSUPPORTED else code)


def _path_in(data: Any, place: Sequence[int | str], is_missing: bool) -> str | None:
    """Such as `messages[0].content`. Pydantic's place also names the members of unions."""
    path = ""
    for at, step in enumerate(place, 1):
        if isinstance(step, int) and isinstance(data, list):
            path, data = f"{path}[{step}]", data[step]
        elif isinstance(data, dict):
            is_tag = step in (data.get("type"), data.get("role")) and any(
                following in data for following in place[at : at + 1]
            )
            if (step in data and not is_tag) or (is_missing and at == len(place)):
                path, data = f"{path}.{step:.60}", data.get(step)
    return path.removeprefix(".") or None
