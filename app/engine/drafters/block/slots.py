"""What the backbone predicts for each position of the block, before any scorer links them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import mlx.core as mx

_GROUP = 128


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


def top_ids(logits: mx.array, count: int) -> mx.array:
    """The best `count` ids of each row, best first, without sorting the vocabulary.

    They all lie in the `count` groups with the highest maxima, so only those are sorted.
    """
    rows, vocabulary = logits.shape
    size = math.gcd(vocabulary, _GROUP)
    maxima = logits.reshape(rows, -1, size).max(axis=-1)
    groups = mx.argsort(-maxima, axis=-1)[:, :count]
    ids = (groups[..., None] * size + mx.arange(size, dtype=groups.dtype)).reshape(rows, -1)
    best = mx.argsort(-mx.take_along_axis(logits, ids, axis=-1), axis=-1)[:, :count]
    return mx.take_along_axis(ids, best, axis=-1)
