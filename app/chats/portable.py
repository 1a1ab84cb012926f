"""A whole chat apart from any store: what export writes and every importer produces."""

from dataclasses import dataclass, field

from pydantic import ConfigDict, with_config

from app.chats.records import Attachment, ChatOptions, Draft, Reply, Speaker


@dataclass(frozen=True)
class PortableMessage:
    id: str
    parent: str | None
    role: Speaker
    text: str
    created: float
    attachments: tuple[Attachment, ...] = ()
    reply: Reply | None = None
    rounds: bytes | None = None


@with_config(
    ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings")
)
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

    def branch(self) -> list[PortableMessage]:
        by_id = {message.id: message for message in self.messages}
        branch, current = [], self.leaf
        while current is not None:
            branch.append(by_id[current])
            current = by_id[current].parent
        return branch[::-1]
