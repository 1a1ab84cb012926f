"""Reads a published drafter's tensors into a `BlockModel`, refusing any that do not belong."""

from pathlib import Path
from typing import cast

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_map_with_path

from app.engine.drafters.block.config import BlockConfig
from app.engine.drafters.block.model import BlockModel
from app.engine.drafters.block.nvfp4 import PackedLinear
from app.engine.drafters.protocol import DrafterError
from app.i18n import _

Tensors = dict[str, mx.array]

_SCORER_PREFIXES = {
    "dflash2": "candidate_selector.",
    "dspark": "markov_head.",
    "lilicorr": "lilicorr.",
}
_UNUSED_PREFIX = "confidence_head."  # DSpark's estimate of acceptance; KfBudget measures its own
_RENAMED_ENDINGS = {
    "_codebook": "_codebook.weight",
    "in_proj_weight": "in_proj.weight",
    "in_proj_bias": "in_proj.bias",
}


def read_model(
    folder: Path, config: BlockConfig, vocab_size: int, dtype: mx.Dtype, keep_packed: bool
) -> BlockModel:
    """The model, with lazy weights. NVFP4 projections stay packed if `keep_packed`."""
    tensors = {_our_name(name, config): array for name, array in _read_tensors(folder).items()}
    model = BlockModel(_with_optional_parts(config, tensors), vocab_size)
    plain = dict(model.named_modules())

    def pack(path: str, module: nn.Module) -> nn.Module:
        is_matrix = isinstance(module, nn.Linear | nn.Embedding)
        return PackedLinear(module) if is_matrix and f"{path}.weight_scale" in tensors else module

    def unpack(path: str, module: nn.Module) -> nn.Module:
        stays = keep_packed and isinstance(plain[path], nn.Linear)
        if isinstance(module, PackedLinear) and not stays:
            return module.unpack_into(plain[path], dtype)
        return module

    model.update_modules(tree_map_with_path(pack, model.leaf_modules(), is_leaf=model.is_module))
    _check_tensors(cast(Tensors, dict(tree_flatten(model.parameters()))), tensors)
    model.load_weights([(name, _cast(name, array, dtype)) for name, array in tensors.items()])
    model.update_modules(tree_map_with_path(unpack, model.leaf_modules(), is_leaf=model.is_module))
    return model


def _read_tensors(folder: Path) -> Tensors:
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise DrafterError(_("its weights (model.safetensors) are missing"))
    tensors: Tensors = {}
    for file in files:
        try:
            tensors |= cast(Tensors, mx.load(str(file)))
        except (RuntimeError, ValueError) as error:
            raise DrafterError(
                _("its {file} is damaged or incomplete").format(file=file.name)
            ) from error
    return {name: array for name, array in tensors.items() if not name.startswith(_UNUSED_PREFIX)}


def _our_name(published: str, config: BlockConfig) -> str:
    prefix = _SCORER_PREFIXES.get(config.kind)
    if prefix is None or not published.startswith(prefix):
        return f"backbone.{published}"
    name = f"scorer.{published.removeprefix(prefix)}"
    for ending, ours in _RENAMED_ENDINGS.items():
        if name.endswith(ending):
            return name.removesuffix(ending) + ours
    return name


def _with_optional_parts(config: BlockConfig, tensors: Tensors) -> BlockConfig:
    """Not every config announces these. One that does must have them."""
    parts = {
        "has_embed_tokens": "backbone.embed_tokens.weight",
        "has_lm_head": "backbone.lm_head.weight",
        "attention_sink_bias": "backbone.layers.0.self_attn.attention_sink_bias",
    }
    return config.model_copy(update={key: True for key, name in parts.items() if name in tensors})


def _check_tensors(expected: Tensors, found: Tensors) -> None:
    if unknown := found.keys() - expected.keys():
        text = _("its variant is not supported (it has a tensor {tensor})")
        raise DrafterError(text.format(tensor=_shown(min(unknown))))
    if missing := expected.keys() - found.keys():
        text = _("its tensor {tensor} is missing")
        raise DrafterError(text.format(tensor=_shown(min(missing))))
    for name, array in found.items():
        wanted = expected[name]
        if array.shape != wanted.shape or _is_float(array) != _is_float(wanted):
            text = _("its tensor {tensor} does not match its config.json")
            raise DrafterError(text.format(tensor=_shown(name)))


def _shown(name: str) -> str:
    return f"{name.partition('.')[2]!r:.80}"


def _is_float(array: mx.array) -> bool:
    return mx.issubdtype(array.dtype, mx.floating)


def _cast(name: str, array: mx.array, dtype: mx.Dtype) -> mx.array:
    return array.astype(dtype) if _is_float(array) and not name.endswith("_scale_2") else array
