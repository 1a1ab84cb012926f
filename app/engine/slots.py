"""Cached sequences, kept between replies so that a follow-up reads only its new tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from app.engine.drafters.protocol import DraftState
from app.engine.model.state import SequenceState
from app.engine.options import MAX_BATCH

_CHEAP_TO_LOSE = 64  # tokens
_MAX_IDLE_BYTES = 10**9  # recurrent states and their snapshots are large however short the chat


@dataclass(eq=False)
class Slot:
    state: SequenceState
    draft: DraftState | None
    tokens: list[int] = field(default_factory=list)  # exactly what the cache has consumed
    own_prefix: int = 0  # a prompt that shares this much goes on with the same chat

    def reusable(self, prompt: Sequence[int]) -> int:
        """The last token is always fed, since its logits start the reply."""
        common = 0
        for held, wanted in zip(self.tokens, prompt[:-1], strict=False):
            if held != wanted:
                break
            common += 1
        return self.state.reachable(common)


class IdleSlots:
    """Together they hold at most a context's worth of tokens and 1 GB, but the newest always."""

    def __init__(self, context_limit: int) -> None:
        self._context_limit = context_limit
        self._slots: list[Slot] = []  # oldest first

    def take(self, prompt: Sequence[int]) -> Slot | None:
        """The best slot for this prompt, unless using it would wipe out another chat's cache."""
        slot = max(reversed(self._slots), key=lambda slot: slot.reusable(prompt), default=None)
        if slot is None:
            return None
        kept = slot.reusable(prompt)
        if kept >= slot.own_prefix or len(slot.tokens) - kept <= max(kept, _CHEAP_TO_LOSE):
            self._slots.remove(slot)
        else:
            slot = None
        self._evict(keep=0, room=self._context_limit - len(prompt))
        return slot

    def put(self, slot: Slot) -> None:
        self._slots.append(slot)
        self._evict(keep=1, room=self._context_limit)

    def clear(self) -> None:
        self._slots.clear()

    def _evict(self, keep: int, room: int) -> None:
        slots = self._slots
        while len(slots) > keep and (
            len(slots) > MAX_BATCH
            or sum(len(slot.tokens) for slot in slots) > room
            or sum(slot.state.nbytes for slot in slots) > _MAX_IDLE_BYTES
        ):
            del slots[0]
