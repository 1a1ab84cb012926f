"""The stock K/V buffers, with the tree attention kernel at the sizes where it pays."""

import mlx.core as mx

from app.engine.metal.attention import AttentionVariant, TreeAttention, first_visible
from app.engine.metal.first_use import FirstUse
from app.engine.stock.store import StockStore
from app.engine.tree.shape import Tree


class MetalStore(StockStore):
    def __init__(
        self, window: int | None, kernel: TreeAttention, use: FirstUse[AttentionVariant]
    ) -> None:
        super().__init__(window, on_gpu=True)
        self._kernel = kernel
        self._use = use

    def attention(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        tree: Tree,
        scale: float,
        sinks: mx.array | None,
    ) -> mx.array:
        variant = self._kernel.variant(queries, keys, values, self.window, sinks)
        if not (variant and self._use.allows(variant, tree, keys.shape[2] - len(tree))):
            return super().attention(queries, keys, values, tree, scale, sinks)
        all_keys, all_values = self._buffers
        history = self._length - self._start
        return self._kernel(queries, all_keys, all_values, history, tree, self.window, scale, sinks)


def stock_attention(
    q: mx.array,
    k: mx.array,
    v: mx.array,
    history: int,
    tree: Tree,
    window: int | None,
    scale: float,
    sinks: mx.array | None,
) -> mx.array:
    """The fallback, called as the kernel is."""
    seen = slice(first_visible(history, window), history + len(tree))
    store = StockStore(window, on_gpu=True)
    return store.attention(q, k[:, :, seen], v[:, :, seen], tree, scale, sinks)
