"""Where each sequence's rows sit in a pass, and the index arrays that all its layers share."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import mlx.core as mx

from app.engine.tree.shape import Tree


class StructureError(Exception):
    """The model does something that the tree pass does not know how to redirect."""


class Segment(NamedTuple):
    """One sequence's part of a pass."""

    caches: Sequence[Any]  # in the order of mlx-lm's own caches
    tree: Tree
    position: int  # the anchor's
    rows: slice


class Axes(NamedTuple):
    """Rotary positions on three axes (time, down, across), which differ only inside a picture."""

    positions: mx.array  # (3, rows)
    of_feature: mx.array  # (head_dim,): the axis by which each feature turns


class Layout:
    def __init__(
        self,
        segments: Sequence[Segment],
        needs_modules: bool = False,
        embeddings: mx.array | None = None,
        axes: Axes | None = None,
    ) -> None:
        self.segments = segments
        # In a pass that reads a picture, these (1, rows, width) stand for the tokens' embeddings.
        self.inputs = {} if embeddings is None else {"input_embeddings": embeddings}
        self.axes = axes
        # Something watches or changes the model's modules, so a recorded pass would not do.
        self.needs_modules = needs_modules or bool(self.inputs)
        self.rows: int = segments[-1].rows.stop
        self.offset = segments[0].position
        self.alone = len(segments) == 1
        # A lone chain is what mlx-lm expects, so its own code is right as it stands.
        self.linear = self.alone and segments[0].tree.is_chain
        self._windows: dict[int, mx.array] = {}

    @cached_property
    def positions(self) -> mx.array:
        """(rows,)"""
        positions = [each.position + depth for each in self.segments for depth in each.tree.depths]
        return mx.array(positions, mx.int32)

    def windows(self, kept: int) -> mx.array:
        """(rows, kept + 1): each row's convolution window, which ends in its path.

        Indexes the first sequence's `kept` old inputs, then all rows, then the others' old inputs.
        """
        if kept not in self._windows:
            windows: list[list[int]] = []
            for number, segment in enumerate(self.segments):
                old = self.rows + number * kept if number else 0
                first = segment.rows.start
                for row, parent in enumerate(segment.tree.parents):
                    before = windows[first + parent][1:] if row else range(old, old + kept)
                    windows.append([*before, kept + first + row])
            self._windows[kept] = mx.array(windows, mx.int32)
        return self._windows[kept]
