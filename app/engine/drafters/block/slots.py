"""What the backbone predicts for each position of the block, before any scorer links them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import mlx.core as mx


@dataclass(frozen=True)
class Slots:
    """S slots of K candidates. Everything here is lazy, so a scorer pays only for what it reads."""

    anchor: mx.array  # (1,)
    hidden: mx.array  # (S, hidden)
    logits: mx.array  # (S, vocabulary), float32
    ids: mx.array  # (S, K), best first
    last_context: mx.array  # (1, hidden), the fused row before the anchor
    target_embedding: Callable[[mx.array], mx.array]

    @cached_property
    def scores(self) -> mx.array:
        """(S, K): the candidates' logits."""
        return mx.take_along_axis(self.logits, self.ids, axis=-1)

    @cached_property
    def log_p(self) -> mx.array:
        """(S, K): the candidates' log-probabilities over the whole vocabulary."""
        return self.scores - mx.logsumexp(self.logits, axis=-1, keepdims=True)

    @cached_property
    def log_mass(self) -> mx.array:
        """(S, 1, 1): the log of the probability that each slot's candidates hold together."""
        return mx.logsumexp(self.log_p, axis=-1)[:, None, None]

    @cached_property
    def parents(self) -> mx.array:
        """(S, K): the tokens that may come before each slot. Slot 0 has only the anchor."""
        first = mx.broadcast_to(self.anchor.astype(self.ids.dtype), self.ids[:1].shape)
        return mx.concatenate([first, self.ids[:-1]])


def log_softmax(scores: mx.array) -> mx.array:
    return scores - mx.logsumexp(scores, axis=-1, keepdims=True)
