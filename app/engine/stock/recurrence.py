"""Recurrent layers over a tree in closed form: a few matmuls, and no state for each row."""

from collections.abc import Sequence
from functools import lru_cache

import mlx.core as mx
from mlx_lm.models import gated_delta

from app.engine.backend import Steps
from app.engine.stock.store import row_index
from app.engine.tree.shape import Tree


def state_or_zeros(steps: Steps, state: mx.array | None) -> mx.array:
    """mlx-lm's layout, (1, Hv, Dv, Dk)."""
    return mx.zeros((1, *steps.v.shape[2:], steps.k.shape[3])) if state is None else state


def recur(steps: Steps, state: mx.array | None, tree: Tree) -> mx.array:
    """See `Kernels.recur`."""
    heads = steps.v.shape[2]
    q, k, v = (_by_head(x, heads) for x in (steps.q, steps.k, steps.v))
    gain = steps.gain[0].T[..., None]
    from_start, between = _decays(steps.log_decay, tree)
    start, keys = state_or_zeros(steps, state)[0].swapaxes(1, 2), k.swapaxes(1, 2)

    if steps.delta:
        # A row's update depends on its ancestors' updates, and each repetition settles one more
        # depth. Squaring the coupling would take fewer steps, but is unstable when keys are alike.
        updates = alone = gain * (v - from_start * (k @ start))
        coupling = mx.tril(-gain * between * (k @ keys), -1)
        for _ in range(max(tree.depths)):
            updates = alone + coupling @ updates
    else:
        updates = gain * v

    out = from_start * (q @ start) + (between * (q @ keys)) @ updates
    return out.swapaxes(0, 1)[None].astype(steps.v.dtype)


def advance(steps: Steps, state: mx.array | None, rows: Sequence[int]) -> mx.array:
    """See `Kernels.advance`."""
    state, index = state_or_zeros(steps, state), row_index(tuple(rows))
    k, v, log_decay, gain = (
        mx.take(each, index, axis=1) for each in (steps.k, steps.v, steps.log_decay, steps.gain)
    )
    if steps.delta:
        # mlx-lm's scan, chosen as its `gated_delta_update` chooses it.
        fused = mx.metal.is_available() and mx.default_device() == mx.gpu and k.shape[3] % 32 == 0
        scan = gated_delta.gated_delta_kernel if fused else gated_delta.gated_delta_ops
        after: mx.array = scan(k, k, v, mx.exp(log_decay), gain, state)[1]
        return after
    later = mx.cumsum(log_decay, axis=1, reverse=True, inclusive=False)
    updates = ((mx.exp(later) * gain)[..., None] * v)[0].transpose(1, 2, 0)
    kept = mx.exp(log_decay.sum(axis=1))[..., None, None] * state
    return kept + updates @ _by_head(k, v.shape[2])


def _by_head(x: mx.array, heads: int) -> mx.array:
    """(1, rows, groups, dim) as float32 (heads, rows, dim)."""
    x = x[0].swapaxes(0, 1).astype(mx.float32)
    return x if len(x) == heads else mx.repeat(x, heads // len(x), axis=0)


def _decays(log_decay: mx.array, tree: Tree) -> tuple[mx.array, mx.array]:
    """The decay to each row from the state, (H, rows, 1), and from ancestors, (H, rows, rows)."""
    ancestors = _ancestors(tree)
    total = mx.where(ancestors, log_decay[0].T[:, None], 0).sum(axis=2, keepdims=True)
    return mx.exp(total), mx.exp(mx.where(ancestors, total - total.swapaxes(1, 2), -mx.inf))


@lru_cache(maxsize=8)  # shared by the layers of a pass
def _ancestors(tree: Tree) -> mx.array:
    return mx.array(tree.mask.tolist())
