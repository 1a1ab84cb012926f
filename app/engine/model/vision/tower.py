"""A vision tower: the transformer that turns a picture's patches into features.

SmolVLM's and Qwen3.5's are the same but for their weights' names, their positions and their last
layers. mlx-lm has neither, and mlx-vlm would add about 680 MB of dependencies.
"""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, cast

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow

from app.engine.backend import Kernels
from app.engine.model.folder import WEIGHTS

Floats = NDArray[np.float32]
Work = Generator[float, None, mx.array]  # yields the share that is done, after each layer


class Weights:
    """A checkpoint's tensors, still lazy, under their names from the first of `roots` on."""

    def __init__(self, folder: Path, roots: Sequence[str], config: dict[str, Any]) -> None:
        self._quantization = config.get("quantization") or {}
        self._arrays: dict[str, mx.array] = {}
        for file in sorted(folder.glob(WEIGHTS)):
            for name, array in cast(dict[str, mx.array], mx.load(str(file))).items():
                if root := next((each for each in roots if each in name), None):
                    self._arrays[name.partition(root)[2]] = array

    def matrix(self, name: str) -> mx.array:
        weight, scales = self._arrays[f"{name}.weight"], self._arrays.get(f"{name}.scales")
        if scales is None:
            return weight
        own = (value for key, value in self._quantization.items() if key.endswith(name))
        how = next(own, self._quantization)
        biases = self._arrays.get(f"{name}.biases")
        return mx.dequantize(
            weight, scales, biases, how["group_size"], how["bits"], how.get("mode", "affine")
        )

    def linear(self, *names: str) -> nn.Linear:
        """Several layers become one, with their outputs side by side."""
        layer = nn.Linear(1, 1, bias=False)
        layer.weight = mx.concatenate([self.matrix(name) for name in names])
        if f"{names[0]}.bias" in self._arrays:
            layer.bias = mx.concatenate([self._arrays[f"{name}.bias"] for name in names])
        return layer

    def norm(self, name: str, eps: float) -> nn.LayerNorm:
        layer = nn.LayerNorm(1, eps)
        layer.weight, layer.bias = self._arrays[f"{name}.weight"], self._arrays[f"{name}.bias"]
        return layer

    def patch_embedding(self, name: str) -> nn.Linear:
        """A convolution whose stride is its size, as a layer that takes `patches_of`."""
        layer = self.linear(name)
        weight = layer.weight.astype(mx.float32)
        if weight.shape[-1] != 3:  # PyTorch has the colours first, and MLX last
            weight = mx.moveaxis(weight, 1, -1)
        if weight.ndim == 5:  # it takes several frames, which for a picture are the same
            weight = weight.sum(axis=1)
        layer.weight = weight.flatten(1)
        return layer

    def table(self, name: str) -> Floats:
        return np.array(self.matrix(name).astype(mx.float32))


class Block(nn.Module):
    def __init__(
        self, heads: int, norms: Sequence[nn.LayerNorm], layers: Sequence[nn.Linear]
    ) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = norms
        self.qkv, self.out, self.up, self.down = layers

    def __call__(self, x: mx.array, turn: Sequence[mx.array], kernels: Kernels) -> mx.array:
        """x is (patches, width). `turn` is the cosines and sines of a rotation, or empty."""
        qkv = self.qkv(self.attention_norm(x)).reshape(x.shape[0], 3 * self.heads, -1)
        q, k, v = (each.swapaxes(0, 1)[None] for each in mx.split(qkv, 3, axis=1))
        if turn:
            q, k = _rotated(q, *turn), _rotated(k, *turn)
        mixed = kernels.new_store(None).attend_block(q, k, v, False, q.shape[-1] ** -0.5)
        x = x + self.out(mixed[0].swapaxes(0, 1).flatten(1))
        result: mx.array = x + self.down(nn.gelu_approx(self.up(self.mlp_norm(x))))
        return result


class Tower(nn.Module):
    """`head` is the layers that a family applies to the features, prepared with the rest."""

    def __init__(
        self,
        kernels: Kernels,
        embedding: nn.Linear,
        blocks: list[Block],
        norm: nn.LayerNorm,
        head: list[nn.Linear],
    ) -> None:
        super().__init__()
        self.embedding, self.blocks, self.norm, self.head = embedding, blocks, norm, head
        self._kernels = kernels
        kernels.prepare(self)
        if not kernels.on_gpu:
            self.set_dtype(mx.float32)

    def features(self, patches: Floats, positions: Floats, angles: Floats | None = None) -> Work:
        """Each has a row for each patch. Waits after every layer, so that Stop is prompt."""
        x = self.embedding(mx.array(patches)) + mx.array(positions)
        x = x.astype(self.norm.weight.dtype)
        turn = [] if angles is None else [mx.array(wave(angles)) for wave in (np.cos, np.sin)]
        for done, block in enumerate(self.blocks, 1):
            x = block(x, turn, self._kernels)
            mx.eval(x)
            yield done / len(self.blocks)
        result: mx.array = self.norm(x)
        return result


def patches_of(picture: Pillow.Image, side: int) -> Floats:
    """(down, across, side * side * 3), from -1 to 1 as both families were trained."""
    pixels = np.asarray(picture, np.float32) / np.float32(127.5) - np.float32(1)
    down, across = picture.height // side, picture.width // side
    return pixels.reshape(down, side, across, side * 3).swapaxes(1, 2).reshape(down, across, -1)


def in_squares(grid: Floats, side: int) -> Floats:
    """(down, across, n) to (patches, n), so that each square of side × side patches is a run."""
    down, across, width = grid.shape
    squares = grid.reshape(down // side, side, across // side, side, width)
    return squares.swapaxes(1, 2).reshape(-1, width)


def _rotated(x: mx.array, cos: mx.array, sin: mx.array) -> mx.array:
    first, second = mx.split(x, 2, axis=-1)
    halves = [first * cos - second * sin, second * cos + first * sin]
    return mx.concatenate(halves, axis=-1).astype(x.dtype)
