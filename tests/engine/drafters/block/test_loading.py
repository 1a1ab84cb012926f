"""A drafter that cannot be used says why, and one spelled differently still loads."""

import mlx.core as mx
import pytest

from app.engine.drafters.protocol import DrafterError
from tests.engine.drafters.block import oracle


def refusal(name, folder):
    with pytest.raises(DrafterError) as caught:
        oracle.load(name, folder=folder, bits="auto")
    return str(caught.value)


@pytest.mark.parametrize(
    ("file", "content", "reason"),
    [
        ("config.json", None, "cannot be read"),
        ("config.json", lambda data: data[:40], "damaged"),
        ("config.json", lambda data: b"[]", "damaged"),
        ("model.safetensors", None, "missing"),
        ("model.safetensors", lambda data: b"", "damaged"),
        ("model.safetensors", lambda data: data[:100], "damaged"),
        ("model.safetensors", lambda data: data[:-5000], "damaged"),
        ("model.safetensors", lambda data: data[:12] + b"\xff" * 9 + data[21:], "damaged"),
    ],
)
def test_damaged_files(tmp_path, file, content, reason):
    path = oracle.altered("dflash", tmp_path / "drafter") / file
    if content:
        path.write_bytes(content(path.read_bytes()))
    else:
        path.unlink()
    assert reason in refusal("dflash", path.parent)


@pytest.mark.parametrize(
    ("name", "edit", "reason"),
    [
        ("dflash", lambda w: w.pop("norm.weight"), "'norm.weight' is missing"),
        ("dflash", lambda w: w.update({"fc.bias": mx.zeros(64)}), "has a tensor 'fc.bias'"),
        ("dflash", lambda w: w.update({"fc.weight": w["fc.weight"].T}), "does not match"),
        ("dflash", lambda w: w.update({"norm.weight": mx.full(64, float("nan"))}), "NaN"),
        ("lilicorr", lambda w: w.pop("fc.weight_scale_2"), "is missing"),
        ("dspark-nemotron", lambda w: w.pop("embed_tokens.weight"), "is missing"),
    ],
)
def test_wrong_tensors(tmp_path, name, edit, reason):
    assert reason in refusal(name, oracle.altered(name, tmp_path / name, tensors=edit))


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("dflash", {"rope_parameters": {"rope_theta": 1e4, "rope_type": "yarn"}}),
        ("dflash", {"head_dim": 16}),
        ("dflash", {"hidden_size": 128}),
        ("dflash2", {"conv_group_size": 128}),
        ("lilicorr", {"lilicorr_num_heads": 3}),
    ],
)
def test_a_config_that_contradicts_the_weights(tmp_path, name, config):
    assert refusal(name, oracle.altered(name, tmp_path / name, config))


def test_a_pickled_mask_embedding_is_refused_unread(tmp_path):
    folder = oracle.altered("dflash", tmp_path / "drafter")
    (folder / "mask_embedding.pt").touch()
    assert "mask_embedding.pt" in refusal("dflash", folder)


def test_shards_and_suffixed_codebooks_load(tmp_path):
    moved = {}

    def move_codebooks(weights):
        for name in [name for name in weights if name.endswith("_codebook")]:
            moved[f"{name}.weight"] = weights.pop(name)

    folder = oracle.altered("dflash2", tmp_path / "drafter", tensors=move_codebooks)
    mx.save_safetensors(str(folder / "model-2.safetensors"), moved)
    states = [oracle.load("dflash2", folder=where).new_state() for where in (folder, None)]
    for state in states:
        state.extend([0] * 3, oracle.arrays("dflash2")["r0.features"])
        state.expand(7, [()], 31)
    oracle.assert_same_lattice(*states)
