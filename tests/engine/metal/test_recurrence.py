import io

import mlx.core as mx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.metal.kernels import MetalKernels
from app.engine.metal.recurrence import RecurrentCommit, RecurrentTree, variant_of
from app.engine.model.language_model import Feed
from app.engine.model.loading import load_model
from app.engine.model.recurrent import RecurrentCache
from app.engine.tree.shape import Tree
from tests.engine.metal.references import assert_close, bushy, recurrence, recurrent_inputs, trees
from tests.engine.metal.stopwatches import kernels_win
from tests.engine.model.support import quiet
from tests.engine.tiny_models import write_tiny_model

pytestmark = pytest.mark.usefixtures("gpu")


def check(tree, *description):
    steps, state = recurrent_inputs(len(tree), *description)
    outputs, after = recurrence(steps, state, tree)
    assert_close(RecurrentTree(steps.delta)(*steps[:5], state, tree), outputs)
    path = tree.path_to(len(tree) - 1)
    assert_close(RecurrentCommit(steps.delta)(*steps[1:5], state, path), after)


@settings(max_examples=20)
@given(tree=trees(), delta=st.booleans())
def test_each_row_continues_from_its_parent(tree, delta):
    check(tree, 2, 32, 4, 8, mx.float32, delta)


@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float16], ids=str)
def test_real_head_sizes_in_16_bits(dtype):
    check(bushy(8), 1, 128, 2, 128, dtype)


def test_the_deepest_chain():
    check(Tree.chain(32), 2, 32, 4, 8, mx.float32)


@pytest.mark.parametrize(("rows", "key_size"), [(33, 32), (8, 16), (1, 32)])
def test_other_shapes_are_left_to_stock_operations(rows, key_size):
    assert variant_of(recurrent_inputs(rows, 2, key_size, 4, 8, mx.float32)[0]) is None


@pytest.mark.parametrize("family", ["qwen3_5", "nemotron_h"])
def test_a_commit_is_one_launch_and_one_view_a_layer(family, launches, tmp_path):
    model = load_model(write_tiny_model(family, tmp_path), "none", MetalKernels(kernels_win), quiet)
    state, tree = model.new_state(), bushy(8)
    model.prefill(state, [1, 2, 3])
    (output,) = model.verify([Feed(state, mx.arange(8), tree)])
    mx.eval(output.logits)
    launches.clear()
    output.commit(tree.path_to(7))
    layers = [cache for cache in state.caches if isinstance(cache, RecurrentCache)]
    assert launches == ["recurrent_commit"] * len(layers) != []
    graph = io.StringIO()
    mx.export_to_dot(graph, *(cache.slots[0] for cache in layers))
    text = graph.getvalue()
    assert text.count("shape=rectangle") == text.count("Slice") == len(layers)
