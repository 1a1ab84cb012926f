"""The two ways through mlx-lm's model: hooked for trees, or untouched on its own caches."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten
from mlx_lm.models.cache import ArraysCache, KVCache, RotatingKVCache, make_prompt_cache

from app.engine.backend import Kernels, KeyValueStore, Replay
from app.engine.model.attention import AttentionView, Window
from app.engine.model.hooks import Hooks, Subclasses
from app.engine.model.layout import Layout, Segment, StructureError
from app.engine.model.recurrent import RecurrentCache, RecurrentView
from app.engine.model.state import ALWAYS, CacheKind
from app.engine.model.taps import start_early
from app.engine.tree.shape import Tree
from app.i18n import _

REPLAYS_KEPT = 64  # one for each number of rows


class Runner(Protocol):
    @property
    def kinds(self) -> Sequence[CacheKind]: ...

    def run(self, tokens: mx.array, layout: Layout) -> mx.array:
        """(1, rows) tokens to lazy (1, rows, vocab) logits."""


class TreeRunner:
    """Hooks the model, through `subclasses`. Raises if its structure is not one that we know."""

    def __init__(self, module: nn.Module, kernels: Kernels, subclasses: Subclasses) -> None:
        self._module = module
        self._kernels = kernels
        self._hooks = Hooks(kernels)
        stock = make_prompt_cache(module)
        self._recurrent = [type(cache) is ArraysCache for cache in stock]
        self._replays: dict[int, Replay] = {}
        self._recordable = not any(self._recurrent)
        unmasked = [_kind(cache, None, kernels) for cache in stock]
        self._hooks.install(module, subclasses)
        self.kinds = [
            _kind(cache, view.mask if isinstance(view, AttentionView) else None, kernels)
            for cache, view in zip(stock, self._trace(unmasked), strict=True)
        ]
        if kernels.on_gpu:
            start_early(module, subclasses)

    def run(self, tokens: mx.array, layout: Layout) -> mx.array:
        replay = None if layout.needs_modules else self._replay(layout.rows)
        if replay is None:
            return self._call(tokens, layout, self._views(layout))
        caches, trees, *_ = zip(*layout.segments, strict=True)
        return replay(tokens, layout.positions, caches, trees)

    def _replay(self, rows: int) -> Replay | None:
        """The model's own pass over this many rows, recorded the first time that it is needed."""

        def build(stores: Sequence[KeyValueStore]) -> tuple[mx.array, mx.array, mx.array]:
            tokens = mx.array([[0] * rows])
            layout = Layout([Segment(stores, Tree.chain(rows), 0, slice(0, rows))])
            return self._call(tokens, layout, self._views(layout)), tokens, layout.positions

        replay = self._replays.pop(rows, None)
        if replay is None and self._recordable:
            replay = self._kernels.record(build, len(self.kinds))
            self._recordable = replay is not None
        if replay is not None:
            self._replays[rows] = replay  # last, as the most recently used
            if len(self._replays) > REPLAYS_KEPT:
                del self._replays[next(iter(self._replays))]
        return replay

    def _views(self, layout: Layout) -> list[AttentionView | RecurrentView]:
        enter = self._hooks.enter
        return [
            RecurrentView(layout, index, enter) if recurrent else AttentionView(layout, index)
            for index, recurrent in enumerate(self._recurrent)
        ]

    def _call(self, tokens: mx.array, layout: Layout, views: list[Any]) -> mx.array:
        self._hooks.layout = layout
        try:
            logits: mx.array = self._module(tokens, cache=views, **layout.inputs)
        finally:
            self._hooks.end_pass()
        return logits

    def _trace(self, kinds: Sequence[CacheKind]) -> list[AttentionView | RecurrentView]:
        """A pass that is never evaluated shows each layer's mask, and that a hook caught it."""
        layout = Layout([Segment([kind.new() for kind in kinds], Tree.chain(1), 0, slice(0, 1))])
        views = self._views(layout)
        logits = self._call(mx.array([[0]]), layout, views)
        if logits.ndim != 3 or not logits.size:
            raise StructureError(_("it uses token positions in a way that a tree cannot follow"))
        if not all(view.used for view in views):
            raise StructureError(_("some of its layers keep their history in an unknown way"))
        return views


def _kind(stock: Any, mask: object, kernels: Kernels) -> CacheKind:
    """What replaces one of mlx-lm's caches. A window comes from the cache or from the mask."""
    if type(stock) is ArraysCache:
        return CacheKind(partial(RecurrentCache, stock.cache), 0)
    windows = [mask.size] if isinstance(mask, Window) else []
    if type(stock) is RotatingKVCache and stock.keep == 0:
        windows.append(stock.max_size)
    elif type(stock) is not KVCache:
        text = _("it keeps its history in a {kind}")
        raise StructureError(text.format(kind=type(stock).__name__))
    window = min(windows, default=None)
    return CacheKind(partial(kernels.new_store, window), window or ALWAYS)


class PlainRunner:
    """One chain at a time, exactly as mlx-lm runs it."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self.kinds = [
            CacheKind(partial(PlainCache, cache), ALWAYS if type(cache) is KVCache else 0)
            for cache in make_prompt_cache(module)
        ]

    def run(self, tokens: mx.array, layout: Layout) -> mx.array:
        if not layout.linear:
            raise ValueError("this model takes one chain at a time")
        caches = [cache.for_pass() for cache in layout.segments[0].caches]
        logits: mx.array = self._module(tokens, cache=caches, **layout.inputs)
        return logits


class PlainCache:
    """Any of mlx-lm's caches, made to wait for a commit of all the pass's rows."""

    def __init__(self, template: Any, length: int = 0) -> None:
        self._committed = self._working = copy.deepcopy(template)
        self._length = length

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.pending())

    def for_pass(self) -> Any:
        if type(self._committed) is KVCache:
            self._committed.trim(self._committed.offset - self._length)
        else:
            self._working = copy.deepcopy(self._committed)  # shares buffers until a write
        return self._working

    def commit(self, rows: Sequence[int]) -> None:
        self._committed = self._working
        self._length += len(rows)

    def trim(self, length: int) -> None:
        if type(self._committed) is not KVCache:
            raise ValueError(f"a {type(self._committed).__kind} cannot go back")
        self._length = length

    def copy(self) -> "PlainCache":
        return PlainCache(self._committed, self._length)

    def pending(self) -> list[mx.array]:
        return arrays_in(self._committed.state)


def arrays_in(nested: Any) -> list[mx.array]:
    return [leaf for leaf in dict(tree_flatten(nested)).values() if isinstance(leaf, mx.array)]
