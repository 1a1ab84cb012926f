"""Short convolutions and recurrent state: each row continues from its parent, and commits wait."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mlx.core as mx

from app.engine.model.layout import Layout
from app.engine.tree.shape import Tree

Deferred = Callable[[Sequence[int]], mx.array]  # accepted rows to a slot's new, lazy content
# A layer's inputs, each (1, rows, ...), its state and a tree, to the outputs and the commit.
Recurrence = Callable[[Sequence[mx.array], mx.array | None, Tree], tuple[mx.array, Deferred]]
CONV, STATE = 0, 1  # the slots of mlx-lm's ArraysCache


class RecurrentCache:
    """One sequence's last convolution inputs and its state. A pass leaves both as they are."""

    def __init__(self, slots: Sequence[mx.array | None]) -> None:
        self.slots = list(slots)
        self.waiting: dict[int, Deferred] = {}

    @property
    def nbytes(self) -> int:
        return sum(slot.nbytes for slot in self.pending())

    def commit(self, rows: Sequence[int]) -> None:
        """Only builds the graph: it runs with the next pass, or on a flush."""
        for slot, deferred in self.waiting.items():
            self.slots[slot] = deferred(rows)
        self.waiting = {}

    def trim(self, length: int) -> None:
        raise ValueError("recurrent state cannot go back")

    def copy(self) -> "RecurrentCache":
        """A snapshot lives long, so it must not hold a view of a larger array."""
        return RecurrentCache(
            [each if each is None else mx.contiguous(each) for each in self.slots]
        )

    def pending(self) -> list[mx.array]:
        return [slot for slot in self.slots if slot is not None]


class RecurrentView:
    """What one layer takes for its ArraysCache during one pass."""

    lengths = None  # no row is padding

    def __init__(self, layout: Layout, index: int, enter: Callable[["RecurrentView"], None]):
        self._layout = layout
        self._caches: list[RecurrentCache] = [each.caches[index] for each in layout.segments]
        self._enter = enter

    @property
    def used(self) -> bool:
        return all(len(cache.waiting) == len(cache.slots) for cache in self._caches)

    def __getitem__(self, slot: int) -> mx.array | None:
        self._enter(self)  # a layer reads its cache before it convolves or recurs
        return self._caches[0].slots[slot]

    def __setitem__(self, slot: int, value: Any) -> None:
        """What is kept depends on the rows that will be accepted, so the layer has no say."""

    def advance(self, rows: int) -> None:
        """Only padding would need to move."""

    def make_mask(self, rows: int) -> None:
        """Only padding would need a mask."""

    def convolve(self, conv: Callable[[mx.array], mx.array], inputs: mx.array) -> mx.array:
        """inputs: (1, kept + rows, channels), the first sequence's old inputs and then all rows."""
        layout = self._layout
        kept = inputs.shape[1] - layout.rows
        if layout.linear:
            self._caches[0].waiting[CONV] = lambda rows: mx.contiguous(
                inputs[:, len(rows) : len(rows) + kept]
            )
            return conv(inputs)
        others = [
            mx.zeros_like(inputs[:, :kept]) if (old := cache.slots[CONV]) is None else old
            for cache in self._caches[1:]
        ]
        source = mx.concatenate([inputs, *others], axis=1) if others else inputs
        windows = mx.take(source.squeeze(0), layout.windows(kept), axis=0)
        for segment, cache in zip(layout.segments, self._caches, strict=True):
            cache.waiting[CONV] = partial(_window_after, windows, segment.rows.start)
        return conv(windows).swapaxes(0, 1)

    def recur(self, rule: Recurrence, inputs: Sequence[mx.array]) -> mx.array:
        alone = self._layout.alone
        parts = []
        for segment, cache in zip(self._layout.segments, self._caches, strict=True):
            own = inputs if alone else [each[:, segment.rows] for each in inputs]
            out, cache.waiting[STATE] = rule(own, cache.slots[STATE], segment.tree)
            parts.append(out)
        return parts[0] if alone else mx.concatenate(parts, axis=1)


def _window_after(windows: mx.array, first: int, rows: Sequence[int]) -> mx.array:
    """A view, which costs a GPU no launch. It keeps the tree's windows until the next commit."""
    last = first + rows[-1]
    return windows[last : last + 1, 1:]
