import mlx.core as mx
import pytest
from hypothesis import given, settings

from app.engine.metal.gated_delta import GatedDeltaTree
from app.engine.tree.shape import Tree
from tests.engine.metal.references import assert_close, bushy, delta_inputs, gated_delta, trees

pytestmark = pytest.mark.usefixtures("gpu")


def check(*description):
    inputs = delta_inputs(*description)
    assert_close(GatedDeltaTree(gated_delta)(*inputs), gated_delta(*inputs))


@settings(max_examples=20)
@given(tree=trees())
def test_each_row_continues_from_its_parent(tree):
    check(tree, 2, 32, 4, 8, mx.float32)


@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float16], ids=str)
def test_real_head_sizes_in_16_bits(dtype):
    check(bushy(8), 1, 128, 2, 128, dtype)


def test_the_deepest_chain():
    check(Tree.chain(32), 2, 32, 4, 8, mx.float32)


@pytest.mark.parametrize(("rows", "key_size"), [(33, 32), (8, 16), (1, 32)])
def test_other_shapes_are_left_to_stock_operations(rows, key_size):
    q, k, v, *_ = delta_inputs(Tree.chain(rows), 2, key_size, 4, 8, mx.float32)
    assert GatedDeltaTree.variant(q, k, v) is None
