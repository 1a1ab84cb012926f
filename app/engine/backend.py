"""The few operations that differ between Metal, our CPU kernels and stock MLX."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import mlx.core as mx
import mlx.nn as nn

from app.engine.tree.shape import Tree

# Rotates (1, heads, rows, dim) by one int32 position a row.
RowRope = Callable[[mx.array, mx.array], mx.array]


class KeyValueStore(Protocol):
    """One attention layer's history for one sequence, in whatever layout its kernel likes."""

    @property
    def length(self) -> int:
        """Committed positions, counting any that a sliding window has dropped."""

    @property
    def nbytes(self) -> int: ...

    def attend(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        tree: Tree,
        scale: float,
        sinks: mx.array | None = None,
    ) -> mx.array:
        """Each row attends to the history, its ancestors and itself, within the window.

        All arrays are (1, heads, rows, dim), already rotated; prefill is a chain of any length.
        The rows wait for `commit`, and the next call replaces them. Layers that share K/V call
        this again with the same keys and values.
        """

    def commit(self, rows: Sequence[int]) -> None:
        """Append these waiting rows, a path from row 0, to the history."""

    def trim(self, length: int) -> None:
        """Go back to `length` positions, or raise if a window has dropped what that needs."""

    def copy(self) -> "KeyValueStore":
        """An independent store with the same history: a snapshot of a sliding window."""

    def pending(self) -> list[mx.array]:
        """What to evaluate so that everything committed has really been computed."""


# Builds one pass over these stores, and returns its lazy logits, its tokens and its positions.
PassBuilder = Callable[[Sequence[KeyValueStore]], tuple[mx.array, mx.array, mx.array]]
# A recorded pass: tokens, positions, and each sequence's stores and tree, to lazy logits.
Replay = Callable[[mx.array, mx.array, Sequence[Sequence[Any]], Sequence[Tree]], mx.array]


class Kernels(Protocol):
    @property
    def name(self) -> str:
        """ "metal", "stock", or "cpu-" and the instruction set."""

    @property
    def version(self) -> str:
        """Changes whenever measured costs stop being comparable."""

    @property
    def notices(self) -> tuple[str, ...]:
        """Fallbacks that the user should hear about."""

    @property
    def on_gpu(self) -> bool:
        """The device works while Python does, and reading an array back stalls it."""

    def row_counts(self, has_experts: bool) -> tuple[int, ...]:
        """The sizes that the budget may choose among, rising from 1."""

    def prepare(self, model: nn.Module) -> None:
        """Swap in faster modules, one at a time, while the model's weights are still lazy."""

    def rope(self, module: nn.Module) -> RowRope | None:
        """A kernel equal to this RoPE module, or None to run the module with rows as its batch."""

    def new_store(self, window: int | None) -> KeyValueStore: ...

    def record(self, build: PassBuilder, layers: int) -> Replay | None:
        """That pass, to run again on as many rows without building its graph; None if it cannot."""

    def gated_delta_tree(
        self,
        q: mx.array,
        k: mx.array,
        v: mx.array,
        log_decay: mx.array,
        beta: mx.array,
        state: mx.array,
        tree: Tree,
    ) -> mx.array:
        """Gated DeltaNet outputs, each row continuing from its parent; writes no state.

        q, k: (1, rows, Hk, Dk). v and the result: (1, rows, Hv, Dv). log_decay, beta:
        (1, rows, Hv) float32. state: (1, Hv, Dv, Dk) float32.
        """
