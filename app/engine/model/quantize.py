"""Quantizes a model a tensor at a time, into a folder that mlx-lm can load."""

import errno
import os
import shutil
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_map
from mlx_lm.utils import save_config

from app.engine.events import Stage
from app.engine.jobs import Report
from app.i18n import _

GROUP_SIZES = (64, 32)  # the first that divides a layer's width
SHARD_BYTES = 256 * 2**20  # also about the most that is in memory while a copy is written
SPARE_BYTES = 64 * 2**20
TOKENIZER_SUFFIXES = (".json", ".txt", ".jinja", ".model", ".tiktoken")
NOT_COPIED = ("config.json", "hf_quant_config.json", "model.safetensors.index.json")


def quantize(module: nn.Module, bits: int) -> dict[str, Any]:
    """Swap in quantized layers, whose weights stay lazy. Returns the config's `quantization`."""
    usual = {"group_size": GROUP_SIZES[0], "bits": bits}
    settings: dict[str, Any] = {**usual, "mode": "affine"}
    models_own = getattr(module, "quant_predicate", None) or (lambda path, layer: True)

    def choose(path: str, layer: nn.Module) -> bool | dict[str, Any]:
        if not hasattr(layer, "to_quantized") or not (wish := models_own(path, layer)):
            return False
        size = next((size for size in GROUP_SIZES if layer.weight.shape[-1] % size == 0), None)
        if size is None:
            return False
        chosen = {**usual, **(wish if isinstance(wish, dict) else {}), "group_size": size}
        if chosen != usual:
            settings[path] = chosen
        return chosen

    nn.quantize(module, class_predicate=choose)
    return settings


def write_copy(
    module: nn.Module, config: dict[str, Any], source: Path, bits: int, report: Report, folder: Path
) -> None:
    """Uses up `module`, so that each tensor can be freed once written. Raises OSError."""
    settings = quantize(module, bits)
    weights = deque(dict(tree_flatten(module.parameters())).items())
    module.update(tree_map(lambda _: mx.array(0), module.parameters()))
    if shutil.disk_usage(folder).free < sum(array.nbytes for _, array in weights) + SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    files: list[Path] = []
    for shard in _shards(weights, Stage("quantizing", bits=bits), report):
        files.append(folder / f"{len(files)}.safetensors")
        try:
            mx.save_safetensors(str(files[-1]), shard, {"format": "mlx"})
        except RuntimeError as error:
            raise OSError(errno.EIO, _("The file could not be written")) from error
    for number, file in enumerate(files, 1):
        file.rename(folder / f"model-{number:05d}-of-{len(files):05d}.safetensors")

    for file in source.iterdir():
        if file.suffix in TOKENIZER_SUFFIXES and file.name not in NOT_COPIED and file.is_file():
            shutil.copyfile(file, folder / file.name)
    save_config({**config, "quantization": settings}, folder / "config.json")


def _shards(
    weights: deque[tuple[str, mx.array]], stage: Stage, report: Report
) -> Iterator[dict[str, mx.array]]:
    total = sum(array.nbytes for _, array in weights)
    shard: dict[str, mx.array] = {}
    done = written = 0
    while weights:
        report(stage, done / total)
        name, array = weights.popleft()
        mx.eval(array)
        shard[name] = array
        done += array.nbytes
        if done - written >= SHARD_BYTES or not weights:
            yield shard
            shard.clear()
            mx.clear_cache()
            written = done
