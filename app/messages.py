"""The one message type: who speaks, and the parts that they say.

A model writes tags around its parts, as in "<think>\\nHm.\\n</think>\\n\\nYes". Each part keeps the
tags and spaces that came before it as its `lead`, so the text as written can always be rebuilt:

    Reasoning("Hm.", lead="<think>\\n"), Text("Yes", lead="\\n</think>\\n\\n")

One assistant's message holds a whole turn: its tool calls, their results and what it wrote next.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

Role = Literal["system", "user", "assistant"]


@dataclass(frozen=True)
class Text:
    text: str
    lead: str = ""
    type: Literal["text"] = field(default="text", repr=False)


@dataclass(frozen=True)
class Reasoning:
    """It is still open, or was cut off, if no part follows it."""

    text: str
    lead: str = ""
    type: Literal["reasoning"] = field(default="reasoning", repr=False)


@dataclass(frozen=True)
class File:
    """An attached document, as the text that was read from it."""

    name: str
    text: str
    notices: tuple[str, ...] = ()  # what could not be read, in whole sentences
    pages: tuple[int, ...] = ()  # the offset in `text` at which each page or slide begins
    type: Literal["file"] = field(default="file", repr=False)


@dataclass(frozen=True)
class Image:
    name: str
    media_type: str  # "image/png"
    data: bytes = field(repr=False)
    notices: tuple[str, ...] = ()  # what was left out, in whole sentences
    type: Literal["image"] = field(default="image", repr=False)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # a JSON object
    lead: str = ""  # the whole call, as the model wrote it
    type: Literal["tool_call"] = field(default="tool_call", repr=False)


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    text: str
    failed: bool = False
    type: Literal["tool_result"] = field(default="tool_result", repr=False)


@dataclass(frozen=True)
class Tool:
    """A function that a model may call."""

    name: str
    description: str
    parameters: str  # a JSON schema
    strict: bool = False  # a call's arguments must follow the schema


Part = Text | Reasoning | File | Image | ToolCall | ToolResult
Attachment = File | Image
P = TypeVar("P", bound=Part)


@dataclass(frozen=True)
class Message:
    role: Role
    parts: tuple[Part, ...]

    @staticmethod
    def of(role: Role, text: str, attachments: Iterable[Attachment] = ()) -> "Message":
        """Typed text is never split: any tags in it stay text."""
        return Message(role, (*attachments, Text(text)) if text else tuple(attachments))

    def each(self, kind: type[P]) -> list[P]:
        return [part for part in self.parts if isinstance(part, kind)]

    @property
    def text(self) -> str:
        """Exactly as it was written, tags included."""
        return "".join(map(as_written, self.parts))

    @property
    def answer(self) -> str:
        return "\n\n".join(part.text for part in self.each(Text) if part.text)

    @property
    def reasoning(self) -> str:
        return "\n\n".join(part.text for part in self.each(Reasoning) if part.text)

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return tuple(part for part in self.parts if isinstance(part, File | Image))

    @property
    def uses_tools(self) -> bool:
        return any(isinstance(part, ToolCall | ToolResult) for part in self.parts)

    @property
    def steps(self) -> list["Message"]:
        """A turn, cut after each run of tool results. Any other message is its own one step."""
        steps: list[list[Part]] = [[]]
        for part in self.parts:
            if (
                steps[-1]
                and isinstance(steps[-1][-1], ToolResult)
                and not isinstance(part, ToolResult)
            ):
                steps.append([])
            steps[-1].append(part)
        return [Message(self.role, tuple(parts)) for parts in steps]

    def with_offsets(self) -> Iterator[tuple[Part, int]]:
        """Each part, and where its own text begins in the message's `text`."""
        at = 0
        for part in self.parts:
            at += len(as_written(part))
            yield part, at - (len(part.text) if isinstance(part, Text | Reasoning) else 0)

    @property
    def last_said(self) -> str:
        """What a user can edit: the text after any reasoning and tool calls."""
        return self.parts[-1].text if self.parts and isinstance(self.parts[-1], Text) else ""

    def with_answer(self, text: str) -> "Message":
        """With `last_said` replaced."""
        *before, last = self.parts or (Text(""),)
        if isinstance(last, Text):
            return Message(self.role, (*before, replace(last, text=text)))
        return Message(self.role, (*self.parts, Text(text, "\n\n" if self.text else "")))


def as_written(part: Part) -> str:
    if isinstance(part, Text | Reasoning):
        return part.lead + part.text
    return part.lead if isinstance(part, ToolCall) else ""


def extended(parts: Iterable[Part], deltas: Iterable[Part]) -> tuple[Part, ...]:
    """A delta is a part too. It continues the last part if that is of its kind and has no gap."""
    joined = list(parts)
    for delta in deltas:
        last = joined[-1] if joined else None
        if not (isinstance(delta, Text | Reasoning) and isinstance(last, type(delta))):
            joined.append(delta)
        elif not last.text:
            joined[-1] = type(delta)(delta.text, last.lead + delta.lead)
        elif not delta.lead:
            joined[-1] = type(delta)(last.text + delta.text, last.lead)
        else:
            joined.append(delta)
    return tuple(joined)


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in `text` can close."""
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"
