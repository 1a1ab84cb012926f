import mlx.core as mx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from app.engine.stock.recurrence import gated_delta_tree, state_space_tree
from app.engine.tree.shape import Tree
from tests.engine.model.support import as_numpy, assert_close, random_tree

HEADS, GROUPS, WIDE, NARROW = 4, 2, 8, 3


def case(seed, rows, chain, strength):
    random = np.random.default_rng(seed)
    shapes = [(rows, GROUPS, WIDE), (rows, GROUPS, WIDE), (rows, HEADS, NARROW)]
    arrays = [random.standard_normal(shape) for shape in shapes]
    log_decay = -strength * random.random((rows, HEADS))
    state = random.standard_normal((HEADS, NARROW, WIDE))
    return Tree.chain(rows) if chain else random_tree(random, rows), *arrays, log_decay, state


def scan(tree, state, log_decay, readers, update):
    """The definition: one state for each row, in float64."""
    states, outputs = [], []
    for row, parent in enumerate(tree.parents):
        decayed = np.exp(log_decay[row])[:, None, None] * (states[parent] if row else state)
        states.append(decayed + update(row, decayed))
        outputs.append(np.einsum("hvk,hk->hv", states[row], per_head(readers[row])))
    return np.stack(outputs)


def per_head(grouped):
    return np.repeat(grouped, HEADS // GROUPS, axis=0)


def batched(*arrays):
    return [mx.array(array[None].astype(np.float32)) for array in arrays]


CASES = (st.integers(0, 1000), st.integers(1, 32), st.booleans(), st.sampled_from([0.01, 1, 30]))


@given(*CASES, st.booleans())
def test_gated_delta_matches_a_scan(seed, rows, chain, strength, keys_alike):
    tree, q, k, v, log_decay, state = case(seed, rows, chain, strength)
    k = k[:1] + 0.01 * k if keys_alike else k
    k /= np.linalg.norm(k, axis=-1, keepdims=True)
    beta = np.random.default_rng(seed).uniform(0.7, 1, (rows, HEADS))

    def update(row, decayed):
        key = per_head(k[row])
        change = beta[row][:, None] * (v[row] - np.einsum("hvk,hk->hv", decayed, key))
        return change[:, :, None] * key[:, None]

    out = gated_delta_tree(*batched(q, k, v, log_decay, beta, state), tree)
    assert_close(as_numpy(out[0]), scan(tree, state, log_decay, q, update), 1e-3)


@given(*CASES)
def test_state_space_matches_a_scan(seed, rows, chain, strength):
    tree, b, c, x, log_decay, state = case(seed, rows, chain, strength)
    expected = scan(
        tree, state, log_decay, c, lambda row, _: x[row][:, :, None] * per_head(b[row])[:, None]
    )
    out = state_space_tree(*batched(x, b, c, log_decay, state), tree)
    assert_close(as_numpy(out[0]), expected, 1e-3)
