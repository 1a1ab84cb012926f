import mlx.core as mx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.metal.attention import TreeAttention
from app.engine.tree.shape import Tree
from tests.engine.metal.references import assert_close, attention, attention_inputs, bushy, trees

pytestmark = pytest.mark.usefixtures("gpu")


def check(*description, **options):
    inputs = attention_inputs(*description, **options)
    assert_close(TreeAttention(attention)(*inputs), attention(*inputs))


@settings(max_examples=20)
@given(
    tree=trees(),
    history=st.integers(0, 200),
    group=st.integers(1, 3),
    window=st.none() | st.integers(1, 150),
    sinks=st.booleans(),
)
def test_each_row_attends_to_the_history_and_its_path(tree, history, group, window, sinks):
    check(tree, history, group, 1, 64, mx.float32, window=window, sinks=sinks)


@pytest.mark.parametrize(
    ("size", "dtype"),
    [(64, mx.bfloat16), (128, mx.float16), (256, mx.bfloat16), (256, mx.float32)],
    ids=str,
)
def test_head_sizes_and_types_with_grouped_queries(size, dtype):
    check(bushy(5), 140, 4, 2, size, dtype)


def test_more_queries_than_one_threadgroup_holds():
    check(bushy(32), 20, 7, 1, 64, mx.float32)


def test_a_long_history_is_split_and_merged():
    check(bushy(4), 3000, 2, 1, 64, mx.float32, sinks=True)


def test_a_span_that_has_left_the_window_of_deep_rows_adds_nothing():
    check(Tree.chain(32), 200, 1, 1, 64, mx.float32, window=3)


@pytest.mark.parametrize(("rows", "size"), [(1, 64), (33, 64), (4, 96)])
def test_other_shapes_are_left_to_stock_operations(rows, size):
    q, k, v, *_ = attention_inputs(Tree.chain(rows), 8, 2, 1, size, mx.float32)
    assert TreeAttention.variant(q, k, v, None, None) is None
