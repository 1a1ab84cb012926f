"""The back end for Apple GPUs: our kernels where their check allows, else stock operations."""

import mlx.core as mx

from app.engine.backend import Kernels, KeyValueStore
from app.engine.metal.attention import TreeAttention
from app.engine.metal.first_use import FirstUse
from app.engine.metal.gated_delta import GatedDeltaTree
from app.engine.metal.store import MetalStore, stock_attention
from app.engine.metal.trial import Stopwatch, time_chain
from app.engine.metal.verdicts import digest
from app.engine.stock.kernels import StockKernels
from app.engine.tree.shape import Tree


def load_metal_kernels() -> Kernels:
    return MetalKernels(time_chain)


class MetalKernels(StockKernels):
    def __init__(self, stopwatch: Stopwatch) -> None:
        super().__init__()
        self._attention = TreeAttention(stock_attention)
        self._attention_use = FirstUse(self._attention, stopwatch)
        self._delta = GatedDeltaTree(super().gated_delta_tree)
        self._delta_use = FirstUse(self._delta, stopwatch)

    @property
    def name(self) -> str:
        return "metal"

    @property
    def version(self) -> str:
        return f"{super().version}-{digest(self._attention.source + self._delta.source)}"

    @property
    def notices(self) -> tuple[str, ...]:
        """Complete once a model has verified its first tree."""
        return tuple(dict.fromkeys(self._attention_use.notices + self._delta_use.notices))

    @property
    def on_gpu(self) -> bool:
        return True

    def new_store(self, window: int | None) -> KeyValueStore:
        return MetalStore(window, self._attention, self._attention_use)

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
        variant = self._delta.variant(q, k, v)
        if variant and self._delta_use.allows(variant, tree):
            return self._delta(q, k, v, log_decay, beta, state, tree)
        return super().gated_delta_tree(q, k, v, log_decay, beta, state, tree)
