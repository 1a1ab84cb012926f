"""Describes mlx-lm's RoPE modules to the native kernel."""

from typing import TYPE_CHECKING

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx_lm.models import rope_utils

from app.engine.backend import RowRope

if TYPE_CHECKING:
    from app.engine.cpu._native import Machine

# The attribute, if any, by which each multiplies the rotated features. All keep their periods.
GAINS = {
    rope_utils.Llama3RoPE: None,
    rope_utils.ProportionalRoPE: None,
    rope_utils.SuScaledRoPE: "_scale",
    rope_utils.YarnRoPE: "mscale",
}


def native_rope(module: nn.Module, machine: "Machine") -> RowRope | None:
    """None for any other class, since a subclass may rotate in its own way."""
    if type(module) is nn.RoPE:
        frequencies = module.scale * module.base ** -(np.arange(0, module.dims, 2) / module.dims)
        return machine.rope(frequencies.tolist(), module.traditional, 1.0).apply
    if type(module) not in GAINS:
        return None
    frequencies = 1 / np.array(module._freqs.astype(mx.float32), np.float64)
    attribute = GAINS[type(module)]
    gain = getattr(module, attribute) if attribute else 1.0
    return machine.rope(frequencies.tolist(), getattr(module, "traditional", False), gain).apply
