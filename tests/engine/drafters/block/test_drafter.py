"""A sequence's state: whatever it has been through, it drafts as a fresh one would."""

import gc
import weakref
from functools import cache

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.drafters.block.drafter import MAX_BUFFERED_TAPS
from app.engine.drafters.protocol import DrafterError
from app.engine.kernels import choose_kernels
from app.engine.picking.top import top_ids
from tests.engine.drafters.block import oracle

load = cache(oracle.load)


def random_taps(rows, seed=0):
    return mx.array(np.random.default_rng(seed).standard_normal((rows, 192), np.float32))


def drafted(name, taps):
    state = load(name).new_state()
    state.extend([0] * len(taps), taps)
    state.expand(7, [()], 31)
    return state


STEPS = st.one_of(
    st.tuples(st.just("extend"), st.sampled_from([1, 2, 5, 19, 20, 33, 70, 250])),
    st.tuples(st.just("rewind"), st.sampled_from([0, 1, 3, 19, 40, 270, 1000])),
    st.tuples(st.sampled_from(["draft", "catch_up"]), st.just(0)),
)


@pytest.mark.parametrize("name", ["dflash", "lilicorr"])
@settings(max_examples=20)
@given(steps=st.lists(STEPS, min_size=4, max_size=12))
def test_any_history_drafts_like_a_fresh_state(name, steps):
    state, taps = load(name).new_state(), random_taps(0)
    for seed, (step, rows) in enumerate([("extend", 30), *steps, ("draft", 0)]):
        if step == "extend":
            new = random_taps(rows, seed)
            state.extend([0] * rows, new)
            taps = mx.concatenate([taps, new])
        elif step == "rewind":
            taps = taps[: max(0, len(taps) - rows)]
            state.rewind(len(taps))
        elif step == "catch_up":
            state.catch_up()
        elif len(taps):
            state.expand(7, [()], 31)
    if len(taps):
        oracle.assert_same_lattice(state, drafted(name, taps))
    else:
        assert not state.frontier({(): 1.0})[0]


@pytest.mark.parametrize("kernels", ["stock", "auto"])
def test_a_rewind_past_what_a_window_kept_is_exact(kernels):
    target = oracle.Tables("dflash2")
    if not (chosen := choose_kernels(kernels)).on_gpu:
        target.kernels = chosen
    drafter = oracle.load("dflash2", target)
    tolerance = 0.01 if kernels == "auto" else oracle.TOLERANCE  # its history has 16 bits
    state, taps = drafter.new_state(), random_taps(600)
    for start in range(0, 600, 15):
        state.extend([0] * 15, taps[start : start + 15])
        state.expand(7, [()], 31)
    oracle.assert_same_lattice(state, drafted("dflash2", taps), tolerance)
    state.rewind(100)
    state.expand(7, [()], 31)
    oracle.assert_same_lattice(state, drafted("dflash2", taps[:100]), tolerance)


@pytest.mark.parametrize("name", oracle.ONE_OF_EACH)
def test_a_shallow_draft_runs_only_its_slots(name):
    state = drafted(name, random_taps(9))
    assert len(state.predict(7, 3).logits) == 3
    state.expand(7, [()], 3)
    assert [bool(state.candidates((1,) * depth)) for depth in range(5)] == [True] * 3 + [False] * 2


def test_one_pass_a_round():
    state = load("dflash").new_state()
    assert not state.frontier({(): 1.0})[0]
    state.extend([1, 2], random_taps(2))
    assert state.frontier({(): 1.0})[0]
    assert not state.candidates(())
    state.expand(7, [()], 31)
    assert not state.frontier({(): 1.0})[0]
    assert len(state.candidates(())) == 16
    state.extend([7], random_taps(1))
    assert state.frontier({(): 1.0})[0]
    assert not state.candidates(())


@pytest.mark.parametrize("name", oracle.ONE_OF_EACH)
def test_a_token_from_another_source_gets_the_backbones_candidates(name):
    state = drafted(name, random_taps(9))
    foreign = min(set(range(192)) - dict(state.candidates(())).keys())
    tokens, chances = zip(*state.candidates((foreign,)), strict=True)
    logits = state.predict(7).logits[1]
    assert list(tokens) == mx.argsort(-logits)[: len(tokens)].tolist()
    oracle.assert_close(chances, mx.softmax(logits[mx.array(tokens)]))
    assert state.name == name


def test_a_long_reply_without_drafting_lets_go_of_its_taps():
    state, taps, held = load("dspark").new_state(), random_taps(700), []
    for row in range(700):
        one = taps[row : row + 1]
        held.append(weakref.ref(one))
        state.extend([0], one)
    gc.collect()
    assert sum(ref() is not None for ref in held) <= MAX_BUFFERED_TAPS
    assert [state.catch_up() for _ in range(4)] == [256, 256, 188, 0]
    state.expand(7, [()], 31)
    oracle.assert_same_lattice(state, drafted("dspark", taps))


@pytest.mark.parametrize("name", oracle.ONE_OF_EACH)
def test_nan_is_an_error_and_not_a_draft(name):
    with pytest.raises(DrafterError, match="NaN"):
        drafted(name, random_taps(3) * float("nan"))


@given(st.sampled_from([17, 192, 1000, 4096, 5056]), st.integers(1, 16), st.integers(0, 99))
def test_top_ids_are_those_of_a_full_sort(vocabulary, count, seed):
    rng = np.random.default_rng(seed)
    logits = rng.permutation(3 * vocabulary).reshape(3, -1).astype(np.float32)
    logits[0].sort()  # every winner in the same group
    assert top_ids(mx.array(logits), count).tolist() == np.argsort(-logits)[:, :count].tolist()
