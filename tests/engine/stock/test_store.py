import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.stock import store as store_module
from app.engine.stock.store import StockStore
from app.engine.tree.shape import Tree
from tests.engine.model.support import as_numpy, assert_close, random_tree

DIM, SCALE = 8, 0.4


def draw(random, heads, rows):
    return random.standard_normal((1, heads, rows, DIM), np.float32)


def attend_one(query, keys, values, sink):
    scores = np.exp(keys @ query * SCALE)
    return scores @ values / (scores.sum() + np.exp(sink))


@given(
    seed=st.integers(0, 1000),
    window=st.none() | st.integers(1, 9),
    group=st.sampled_from([1, 6, 40]),
    on_gpu=st.booleans(),
    with_sinks=st.booleans(),
)
def test_each_row_sees_the_window_of_its_own_path(
    seed, window, group, on_gpu, with_sinks, monkeypatch
):
    monkeypatch.setattr(store_module, "GROWTH", 4)
    random = np.random.default_rng(seed)
    store, history = StockStore(window, on_gpu), np.zeros((2, 0, DIM), np.float32)
    sinks = random.standard_normal(group, np.float32) if with_sinks else np.full(group, -np.inf)
    for _ in range(5):
        rows = int(random.integers(1, 11))
        tree = random_tree(random, rows) if random.random() < 0.7 else Tree.chain(rows)
        q, k, v = (draw(random, heads, rows) for heads in (group, 1, 1))
        given_sinks = mx.array(sinks) if with_sinks else None
        out = as_numpy(store.attend(*map(mx.array, (q, k, v)), tree, SCALE, given_sinks))
        for row in random.permutation(rows):
            path = tree.path_to(row)
            seen = np.concatenate([history, [k[0, 0, path], v[0, 0, path]]], axis=1)
            keys, values = seen[:, -window:] if window else seen
            for head in {0, group - 1}:
                expected = attend_one(q[0, head, row], keys, values, sinks[head])
                assert_close(out[0, head, row], expected)
        store.commit([int(row) for row in path])
        history = seen
        assert store.length == history.shape[1]


def feed(store, rows, seed=0):
    q, k, v = (mx.array(x) for x in np.split(draw(np.random.default_rng(seed), 3, rows), 3, 1))
    out = store.attend(q, k, v, Tree.chain(rows), SCALE)
    store.commit(range(rows))
    return as_numpy(out)


def test_a_window_stays_small_and_will_not_go_back_to_what_it_dropped():
    store = StockStore(6)
    sizes = set()
    for _ in range(20):
        feed(store, 100)
        sizes.add(store.nbytes)
    assert max(sizes) <= 2 * (6 + store_module.GROWTH) * DIM * 4
    with pytest.raises(ValueError, match="cannot go back"):
        store.trim(1000)
    assert store.length == 2000


@pytest.mark.parametrize("window", [None, 6])
def test_a_copy_is_independent(window):
    store, untouched = StockStore(window), StockStore(window)
    feed(store, 10)
    feed(untouched, 10)
    twin = store.copy()
    store.trim(8)
    feed(store, 5, seed=1)
    assert_close(feed(twin, 3, seed=2), feed(untouched, 3, seed=2))


@pytest.mark.parametrize(
    ("tree", "group", "calls"),
    [
        (Tree.chain(1), 6, [(1, None)]),
        (Tree.chain(8), 6, [(8, "causal")]),
        (Tree((-1, *[0] * 7)), 4, [(8, "array")]),
        (Tree((-1, *[0] * 7)), 6, [(5, "array"), (3, "array")]),
        (Tree((-1, *[0] * 3)), 16, [(2, "array"), (2, "array")]),
        (Tree((-1, *[0] * 15)), 6, [(16, "array")]),
    ],
)
def test_a_gpu_is_routed_around_the_unfused_path(tree, group, calls, monkeypatch):
    stock, made = mx.fast.scaled_dot_product_attention, []

    def record(queries, *arguments, mask, **keywords):
        made.append((queries.shape[2], "array" if isinstance(mask, mx.array) else mask))
        return stock(queries, *arguments, mask=mask, **keywords)

    monkeypatch.setattr(mx.fast, "scaled_dot_product_attention", record)
    arrays = (mx.ones((1, heads, len(tree), DIM)) for heads in (2 * group, 2, 2))
    StockStore(None, on_gpu=True).attend(*arrays, tree, SCALE)
    assert made == calls
