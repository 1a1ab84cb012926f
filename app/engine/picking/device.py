"""The picks of `host`, for every row at once and lazily, so a GPU is read back only once."""

import math
from collections.abc import Sequence

import mlx.core as mx

from app.engine.options import Sampling
from app.engine.picking.noise import position_key, uniform
from app.engine.picking.top import top_ids

_FEW = 64  # up to this top-k, nothing is sorted or drawn over the whole vocabulary


def pick_rows(
    logits: mx.array, sampling: Sampling, seed: int, positions: Sequence[int]
) -> mx.array:
    """One token after each row, for these positions."""
    if sampling.is_greedy:
        return mx.argmax(logits, axis=-1)
    logits = logits.astype(mx.float32)
    gaps = logits - logits.max(axis=-1, keepdims=True)
    total = mx.exp(gaps).sum(axis=-1, keepdims=True)
    ids = mx.arange(gaps.shape[-1], dtype=mx.uint32)[None]
    if 0 < sampling.top_k <= _FEW:  # twice as many, since tokens tied with the last one stay
        ids = top_ids(gaps, 2 * sampling.top_k)
        gaps = mx.take_along_axis(gaps, ids, axis=-1)
    gaps = _filtered(gaps, total, sampling)
    keys = [position_key(seed, position) for position in positions]
    key = [mx.array([[row[part]] for row in keys], mx.uint32) for part in (0, 1)]
    draws = uniform(ids, key, lambda value: mx.array(value, mx.uint32))
    winners = mx.argmax(gaps / sampling.temperature - mx.log(-mx.log(draws)), axis=-1)
    return mx.take_along_axis(ids, winners[:, None], axis=-1)[:, 0]


def _filtered(gaps: mx.array, total: mx.array, sampling: Sampling) -> mx.array:
    floor = mx.array(math.log(sampling.min_p) if sampling.min_p else -math.inf)
    if sampling.top_k or sampling.top_p < 1:
        ranked = -mx.sort(-gaps, axis=-1)
        last = mx.full((len(gaps), 1), min(sampling.top_k or gaps.shape[-1], gaps.shape[-1]) - 1)
        if sampling.top_p < 1:
            mass = mx.cumsum(mx.exp(ranked), axis=-1)
            short = (mass < sampling.top_p * total).sum(axis=-1, keepdims=True)
            last = mx.minimum(last, short)
        floor = mx.maximum(floor, mx.take_along_axis(ranked, last, axis=-1))
    return mx.where(gaps < floor, -math.inf, gaps)
