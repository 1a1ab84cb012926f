import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlx.utils import tree_flatten

from app.engine.drafters.block.config import is_block_drafter, misfit, parse_config
from app.engine.drafters.block.model import BlockModel
from tests.engine.drafters.block import oracle

# Other people's files, so they are not in the repository.
PUBLISHED = Path(__file__).parents[5] / "shared" / "oracles" / "configs"
needs_published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="no published configs here")

TARGET = oracle.config_of("target-qwen3")
FULL = (None, False)
NEMOTRON = "nvidia--NVIDIA-Nemotron-3.5-"
LIGHTNING = NEMOTRON + "Lightning-30B-A3B-NVFP4-"

# kind, (hidden, MLP, KV heads), (block, slots), taps, mask id, RoPE, each layer's (window, causal)
SHAPES = {
    "z-lab--Qwen3.5-4B-DFlash": (
        "dflash", (2560, 9216, 8), (16, 15), (1, 5, 9, 13, 17, 21, 25, 29), 248077,
        (1e7, None), [(4096, True)] * 5 + [FULL],
    ),
    "z-lab--Qwen3-4B-DFlash-b16": (
        "dflash", (2560, 9728, 8), (16, 15), (1, 9, 17, 25, 33), 151669, (1e6, None), [FULL] * 5,
    ),
    "z-lab--Qwen3.8-27B-DFlash2": (
        "dflash2", (5120, 17408, 8), (8, 7), (5, 19, 33, 47, 61), 248070,
        (1e7, None), [(2048, False)] * 5,
    ),
    "incoai--Qwen3.6-35B-A3B-DFlash2": (
        "dflash2", (2048, 6144, 8), (8, 7), (1, 6, 11, 16, 22, 27, 32, 37), 248077,
        (1e7, None), [(2048, False)] * 6,
    ),
    "z-lab--Muse-Glimmer-30B-DFlash2": (
        "dflash2", (6656, 19968, 8), (16, 15), (1, 13, 25, 37, 49), 201818,
        (5e5, None), [(2048, False)] * 5,
    ),
    "deepseek-ai--dspark_qwen3_4b_block7": (
        "dspark", (2560, 9728, 8), (7, 7), (1, 9, 17, 25, 33), 151669, (1e6, None), [FULL] * 5,
    ),
    "deepseek-ai--dspark_qwen3_8b_block7": (
        "dspark", (4096, 12288, 8), (7, 7), (1, 9, 17, 25, 33), 151669, (1e6, None), [FULL] * 5,
    ),
    "RadixArk--Qwen3.8-27B-DSpark": (
        "dspark", (5120, 10240, 8), (7, 7), (4, 16, 28, 40, 52), 248077, (1e7, 32), [FULL] * 5,
    ),
    LIGHTNING + "DSpark": (
        "dspark", (2688, 6144, 2), (8, 7), (1, 5, 19, 29, 41, 51), 990,
        (1e4, None), [(1024, True)] * 6,
    ),
    LIGHTNING + "DFlash": (
        "dflash", (2688, 6144, 2), (16, 15), (1, 5, 19, 29, 41, 51), 990, (1e4, 128), [FULL] * 6,
    ),
    NEMOTRON + "Bolt-74B-A9B-24GB-LiLiCorr": (
        "lilicorr", (4096, 12288, 2), (8, 7), (1, 18, 35, 51, 68, 85), 990,
        (1e4, None), [(1024, False)] * 5,
    ),
}  # fmt: skip


def published(name):
    return parse_config(json.loads((PUBLISHED / f"{name}.json").read_text()))


@needs_published
def test_published_configs_parse_to_their_shapes():
    found = {}
    for file in PUBLISHED.glob("*.json"):
        c = published(file.stem)
        BlockModel(c, c.vocab_size or 151936)  # lazy, so it allocates nothing
        found[file.stem] = (
            c.kind,
            (c.hidden_size, c.intermediate_size, c.num_key_value_heads),
            (c.block_size, c.slots),
            c.target_layer_ids,
            c.mask_token_id,
            (c.rope_theta, c.rope_scaling.get("factor")),
            list(c.reaches),
        )
    assert found == SHAPES


def sizes(name):
    config = published(name)
    parameters = tree_flatten(BlockModel(config, config.vocab_size).parameters())
    return {path: array.size for path, array in parameters}


@needs_published
def test_the_modules_have_the_published_parameter_counts():
    assert sum(sizes("z-lab--Qwen3.8-27B-DFlash2").values()) == 1_924_404_480
    # NVFP4 matrices count two values to an element, and their scales are not counted.
    stored = sum(
        size // 2 if any(p in path for p in (".fc.", ".mlp.", "_w2")) else size
        for path, size in sizes(LIGHTNING + "DSpark").items()
    )
    assert stored == 763_713_984


@pytest.mark.parametrize("name", oracle.NAMES)
def test_drafters_are_recognised_and_fit_their_target(name):
    config = oracle.config_of(name)
    assert is_block_drafter(config)
    assert misfit(config, TARGET) is None
    assert misfit(config, {"model_type": "qwen3_5", "text_config": TARGET}) is None


def test_a_chat_model_is_not_a_block_drafter():
    assert not is_block_drafter(TARGET)
    assert not is_block_drafter({"architectures": 3})


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ({"hidden_size": 128}, "a hidden size of 64, not 128"),
        ({"vocab_size": 300}, "a vocabulary of 192, not 300"),
        ({"num_hidden_layers": 8}, "6 layers, not 8"),
        ({"num_hidden_layers": None, "hybrid_override_pattern": "M*M-"}, "6 layers, not 4"),
        ({"hidden_size": None}, "does not state"),
    ],
)
def test_another_target_is_refused_with_the_reason(target, reason):
    assert reason in misfit(oracle.config_of("dflash"), TARGET | target)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"architectures": ["Qwen3Eagle3Model"]}, "Qwen3Eagle3Model"),
        ({"architectures": ["Gemma4DSparkModel"]}, "not in Qwen3's style"),
        ({"speculators_model_type": "dspark"}, "speculators_model_type"),
        ({"markov_head_type": "gated"}, "markov_head_type is 'gated'"),
        ({"dflash_config": {"fc_layernorm": True}}, "fc_layernorm"),
        ({"rope_is_neox_style": False}, "rope_is_neox_style"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, "rope_type"),
        ({"draft_vocab_size": 96}, "reduced vocabulary"),
        ({"target_layer_ids": [1, 3, 6]}, "reads layer 6"),
        ({"mask_token_id": 192}, "mask token"),
        ({"mask_token_id": None}, "mask_token_id"),
        ({"layer_types": ["sliding_attention"] * 2}, "sliding_window"),
    ],
)
def test_variants_and_damage_are_refused_with_the_reason(change, reason):
    config = oracle.config_of("dspark") | change
    assert is_block_drafter(config)
    assert reason in misfit(config, TARGET)


def test_deepspecs_layout_without_a_markov_head_is_dflash_predicting_from_row_0():
    config = parse_config(oracle.config_of("dspark") | {"markov_rank": 0})
    assert (config.kind, config.slots) == ("dflash", 7)


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(sorted(oracle.config_of("dspark-nemotron"))), JUNK))
def test_any_damage_gives_one_line_or_nothing(damage):
    reason = misfit(oracle.config_of("dspark-nemotron") | damage, TARGET)
    assert reason is None or (reason and "\n" not in reason)


def test_reading_configs_does_not_import_mlx():
    code = "import sys, app.engine.drafters.block.config; sys.exit('mlx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
