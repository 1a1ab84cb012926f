"""From a folder to a block drafter that is ready to serve a target."""

import json
from pathlib import Path

import mlx.core as mx

from app.engine.drafters.block.config import BlockConfig, Json, misfit, parse_config
from app.engine.drafters.block.drafter import BlockDrafter
from app.engine.drafters.block.weights import read_model
from app.engine.drafters.protocol import DrafterError
from app.engine.jobs import Report
from app.engine.model.language_model import LanguageModel
from app.engine.model.quantize import quantize
from app.engine.model.weights import read_weights
from app.engine.options import MAX_ROWS, Bits, Checkpoint
from app.i18n import _


def load(
    checkpoint: Checkpoint,
    target: LanguageModel,
    bits: Bits,
    report: Report,
) -> BlockDrafter:
    """Raises DrafterError, with the reason, for a drafter that cannot serve this target."""
    published = _read_config(checkpoint.path)
    if reason := misfit(published, target.config):
        raise DrafterError(reason)
    if (checkpoint.path / "mask_embedding.pt").exists():
        raise DrafterError(_("its variant is not supported (it has a mask_embedding.pt)"))
    try:
        drafter = _build(checkpoint.path, parse_config(published), target, bits)
        read_weights(drafter.model, report)
        _try_once(drafter)
    except (ArithmeticError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise DrafterError(_("its weights are damaged or do not match its config.json")) from error
    return drafter


def _build(folder: Path, config: BlockConfig, target: LanguageModel, bits: Bits) -> BlockDrafter:
    # Never the target's float16. On a CPU, bfloat16 is slow and NVFP4 has no quick kernel.
    on_gpu = target.kernels.on_gpu
    dtype = mx.bfloat16 if on_gpu else mx.float32
    model = read_model(folder, config, target.vocab_size, dtype, keep_packed=on_gpu)
    if bits != "none":
        quantize(model, 8 if bits == "8" else 4)
    target.kernels.prepare(model)
    return BlockDrafter(model, target, dtype)


def _read_config(folder: Path) -> Json:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except OSError as error:
        text = _("its config.json cannot be read ({cause})")
        raise DrafterError(text.format(cause=error.strerror)) from error
    except (ValueError, RecursionError) as error:
        raise DrafterError(_("its config.json is damaged")) from error
    if not isinstance(config, dict):
        raise DrafterError(_("its config.json is damaged"))
    return config


def _try_once(drafter: BlockDrafter) -> None:
    """Runs a pass, so that a fault shows now and not during a reply."""
    state = drafter.new_state()
    state.extend([0], mx.ones((1, len(drafter.tap_layers) * drafter.model.config.hidden_size)))
    state.expand(0, [()], MAX_ROWS)
