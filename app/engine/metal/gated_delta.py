"""Launches the Gated DeltaNet tree kernel."""

from functools import partial
from typing import Any, NamedTuple

import mlx.core as mx

from app.engine.metal.program import FLOAT_TYPES, SIMD_LANES, Program, ancestor_bits
from app.engine.metal.trial import TIMED_ROWS, Operation, Size, Trial, noise, type_name
from app.engine.options import MAX_ROWS
from app.engine.tree.shape import Tree

SIMDGROUPS = 4  # to a threadgroup


class DeltaVariant(NamedTuple):
    dtype: mx.Dtype
    key_heads: int
    key_size: int
    value_heads: int
    value_size: int

    def __str__(self) -> str:
        return (
            f"{type_name(self.dtype)}, {self.key_heads} key heads of {self.key_size}, "
            f"{self.value_heads} value heads of {self.value_size}"
        )


class GatedDeltaTree:
    name = "Gated DeltaNet"

    def __init__(self, stock: Operation) -> None:
        self._stock = stock
        self._program = Program("gated_delta_tree", output="y")

    @property
    def source(self) -> str:
        return self._program.source

    @staticmethod
    def variant(q: mx.array, k: mx.array, v: mx.array) -> DeltaVariant | None:
        """None if the kernel does not cover these inputs."""
        _, rows, key_heads, key_size = k.shape
        _, _, value_heads, value_size = v.shape
        covered = (
            q.dtype == k.dtype == v.dtype
            and q.dtype in FLOAT_TYPES
            and key_size % SIMD_LANES == 0
            and value_size % SIMDGROUPS == 0
            and rows <= MAX_ROWS
            and rows * value_heads >= 8  # fewer gates would get another signature from MLX
        )
        found = DeltaVariant(q.dtype, key_heads, key_size, value_heads, value_size)
        return found if covered else None

    def __call__(
        self,
        q: mx.array,
        k: mx.array,
        v: mx.array,
        log_decay: mx.array,
        beta: mx.array,
        state: mx.array,
        tree: Tree,
    ) -> mx.array:
        _, _, key_heads, key_size = k.shape
        _, _, value_heads, value_size = v.shape
        return self._program(
            {
                "q": q,
                "k": k,
                "v": v,
                "log_decay": log_decay.astype(mx.float32),
                "beta": beta.astype(mx.float32),
                "state": state.astype(mx.float32),
                "ancestors": ancestor_bits(tree),
            },
            {"T": q.dtype, "HK": key_heads, "DK": key_size, "HV": value_heads, "DV": value_size},
            grid=(SIMD_LANES, value_size, value_heads),
            threadgroup=(SIMD_LANES, SIMDGROUPS, 1),
            shape=v.shape,
            dtype=q.dtype,
        )

    def trial(self, variant: DeltaVariant) -> Trial:
        return Trial(
            self,
            self._stock,
            partial(_arguments, variant),
            compared=(Size(9), Size(MAX_ROWS)),
            timed=tuple(Size(rows) for rows in TIMED_ROWS if rows * variant.value_heads >= 8),
        )


def _arguments(variant: DeltaVariant, size: Size) -> tuple[Any, ...]:
    dtype, key_heads, key_size, value_heads, value_size = variant
    q, k = noise(0, 2, 1, size.rows, key_heads, key_size) / key_size**0.5
    v = noise(1, 1, size.rows, value_heads, value_size)
    # A slow decay keeps every ancestor, and so every mistake about one, in the result.
    log_decay, beta = mx.abs(noise(2, 2, 1, size.rows, value_heads))
    state = noise(3, 1, value_heads, value_size, key_size) / 4
    narrow = (array.astype(dtype) for array in (q, k, v))
    return *narrow, -log_decay / 4, beta, state, size.tree
