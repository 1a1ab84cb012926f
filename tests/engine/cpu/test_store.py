from typing import NamedTuple

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.cpu.kernels import load_cpu_kernels
from app.engine.tree.shape import Tree

SCALE = 0.3


class Layer(NamedTuple):
    heads: int = 2
    sharing: int = 2
    key_size: int = 8
    value_size: int = 8
    window: int | None = None
    has_sinks: bool = False

    @property
    def sinks(self):
        return np.linspace(-1, 3, self.heads * self.sharing, dtype="f") if self.has_sinks else None

    def rows(self, count, seed=0):
        """Queries, keys and values."""
        random = np.random.default_rng([seed, count])
        heads = (self.heads * self.sharing, self.heads, self.heads)
        sizes = (self.key_size, self.key_size, self.value_size)
        return [
            random.standard_normal((1, each, count, size), np.float32)
            for each, size in zip(heads, sizes, strict=True)
        ]

    def attend(self, store, rows, tree=None):
        sinks = mx.array(self.sinks) if self.has_sinks else None
        tree = tree or Tree.chain(rows[0].shape[2])
        return store.attend(*map(mx.array, rows), tree, SCALE, sinks)

    def filled(self, kernels, rows, step=1000):
        store = kernels.new_store(self.window)
        for start in range(0, rows[0].shape[2], step):
            chunk = pick(rows, slice(start, start + step))
            self.attend(store, chunk)
            store.commit(range(chunk[0].shape[2]))
        return store

    def expected(self, line):
        """The last row of a line of rows, in float64 over keys and values rounded to 16 bits."""
        seen = slice(-self.window if self.window else 0, None)
        keys, values = (
            np.repeat(each[0, :, seen].astype(np.float16).astype(float), self.sharing, axis=0)
            for each in line[1:]
        )
        weights = np.exp(SCALE * np.einsum("hd,hpd->hp", line[0][0, :, -1], keys))
        total = weights.sum(axis=1) + (np.exp(self.sinks) if self.has_sinks else 0)
        return np.einsum("hp,hpd->hd", weights, values) / total[:, None]


def pick(rows, which):
    return [each[:, :, which] for each in rows]


def join(*parts):
    return [np.concatenate(each, axis=2) for each in zip(*parts, strict=True)]


sizes = st.sampled_from([1, 7, 16, 64, 80, 130])
windows = st.none() | st.sampled_from([1, 2, 5, 64, 100])
layers = st.builds(
    Layer, st.integers(1, 3), st.integers(1, 5), sizes, sizes, windows, st.booleans()
)
trees = st.lists(st.integers(0, 3), max_size=20).map(
    lambda jumps: Tree((-1, *(max(0, row - jump) for row, jump in enumerate(jumps))))
)
lengths = st.sampled_from([0, 1, 30, 60, 63, 64, 127, 450])


@settings(max_examples=25)
@given(layers, lengths, st.lists(trees, min_size=1, max_size=3))
def test_rounds_of_trees_match_the_formula(kernels, layer, length, rounds):
    history = layer.rows(length)
    store = layer.filled(kernels, history)
    for seed, tree in enumerate(rounds, 1):
        rows = layer.rows(len(tree), seed)
        result = np.array(layer.attend(store, rows, tree))
        for row in range(len(tree)):
            line = join(history, pick(rows, tree.path_to(row)))
            np.testing.assert_allclose(result[0, :, row], layer.expected(line), atol=2e-5)
        store.commit(tree.path_to(row))
        history = line
        assert store.length == history[0].shape[2]


@settings(max_examples=25)
@given(layers, lengths, trees, st.sampled_from([7, 64, 1000]))
def test_a_row_has_the_same_bits_in_a_tree_in_a_prompt_and_alone(
    kernels, layer, length, tree, step
):
    history, rows = layer.rows(length), layer.rows(len(tree), 1)
    path = tree.path_to(len(tree) - 1)
    store = layer.filled(kernels, history, step)
    in_tree = np.array(layer.attend(store, rows, tree))[:, :, path]
    in_prompt = layer.attend(kernels.new_store(layer.window), join(history, pick(rows, path)))
    alone = []
    for row in path:
        alone.append(layer.attend(store, pick(rows, [row])))
        store.commit([0])
    np.testing.assert_array_equal(in_tree, in_prompt[:, :, length:])
    np.testing.assert_array_equal(in_tree, mx.concatenate(alone, axis=2))


@settings(max_examples=15)
@given(layers, lengths, st.integers(0, 40), st.integers(1, 17), st.booleans())
def test_a_drafters_block_matches_the_formula_and_is_not_kept(
    kernels, layer, length, kept, rows, causal
):
    line, before = layer.rows(length + kept + rows), length + kept
    queries, keys, values = map(mx.array, line)
    store = kernels.new_store(layer.window)
    if length:
        store.append(keys[:, :, :length], values[:, :, :length])
    new = queries[:, :, before:], keys[:, :, length:], values[:, :, length:]
    sinks = mx.array(layer.sinks) if layer.has_sinks else None
    result = store.attend_block(*new, causal, SCALE, sinks)
    for row, position in enumerate(range(before, before + rows)):
        first = max(0, position + 1 - layer.window) if layer.window else 0
        seen = pick(line[1:], slice(first, position + 1 if causal else None))
        expected = layer._replace(window=None).expected([*pick(line[:1], [position]), *seen])
        np.testing.assert_allclose(result[0, :, row], expected, atol=2e-5)
    assert_continues(layer, store, pick(line, slice(before)))


def assert_continues(layer, store, history):
    row = layer.rows(1, 99)
    result = layer.attend(store, row)[0, :, 0]
    np.testing.assert_allclose(result, layer.expected(join(history, row)), atol=2e-5)


def test_passes_may_be_evaluated_in_any_order():
    layer, history = Layer(), Layer().rows(70)
    store = layer.filled(load_cpu_kernels(), history)
    abandoned = layer.attend(store, layer.rows(1, 1))
    layer.attend(store, layer.rows(1, 2))
    store.commit([0])
    assert_continues(layer, store, join(history, layer.rows(1, 2)))
    expected = layer.expected(join(history, layer.rows(1, 1)))
    np.testing.assert_allclose(abandoned[0, :, 0], expected, atol=2e-5)


@pytest.mark.parametrize("length", [0, 5, 63, 64, 65])
def test_trim_straight_after_a_branching_commit(length):
    layer, history, rows = Layer(), Layer().rows(62), Layer().rows(6, 1)
    store = layer.filled(load_cpu_kernels(), history)
    layer.attend(store, rows, Tree((-1, 0, 0, 1, 2, 4)))
    store.commit([0, 2, 4, 5])
    store.trim(length)
    assert_continues(layer, store, pick(join(history, pick(rows, [0, 2, 4, 5])), slice(length)))


@pytest.mark.parametrize("window", [None, 10])
def test_a_copy_is_independent(window):
    layer, history, rows = Layer(window=window), Layer().rows(400), Layer().rows(3, 1)
    store = layer.filled(load_cpu_kernels(), history, 50)
    layer.attend(store, rows, Tree((-1, 0, 0)))
    store.commit([0, 2])
    twin = store.copy()
    store.trim(399)
    mx.eval(layer.attend(store, layer.rows(9, 2)))
    assert_continues(layer, twin, join(history, pick(rows, [0, 2])))


def test_a_window_forgets_and_refuses_to_go_back_that_far():
    kernels, layer, history = load_cpu_kernels(), Layer(window=10), Layer().rows(2000)
    store = layer.filled(kernels, history, 50)
    assert store.nbytes < Layer().filled(kernels, history).nbytes / 4
    with pytest.raises(ValueError, match="dropped"):
        store.trim(500)
    store.trim(1900)
    assert_continues(layer, store, pick(history, slice(1900)))


def test_wide_heads_survive_growing_trimming_and_copying():
    """A few of their pages fill a slab of memory, so this crosses several."""
    layer = Layer(heads=24, sharing=1, key_size=128, value_size=128)
    history, more = layer.rows(500), layer.rows(200, 1)
    store = layer.filled(load_cpu_kernels(), history, 128)
    store.trim(250)
    layer.attend(store, more)
    store.commit(range(200))
    for each in (store.copy(), store):
        assert_continues(layer, each, join(pick(history, slice(250)), more))


def test_values_beyond_16_bits_stay_finite(kernels):
    rows = [1e6 * each for each in Layer().rows(5)]
    assert mx.isfinite(Layer().attend(kernels.new_store(None), rows)).all()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda store: store.commit([0]),
        lambda store: store.trim(4),
        lambda store: Layer(heads=1).attend(store, Layer(heads=1).rows(1)),
        lambda store: Layer().attend(store, Layer().rows(2), Tree.chain(3)),
    ],
)
def test_misuse_raises_and_leaves_the_history(mistake):
    store = Layer().filled(load_cpu_kernels(), Layer().rows(3))
    with pytest.raises(ValueError):
        mistake(store)
    assert_continues(Layer(), store, Layer().rows(3))
