"""NVIDIA's 4-bit floating-point weights, used as they are published."""

import mlx.core as mx
import mlx.nn as nn

_GROUP = 16
_BITS = 4


class PackedLinear(nn.Module):
    """Takes the place of a Linear or an Embedding whose matrix has a `weight_scale` sibling."""

    def __init__(self, plain: nn.Module) -> None:
        super().__init__()
        outputs, inputs = plain.weight.shape
        self.weight = mx.zeros((outputs, inputs // 2), mx.uint8)  # two values a byte
        self.weight_scale = mx.zeros((outputs, inputs // _GROUP), mx.uint8)  # FP8, one a group
        self.weight_scale_2 = mx.zeros(())  # one for the matrix
        if "bias" in plain:
            self.bias = plain.bias

    def __call__(self, x: mx.array) -> mx.array:
        words = self.weight.view(mx.uint32)
        y = mx.quantized_matmul(
            x, words, self.weight_scale, group_size=_GROUP, bits=_BITS, mode="nvfp4"
        )
        y = (y * self.weight_scale_2).astype(x.dtype)
        return y + self.bias if "bias" in self else y

    def unpack_into(self, plain: nn.Module, dtype: mx.Dtype) -> nn.Module:
        """`plain`, holding these weights as ordinary floats."""
        words = self.weight.view(mx.uint32)
        matrix = mx.dequantize(
            words, self.weight_scale, group_size=_GROUP, bits=_BITS, mode="nvfp4", dtype=mx.float32
        )
        plain.weight = (matrix * self.weight_scale_2).astype(dtype)
        if "bias" in self:
            plain.bias = self.bias
        return plain
