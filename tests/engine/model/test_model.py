import gc
import io
import re
import weakref
from collections import Counter

import mlx.core as mx
import pytest
from mlx.utils import tree_flatten

from app.engine.model.language_model import Feed
from app.engine.model.loading import load_model
from app.engine.stock.kernels import StockKernels
from app.engine.tree.shape import Tree
from tests.engine.model.support import Reference, as_numpy, assert_close, quiet
from tests.engine.tiny_models import EOS, FAMILIES, VOCAB


class OnGpu(StockKernels):
    on_gpu = True


@pytest.mark.parametrize("family", FAMILIES)
def test_what_a_model_says_of_itself(family, tiny):
    model = load_model(tiny(family), "none", OnGpu(), quiet)
    assert (model.family, model.quantization, model.context_limit) == (family, "float32", 2048)
    assert model.vocab_size == VOCAB
    assert EOS in model.tokenizer.eos_token_ids
    assert model.self_check.score < 1e-4
    weights = tree_flatten(model.module.parameters())
    experts = any(weight.shape == (4, 64, 64) for _, weight in weights)
    assert model.row_counts == (tuple(range(1, 33)) if experts else (1, 4, 8, 16, 32))


def hidden_states(reference, tokens):
    """Each layer's output at the last token, recorded from outside."""
    outputs = {}
    layers = reference.module.layers
    numbers = {id(layer): number for number, layer in enumerate(layers)}
    stock = type(layers[0]).__call__

    def record(layer, *arguments, **keywords):
        result = stock(layer, *arguments, **keywords)
        outputs[numbers[id(layer)]] = (result[0] if isinstance(result, tuple) else result)[0, 0]
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(layers[0]), "__call__", record)
        reference.fork().feed(tokens)
    return outputs


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5", "gemma4", "nemotron_h"])
def test_taps_are_the_chosen_layers_outputs(family, tiny, load):
    model, reference = load(family), Reference(tiny(family).path)
    layers = [len(model.module.layers) - 1, 0]

    def expected(tokens):
        outputs = hidden_states(reference, tokens)
        return as_numpy(mx.concatenate([outputs[layer] for layer in layers]))

    model.tap([1])
    model.tap(layers)
    first, second = model.new_state(), model.new_state()
    assert_close(as_numpy(model.prefill(first, [1, 2]).taps[1]), expected([1, 2]))
    tree = Tree((-1, 0, 0))
    outputs = model.verify([Feed(state, mx.array([3, 4, 5]), tree) for state in (first, second)])
    assert_close(as_numpy(outputs[0].taps[2]), expected([1, 2, 3, 5]))
    assert_close(as_numpy(outputs[1].taps[1]), expected([3, 4]))
    model.tap([])
    assert model.prefill(first, [1]).taps is None


@pytest.mark.parametrize(
    ("family", "table", "head"),
    [
        ("qwen3", "model.embed_tokens", "lm_head"),
        ("qwen3_5", "language_model.model.embed_tokens", "language_model.lm_head"),
        ("nemotron_h", "backbone.embeddings", "lm_head"),
        ("lfm2", "model.embed_tokens", "model.embed_tokens"),
    ],
)
def test_embed_and_head_are_the_raw_matrices(family, table, head, tiny, load):
    weights = mx.load(str(tiny(family).path / "model.safetensors"))
    model = load(family)
    rows = model.embed(mx.array([3, 9]))
    assert_close(as_numpy(rows), as_numpy(weights[f"{table}.weight"])[[3, 9]])
    assert_close(as_numpy(model.head(rows)), as_numpy(rows @ weights[f"{head}.weight"].T))


def operations(array):
    dot = io.StringIO()
    mx.export_to_dot(dot, array)
    return Counter(re.findall(r'label ="(\w+)"', dot.getvalue()))


@pytest.mark.parametrize("family", ["llama", "qwen3_moe", "qwen3_5", "nemotron_h", "lfm2"])
def test_a_plain_step_has_no_more_operations_than_mlx_lms(family, tiny, load):
    model, reference = load(family), Reference(tiny(family).path)
    state = model.new_state()
    model.prefill(state, [1, 2, 3])
    reference.feed([1, 2, 3])
    mx.eval([cache.state for cache in reference.cache])
    (output,) = model.verify([Feed(state, mx.array([4]), Tree.chain(1))])
    stock = operations(reference.module(mx.array([4])[None], cache=reference.cache).squeeze(0))
    assert stock.total() > 50
    assert not operations(output.logits) - stock


def test_a_model_that_is_dropped_frees_its_weights(load):
    model = load("qwen3_5")
    model.tap([0])
    model.prefill(model.new_state(), [1, 2])
    module = weakref.ref(model.module)
    del model
    gc.collect()
    assert module() is None
