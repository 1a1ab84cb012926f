"""What the kernels must compute, a row at a time in float64, and inputs for them."""

import mlx.core as mx
import numpy as np
from hypothesis import strategies as st

from app.engine.backend import Steps
from app.engine.tree.shape import Tree
from tests.engine.recurrent_cases import scan

# The result is rounded once, to the type of the inputs.
TOLERANCE = {mx.float32: 1e-4, mx.float16: 1e-3, mx.bfloat16: 8e-3}


def trees(least=2, most=32):
    def of(rows):
        return st.tuples(st.just(-1), *(st.integers(0, row) for row in range(rows - 1)))

    return st.integers(least, most).flatmap(of).map(Tree)


def bushy(rows):
    rng = np.random.default_rng(rows)
    return Tree((-1, *(int(rng.integers(max(row - 4, 0), row)) for row in range(1, rows))))


def wide(array):
    return np.array(array.astype(mx.float32), np.float64)


def assert_close(ours, expected):
    assert ours.shape == expected.shape
    limit = TOLERANCE[ours.dtype] * np.abs(expected).max()
    np.testing.assert_allclose(wide(ours), expected, rtol=0, atol=limit)


def attention_inputs(tree, history, heads, kv_heads, size, dtype, window=None, sinks=False):
    rng = np.random.default_rng(history)
    q = rng.normal(size=(1, heads, len(tree), size)) * 2
    k, v = rng.normal(size=(2, 1, kv_heads, history + len(tree) + 5, size))
    k[:, :, -5:] = v[:, :, -5:] = np.nan  # spare capacity must never be read
    q, k, v, logits = (mx.array(x).astype(dtype) for x in (q, k, v, rng.normal(2, size=heads)))
    return q, k, v, history, tree, window, size**-0.5, logits if sinks else None


def attention(q, k, v, history, tree, window, scale, sinks):
    q, k, v = wide(q), wide(k), wide(v)
    result = np.empty_like(q)
    for head, row in np.ndindex(*q.shape[1:3]):
        slots = [*range(history), *(history + ancestor for ancestor in tree.path_to(row))]
        slots = slots[-window:] if window else slots
        kv_head = head // (q.shape[1] // k.shape[1])
        weights = np.exp(k[0, kv_head, slots] @ q[0, head, row] * scale)
        total = weights.sum() + (0 if sinks is None else np.exp(wide(sinks)[head]))
        result[0, head, row] = weights @ v[0, kv_head, slots] / total
    return result


def recurrent_inputs(rows, key_heads, key_size, value_heads, value_size, dtype, delta=True):
    """`Steps` and a state."""
    rng = np.random.default_rng(rows)
    q, k = rng.normal(size=(2, 1, rows, key_heads, key_size)) / key_size**0.5
    v = rng.normal(size=(1, rows, value_heads, value_size))
    log_decay, gain = rng.uniform(size=(2, 1, rows, value_heads))
    state = rng.normal(size=(1, value_heads, value_size, key_size))
    narrow = (mx.array(x).astype(dtype) for x in (q, k, v))
    return Steps(*narrow, mx.array(-log_decay / 5), mx.array(gain), delta), mx.array(state)


def recurrence(steps, state, tree):
    """The outputs, and the state after the last row."""
    outputs, states = scan(steps, tree, wide(state)[0])
    return outputs[None], states[-1][None]
