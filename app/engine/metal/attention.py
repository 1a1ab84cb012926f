"""Launches the tree attention kernel."""

from functools import partial
from itertools import product, starmap
from math import ceil
from typing import Any, NamedTuple

import mlx.core as mx

from app.engine.metal.program import FLOAT_TYPES, SIMD_LANES, Program, ancestor_bits
from app.engine.metal.trial import TIMED_ROWS, Operation, Size, Trial, noise, type_name
from app.engine.options import MAX_ROWS
from app.engine.tree.shape import Tree

HEAD_SIZES = (64, 128, 256)
TIMED_HISTORIES = (64, 512, 2048, 8192)
NO_WINDOW = 2**31 - 1

QUERIES_PER_SIMDGROUP = 8
MIN_SIMDGROUPS = 4  # those without queries still help to copy the keys
MAX_SIMDGROUPS = 8  # some GPUs refuse larger threadgroups
SPAN_STEP = 128  # keys; a shorter span would cost more to merge than to read
WANTED_THREADGROUPS = 256  # a few to each core of the largest GPUs


class AttentionVariant(NamedTuple):
    dtype: mx.Dtype
    heads: int
    kv_heads: int
    head_size: int
    window: int | None
    has_sinks: bool

    def __str__(self) -> str:
        return (
            f"{type_name(self.dtype)}, {self.heads} query and {self.kv_heads} K/V heads of "
            f"{self.head_size}{f', window {self.window}' if self.window else ''}"
            f"{', sinks' if self.has_sinks else ''}"
        )


class TreeAttention:
    name = "tree attention"

    def __init__(self, stock: Operation) -> None:
        self._stock = stock
        self._spans = Program("tree_attention", output="partial")
        self._merge = Program("attention_merge", output="y")

    @property
    def source(self) -> str:
        return self._spans.source + self._merge.source

    @staticmethod
    def variant(
        q: mx.array, k: mx.array, v: mx.array, window: int | None, sinks: mx.array | None
    ) -> AttentionVariant | None:
        """None if the kernel does not cover these inputs. One row has no tree to gain from."""
        _, heads, rows, head_size = q.shape
        covered = (
            1 < rows <= MAX_ROWS
            and q.dtype == k.dtype == v.dtype
            and q.dtype in FLOAT_TYPES
            and head_size in HEAD_SIZES
            and k.shape == v.shape
        )
        if not covered:
            return None
        return AttentionVariant(q.dtype, heads, k.shape[1], head_size, window, sinks is not None)

    def __call__(
        self,
        q: mx.array,
        k: mx.array,
        v: mx.array,
        history: int,
        tree: Tree,
        window: int | None,
        scale: float,
        sinks: mx.array | None,
    ) -> mx.array:
        """`k` and `v` hold `history` slots, then the rows, then anything.

        They are whole buffers because MLX would copy a slice of one on every call.
        """
        _, heads, rows, head_size = q.shape
        kv_heads = k.shape[1]
        first = first_visible(history, window)
        keys = history + rows - first

        needed = ceil(heads // kv_heads * rows / QUERIES_PER_SIMDGROUP)
        groups = ceil(needed / MAX_SIMDGROUPS)
        threads = max(ceil(needed / groups), MIN_SIMDGROUPS) * SIMD_LANES
        span = ceil(keys * groups * kv_heads / WANTED_THREADGROUPS / SPAN_STEP) * SPAN_STEP
        spans = ceil(keys / span)

        parts = self._spans(
            {
                "q": q,
                "k": k,
                "v": v,
                "ancestors": ancestor_bits(tree),
                "first": first,
                "history": history,
                "span": span,
                "window": window or NO_WINDOW,
                "scale": float(scale),
            },
            {"T": q.dtype, "D": head_size},
            grid=(groups * threads, spans, kv_heads),
            threadgroup=(threads, 1, 1),
            shape=(heads * rows, spans, head_size + 2),
            dtype=mx.float32,
        )
        return self._merge(
            {"partial": parts, "sinks": parts if sinks is None else sinks.astype(q.dtype)},
            {"T": q.dtype, "D": head_size, "SINKS": sinks is not None},
            grid=(head_size, rows, heads),
            threadgroup=(head_size, 1, 1),
            shape=q.shape,
            dtype=q.dtype,
        )

    def trial(self, variant: AttentionVariant) -> Trial:
        longest = (variant.window or NO_WINDOW) - 1
        histories = sorted({min(history, longest) for history in TIMED_HISTORIES})
        return Trial(
            self,
            self._stock,
            partial(_arguments, variant),
            # The largest threadgroup with the tree in view, then several spans with ragged ends.
            compared=(Size(MAX_ROWS, 3), Size(5, 2 * SPAN_STEP + 9)),
            timed=tuple(starmap(Size, product(TIMED_ROWS, histories, (False, True)))),
        )


def first_visible(history: int, window: int | None) -> int:
    return max(history - window + 1, 0) if window else 0


def _arguments(variant: AttentionVariant, size: Size) -> tuple[Any, ...]:
    dtype, heads, kv_heads, head_size, window, has_sinks = variant
    q = (noise(0, 1, heads, size.rows, head_size) * 4).astype(dtype)
    shape = (1, kv_heads, size.history + size.rows + 7, head_size)
    k, v = noise(1, *shape).astype(dtype), noise(2, *shape).astype(dtype)
    sinks = (noise(3, heads) + 2).astype(dtype) if has_sinks else None
    return q, k, v, size.history, size.tree, window, head_size**-0.5, sinks
