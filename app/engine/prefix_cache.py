"""Cached sequences, kept between replies so that a follow-up reads only its new tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil

from app.engine.drafters.protocol import DraftState
from app.engine.model.state import SequenceState
from app.engine.options import MAX_BATCH

_CHEAP_TO_LOSE = 64  # tokens
_SHARE_OF_FREE_MEMORY = 1 / 3  # the rest is left for the next reply and for other programs


@dataclass(eq=False)
class CachedSequence:
    state: SequenceState
    drafter: DraftState | None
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


class PrefixCache:
    """Idle sequences: always the newest, and others up to a context's worth of tokens in all.

    They are also limited to a share of the memory that would be free without them, since recurrent
    states and their snapshots are large however short the chat.
    """

    def __init__(self, context_limit: int) -> None:
        self._context_limit = context_limit
        self._sequences: list[CachedSequence] = []  # oldest first

    def take(self, prompt: Sequence[int]) -> CachedSequence | None:
        """The best one for this prompt, unless using it would wipe out another chat's cache."""
        sequence = max(
            reversed(self._sequences), key=lambda sequence: sequence.reusable(prompt), default=None
        )
        if sequence is None:
            return None
        kept = sequence.reusable(prompt)
        if kept >= sequence.own_prefix or len(sequence.tokens) - kept <= max(kept, _CHEAP_TO_LOSE):
            self._sequences.remove(sequence)
        else:
            sequence = None
        self._evict(keep=0, room=self._context_limit - len(prompt))
        return sequence

    def put(self, sequence: CachedSequence) -> None:
        self._sequences.append(sequence)
        self._evict(keep=1, room=self._context_limit)

    def clear(self) -> None:
        self._sequences.clear()

    def _evict(self, keep: int, room: int) -> None:
        sequences = self._sequences
        free = psutil.virtual_memory().available + self._nbytes()
        while len(sequences) > keep and (
            len(sequences) > MAX_BATCH
            or sum(len(sequence.tokens) for sequence in sequences) > room
            or self._nbytes() > free * _SHARE_OF_FREE_MEMORY
        ):
            del sequences[0]

    def _nbytes(self) -> int:
        return sum(sequence.state.nbytes for sequence in self._sequences)
