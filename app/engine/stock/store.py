"""An attention layer's history in linear buffers, and tree attention over it in stock MLX."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import mlx.core as mx
import numpy as np

from app.engine.tree.shape import Tree

GROWTH = 256  # positions added to a full buffer

# With an array mask, Metal's fused few-row attention takes at most 8 rows and 32 queries for each
# K/V head. One query more and MLX falls back to an unfused path that is several times slower.
FUSED_ROWS = 8
FUSED_QUERIES = 32


class StockStore:
    """A `KeyValueStore`. Waiting rows sit just past the history, so a chain commits for free."""

    def __init__(self, window: int | None, on_gpu: bool = False) -> None:
        self.window = window
        self._on_gpu = on_gpu
        self._buffers: list[mx.array] = []  # keys and values, (1, heads, capacity, dim)
        self._start = 0  # the position of the buffers' first entry
        self._length = 0
        self._waiting: tuple[mx.array, ...] = ()

    @property
    def length(self) -> int:
        return self._length

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self._buffers)

    def attend(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        tree: Tree,
        scale: float,
        sinks: mx.array | None = None,
    ) -> mx.array:
        end = self._length + len(tree)
        if not (self._waiting and self._waiting[0] is keys and self._waiting[1] is values):
            self._hold(keys, values)
        keys, values = self._visible(end)
        return self.attention(queries, keys, values, tree, scale, sinks)

    def attention(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        tree: Tree,
        scale: float,
        sinks: mx.array | None,
    ) -> mx.array:
        """`keys` and `values` are strided views: the history that row 0 sees, then the rows."""
        rows, seen = len(tree), keys.shape[2]
        if rows == 1 or (tree.is_chain and (self.window is None or seen <= self.window)):
            return mx.fast.scaled_dot_product_attention(
                queries, keys, values, scale=scale, mask="causal" if rows > 1 else None, sinks=sinks
            )
        mask = _tree_mask(tree, seen - rows, self.window)
        step = max(1, FUSED_QUERIES * keys.shape[1] // queries.shape[1])
        if not (self._on_gpu and step < rows <= FUSED_ROWS):
            return mx.fast.scaled_dot_product_attention(
                queries, keys, values, scale=scale, mask=mask, sinks=sinks
            )
        parts = [
            mx.fast.scaled_dot_product_attention(
                queries[:, :, part], keys, values, scale=scale, mask=mask[part], sinks=sinks
            )
            for part in (slice(row, row + step) for row in range(0, rows, step))
        ]
        return mx.concatenate(parts, axis=2)

    def append(self, keys: mx.array, values: mx.array) -> None:
        self._hold(keys, values)
        self.commit(range(keys.shape[2]))

    def attend_block(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        causal: bool,
        scale: float,
        sinks: mx.array | None = None,
    ) -> mx.array:
        rows = queries.shape[2]
        self._hold(keys, values)
        self.commit(range(keys.shape[2] - rows))
        keys, values = self._visible(self._length + rows)
        mask = _block_mask(rows, keys.shape[2], self.window, causal)
        return mx.fast.scaled_dot_product_attention(
            queries, keys, values, scale=scale, mask=mask, sinks=sinks
        )

    def commit(self, rows: Sequence[int]) -> None:
        if rows and rows[-1] != len(rows) - 1:
            # Gathered from the waiting rows: a read of the buffer would make this write copy it.
            index = row_index(tuple(rows))
            self._write(self._length, [mx.take(new, index, axis=2) for new in self._waiting])
        self._length += len(rows)
        self._waiting = ()

    def trim(self, length: int) -> None:
        if not 0 <= length <= self._length or self._first_visible(length) < self._start:
            raise ValueError(f"cannot go back from {self._length} positions to {length}")
        self._length = length
        self._waiting = ()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._buffers = [mx.contiguous(part) for part in self._visible(self._length)]
        twin._start = self._first_visible(self._length)
        twin._waiting = ()
        return twin

    def pending(self) -> list[mx.array]:
        return list(self._buffers)

    def _first_visible(self, position: int) -> int:
        return 0 if self.window is None else max(0, position - self.window + 1)

    def _visible(self, end: int) -> list[mx.array]:
        first = self._first_visible(self._length) - self._start
        return [buffer[:, :, first : end - self._start] for buffer in self._buffers]

    def _hold(self, keys: mx.array, values: mx.array) -> None:
        """Put these rows just past the history."""
        self._waiting, rows = (keys, values), keys.shape[2]
        if not self._buffers or self._length + rows - self._start > self._buffers[0].shape[2]:
            self._grow(rows)
        self._write(self._length, self._waiting)

    def _write(self, position: int, arrays: Sequence[mx.array]) -> None:
        at = position - self._start
        for buffer, new in zip(self._buffers, arrays, strict=True):
            buffer[:, :, at : at + new.shape[2]] = new

    def _grow(self, rows: int) -> None:
        """Make room for `rows` more, and drop what has left the window."""
        mx.clear_cache()  # MLX's pool cannot reuse the smaller buffers that the last growth freed
        room = -(-rows // GROWTH) * GROWTH
        buffers = [
            mx.zeros((1, new.shape[1], room, new.shape[3]), new.dtype) for new in self._waiting
        ]
        for which, kept in enumerate(self._visible(self._length)):
            buffers[which] = mx.concatenate([kept, buffers[which]], axis=2)
        self._buffers = buffers
        self._start = self._first_visible(self._length)


@lru_cache(maxsize=8)
def row_index(rows: tuple[int, ...]) -> mx.array:
    """Every layer commits the same rows, so they share one array."""
    return mx.array(rows, mx.int32)


@lru_cache(maxsize=8)  # a pass needs one for each sequence and window, not for each layer
def _tree_mask(tree: Tree, history: int, window: int | None) -> mx.array:
    """(rows, history + rows). A window counts positions, so it can hide an ancestor too."""
    mask = np.concatenate([np.ones((len(tree), history), np.bool_), tree.mask], axis=1)
    if window is not None:
        depths = np.array(tree.depths)
        mask &= depths[:, None] - window < np.concatenate([np.arange(-history, 0), depths])
    return mx.array(mask)


@lru_cache(maxsize=8)
def _block_mask(rows: int, seen: int, window: int | None, causal: bool) -> mx.array | None:
    """(rows, seen), or None if every row sees every key. The window moves with each row."""
    window = window or seen
    if not causal and seen <= window:
        return None
    distance = np.arange(seen - rows, seen)[:, None] - np.arange(seen)
    mask: Any = (distance < window) & ((distance >= 0) | (not causal))
    return mx.array(mask)
