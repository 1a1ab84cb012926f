"""Tiny checkpoints of each model family, with every weight random so that no slip can hide."""

import copy
import json

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten
from mlx_lm.utils import _get_classes
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from app.engine.options import Checkpoint

SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]  # ids 256, 257 and 258
EOS = 258
VOCAB = 288  # the tokenizer's 259, then two-letter tokens
WINDOW = 6
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

_COMMON = {
    "vocab_size": VOCAB,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000.0,
    "max_position_embeddings": 2048,
    "tie_word_embeddings": False,
}
_EXPERTS = {
    "num_experts": 4,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
    "norm_topk_prob": True,
}
_DELTA = {
    "num_hidden_layers": 3,
    "full_attention_interval": 2,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 16,
    "linear_conv_kernel_dim": 4,
    "partial_rotary_factor": 0.25,
}
_SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8}
_MINISTRAL = {"rope_parameters": {**_YARN, "rope_theta": 1000.0, "llama_4_scaling_beta": 0.5}}
_GEMMA3 = {"sliding_window": WINDOW, "sliding_window_pattern": 2, "query_pre_attn_scalar": 32}
_GEMMA4 = {
    "num_hidden_layers": 4,
    "num_kv_shared_layers": 2,
    "sliding_window": WINDOW,
    "sliding_window_pattern": 2,
    "global_head_dim": 64,
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": VOCAB,
}
_LFM2 = {
    "num_hidden_layers": 3,
    "layer_types": ["conv", "full_attention", "conv"],
    "norm_eps": 1e-5,
    "conv_bias": True,
    "conv_L_cache": 3,
    "block_dim": 64,
    "block_multiple_of": 32,
    "block_ffn_dim_multiplier": 1.0,
    "block_auto_adjust_ff_dim": False,
}
_MAMBA = {"conv_kernel": 4, "use_bias": False, "use_conv_bias": True, "layer_norm_epsilon": 1e-5}

_TESTED = {
    "llama": {
        "rope_scaling": {
            **_YARN,
            "rope_type": "llama3",
            "low_freq_factor": 0.1,
            "high_freq_factor": 1.0,
        }
    },
    "mistral": _SLIDING,
    "qwen2": {},
    "qwen3": {},
    "phi3": {
        "partial_rotary_factor": 0.5,
        "original_max_position_embeddings": 64,
        "rope_scaling": {"type": "longrope", "short_factor": [1.0] * 8, "long_factor": [2.0] * 8},
    },
    "smollm3": {"no_rope_layer_interval": 2},
    "ministral3": _MINISTRAL,
    "mistral3": {**_MINISTRAL, **_SLIDING, "model_type": "ministral3"},
    "qwen3_moe": _EXPERTS,
    "mixtral": _EXPERTS,
    "gpt_oss": {**_EXPERTS, **_SLIDING, "rope_scaling": _YARN},
    "gemma3_text": _GEMMA3,
    "gemma3": {**_GEMMA3, "model_type": "gemma3_text"},
    "gemma4_text": _GEMMA4,
    "gemma4": {
        **_GEMMA4,
        **_EXPERTS,
        "model_type": "gemma4_text",
        "enable_moe_block": True,
        "top_k_experts": 2,
        "attention_k_eq_v": True,
    },
    "qwen3_5": _DELTA,
    "qwen3_5_moe": {**_DELTA, **_EXPERTS},
    "qwen3_next": {**_DELTA, **_EXPERTS},
    "nemotron_h": {
        **_MAMBA,
        **_EXPERTS,
        "hybrid_override_pattern": "M-*EM",
        "num_hidden_layers": 5,
        "attention_bias": False,
        "mlp_bias": False,
        "mamba_proj_bias": False,
        "mamba_num_heads": 4,
        "mamba_head_dim": 16,
        "ssm_state_size": 32,
        "n_groups": 2,
        "n_routed_experts": 4,
        "n_shared_experts": 1,
        "moe_shared_expert_intermediate_size": 64,
        "n_group": 1,
        "topk_group": 1,
        "routed_scaling_factor": 1.0,
    },
    "lfm2": _LFM2,
    "lfm2_moe": {**_LFM2, **_EXPERTS, "use_expert_bias": True, "num_dense_layers": 1},
}
_OTHERS = {
    # Passes the self-check, but is not on the tested list.
    "olmo2": {},
    # These must decode plainly.
    "gpt2": {"n_ctx": 2048, "n_positions": 2048, "n_embd": 64, "n_head": 2, "n_layer": 2, **_MAMBA},
    "gemma2": {},
    "mamba": {**_MAMBA, "state_size": 8, "time_step_rank": 32},
    "falcon_h1": {
        "mamba_d_ssm": 64,
        "mamba_n_heads": 4,
        "mamba_d_head": 16,
        "mamba_d_state": 8,
    },
}
FAMILIES = tuple(_TESTED)
VISION_WRAPPERS = ("gemma3", "gemma4", "mistral3", "qwen3_5", "qwen3_5_moe")


def write_tiny_model(family, folder, *, seed=0, dtype="float32", **overrides):
    """`overrides` change the text model's config. One token a byte; load with bits="none"."""
    text = {**_COMMON, "model_type": family, **{**_TESTED, **_OTHERS}[family], **overrides}
    config = text
    if family in VISION_WRAPPERS:
        config = {"model_type": family, "vocab_size": text["vocab_size"], "text_config": text}
        config["vision_config"] = {"hidden_size": 8}
    config["eos_token_id"] = EOS
    model_class, arguments = _get_classes(config)
    model = model_class(arguments.from_dict(copy.deepcopy(config)))

    random = np.random.default_rng(seed)
    weights = {
        name: mx.array(_random_weight(name, array.shape, random), getattr(mx, dtype))
        for name, array in tree_flatten(model.parameters())
    }
    if family in VISION_WRAPPERS:
        weights["vision_tower.patch_embed.weight"] = mx.ones((8, 8))
    folder.mkdir(parents=True, exist_ok=True)
    mx.save_safetensors(str(folder / "model.safetensors"), weights)
    (folder / "config.json").write_text(json.dumps(config))
    _write_tokenizer(folder)
    return Checkpoint(f"tiny-{family}", folder)


def _random_weight(name, shape, random):
    noise = random.standard_normal(shape, np.float32)
    if name.endswith("A_log"):
        return 0.3 * noise - 2  # slow decay, so that old state still matters
    if "conv" in name and len(shape) == 3:
        return 0.6 * noise
    if len(shape) > 1:
        return noise * (0.5 if "embed" in name or "wte" in name else shape[-1] ** -0.5)
    if name.endswith(("bias", "sinks")):
        return 0.3 * noise
    return 1 + 0.2 * noise


def _write_tokenizer(folder):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = iter(range(256, 512))
    tokens = [chr(byte if byte in printable else next(others)) for byte in range(256)]
    tokens += SPECIAL_TOKENS
    tokens += [first + second for first in "qx" for second in "abcdefghijklmno"]
    vocabulary = {token: index for index, token in enumerate(tokens[:VOCAB])}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<|im_end|>",
        "chat_template": TEMPLATE,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
