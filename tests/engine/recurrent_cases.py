"""Random rows of a recurrent layer, and what they must give by the definition."""

from typing import NamedTuple

import mlx.core as mx
import numpy as np
from hypothesis import strategies as st

from app.engine.backend import Steps
from app.engine.tree.shape import Tree
from tests.engine.model.support import random_tree

HEADS, KEY_HEADS = 4, 2


class Case(NamedTuple):
    seed: int
    rows: int
    chain: bool
    delta: bool
    strength: float  # of the decay
    keys_alike: bool
    key_size: int
    value_size: int


cases = st.builds(
    Case,
    st.integers(0, 1000),
    st.integers(1, 32),
    st.booleans(),
    st.booleans(),
    st.sampled_from([0.01, 1, 30, 200]),
    st.booleans(),
    st.sampled_from([1, 8, 33]),
    st.sampled_from([3, 32, 41]),
)


def random_steps(case):
    random = np.random.default_rng(case.seed)
    q, k = random.standard_normal((2, case.rows, KEY_HEADS, case.key_size))
    k = k[:1] + 0.01 * k if case.keys_alike else k
    k /= np.linalg.norm(k, axis=-1, keepdims=True)
    v = random.standard_normal((case.rows, HEADS, case.value_size))
    log_decay = -case.strength * random.random((case.rows, HEADS))
    gain = random.uniform(0.7, 1, (case.rows, HEADS))
    arrays = (mx.array(each[None].astype(np.float32)) for each in (q, k, v, log_decay, gain))
    tree = Tree.chain(case.rows) if case.chain else random_tree(random, case.rows)
    return Steps(*arrays, case.delta), tree


def scan(steps, tree, state):
    """The outputs, and one (heads, values, keys) state for each row, in float64."""
    q, k, v, log_decay, gain = (np.array(each[0].astype(mx.float32), float) for each in steps[:5])
    q, k = (np.repeat(each, v.shape[1] // each.shape[1], axis=1) for each in (q, k))
    states, outputs = [], []
    for row, parent in enumerate(tree.parents):
        decayed = np.exp(log_decay[row])[:, None, None] * (states[parent] if row else state)
        recalled = np.einsum("hvk,hk->hv", decayed, k[row]) if steps.delta else 0
        update = gain[row][:, None] * (v[row] - recalled)
        states.append(decayed + update[:, :, None] * k[row][:, None])
        outputs.append(np.einsum("hvk,hk->hv", states[row], q[row]))
    return np.stack(outputs), states
