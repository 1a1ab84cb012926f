"""The few operations that differ between Metal, our CPU kernels and stock MLX."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import mlx.core as mx
import mlx.nn as nn

from app.engine.tree.shape import Tree

# Rotates (1, heads, rows, dim) by one int32 position a row.
RowRope = Callable[[mx.array, mx.array], mx.array]


class Steps(NamedTuple):
    """The rows of a recurrent layer. With S one head's (Dv, Dk) state, each row computes

        S = exp(log_decay) * S
        S = S + gain * (v - S k if delta else v) kᵀ
        output = S q

    Gated DeltaNet has `delta`, and Mamba-2 does not. Value head h uses key head h // (Hv / Hk).
    """

    q: mx.array  # (1, rows, Hk, Dk)
    k: mx.array
    v: mx.array  # (1, rows, Hv, Dv)
    log_decay: mx.array  # (1, rows, Hv), float32
    gain: mx.array
    delta: bool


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

    def append(self, keys: mx.array, values: mx.array) -> None:
        """Add rows to the history without attending."""

    def attend_block(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        causal: bool,
        scale: float,
        sinks: mx.array | None = None,
    ) -> mx.array:
        """A block drafter's attention. Unless `causal`, a row sees the rows after it too.

        The last keys and values are the queries' own, and are not kept. Any before them are
        appended to the history first.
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

    def even_if_slower(self) -> AbstractContextManager[None]:
        """Inside, a kernel is used wherever it can be, not only at the sizes where it pays."""

    def prepare(self, model: nn.Module) -> None:
        """Swap in faster modules, one at a time, while the model's weights are still lazy."""

    def rope(self, module: nn.Module) -> RowRope | None:
        """A kernel equal to this RoPE module, or None to run the module with rows as its batch."""

    def new_store(self, window: int | None) -> KeyValueStore: ...

    def record(self, build: PassBuilder, layers: int) -> Replay | None:
        """That pass, to run again on as many rows without building its graph; None if it cannot."""

    def likeliest(self, logits: mx.array, count: int) -> mx.array:
        """Each row's best tokens, best first, as lazy float32 (token, probability) pairs."""

    @property
    def recurs_chains(self) -> bool:
        """`recur` takes chains too, in place of mlx-lm's update, and states have its own layout."""

    def recur(self, steps: Steps, state: mx.array | None, tree: Tree) -> mx.array:
        """Outputs shaped as `steps.v`, each row continuing from its parent. Writes no state."""

    def advance(self, steps: Steps, state: mx.array | None, rows: Sequence[int]) -> mx.array:
        """The state after these rows, a path from row 0. It is None before the first token."""
