"""A .metal file as a function, and the form in which kernels take a tree."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, cast

import mlx.core as mx
import numpy as np

from app.engine.options import MAX_ROWS
from app.engine.tree.shape import Tree

SIMD_LANES = 32
FLOAT_TYPES = (mx.float32, mx.float16, mx.bfloat16)


class Program:
    """The file is a function's body; MLX writes the signature from the inputs."""

    def __init__(self, name: str, output: str) -> None:
        self._name = name
        self._output = output
        self._kernel: Callable[..., Sequence[mx.array]] | None = None

    @cached_property
    def source(self) -> str:
        return Path(__file__).with_name(f"{self._name}.metal").read_text(encoding="utf-8")

    def __call__(
        self,
        inputs: dict[str, mx.array | int | float],
        template: dict[str, mx.Dtype | int],
        *,
        grid: tuple[int, int, int],
        threadgroup: tuple[int, int, int],
        shape: Sequence[int],
        dtype: mx.Dtype,
    ) -> mx.array:
        if self._kernel is None:
            made = mx.fast.metal_kernel(self._name, list(inputs), [self._output], self.source)
            self._kernel = cast(Any, made)
        return self._kernel(
            inputs=list(inputs.values()),
            template=list(template.items()),
            grid=grid,
            threadgroup=threadgroup,
            output_shapes=[shape],
            output_dtypes=[dtype],
        )[0]


@lru_cache(maxsize=8)  # every layer of a pass asks for the same few
def ancestor_bits(tree: Tree) -> mx.array:
    """The mask, a word to a row.

    Always MAX_ROWS long: MLX would compile a second, unchecked kernel for under eight elements.
    """
    bits = np.zeros(MAX_ROWS, np.uint32)
    bits[: len(tree)] = tree.mask @ (1 << np.arange(len(tree)))
    return mx.array(bits)
