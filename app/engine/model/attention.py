"""Sends an attention layer's rows to their own sequences' stores."""

from typing import NamedTuple, Self

import mlx.core as mx

from app.engine.model.layout import Layout, StructureError
from app.i18n import _


class Window(NamedTuple):
    """Travels through the model in place of a sliding mask; the stores make their own masks."""

    size: int


class AttentionView:
    """What one layer takes for its K/V cache during one pass."""

    __slots__ = ("_index", "_layout", "_new", "mask", "used")

    # Positions reach the model through the hooks alone, so the offset is an array that fits no
    # shape. A model that computes with it (learned positions, a scale that starts far into a
    # chat) is then refused at once, however little a short check would show.
    offset = mx.array([[[[[]]]]])

    def __init__(self, layout: Layout, index: int) -> None:
        self._layout = layout
        self._index = index
        self._new: list[tuple[mx.array, mx.array]] = []
        self.mask: object = None
        self.used = False

    def make_mask(
        self, rows: int, return_array: bool = False, window_size: int | None = None
    ) -> Window | None:
        return Window(window_size) if window_size else None

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[Self, Self]:
        """The view stands in for the history, so a layer that shares these K/V finds it too."""
        if self._layout.alone:
            self._new = [(keys, values)]
        else:
            segments = self._layout.segments
            self._new = [(keys[:, :, each.rows], values[:, :, each.rows]) for each in segments]
        return self, self

    def attend(self, queries: mx.array, scale: float, sinks: mx.array | None) -> mx.array:
        alone = self._layout.alone
        parts: list[mx.array] = [
            segment.caches[self._index].attend(
                queries if alone else queries[:, :, segment.rows], *new, segment.tree, scale, sinks
            )
            for segment, new in zip(self._layout.segments, self._new, strict=True)
        ]
        return parts[0] if alone else mx.concatenate(parts, axis=2)


def scaled_dot_product_attention(
    queries: mx.array,
    keys: object,
    values: object,
    cache: object,
    scale: float,
    mask: object,
    sinks: mx.array | None = None,
) -> mx.array:
    """Replaces mlx-lm's function of this name."""
    if not isinstance(keys, AttentionView) or not (mask is None or isinstance(mask, Window)):
        raise StructureError(_("its attention has a mask or a history of its own"))
    keys.mask, keys.used = mask, True
    return keys.attend(queries, scale, sinks)
