"""Whole models on the kernels."""

import functools

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.cpu.kernels import load_cpu_kernels
from app.engine.model.language_model import Feed
from app.engine.model.loading import load_model
from app.engine.model.weights import open_weights
from app.engine.tree.shape import Tree
from tests.engine.model.support import Reference, quiet, random_tokens, random_tree, step
from tests.engine.tiny_models import FAMILIES, write_tiny_model

REPLIES = {
    "Why is the sky blue?": (
        "Sunlight holds every colour, and the air scatters short waves far more than long ones. "
        "Blue light therefore reaches your eyes from all over the sky, while at sunset, after a "
        "longer path through the atmosphere, mostly red and orange are left."
    ),
    "Write a Python function that counts the words in a file.": (
        "```python\ndef count_words(path):\n    counts = {}\n    with open(path) as file:\n"
        "        for word in file.read().lower().split():\n"
        "            counts[word] = counts.get(word, 0) + 1\n    return counts\n```"
    ),
    "A train covers 150 km in 2.5 hours. How fast is it?": (
        "Speed is distance divided by time, so 150 / 2.5 = 60. The train averages 60 km an hour."
    ),
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    @functools.cache
    def load(family, bits):
        checkpoint = write_tiny_model(family, tmp_path_factory.mktemp(family))
        return load_model(checkpoint, bits, load_cpu_kernels(), quiet), checkpoint

    return load


@pytest.mark.parametrize("family", FAMILIES)
def test_trees_match_stock_decoding(tiny, family):
    model, checkpoint = tiny(family, "none")
    random, state, reference = (
        np.random.default_rng(0),
        model.new_state(),
        Reference(checkpoint.path),
    )
    prompt, tokens, tree = (
        random_tokens(random, 9),
        random_tokens(random, 7),
        random_tree(random, 7),
    )
    model.prefill(state, prompt)
    reference.feed(prompt)
    (output,) = model.verify([Feed(state, mx.array(tokens), tree)])
    expected, _ = reference.rows(tokens, tree)
    # Our keys and values have 16 bits; the reference's have 32.
    np.testing.assert_allclose(output.logits, expected, atol=0.03 * expected.std())


@pytest.mark.parametrize(
    ("family", "bits"),
    [
        *[("llama", "4"), ("qwen3_moe", "8"), ("gemma4_text", "4"), ("gpt_oss", "4")],
        *[("phi3", "none"), ("qwen3_5", "none"), ("qwen3_5_moe", "8"), ("qwen3_next", "4")],
        *[("nemotron_h", "none"), ("lfm2", "none"), ("lfm2_moe", "8")],
    ],
)
@settings(max_examples=5)
@given(st.integers(0, 2**32), st.integers(1, 70), st.integers(1, 32))
def test_logits_have_the_same_bits_however_a_row_is_run(tiny, family, bits, seed, length, rows):
    model, _ = tiny(family, bits)
    random = np.random.default_rng(seed)
    prompt, tokens = random_tokens(random, length), random_tokens(random, rows)
    tree = random_tree(random, rows)
    path = tree.path_to(rows - 1)
    line = prompt + [tokens[row] for row in path]
    state, plain = model.new_state(), model.new_state()
    expected = np.stack([step(model, plain, token) for token in line])

    np.testing.assert_array_equal(model.prefill(model.new_state(), line).logits, expected)
    cut = int(random.integers(length))
    for chunk in filter(None, (prompt[:cut], prompt[cut:])):
        model.prefill(state, chunk)
    feed, other = Feed(state, mx.array(tokens), tree), Feed(plain, mx.array([1, 2]), Tree.chain(2))
    for feeds in ([feed], [other, feed]):
        output = model.verify(feeds)[-1]
        np.testing.assert_array_equal(np.array(output.logits)[path], expected[length:])
    output.commit(path)
    np.testing.assert_array_equal(step(model, state, 5), step(model, plain, 5))


@pytest.mark.parametrize(
    "bits", ["4", *(pytest.param(bits, marks=pytest.mark.full) for bits in ("draft", "8"))]
)
def test_divergence_from_float32_arithmetic_on_the_same_weights(small_model, bits, monkeypatch):
    model = load_model(small_model, bits, load_cpu_kernels(), quiet)
    exact = open_weights(small_model, bits, quiet).module
    exact.set_dtype(mx.float32)
    monkeypatch.setattr(nn.QuantizedLinear, "__call__", float32_product)
    monkeypatch.setattr(nn.QuantizedEmbedding, "as_linear", float32_product)
    turns = [
        {"role": role, "content": text}
        for pair in REPLIES.items()
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    tokens = model.tokenizer.apply_chat_template(turns)

    ours = log_probabilities(model.prefill(model.new_state(), tokens).logits)
    true = log_probabilities(exact(mx.array([tokens]))[0])
    divergence = (np.exp(true) * (true - ours)).sum(axis=1).mean()
    print(f"mean KL divergence over {len(tokens)} tokens: {divergence:.4f}")
    assert divergence <= 0.01


def float32_product(layer, x):
    """Through NumPy, since MLX's own CPU products would take minutes."""
    weights = mx.dequantize(layer.weight, layer.scales, layer.biases, layer.group_size, layer.bits)
    return mx.array(np.asarray(x) @ np.asarray(weights).T)


def log_probabilities(logits):
    shifted = np.array(logits, np.float64)
    shifted -= shifted.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
