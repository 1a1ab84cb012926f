"""Recurrent layers over a tree in closed form: a few matmuls, and no state for each row."""

from functools import lru_cache

import mlx.core as mx

from app.engine.tree.shape import Tree


def gated_delta_tree(
    q: mx.array,
    k: mx.array,
    v: mx.array,
    log_decay: mx.array,
    beta: mx.array,
    state: mx.array,
    tree: Tree,
) -> mx.array:
    """See `Kernels.gated_delta_tree`."""
    heads, dtype = v.shape[2], q.dtype
    q, k, v = (_by_head(x, heads) for x in (q, k, v))
    beta = beta[0].T[..., None]
    from_start, between = _decays(log_decay, tree)
    start, keys = state[0].swapaxes(1, 2), k.swapaxes(1, 2)

    # A row's update depends on its ancestors' updates, and each repetition settles one more
    # depth. Squaring the coupling would take fewer steps, but is unstable when keys are alike.
    alone = beta * (v - from_start * (k @ start))
    coupling = mx.tril(-beta * between * (k @ keys), -1)
    updates = alone
    for _ in range(max(tree.depths)):
        updates = alone + coupling @ updates

    out = from_start * (q @ start) + (between * (q @ keys)) @ updates
    return out.swapaxes(0, 1)[None].astype(dtype)


def state_space_tree(
    x: mx.array, b: mx.array, c: mx.array, log_decay: mx.array, state: mx.array, tree: Tree
) -> mx.array:
    """Mamba-2 outputs without the skip term, for S = decay * S_parent + x bᵀ and y = S c.

    x and the float32 result: (1, rows, H, Dh). b, c: (1, rows, groups, N). log_decay:
    (1, rows, H). state: (1, H, Dh, N).
    """
    heads = x.shape[2]
    x, b, c = (_by_head(each, heads) for each in (x, b, c))
    from_start, between = _decays(log_decay, tree)
    out = from_start * (c @ state[0].swapaxes(1, 2)) + (between * (c @ b.swapaxes(1, 2))) @ x
    return out.swapaxes(0, 1)[None]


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
