"""What the store hands out: plain values that are safe to keep."""

from dataclasses import dataclass, field
from typing import Literal

from app.engine.events import ReplyStats
from app.engine.options import Sampling

Speaker = Literal["user", "assistant"]
Ending = Literal["stop", "length", "cancelled", "interrupted", "failed"]


@dataclass(frozen=True)
class Attachment:
    name: str
    text: str
    notices: tuple[str, ...] = ()  # what could not be read, in whole sentences
    pages: tuple[int, ...] = ()  # the offset in `text` at which each page or slide begins


@dataclass(frozen=True)
class Draft:
    text: str = ""
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True)
class ChatOptions:
    """None leaves a choice to the app's settings, and then to the model."""

    system_prompt: str | None = None
    sampling: Sampling | None = None
    thinking: bool | None = None


@dataclass(frozen=True)
class Chat:
    id: int
    title: str  # empty until the first message
    created: float
    updated: float
    pinned: bool = False
    options: ChatOptions = field(default_factory=ChatOptions)


@dataclass(frozen=True)
class Reply:
    """How an assistant's message came about."""

    model: str = ""
    ending: Ending | None = None  # None: still being written, or typed or imported
    error: str = ""
    stats: ReplyStats | None = None
    in_reasoning: bool = False  # the template opened a <think> block before the text


@dataclass(frozen=True)
class Message:
    id: int
    parent: int | None
    role: Speaker
    text: str
    created: float
    attachments: tuple[Attachment, ...] = ()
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
