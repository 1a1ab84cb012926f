"""The short causal convolutions that DFlash2 and LiLiCorr put around each sublayer."""

from collections.abc import Callable

import mlx.core as mx
import mlx.nn as nn

from app.engine.drafters.block.config import BlockConfig


class Convolution(nn.Module):
    """Mixes each row with those above it, before and after a sublayer. Keeps no state."""

    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.taps = config.conv_kernel_size
        self.groups = config.hidden_size // config.conv_group_size
        self.base_kernel = mx.zeros((2, self.taps, config.hidden_size))  # side, tap, channel
        self.kernel_projection = nn.Linear(
            config.hidden_size, 2 * self.taps * self.groups, bias=False
        )

    def __call__(self, x: mx.array, sublayer: Callable[[mx.array], mx.array]) -> mx.array:
        rows = x.shape[0]
        dynamic = self.kernel_projection(x).reshape(rows, 2, self.taps, self.groups, 1)
        kernels = dynamic + self.base_kernel.reshape(2, self.taps, self.groups, -1)
        before, after = kernels.reshape(rows, 2, self.taps, -1).swapaxes(0, 1)
        return _convolve(sublayer(_convolve(x, before)), after)


def _convolve(x: mx.array, kernels: mx.array) -> mx.array:
    """x: (rows, channels). kernels: (rows, taps, channels). Rows before the anchor are zero."""
    mixed = kernels[:, 0] * x
    for tap in range(1, kernels.shape[1]):
        mixed = mixed + kernels[:, tap] * mx.pad(x, [(tap, 0), (0, 0)])[:-tap]
    return mixed
