import copy
from types import SimpleNamespace

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlx.utils import tree_flatten
from mlx_lm.models import gemma3_text, llama
from mlx_lm.models.rope_utils import initialize_rope
from mlx_lm.models.switch_layers import SwitchGLU

from app.engine.cpu.kernels import load_cpu_kernels

quick = settings(max_examples=25)
dtypes = st.sampled_from([mx.float32, mx.float16, mx.bfloat16])
formats = st.tuples(st.sampled_from([0, 4, 6, 8]), st.sampled_from([32, 64, 128]), dtypes)


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


def normal(*shape):
    return mx.array(np.random.default_rng(shape).standard_normal(shape, np.float32))


def pair(kernels, layer, bits=0, group=64, dtype=mx.float32):
    """The layer on our kernels, and in stock float32 arithmetic on the same weights."""
    model = nn.Sequential(layer)
    model.set_dtype(dtype)
    if bits:
        nn.quantize(model, group, bits)
    stock = copy.deepcopy(model)
    stock.set_dtype(mx.float32)
    kernels.prepare(model)
    return model.layers[0], stock.layers[0]


def assert_near(ours, stock, share):
    assert (ours.shape, ours.dtype) == (stock.shape, mx.float32)
    np.testing.assert_allclose(ours, stock, rtol=0, atol=share * float(mx.abs(stock).max()))


def mlp(width, hidden, bias):
    return llama.MLP(llama.ModelArgs("llama", width, 1, hidden, 1, 1e-5, 1, mlp_bias=bias))


@quick
@given(formats, st.integers(1, 3), st.integers(8, 75), st.integers(1, 20), st.booleans())
def test_linear_matches_stock(kernels, format, groups, outputs, rows, bias):
    bits, group, _ = format
    inputs = groups * group if bits else groups * 37
    ours, stock = pair(kernels, nn.Linear(inputs, outputs, bias), *format)
    x = normal(1, rows, inputs)
    assert_near(ours(x), stock(x), 0.02 if bits else 1e-5)


@quick
@given(formats)
def test_activations_that_need_no_rounding_give_exact_products(kernels, format):
    ours, stock = pair(kernels, nn.Linear(256, 40), *format)
    x = np.random.default_rng(0).choice([-127, 127, 3, -64], (5, 256)).astype(np.float32)
    x[:, ::32] = 127
    assert_near(ours(mx.array(x)), stock(mx.array(x)), 2e-5)


@pytest.mark.parametrize("bits", [4, 6, 8])
@pytest.mark.parametrize("group", [32, 64, 128])
def test_the_largest_products_do_not_overflow(kernels, bits, group):
    layer = nn.QuantizedLinear(128, 32, False, group, bits)
    layer.weight = mx.full(layer.weight.shape, 0xFFFFFFFF, mx.uint32)
    layer.weight[::2] = 0
    ours, stock = pair(kernels, layer)
    x = mx.array([[1.0] * 128, [-1.0] * 128, [1.0, 1.0, -1.0, -1.0] * 32])
    assert_near(ours(x), stock(x), 2e-5)


@quick
@given(formats, st.integers(1, 300), st.data())
def test_a_row_has_the_same_bits_in_any_company(kernels, format, rows, data):
    layer = nn.Sequential(nn.RMSNorm(128), mlp(128, 128, bias=True))
    ours, _ = pair(kernels, layer, *format)
    x = normal(rows, 128)
    chosen = mx.array(data.draw(st.lists(st.integers(0, rows - 1), min_size=1, max_size=12)))
    np.testing.assert_array_equal(ours(x)[chosen], ours(x[chosen]))


@pytest.mark.parametrize("bits", [0, 4, 8])
def test_fused_steps_equal_separate_ones(kernels, bits):
    ours, stock = pair(kernels, nn.Sequential(nn.RMSNorm(64), mlp(64, 192, bias=True)), bits)
    norm, block = ours.layers
    x = normal(2, 5, 64)
    normed = norm(x)
    mx.eval(normed)
    gate, up = block.gate_proj(normed), block.up_proj(normed)
    mx.eval(gate, up)
    separate = SimpleNamespace(
        gate_proj=lambda _: gate, up_proj=lambda _: up, down_proj=block.down_proj
    )
    np.testing.assert_array_equal(ours(x), type(block).__call__(separate, normed))
    assert_near(ours(x), stock(x), 0.03 if bits else 1e-5)


@quick
@given(formats)
def test_embedding_and_tied_head_match_stock(kernels, format):
    ours, stock = pair(kernels, nn.Embedding(45, 128), *format)
    tokens = mx.array([[44, 0, 17], [3, 3, 32]])
    assert_near(ours(tokens), stock(tokens), 1e-6)
    assert_near(ours(tokens.T.astype(mx.int64)), stock(tokens.T), 1e-6)
    assert_near(ours.weight, stock(mx.arange(45)), 1e-6)
    assert_near(ours.as_linear(normal(3, 128)), stock.as_linear(normal(3, 128)), 0.02)


@quick
@given(st.integers(1, 4), st.integers(1, 70), st.integers(1, 6))
def test_likeliest_tokens_are_those_of_a_stable_sort(kernels, rows, size, count):
    logits = mx.round(3 * normal(size + 1, rows)).T[:, 1:]  # with ties, and not contiguous
    top = np.array(kernels.likeliest(logits, count))
    best = np.argsort(-np.array(logits), kind="stable")[:, :count]
    np.testing.assert_array_equal(top[..., 0], best)
    chances = np.take_along_axis(np.array(mx.softmax(logits, axis=-1)), best, axis=-1)
    np.testing.assert_allclose(top[..., 1], chances, rtol=1e-4)


@pytest.mark.parametrize("bits", [0, 4, 8])
@pytest.mark.parametrize("rows", [1, 5, 40])  # mlx-lm sorts the larger ones by expert
def test_experts_match_stock_and_ignore_other_rows(kernels, bits, rows):
    layer = SwitchGLU(64, 96, 5, bias=True)
    layer.up_proj.bias = normal(5, 96)
    ours, stock = pair(kernels, layer, bits, 32)
    x = normal(1, rows, 64)
    experts = mx.array(np.random.default_rng(0).integers(0, 5, (1, rows, 2)), mx.uint32)
    assert_near(ours(x, experts), stock(x, experts), 0.03 if bits else 1e-5)
    np.testing.assert_array_equal(ours(x, experts)[:, -1:], ours(x[:, -1:], experts[:, -1:]))


def test_silu_matches_stock(kernels):
    class Layer(nn.Module):
        def __call__(self, x):
            return nn.silu(x)

    ours, stock = pair(kernels, Layer())
    assert type(ours) is not Layer
    x = normal(5, 37) * mx.array([0, 0.1, 1, 10, 1000])[:, None]
    np.testing.assert_allclose(ours(x), stock(x), rtol=1e-5, atol=1e-20)


def test_gelu_matches_stock(kernels):
    ours, stock = pair(kernels, gemma3_text.MLP(9, 1001))
    x = normal(5, 9) * mx.array([0, 0.1, 1, 10, 1000])[:, None]
    for row in range(5):
        assert_near(ours(x)[row], stock(x)[row], 1e-5)


@quick
@given(st.integers(1, 70))
def test_norm_matches_stock(kernels, size):
    layer = nn.RMSNorm(size)
    layer.weight = normal(size)
    ours, stock = pair(kernels, layer)
    assert_near(ours(normal(2, 3, size)), stock(normal(2, 3, size)), 1e-5)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(0, 2, 1),
        lambda x: x.transpose(1, 0, 2),
        lambda x: x.transpose(1, 0, 2).reshape(-1, 8),
        lambda x: x.reshape(3, 8, 8).transpose(1, 0, 2).transpose(1, 0, 2),
        lambda x: x[::-1, 1::2],
        lambda x: mx.broadcast_to(x[0, 0, :1], (4, 8)),
        lambda x: x.astype(mx.bfloat16),
    ],
)
def test_inputs_may_have_any_layout(view):
    ours, stock = pair(load_cpu_kernels(), nn.Linear(8, 5))
    assert_near(ours(view(normal(3, 8, 8))), stock(view(normal(3, 8, 8))), 1e-5)


def test_nan_reaches_the_output_of_its_own_row_only(kernels):
    ours, _ = pair(kernels, nn.Linear(64, 5), 4)
    x = normal(2, 64)
    x[1, 9] = mx.nan
    assert mx.isnan(ours(x)).tolist() == [[False] * 5, [True] * 5]


def test_a_wrong_width_is_refused():
    ours, _ = pair(load_cpu_kernels(), nn.Linear(64, 5), 4)
    with pytest.raises(ValueError, match="width"):
        ours(normal(2, 32))


def test_the_model_keeps_no_second_copy_of_the_weights():
    ours, _ = pair(load_cpu_kernels(), nn.Linear(256, 256), 4)
    assert sum(array.size for _, array in tree_flatten(ours.parameters())) == 1


def test_other_quantizations_stay_stock_and_say_so():
    kernels = load_cpu_kernels()
    ours, stock = pair(kernels, nn.Linear(64, 16), 3, dtype=mx.bfloat16)
    np.testing.assert_array_equal(ours(normal(2, 64)), stock(normal(2, 64)))
    assert "3-bit" in kernels.notices[0]


@pytest.mark.parametrize("traditional", [False, True])
@pytest.mark.parametrize(
    "scaling",
    [
        None,
        {"type": "linear", "factor": 4},
        {"type": "llama3", "factor": 8, "original_max_position_embeddings": 64},
        {"type": "yarn", "factor": 8, "original_max_position_embeddings": 64},
        {"type": "proportional", "partial_rotary_factor": 0.5},
        {
            "type": "longrope",
            "original_max_position_embeddings": 64,
            "short_factor": 1,
            "long_factor": [1, 2, 3, 4, 5, 6],
        },
    ],
)
def test_rope_matches_stock_at_each_rows_position(scaling, traditional):
    module = initialize_rope(12, 500.0, traditional, scaling, 512)
    x, positions = normal(1, 4, 3, 17).transpose(0, 2, 1, 3), [300, 301, 301, 0]
    rows = [module(x[:, :, row : row + 1], offset=at) for row, at in enumerate(positions)]
    ours = load_cpu_kernels().rope(module)(x, mx.array(positions))
    assert_near(ours, mx.concatenate(rows, axis=2), 1e-4)


def test_an_unknown_rope_is_left_to_its_module():
    module = initialize_rope(12, 500.0, False, {"type": "dynamic", "factor": 2}, 512)
    assert load_cpu_kernels().rope(module) is None
