import copy

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from hypothesis import given, settings

from app.engine.backend import Steps
from app.engine.cpu.kernels import load_cpu_kernels
from app.engine.tree.shape import Tree
from tests.engine.recurrent_cases import HEADS, Case, cases, random_steps, scan

quick = settings(max_examples=25)


def pick(steps, rows):
    return Steps(*(each[:, mx.array(rows)] for each in steps[:5]), steps.delta)


@quick
@given(cases)
def test_rounds_of_trees_match_a_scan(kernels, case):
    state, exact = None, np.zeros((HEADS, case.value_size, case.key_size))
    for seed in range(3):
        steps, tree = random_steps(case._replace(seed=case.seed + seed))
        outputs, states = scan(steps, tree, exact)
        np.testing.assert_allclose(kernels.recur(steps, state, tree)[0], outputs, atol=2e-4)
        state, exact = kernels.advance(steps, state, tree.path_to(len(tree) - 1)), states[-1]


@quick
@given(cases)
def test_a_row_has_the_same_bits_in_a_tree_in_a_prompt_and_alone(kernels, case):
    steps, tree = random_steps(case)
    path = tree.path_to(len(tree) - 1)
    start = state = kernels.advance(steps, None, [0])
    alone = []
    for row in path:
        alone.append(kernels.recur(pick(steps, [row]), state, Tree.chain(1)))
        state = kernels.advance(pick(steps, [row]), state, [0])
    alone = mx.concatenate(alone, axis=1)
    np.testing.assert_array_equal(kernels.recur(steps, start, tree)[:, mx.array(path)], alone)
    in_prompt = kernels.recur(pick(steps, path), start, Tree.chain(len(path)))
    np.testing.assert_array_equal(in_prompt, alone)
    np.testing.assert_array_equal(kernels.advance(steps, start, path), state)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda kernels, steps: kernels.recur(steps, None, Tree.chain(4)),
        lambda kernels, steps: kernels.recur(steps._replace(gain=steps.v), None, Tree.chain(3)),
        lambda kernels, steps: kernels.advance(steps, None, [0, 3]),
        lambda kernels, steps: kernels.advance(steps, mx.zeros((1, HEADS, 3, 8)), [0]),
    ],
)
def test_misuse_raises(mistake):
    steps, _ = random_steps(Case(0, 3, True, True, 1, False, 8, 3))
    with pytest.raises(ValueError):
        mistake(load_cpu_kernels(), steps)


@pytest.mark.parametrize(
    "options",
    [{"groups": 6}, {"groups": 6, "bias": False}, {"groups": 3}, {"groups": 6, "padding": 1}],
)
def test_convolutions_match_stock(options):
    model = nn.Sequential(nn.Conv1d(6, 6, 4, **options))
    if "bias" not in options:
        model.layers[0].bias = mx.arange(6.0)
    stock = copy.deepcopy(model)
    load_cpu_kernels().prepare(model)
    x = mx.array(np.random.default_rng(0).standard_normal((3, 7, 6), np.float32))
    np.testing.assert_allclose(model(x), stock(x), atol=1e-5)
