"""What the transcript is told about a message."""

from dataclasses import dataclass, replace

from app.assistant.turn import Asking
from app.chats.records import Draft
from app.engine.events import Excerpt
from app.messages import File, Message, Part, Role, extended

Range = tuple[int, int]  # [start, end) in a message's text


@dataclass(frozen=True)
class Entry:
    id: int
    message: Message
    model: str = ""
    speed: float | None = None  # tokens a second
    note: str = ""  # why KFlash was on and did not speculate
    ending: str | None = None  # as stored with the reply; None if unknown
    error: str = ""
    version: int = 1
    versions: int = 1
    drafted: tuple[Range, ...] = ()  # in order
    streaming: bool = False
    edited: bool = False  # a reply of which the user wrote some
    excerpts: tuple[tuple[File, Excerpt], ...] = ()  # the passages that answered this question
    typed: bool = False  # its answer is JSON, which must not be read as Markdown
    asking: Asking | None = None  # the call that waits for permission

    @property
    def role(self) -> Role:
        return self.message.role

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def can_go_on(self) -> bool:
        """It was cut off, or the model has not gone on since it was edited."""
        return bool(self.text) and (self.edited if self.ending is None else self.ending != "stop")

    @property
    def unedited(self) -> Draft:
        """What its editor begins with."""
        return Draft(self.message.last_said, self.message.attachments)

    def extended(self, deltas: list[Part], drafted: list[Range]) -> "Entry":
        message = Message(self.role, extended(self.message.parts, deltas))
        return replace(self, message=message, drafted=self.drafted + tuple(drafted))
