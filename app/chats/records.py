"""Chats and messages as plain values: what the store hands out, and what an importer makes."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Literal

from app.engine.events import ReplyStats
from app.engine.options import Effort, Sampling
from app.messages import Attachment, Message

Ending = Literal["stop", "length", "cancelled", "interrupted", "failed"]


@dataclass(frozen=True)
class Draft:
    text: str = ""
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class ServerChoice:
    """An MCP server whose tools a chat offers to the model. It permits none of them to run."""

    server: str
    without: tuple[str, ...] = ()  # the tools that are left out


@dataclass(frozen=True)
class ChatOptions:
    """None leaves a choice to the app's settings, and then to the model."""

    system_prompt: str | None = None
    sampling: Sampling | None = None
    thinking: bool | None = None
    effort: Effort | None = None
    max_tokens: int | None = None  # the longest reply; 0 is no limit
    json_schema: str | None = None  # what every reply must follow
    tools: tuple[ServerChoice, ...] = ()
    preset: str | None = None  # the name of the preset that they began as

    def with_preset(self, preset: "ChatOptions") -> "ChatOptions":
        """With all that a preset holds taken from `preset`. The rest belongs to the chat."""
        held = ("system_prompt", "sampling", "max_tokens", "preset")
        return replace(self, **{name: getattr(preset, name) for name in held})


@dataclass(frozen=True)
class Preset:
    id: int
    name: str
    options: ChatOptions
    is_default: bool = False

    def matches(self, options: ChatOptions) -> bool:
        """Choosing it would change nothing in `options`, but perhaps the preset's name."""
        return replace(options.with_preset(self.options), preset=options.preset) == options


@dataclass(frozen=True)
class Folder:
    id: int
    name: str
    collapsed: bool = False


@dataclass(frozen=True)
class Chat:
    id: int
    title: str  # empty until the first message
    created: float
    updated: float
    pinned: bool = False
    options: ChatOptions = field(default_factory=ChatOptions)
    folder: int | None = None


@dataclass(frozen=True)
class Reply:
    """How an assistant's message came about."""

    model: str = ""
    ending: Ending | None = None  # None: still being written, or typed or imported
    error: str = ""
    stats: ReplyStats | None = None
    in_reasoning: bool = False  # the template opened the reasoning, so the text has no first tag
    repeated: bool = False  # it was stopped because it went round in circles
    edited: bool = False  # the user wrote some of it
    typed: bool = False  # it was written under a JSON schema


@dataclass(frozen=True, kw_only=True)
class SavedMessage(Message):
    """A message with its place in a stored chat."""

    id: int
    parent: int | None  # where another version of it goes; that message may be deleted
    created: float
    reply: Reply | None = None  # set on every assistant's message
    siblings: tuple[int, ...] = ()  # its versions, itself included, oldest first
    has_rounds: bool = False


@dataclass(frozen=True)
class Hit:
    chat: int
    title: str
    message: int | None  # None: the title matched
    snippet: str
    match: str  # the matching text as it is written there
    in_name: bool = False  # the name of one of the message's attachments matched


@dataclass(frozen=True, kw_only=True)
class PortableMessage(Message):
    id: str
    parent: str | None
    created: float
    reply: Reply | None = None
    rounds: bytes | None = None


@dataclass(frozen=True)
class PortableChat:
    id: str
    title: str
    created: float
    updated: float
    messages: tuple[PortableMessage, ...]  # each after its parent
    leaf: str | None = None  # the last message of the branch on show
    pinned: bool = False
    options: ChatOptions = field(default_factory=ChatOptions)
    draft: Draft = field(default_factory=Draft)
    folder: str | None = None  # its name

    def branch(self) -> list[PortableMessage]:
        by_id = {message.id: message for message in self.messages}
        branch, current = [], self.leaf
        while current is not None:
            branch.append(by_id[current])
            current = by_id[current].parent
        return branch[::-1]


Recent = Literal["today", "yesterday", "week", "month"]
DateGroup = Literal["pinned"] | Recent | date  # an older chat's is the first day of its month

_RECENT: tuple[tuple[int, Recent], ...] = (
    (0, "today"),
    (1, "yesterday"),
    (7, "week"),
    (30, "month"),
)


def date_group(chat: Chat, now: datetime | None = None) -> DateGroup:
    """Counts calendar days in local time, so last night is "yesterday" in the morning."""
    if chat.pinned:
        return "pinned"
    updated = date.fromtimestamp(chat.updated)
    days = ((now or datetime.now()).date() - updated).days
    for most, group in _RECENT:
        if days <= most:
            return group
    return updated.replace(day=1)
