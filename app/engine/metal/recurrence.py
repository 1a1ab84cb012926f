"""Launches the kernels of recurrent layers: a tree's outputs, and the state after a commit."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import mlx.core as mx

from app.engine.backend import Steps
from app.engine.metal.program import FLOAT_TYPES, SIMD_LANES, Program, ancestor_bits
from app.engine.metal.trial import TIMED_ROWS, Size, Trial, noise, type_name
from app.engine.options import MAX_ROWS
from app.engine.stock import recurrence

SIMDGROUPS = 4  # to a threadgroup
COMPARED = (Size(9), Size(MAX_ROWS))
# A commit's cost is mostly that of reading and writing the state, so one size speaks for all.
TYPICAL_COMMIT = Size(8)


class RecurrentVariant(NamedTuple):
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


def variant_of(steps: Steps) -> RecurrentVariant | None:
    """None if the kernels do not cover these inputs."""
    _, rows, key_heads, key_size = steps.k.shape
    _, _, value_heads, value_size = steps.v.shape
    covered = (
        steps.q.dtype == steps.k.dtype == steps.v.dtype
        and steps.v.dtype in FLOAT_TYPES
        and key_size % SIMD_LANES == 0
        and value_size % SIMDGROUPS == 0
        and rows <= MAX_ROWS
        and rows * value_heads >= 8  # fewer gates would get another signature from MLX
    )
    found = RecurrentVariant(steps.v.dtype, key_heads, key_size, value_heads, value_size)
    return found if covered else None


class _RecurrentKernel:
    def __init__(self, delta: bool, program: Program) -> None:
        self.name = "Gated DeltaNet" if delta else "Mamba-2"
        self._delta = delta
        self._program = program

    @property
    def source(self) -> str:
        return self._program.source

    def _launch(self, arrays: Sequence[mx.array], more: dict[str, Any], like: mx.array) -> mx.array:
        k, v, log_decay, gain, state = arrays
        (_, _, hk, dk), (_, _, hv, dv) = k.shape, v.shape
        wide = {"log_decay": log_decay, "gain": gain, "state": state}
        return self._program(
            {"k": k, "v": v, **{name: x.astype(mx.float32) for name, x in wide.items()}, **more},
            {"T": v.dtype, "HK": hk, "DK": dk, "HV": hv, "DV": dv, "DELTA": int(self._delta)},
            grid=(SIMD_LANES, dv, hv),
            threadgroup=(SIMD_LANES, SIMDGROUPS, 1),
            shape=like.shape,
            dtype=like.dtype,
        )


class RecurrentTree(_RecurrentKernel):
    def __init__(self, delta: bool) -> None:
        super().__init__(delta, Program("recurrent_tree", output="y"))

    def __call__(self, *arguments: Any) -> mx.array:
        """Takes the five arrays of `Steps`, the state and the tree."""
        q, *arrays, tree = arguments
        return self._launch(arrays, {"q": q, "ancestors": ancestor_bits(tree)}, like=arrays[1])

    def trial(self, variant: RecurrentVariant) -> Trial:
        def stock(*arguments: Any) -> mx.array:
            q, k, v, log_decay, gain, state, tree = arguments
            return recurrence.recur(Steps(q, k, v, log_decay, gain, self._delta), state, tree)

        return Trial(
            self,
            stock,
            lambda size: (*_arrays(variant, size.rows), size.tree),
            COMPARED,
            timed=tuple(Size(rows) for rows in TIMED_ROWS if rows * variant.value_heads >= 8),
        )


class RecurrentCommit(_RecurrentKernel):
    def __init__(self, delta: bool) -> None:
        super().__init__(delta, Program("recurrent_commit", output="after"))
        self.name += " commit"

    def __call__(self, *arguments: Any) -> mx.array:
        """Takes k, v, log_decay, gain, the float32 state and the accepted rows."""
        *arrays, rows = arguments
        return self._launch(arrays, {"accepted": _row_bits(tuple(rows))}, like=arrays[4])

    def trial(self, variant: RecurrentVariant) -> Trial:
        def stock(*arguments: Any) -> mx.array:
            k, v, log_decay, gain, state, rows = arguments
            return recurrence.advance(Steps(k, k, v, log_decay, gain, self._delta), state, rows)

        return Trial(self, stock, partial(_last_path, variant), COMPARED, (TYPICAL_COMMIT,))


@lru_cache(maxsize=8)  # every layer commits the same rows
def _row_bits(rows: tuple[int, ...]) -> mx.array:
    return mx.array(sum(1 << row for row in rows), mx.uint32)


def _last_path(variant: RecurrentVariant, size: Size) -> tuple[Any, ...]:
    return *_arrays(variant, size.rows)[1:], size.tree.path_to(size.rows - 1)


def _arrays(variant: RecurrentVariant, rows: int) -> tuple[mx.array, ...]:
    dtype, key_heads, key_size, value_heads, value_size = variant
    q, k = noise(0, 2, 1, rows, key_heads, key_size) / key_size**0.5
    v = noise(1, 1, rows, value_heads, value_size)
    # A slow decay keeps every ancestor, and so every mistake about one, in the result.
    log_decay, gain = mx.abs(noise(2, 2, 1, rows, value_heads))
    state = noise(3, 1, value_heads, value_size, key_size) / 4
    narrow = (array.astype(dtype) for array in (q, k, v))
    return *narrow, -log_decay / 4, gain, state
