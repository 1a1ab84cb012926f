"""The picks of `host`, for every row at once and lazily, so a GPU is read back only once."""

import math
from collections.abc import Sequence

import mlx.core as mx

from app.engine.options import Sampling
from app.engine.picking.noise import position_key, uniform
from app.engine.picking.top import top_ids

_NUCLEUS = 128  # top-p is looked for among this many tokens, which nearly always hold it


def pick_rows(
    logits: mx.array, sampling: Sampling, seed: int, positions: Sequence[int]
) -> tuple[mx.array, mx.array | None]:
    """One token after each row, for these positions. Nothing sorts the vocabulary.

    With top-p alone, also which rows are so flat that their pick is wrong and must be made again.
    """
    if sampling.is_greedy:
        return mx.argmax(logits, axis=-1), None
    logits = logits.astype(mx.float32)
    gaps = logits - logits.max(axis=-1, keepdims=True)
    ids, too_flat = mx.arange(gaps.shape[-1], dtype=mx.uint32)[None], None
    floor = mx.array(math.log(sampling.min_p) if sampling.min_p else -math.inf)
    if sampling.top_k or sampling.top_p < 1:
        total = mx.exp(gaps).sum(axis=-1, keepdims=True)
        # Twice top-k, since tokens that are tied with the last one stay.
        ids = top_ids(gaps, 2 * sampling.top_k or _NUCLEUS)
        gaps = mx.take_along_axis(gaps, ids, axis=-1)
        last = mx.full((len(gaps), 1), min(sampling.top_k or _NUCLEUS, gaps.shape[-1]) - 1)
        if sampling.top_p < 1:
            short = mx.cumsum(mx.exp(gaps), axis=-1) < sampling.top_p * total
            last = mx.minimum(last, short.sum(axis=-1, keepdims=True))
        floor = mx.maximum(floor, mx.take_along_axis(gaps, last, axis=-1))
        too_flat = None if sampling.top_k else gaps[:, -1] >= floor[:, 0]
    gaps = mx.where(gaps < floor, -math.inf, gaps)
    keys = [position_key(seed, position) for position in positions]
    key = [mx.array([[row[part]] for row in keys], mx.uint32) for part in (0, 1)]
    draws = uniform(ids, key, lambda value: mx.array(value, mx.uint32))
    winners = mx.argmax(gaps / sampling.temperature - mx.log(-mx.log(draws)), axis=-1)
    return mx.take_along_axis(ids, winners[:, None], axis=-1)[:, 0], too_flat
