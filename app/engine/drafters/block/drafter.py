"""A block drafter as the round loop sees it, and the context that it keeps for each sequence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mlx.core as mx

from app.engine.drafters.block.backbone import LayerCache
from app.engine.drafters.block.lattice import Lattice
from app.engine.drafters.block.model import BlockModel, Tables
from app.engine.drafters.block.rows import RowBuffer
from app.engine.drafters.block.slots import Slots
from app.engine.drafters.protocol import Candidates, DrafterError, TokenPath
from app.engine.options import MAX_ROWS
from app.i18n import _

MAX_BUFFERED_TAPS = 64
CATCH_UP_ROWS = 256
_REACH = 3  # its pass is not needed only if the free sources are sure this deep


@dataclass(frozen=True)
class BlockDrafter:
    model: BlockModel
    target: Tables
    dtype: mx.Dtype  # never float16: DFlash2's activations overflow it

    @property
    def tap_layers(self) -> tuple[int, ...]:
        return self.model.config.target_layer_ids

    def new_state(self) -> "BlockState":
        return BlockState(self)


class BlockState:
    """Taps are buffered, then fused into the context, then made into each layer's keys.

    The fused context is small and is kept whole, so a rewind is exact at any length even though
    sliding layers keep only their window.
    """

    def __init__(self, drafter: BlockDrafter) -> None:
        self._drafter = drafter
        self._model = drafter.model
        self._length = 0
        self._taps: list[mx.array] = []
        self._context = RowBuffer()
        kernels, layers = drafter.target.kernels, drafter.model.backbone.layers
        self._caches = [
            LayerCache(reach, kernels, kernels.rope(layer.self_attn.rope))
            for reach, layer in zip(drafter.model.config.reaches, layers, strict=True)
        ]
        self._lattice: Lattice | None = None

    @property
    def name(self) -> str:
        return self._model.config.kind

    def candidates(self, path: TokenPath) -> Candidates:
        return self._lattice.candidates(path) if self._lattice else ()

    def extend(self, tokens: Sequence[int], taps: mx.array | None) -> None:
        self._lattice = None
        if taps is None or taps.shape[0] != len(tokens):
            raise DrafterError(_("the model's hidden states are not available to it"))
        self._taps.append(taps)
        self._length += len(tokens)
        if self._length - self._context.end >= MAX_BUFFERED_TAPS:
            self._fuse()
            mx.async_eval(self._context.data)  # a lazy result would keep the taps alive

    needs_snapshots = False

    def snapshot(self) -> None:
        """Its context can be cut anywhere."""

    @property
    def unread(self) -> int:
        return self._length - min(cache.resume_at(self._length) for cache in self._caches)

    @property
    def is_behind(self) -> bool:
        """What one round leaves is cheaper inside the next drafting pass."""
        return self.unread > MAX_ROWS

    def catch_up(self) -> int:
        if not self.is_behind:
            return 0
        before = self.unread
        self._fuse()
        for layer, cache in zip(self._model.backbone.layers, self._caches, strict=True):
            first = cache.resume_at(self._length)
            if first < self._length:
                rows = self._context.read(first, min(first + CATCH_UP_ROWS, self._length))
                layer.self_attn.remember(rows, cache)
        mx.eval([cache.store.pending() for cache in self._caches])
        return before - self.unread

    def rewind(self, length: int) -> None:
        self._lattice = None
        if length >= self._length:
            return
        if length > self._context.end:
            self._taps = [mx.concatenate(self._taps)[: length - self._context.end]]
        else:
            self._taps = []
        self._length = length
        self._context.truncate(length)
        for cache in self._caches:
            cache.truncate(length)

    def frontier(self, ends: Mapping[TokenPath, float]) -> tuple[list[TokenPath], float]:
        """One pass answers for every path. It needs some context to attend to."""
        if self._lattice or not self._length or not ends:
            return [], 0.0
        return [()], sum(end for path, end in ends.items() if len(path) < _REACH)

    def expand(self, anchor: int, paths: Sequence[TokenPath], depth: int) -> None:
        slots = self.predict(anchor, depth)
        self._lattice = Lattice(slots, self._model.scorer(slots))

    def predict(self, anchor: int, depth: int = MAX_ROWS) -> Slots:
        """The backbone's lazy output for a block that starts with `anchor`."""
        while self.catch_up():
            pass
        self._fuse()
        return self._model.predict(anchor, self._context, self._caches, self._drafter.target, depth)

    def _fuse(self) -> None:
        if self._length > self._context.end:
            taps = mx.concatenate(self._taps).astype(self._drafter.dtype)
            self._context.append(self._model.backbone.fuse(taps))
        self._taps = []
