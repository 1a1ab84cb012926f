import mlx.core as mx
import numpy as np
import pytest

from app.engine.kernels import choose_kernels
from app.engine.model.copies import quantized_copies
from app.engine.model.language_model import Feed
from app.engine.model.loading import TESTED_FAMILIES, load_model
from app.engine.stock import store
from app.engine.tree.shape import Tree
from tests.engine.model.support import (
    BY_KIND,
    Reference,
    as_numpy,
    assert_close,
    quiet,
    random_tokens,
    random_tree,
    step,
)
from tests.engine.tiny_models import FAMILIES, WINDOW, write_tiny_model


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    """Buffers grow, and windows drop old rows, many times in a short test."""
    monkeypatch.setattr(store, "GROWTH", 8)


def play(model, folder, prompts, rounds, sizes):
    """Rounds of random trees. Yields each tree's logits, the reference's and the accepted path."""
    random = np.random.default_rng(1)
    states = [model.new_state() for _ in prompts]
    references = [Reference(folder) for _ in prompts]
    for state, reference, length in zip(states, references, prompts, strict=True):
        if prompt := random_tokens(random, length):
            model.prefill(state, prompt)
            reference.feed(prompt)
    for _ in range(rounds):
        order = random.permutation(len(prompts))
        trees = [random_tree(random, random.choice(sizes)) for _ in order]
        feeds = [
            Feed(states[which], mx.array(random_tokens(random, len(tree))), tree)
            for which, tree in zip(order, trees, strict=True)
        ]
        for which, feed, output in zip(order, feeds, model.verify(feeds), strict=True):
            expected, after = references[which].rows(feed.tokens.tolist(), feed.tree)
            last = int(random.integers(len(feed.tree) // 2, len(feed.tree)))
            path = feed.tree.path_to(last)
            output.commit(path)
            references[which] = after[last]
            yield as_numpy(output.logits), expected, path


def assert_every_row_matches(played):
    paths = []
    for logits, expected, path in played:
        assert_close(logits, expected)
        paths.append(path)
    assert sum(path[-1] >= len(path) for path in paths) >= 3, "too few paths skipped a row"
    assert sum(map(len, paths)) > 3 * WINDOW


def test_the_list_of_tested_families_is_true():
    assert {*FAMILIES, "idefics3"} == TESTED_FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_every_row_matches_one_token_decoding(family, tiny, load, full):
    model = load(family)
    assert (model.tree_refusal, model.problems) == (None, ())
    assert_every_row_matches(play(model, tiny(family).path, [9], 80 if full else 8, [1, 7, 9, 12]))


@pytest.mark.parametrize("family", BY_KIND)
def test_sequences_in_one_pass_stay_apart(family, tiny, load, full):
    played = play(load(family), tiny(family).path, [0, 7, 2, 0], 30 if full else 3, [1, 2, 5, 7])
    assert_every_row_matches(played)


@pytest.mark.parametrize("family", ["mistral", "qwen3_5", "nemotron_h"])
def test_the_largest_trees(family, tiny, load):
    assert_every_row_matches(play(load(family), tiny(family).path, [0], 3, [32]))


@pytest.mark.parametrize("family", ["gemma4", "qwen3_5_moe", "nemotron_h", "lfm2"])
def test_bfloat16_rows_stay_near_one_token_decoding(family, tmp_path):
    checkpoint = write_tiny_model(family, tmp_path, dtype="bfloat16")
    model = load_model(checkpoint, "4", choose_kernels("stock"), quiet)
    (copy,) = quantized_copies(tmp_path)
    errors = relative_errors(play(model, copy, [5, 2], 2, [6]))
    assert np.median(errors) < 0.05


@pytest.mark.parametrize("family", FAMILIES)
def test_quantized_rows_on_this_machines_kernels_stay_near_mlx_lms(family, tiny, load):
    model = load(family, "4", "auto")
    assert model.tree_refusal is None
    (copy,) = quantized_copies(tiny(family).path)
    errors = relative_errors(play(model, copy, [7, 0], 2, [5, 6]))
    # Rounding can send a row to other experts, so a few rows may be further off. A recurrent
    # layer then carries the difference into the rows that follow.
    carries = family in ("qwen3_5_moe", "qwen3_next", "nemotron_h")
    assert np.quantile(errors, 0.5 if carries else 0.75) < 0.08


def relative_errors(played):
    return np.concatenate([(got - want).std(axis=1) / want.std(axis=1) for got, want, _ in played])


@pytest.mark.parametrize("family", ["qwen3", "gpt_oss", "qwen3_5", "nemotron_h", "lfm2"])
def test_a_pass_changes_nothing_until_part_of_it_is_committed(family, tiny, load):
    model, reference = load(family), Reference(tiny(family).path)
    state = model.new_state()
    model.prefill(state, [1, 2, 3])
    for tree in (Tree((-1, 0, 0, 1)), Tree.chain(1), Tree.chain(40)):
        (output,) = model.verify([Feed(state, mx.arange(len(tree)) + 10, tree)])
        mx.eval(output.logits)
        assert state.length == 3
    output.commit([0, 1])
    assert state.length == 5
    assert_close(step(model, state, 7), reference.feed([1, 2, 3, 10, 11, 7]))


@pytest.mark.parametrize("family", ["qwen3", "gemma4", "qwen3_5", "nemotron_h"])
def test_steps_can_be_chained_on_tokens_that_are_still_lazy(family, tiny, load):
    model, reference = load(family), Reference(tiny(family).path)
    state, tokens, expected = model.new_state(), [mx.array([5])], [5]
    for _ in range(10):
        (output,) = model.verify([Feed(state, tokens[-1], Tree.chain(1))])
        output.commit([0])
        tokens.append(output.logits.argmax(axis=1))
        expected.append(int(reference.feed(expected[-1:]).argmax()))
    assert mx.concatenate(tokens).tolist() == expected


def test_a_wrong_commit_raises_and_changes_nothing(load):
    model = load("qwen3")
    state = model.new_state()
    feed = Feed(state, mx.array([1, 2, 3]), Tree((-1, 0, 0)))
    (stale,), (output,) = model.verify([feed]), model.verify([feed])
    with pytest.raises(ValueError, match="moved on"):
        stale.commit([0])
    with pytest.raises(ValueError, match="not a path"):
        output.commit([0, 1, 2])
    output.commit([0, 2])
    with pytest.raises(ValueError, match="moved on"):
        output.commit([0, 1])
    output.commit([0, 2])
    assert state.length == 2
