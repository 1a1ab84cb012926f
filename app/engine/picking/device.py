"""The picks of `host`, for every row at once and lazily, so a GPU is read back only once."""

import math
from collections.abc import Sequence

import mlx.core as mx

from app.engine.options import Sampling
from app.engine.picking.host import PENALTY_WINDOW, is_greedy
from app.engine.picking.noise import position_key, uniform
from app.engine.picking.top import top_ids
from app.engine.tree.shape import Tree

_FEW = 64  # up to this top-k, nothing is sorted or drawn over the whole vocabulary


def pick_rows(
    logits: mx.array,
    sampling: Sampling,
    seed: int,
    history: Sequence[int],
    tokens: mx.array,
    tree: Tree,
) -> mx.array:
    """One token after each row. `history` ends before the anchor; `tokens` are the rows'."""
    if sampling.repetition_penalty != 1:
        recent = _recent_tokens(history, tokens, tree)
        logits = _penalised(logits.astype(mx.float32), recent, sampling.repetition_penalty)
    if is_greedy(sampling):
        return mx.argmax(logits, axis=-1)
    logits = logits.astype(mx.float32)
    gaps = logits - logits.max(axis=-1, keepdims=True)
    total = mx.exp(gaps).sum(axis=-1, keepdims=True)
    ids = mx.arange(gaps.shape[-1], dtype=mx.uint32)[None]
    if 0 < sampling.top_k <= _FEW:  # twice as many, since tokens tied with the last one stay
        ids = top_ids(gaps, 2 * sampling.top_k)
        gaps = mx.take_along_axis(gaps, ids, axis=-1)
    gaps = _filtered(gaps, total, sampling)
    keys = [position_key(seed, len(history) + 1 + depth) for depth in tree.depths]
    key = [mx.array([[row[part]] for row in keys], mx.uint32) for part in (0, 1)]
    draws = uniform(ids, key, lambda value: mx.array(value, mx.uint32))
    winners = mx.argmax(gaps / sampling.temperature - mx.log(-mx.log(draws)), axis=-1)
    return mx.take_along_axis(ids, winners[:, None], axis=-1)[:, 0]


def _recent_tokens(history: Sequence[int], tokens: mx.array, tree: Tree) -> mx.array:
    """(rows, window): the end of the history, then the row's ancestors and itself."""
    tail = list(history[-PENALTY_WINDOW:])
    pool = mx.concatenate([mx.array(tail, mx.int32), tokens.astype(mx.int32)])
    windows = []
    for row in range(len(tree)):
        seen = [*range(len(tail)), *(len(tail) + step for step in tree.path_to(row))]
        windows.append(([seen[0]] * PENALTY_WINDOW + seen)[-PENALTY_WINDOW:])
    return pool[mx.array(windows)]


def _penalised(logits: mx.array, recent: mx.array, penalty: float) -> mx.array:
    seen = mx.take_along_axis(logits, recent, axis=-1)
    lowered = mx.where(seen < 0, seen * penalty, seen / penalty)
    return mx.put_along_axis(logits, recent, lowered, axis=-1)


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
