"""Recorded passes against the model's own modules, which a tap keeps running."""

import mlx.core as mx
import numpy as np
import pytest

from app.engine.cpu.kernels import load_cpu_kernels
from app.engine.cpu.modules import PackedEmbedding
from app.engine.model import runners
from app.engine.model.language_model import Feed
from app.engine.model.loading import load_model
from app.engine.tree.shape import Tree
from tests.engine.model.support import quiet, random_tokens, random_tree, step
from tests.engine.tiny_models import write_tiny_model


@pytest.fixture
def graphs_built(monkeypatch):
    calls, embed = [], PackedEmbedding.__call__
    monkeypatch.setattr(PackedEmbedding, "__call__", lambda *all: calls.append(1) or embed(*all))
    return calls


def load(family, folder):
    return load_model(write_tiny_model(family, folder), "4", load_cpu_kernels(), quiet)


def rounds(model):
    """The logits of passes over one, two and three sequences, each committed along some path."""
    random, states, logits = np.random.default_rng(0), [model.new_state() for _ in range(3)], []
    for state, length in zip(states, (70, 3, 1), strict=True):
        logits.append(model.prefill(state, random_tokens(random, length)).logits)
    for sizes in [(5,), (2, 3), (1, 3, 1), (9, 1), (1,), (4, 4, 2)]:
        feeds = [
            Feed(state, mx.array(random_tokens(random, rows)), random_tree(random, rows))
            for state, rows in zip(states, sizes, strict=False)
        ]
        for feed, output in zip(feeds, model.verify(feeds), strict=True):
            logits.append(output.logits)
            output.commit(feed.tree.path_to(len(feed.tree) - 1))
    return np.array(mx.concatenate(logits[::-1]))


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3", "smollm3"])
def test_a_recorded_pass_gives_the_modules_bits_without_calling_them(
    family, tmp_path, graphs_built
):
    model = load(family, tmp_path)
    first = rounds(model)
    graphs_built.clear()
    np.testing.assert_array_equal(rounds(model), first)
    assert not graphs_built
    model.tap([0])
    np.testing.assert_array_equal(rounds(model), first)
    assert len(graphs_built) == 9


@pytest.mark.parametrize("family", ["ministral3", "qwen3_moe", "lfm2"])
def test_a_model_with_stock_operations_builds_one_graph_a_pass(family, tmp_path, graphs_built):
    model = load(family, tmp_path)
    graphs_built.clear()
    rounds(model)
    assert len(graphs_built) == 9


def test_only_the_latest_sizes_stay_recorded(tmp_path, graphs_built, monkeypatch):
    monkeypatch.setattr(runners, "REPLAYS_KEPT", 2)
    model = load("llama", tmp_path)
    graphs_built.clear()
    for rows in (11, 12, 11, 13, 11, 12):
        model.verify([Feed(model.new_state(), mx.zeros(rows, mx.int32), Tree.chain(rows))])
    assert len(graphs_built) == 4


def test_a_token_may_still_be_lazy(tmp_path):
    model = load("llama", tmp_path)
    state, plain = model.new_state(), model.new_state()
    first = model.prefill(state, [7]).logits
    (output,) = model.verify([Feed(state, first.argmax(axis=1), Tree.chain(1))])
    expected = step(model, plain, int(step(model, plain, 7).argmax()))
    np.testing.assert_array_equal(output.logits[0], expected)
