import mlx.core as mx
import numpy as np
from hypothesis import given

from app.engine.stock.recurrence import advance, recur
from tests.engine.model.support import as_numpy, assert_close
from tests.engine.recurrent_cases import cases, random_steps, scan


@given(cases)
def test_a_tree_and_its_commit_match_a_scan(case):
    steps, tree = random_steps(case)
    start = np.random.default_rng(0).standard_normal((1, *steps.v.shape[2:], steps.k.shape[3]))
    outputs, states = scan(steps, tree, start[0])
    state = mx.array(start.astype(np.float32))
    assert_close(as_numpy(recur(steps, state, tree)[0]), outputs, 1e-3)
    after = advance(steps, state, tree.path_to(len(tree) - 1))
    assert_close(as_numpy(after[0]), states[-1], 1e-3)
