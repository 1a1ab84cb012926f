"""Opens a checkpoint as an mlx-lm model with lazy weights, quantized if it should be."""

import glob
import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import mlx.core as mx
import mlx.nn as nn
from mlx_lm import utils

from app import paths
from app.engine.events import Problem, Stage
from app.engine.jobs import Report
from app.engine.model.copies import ensure_copy
from app.engine.model.folder import check_weights, damaged
from app.engine.model.quantize import quantize, write_copy
from app.engine.model.runners import arrays_in
from app.engine.model.vision import smolvlm_text
from app.engine.options import Bits, Checkpoint
from app.errors import UserError
from app.i18n import _

log = logging.getLogger(__name__)

SMALL_MODEL = 1_000_000_000  # parameters; below this, 4 bits cost too much quality

Precision = Bits | Literal["draft"]  # "auto" for a model that only guesses


class Opened(NamedTuple):
    module: nn.Module
    config: dict[str, Any]
    problems: tuple[Problem, ...] = ()


def open_weights(
    checkpoint: Checkpoint,
    bits: Precision,
    report: Report,
    on_copy: Callable[[Path], None] = lambda copy: None,
) -> Opened:
    """If the weights come from a quantized copy, `on_copy` is given its folder first."""
    module, config, _ = opened = _open(checkpoint.name, checkpoint.path)
    if bits == "none" or _is_quantized(config):
        return opened
    width = bits_for(bits, utils.get_total_parameters(module))
    write = partial(write_copy, module, config, checkpoint.path, width, report)
    try:
        copy = ensure_copy(checkpoint.path, width, write, report)
    except OSError as error:
        module, config, _ = _open(checkpoint.name, checkpoint.path)
        problem = Problem(
            "copy_unsaved", name=checkpoint.name, folder=paths.cache_dir(), cause=error.strerror
        )
        return Opened(module, {**config, "quantization": quantize(module, width)}, (problem,))
    on_copy(copy)
    check_weights(Checkpoint(checkpoint.name, copy))  # MLX must not read past a cut file's end
    return _open(checkpoint.name, copy)


def _is_quantized(config: dict[str, Any]) -> bool:
    """mlx-lm sets `quantization` for every format that it keeps packed, except BitNet's."""
    method = (config.get("quantization_config") or {}).get("quant_method")
    return bool(config.get("quantization")) or method == "bitnet"


def bits_for(bits: Precision, parameters: int) -> int:
    """A small drafter guesses as well at 6 bits as at 8, and has a quarter less to read."""
    if bits.isdigit():
        return int(bits)
    if parameters >= SMALL_MODEL:
        return 4
    return 6 if bits == "draft" else 8


def read_weights(module: nn.Module, report: Report) -> None:
    """A tensor at a time, so that memory stays near the weights' size and Stop works."""
    arrays = arrays_in(module)
    total = sum(array.nbytes for array in arrays)
    done, shown = 0, -1
    for array in arrays:
        if (percent := 100 * done // total) > shown:
            report(Stage("reading_weights"), done / total)
            mx.clear_cache()
            shown = percent
        mx.eval(array)
        done += array.nbytes
    mx.clear_cache()


def describe_precision(module: nn.Module) -> str:
    """That of most of the weights: "4-bit", "mxfp4" or "bfloat16"."""
    sizes: Counter[str] = Counter()
    for layer in module.modules():
        if isinstance(weight := layer.get("weight"), mx.array):
            label = str(weight.dtype).rpartition(".")[2]
            if hasattr(layer, "bits"):
                mode = getattr(layer, "mode", "affine")
                label = f"{layer.bits}-bit" if mode == "affine" else mode
            sizes[label] += weight.nbytes
    return sizes.most_common(1)[0][0]


class _LiteralFolder:
    """mlx-lm passes `folder / "model*.safetensors"` to glob, where `llm [old]` is a pattern too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __truediv__(self, name: str) -> Path:
        return Path(glob.escape(str(self._folder)) if "*" in name else self._folder) / name

    def __str__(self) -> str:
        return str(self._folder)


def _open(name: str, folder: Path) -> Opened:
    literal = cast(Path, _LiteralFolder(folder))
    try:
        return Opened(*utils.load_model(literal, lazy=True, get_model_classes=partial(_find, name)))
    except UserError:
        raise
    except Exception as error:  # a model's constructor meets a stranger's values unchecked
        log.info("Could not open %s", folder, exc_info=True)
        if isinstance(error, RuntimeError):
            raise damaged(name, _("its weights cannot be read")) from error
        text = _(
            "{name} cannot be loaded: its weights and config.json do not describe a model that "
            "mlx-lm can build ({cause}). Download it again, or choose another model."
        )
        raise UserError(text.format(name=name, cause=first_line(error))) from error


def _find(name: str, config: dict[str, Any]) -> Any:
    if config["model_type"] == "idefics3":
        return smolvlm_text.Model, smolvlm_text.ModelArgs
    try:
        return utils._get_classes(config)
    except (ValueError, AttributeError) as error:
        text = _(
            "{name} is a {family!r} model, which is not supported. Choose a text model that mlx-lm "
            "can run."
        )
        raise UserError(text.format(name=name, family=config["model_type"][:40])) from error


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:120].rstrip(" .:")
