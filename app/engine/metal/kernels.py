"""The back end for Apple GPUs: our kernels where their check allows, else stock operations."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import mlx.core as mx

from app.engine.backend import Kernels, KeyValueStore, Steps
from app.engine.metal.attention import TreeAttention
from app.engine.metal.first_use import FirstUse, Kernel
from app.engine.metal.recurrence import TYPICAL_COMMIT, RecurrentCommit, RecurrentTree, variant_of
from app.engine.metal.store import MetalStore, stock_attention
from app.engine.metal.trial import Stopwatch, time_chain
from app.engine.metal.verdicts import digest
from app.engine.stock.kernels import StockKernels
from app.engine.stock.recurrence import state_or_zeros
from app.engine.tree.shape import Tree


def load_metal_kernels() -> Kernels:
    return MetalKernels(time_chain)


class MetalKernels(StockKernels):
    def __init__(self, stopwatch: Stopwatch) -> None:
        super().__init__()
        self._attention = TreeAttention(stock_attention)
        # Both by `Steps.delta`.
        self._trees = {delta: RecurrentTree(delta) for delta in (True, False)}
        self._commits = {delta: RecurrentCommit(delta) for delta in (True, False)}
        ours: list[Kernel[Any]] = [self._attention, *self._trees.values(), *self._commits.values()]
        self._uses = {kernel: FirstUse(kernel, stopwatch) for kernel in ours}
        self._typical_commit = TYPICAL_COMMIT.tree

    @property
    def name(self) -> str:
        return "metal"

    @property
    def version(self) -> str:
        return f"{super().version}-{digest(''.join(kernel.source for kernel in self._uses))}"

    @property
    def notices(self) -> tuple[str, ...]:
        """Complete once a model has verified its first tree."""
        return tuple(dict.fromkeys(each for use in self._uses.values() for each in use.notices))

    @property
    def on_gpu(self) -> bool:
        return True

    @contextmanager
    def even_if_slower(self) -> Iterator[None]:
        for use in self._uses.values():
            use.even_if_slower = True
        try:
            yield
        finally:
            for use in self._uses.values():
                use.even_if_slower = False

    def new_store(self, window: int | None) -> KeyValueStore:
        return MetalStore(window, self._attention, self._uses[self._attention])

    def recur(self, steps: Steps, state: mx.array | None, tree: Tree) -> mx.array:
        kernel, variant = self._trees[steps.delta], variant_of(steps)
        if variant and self._uses[kernel].allows(variant, tree):
            return kernel(*steps[:5], state_or_zeros(steps, state), tree)
        return super().recur(steps, state, tree)

    def advance(self, steps: Steps, state: mx.array | None, rows: Sequence[int]) -> mx.array:
        kernel, variant = self._commits[steps.delta], variant_of(steps)
        if variant and self._uses[kernel].allows(variant, self._typical_commit):
            return kernel(*steps[1:5], state_or_zeros(steps, state).astype(mx.float32), rows)
        return super().advance(steps, state, rows)
