"""Every drafter against what independent implementations compute from the same files."""

import mlx.core as mx
import numpy as np
import pytest

from app.engine.drafters.block.config import parse_config
from app.engine.drafters.block.drafter import BlockDrafter
from app.engine.drafters.block.weights import read_model
from app.engine.kernels import choose_kernels
from tests.engine.drafters.block import oracle
from tests.engine.drafters.block.oracle import assert_close

PACKED = [name for name in oracle.NAMES if "quantization_config" in oracle.config_of(name)]


def rounds(drafter, name):
    """Yields the state with each round's rows added, the anchor, and that round's arrays."""
    io, state = oracle.arrays(name), drafter.new_state()
    for number in range(4):
        expected = {k[3:]: v for k, v in io.items() if k.startswith(f"r{number}.")}
        state.extend([0] * len(expected["features"]), expected["features"])
        yield state, expected["anchor"].item(), expected


def check_all_rounds(drafter, name):
    for state, anchor, expected in rounds(drafter, name):
        assert_close(drafter.model.backbone.fuse(expected["features"]), expected["context"])
        slots = state.predict(anchor)
        assert_close(slots.hidden, expected["hidden"])
        assert_close(slots.logits, expected["logits"])
        assert slots.ids.tolist() == expected["cand_ids"].tolist()
        assert_close(drafter.model.scorer(slots), expected["child_logp"])


@pytest.mark.parametrize("name", oracle.NAMES)
def test_every_round_matches(name):
    check_all_rounds(oracle.load(name), name)


@pytest.mark.parametrize("name", oracle.NAMES)
def test_this_machines_kernels_keep_it_close(name):
    target = oracle.Tables(name)
    target.kernels = choose_kernels("auto")
    assert agreement(oracle.load(name, target, bits="8"), name) > 0.98


@pytest.mark.parametrize("name", oracle.NAMES)
def test_the_cpu_kernels_differ_only_by_their_16_bit_history(name):
    target = oracle.Tables(name)
    target.kernels = choose_kernels("auto")
    if target.kernels.on_gpu:
        pytest.skip("a GPU drafts in bfloat16")
    for state, anchor, expected in rounds(oracle.load(name, target), name):
        tolerance = 0.005 * float(mx.abs(expected["hidden"]).max())
        assert_close(state.predict(anchor).hidden, expected["hidden"], tolerance)


@pytest.mark.parametrize("name", PACKED)
def test_nvfp4_matches_while_packed_as_on_a_gpu(name):
    config = parse_config(oracle.config_of(name))
    model = read_model(oracle.FOLDER / name, config, 192, mx.float32, keep_packed=True)
    assert model.backbone.fc.weight.dtype == mx.uint8
    check_all_rounds(BlockDrafter(model, oracle.Tables(name), mx.float32), name)


@pytest.mark.parametrize("name", PACKED)
def test_nvfp4_unpacks_to_the_published_values(name):
    unpacked = oracle.load(name).model.backbone.fc.weight
    assert_close(unpacked, oracle.arrays(name)["dequant.fc.weight"], 1e-6)


@pytest.mark.parametrize("name", oracle.NAMES)
def test_the_builder_is_offered_every_edge_of_the_lattice(name):
    for state, anchor, expected in rounds(oracle.load(name), name):
        state.expand(anchor, [()], 31)
        ids, q = expected["cand_ids"].tolist(), np.exp(np.array(expected["child_logp"]))
        for slot, children in enumerate(ids):
            for parent, before in enumerate(ids[slot - 1] if slot else [anchor]):
                offered = state.candidates((before,) * slot)
                chances = [chance for _, chance in offered]
                assert chances == sorted(chances, reverse=True)
                assert_close([dict(offered)[token] for token in children], q[slot, parent])
        assert not state.candidates((0,) * len(ids))


@pytest.mark.parametrize("name", [name for name in oracle.NAMES if "dspark" not in name])
def test_first_choices_are_the_producers_greedy_draft(name):
    for state, anchor, expected in rounds(oracle.load(name), name):
        state.expand(anchor, [()], 31)
        path = ()
        while children := state.candidates(path):
            path = (*path, children[0][0])
        assert list(path) == expected["chain"].tolist()


def agreement(drafter, name):
    """The correlation of the drafter's logits with the oracle's, in the worst round."""
    return min(
        np.corrcoef(np.ravel(state.predict(anchor).logits), np.ravel(expected["logits"]))[0, 1]
        for state, anchor, expected in rounds(drafter, name)
    )


@pytest.mark.parametrize("name", oracle.ONE_OF_EACH)
@pytest.mark.parametrize(("bits", "least"), [("8", 0.99), ("auto", 0.6)])
def test_quantized_drafters_stay_close(name, bits, least):
    drafter = oracle.load(name, bits=bits)
    assert drafter.model.backbone.fc.bits == (8 if bits == "8" else 4)
    assert agreement(drafter, name) > least


@pytest.mark.parametrize("name", oracle.NAMES)
def test_on_a_gpu_a_float16_target_gets_a_bfloat16_drafter(name):
    drafter = oracle.load(name, oracle.Tables(name, on_gpu=True, dtype=mx.float16), bits="8")
    assert agreement(drafter, name) > 0.98
    state = drafter.new_state()
    state.extend([0, 0], mx.full((2, 192), 60_000, mx.float16))  # overflows any float16 sum
    assert state.predict(5).hidden.dtype == mx.bfloat16
    state.expand(5, [()], 31)
    assert state.candidates(())
