from dataclasses import replace
from types import SimpleNamespace

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlx_lm import sample_utils

from app.engine.kernels import choose_kernels
from app.engine.model.language_model import Feed
from app.engine.options import Sampling
from app.engine.picking import device, host, noise
from app.engine.picking.penalties import Penalties
from app.engine.picking.picker import DevicePicker
from app.engine.picking.top import read_top
from app.engine.tree.shape import Tree
from app.errors import UserError

samplings = st.builds(
    Sampling,
    temperature=st.sampled_from([0.3, 0.7, 1.5]),
    top_p=st.sampled_from([1.0, 0.9, 0.4]),
    top_k=st.sampled_from([0, 1, 5, 90]),
    min_p=st.sampled_from([0.0, 0.05]),
    repetition_penalty=st.sampled_from([1.0, 1.4]),
)


def random_logits(seed, *shape):
    return (2 * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


@given(samplings, st.integers(0, 999))
def test_the_distribution_is_mlx_lms(sampling, seed):
    mx.disable_compile()
    logits, history = random_logits(seed, 100), list(range(10, 40))
    penalise = sample_utils.make_repetition_penalty(sampling.repetition_penalty)
    stock = penalise(mx.array(history), mx.array(logits)[None])
    stock -= mx.logsumexp(stock)
    if sampling.top_p < 1:
        stock = sample_utils.apply_top_p(stock, sampling.top_p)
    if sampling.min_p:
        stock = sample_utils.apply_min_p(stock, sampling.min_p)
    if sampling.top_k:
        stock = sample_utils.apply_top_k(stock, sampling.top_k)
    expected = np.array(mx.softmax(stock / sampling.temperature))[0]
    assert host.distribution(
        Penalties(sampling, history).on_host(logits), sampling
    ) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("vary", ["seed", "position"])
def test_draws_follow_the_distribution(vary):
    logits, sampling, count = random_logits(0, 8) / 2, Sampling(temperature=0.8), 6000
    picks = [
        host.pick(logits, sampling, *((n, 3) if vary == "seed" else (3, n))) for n in range(count)
    ]
    expected = count * host.distribution(logits, sampling)
    chi_square = ((np.bincount(picks, minlength=8) - expected) ** 2 / expected).sum()
    assert chi_square < 24.3  # 7 degrees of freedom, p = 0.001


penalised = st.builds(
    replace,
    samplings | st.just(Sampling(repetition_penalty=1.4)),
    presence_penalty=st.sampled_from([0.0, 1.5, -1.0]),
    frequency_penalty=st.sampled_from([0.0, 0.8]),
)


@given(penalised, st.integers(-5, 2**64 - 1), st.data())
def test_the_device_picks_what_the_host_does_and_each_row_counts_its_own_ancestors(
    sampling, seed, data
):
    tokens = st.lists(st.integers(0, 11), max_size=30)
    prompt, reply = [3, *data.draw(tokens)], data.draw(tokens)
    tree, rows = Tree((-1, 0, 0, 1, 2, 4)), [(prompt + reply)[-1], 9, 7, 9, 4, 7]
    logits, position = random_logits(seed % 1000, 6, 12), len(prompt + reply) - 1

    def penalties(*written):
        so_far = list(prompt)
        made = Penalties(sampling, so_far)
        so_far += written
        return made

    lowered = penalties(*reply).on_device(mx.array(logits), position, mx.array(rows), tree)
    positions = [position + 1 + depth for depth in tree.depths]
    picks = device.pick_rows(lowered, sampling, seed, positions)[0].tolist()
    for row in range(6):
        path = [rows[step] for step in tree.path_to(row)[1:]]
        expected = penalties(*reply, *path).on_host(logits[row])
        assert np.array(lowered[row]) == pytest.approx(expected, abs=1e-5)
        assert picks[row] == host.pick(expected, sampling, seed, positions[row])


@pytest.mark.parametrize("spread", [0.5, 3, 12])
def test_top_p_on_the_device_is_the_hosts_however_flat_the_row(spread):
    sampling, logits = Sampling(1.0, top_p=0.95, seed=3), spread * random_logits(0, 20, 32768) / 2
    picker = DevicePicker(sampling, [1, 2])
    feed = Feed(SimpleNamespace(length=1), mx.zeros(20, mx.int32), Tree((-1,) + (0,) * 19))
    picks = picker.prepare(mx.array(logits), feed, None)
    assert picks.after(0) == host.pick(logits[0], sampling, 3, 2)
    tokens, too_flat = (each.tolist() for each in picks.arrays[::2])
    assert (any(too_flat), all(too_flat)) == (spread < 12, spread < 12)
    for row in range(1, 20):
        assert too_flat[row] or tokens[row] == host.pick(logits[row], sampling, 3, 3)


def test_presence_and_frequency_are_openais_and_leave_the_prompt_out():
    tokens = [0, 0, 1]
    penalties = Penalties(Sampling(presence_penalty=0.5, frequency_penalty=0.25), tokens)
    tokens += [1, 2, 2, 2]
    assert penalties.on_host(np.zeros(4, np.float32)).tolist() == [0, -0.75, -1.25, 0]


def test_a_drafter_sees_the_draw_that_the_target_will_use():
    logits = random_logits(1, 50)
    for position in range(30):
        luck = [noise.luck(7, position, 0.9)(2, token) for token in range(50)]
        picked = host.pick(logits, Sampling(temperature=0.9), 7, position + 2)
        assert np.argmax(np.exp(logits) * luck) == picked


@pytest.mark.parametrize("kernels", ["auto", "stock"])
@pytest.mark.parametrize("size", [3, 5, 288, 4096, 49152, 50257, 50264])
def test_top_tokens_are_those_of_a_full_sort(size, kernels):
    logits = 3 * random_logits(size, 3, size)
    tops = read_top(choose_kernels(kernels).likeliest(mx.array(logits), 4))
    for row, top in zip(logits, tops, strict=True):
        best = np.argsort(-row)[:4]
        assert [token for token, _ in top] == best.tolist()
        assert [q for _, q in top] == pytest.approx(np.exp(row[best]) / np.exp(row).sum(), rel=0.05)


@pytest.mark.parametrize("kernels", ["auto", "stock"])
@pytest.mark.parametrize("damage", [np.nan, np.inf])
@pytest.mark.parametrize("token", [0, 100, 49151])
def test_one_logit_that_is_no_number_spoils_the_top_tokens(kernels, damage, token):
    logits = random_logits(0, 3, 49152)
    logits[1, token] = damage
    with pytest.raises(FloatingPointError):
        read_top(choose_kernels(kernels).likeliest(mx.array(logits), 4))


@pytest.mark.parametrize("field", ["temperature", "top_p", "top_k", "min_p", "repetition_penalty"])
@pytest.mark.parametrize("value", [-1, float("nan"), float("inf")])
def test_a_setting_out_of_range_names_the_range(field, value):
    with pytest.raises(UserError, match="must be between"):
        Sampling(**{field: value})
