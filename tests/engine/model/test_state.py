import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.model.language_model import Feed
from app.engine.model.state import SNAPSHOTS_KEPT
from app.engine.stock import store
from app.engine.tree.shape import Tree
from tests.engine.model.support import Reference, assert_close, random_tokens, step

RIGID = ["qwen3_5", "nemotron_h", "lfm2", "gemma4", "gpt_oss", "mistral3", "mamba", "falcon_h1"]
TOKENS = random_tokens(np.random.default_rng(0), 40)


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(store, "GROWTH", 4)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_full_attention_goes_back_to_any_point_and_saves_nothing(family, tiny, load):
    model = load(family)
    state = model.new_state()
    model.prefill(state, TOKENS[:20])
    size = state.nbytes
    state.snapshot()
    assert state.nbytes == size > 0
    assert (state.reachable(99), state.rewind(13), state.length) == (20, 13, 13)
    assert_close(step(model, state, 1), Reference(tiny(family).path).feed([*TOKENS[:13], 1]))
    assert (state.rewind(0), state.nbytes) == (0, 0)


@pytest.mark.parametrize("family", RIGID)
def test_other_caches_go_back_to_a_snapshot_again_and_again(family, tiny, load):
    model, reference = load(family), Reference(tiny(family).path)
    state = model.new_state()
    for start in (0, 10):
        model.prefill(state, TOKENS[start : start + 10])
        state.snapshot()
    assert [state.reachable(length) for length in (9, 10, 19, 20, 21)] == [0, 10, 10, 20, 20]
    reference.feed(TOKENS[:10])
    for token in (1, 2):
        assert state.rewind(19) == 10
        assert_close(step(model, state, token), reference.fork().feed([token]))
        model.prefill(state, TOKENS[20:])
    assert state.reachable(25) == 10, "the snapshot at 20 was of other tokens"


def test_a_window_that_has_not_wrapped_needs_no_snapshot(tiny, load):
    model = load("gemma3")
    state = model.new_state()
    model.prefill(state, TOKENS[:5])
    assert state.rewind(3) == 3
    assert_close(step(model, state, 1), Reference(tiny("gemma3").path).feed([*TOKENS[:3], 1]))


def test_only_the_last_snapshots_are_kept(load):
    model = load("lfm2")
    state = model.new_state()
    for token in TOKENS[:10]:
        step(model, state, token)
        state.snapshot()
    oldest = 11 - SNAPSHOTS_KEPT
    assert [state.reachable(oldest - 1), state.reachable(oldest)] == [0, oldest]


ACTIONS = st.lists(
    st.tuples(st.sampled_from(["prefill", "tree", "snapshot", "rewind"]), st.integers(1, 7)),
    min_size=4,
    max_size=10,
)


@pytest.mark.parametrize("family", ["qwen3_5", "gemma4_text"])
def test_any_mix_of_passes_snapshots_and_rewinds(family, tiny, load):
    model, reference = load(family), Reference(tiny(family).path)

    @settings(max_examples=12)
    @given(ACTIONS)
    def check(actions):
        state, held = model.new_state(), []
        for action, size in actions:
            new = TOKENS[size : 2 * size]
            if action == "prefill":
                model.prefill(state, new)
                held += new
            elif action == "tree":
                (output,) = model.verify([Feed(state, mx.array([7, 8, size]), Tree((-1, 0, 0)))])
                output.commit([0, 2])
                held += [7, size]
            elif action == "snapshot":
                state.snapshot()
            else:
                del held[state.rewind(max(0, len(held) - size)) :]
            assert state.length == len(held)
        assert_close(step(model, state, 1), reference.fork().feed([*held, 1]))

    check()
