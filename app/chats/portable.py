"""A whole chat apart from any store: what export writes and every importer produces."""

from dataclasses import dataclass, field

from app.chats.records import ChatOptions, Draft, Reply
from app.messages import Message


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
