"""Everything that a model remembers of one sequence, and the ways back to an earlier point."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import mlx.core as mx

if TYPE_CHECKING:
    from app.engine.model.vision.splice import Splice

SNAPSHOTS_KEPT = 4
ALWAYS = 2**62  # the `trims_below` of a cache that keeps every position


class Cache(Protocol):
    """One layer's memory. Rows of the latest pass wait in it; see `KeyValueStore`."""

    @property
    def nbytes(self) -> int: ...

    def commit(self, rows: Sequence[int]) -> None: ...

    def trim(self, length: int) -> None: ...

    def copy(self) -> "Cache": ...

    def pending(self) -> list[mx.array]: ...


class CacheKind(NamedTuple):
    new: Callable[[], Cache]
    trims_below: int  # it can go back to any point while the sequence is shorter than this


class SequenceState:
    """Holds no token ids: the caller knows which tokens it committed."""

    def __init__(self, kinds: Sequence[CacheKind]) -> None:
        self._kinds = kinds
        self._snapshots: dict[int, dict[int, Cache]] = {}  # by length, then by cache
        self.caches = [kind.new() for kind in kinds]
        self.length = 0
        self.waiting: object = None  # stands for the pass whose rows the caches hold
        self.splice: Splice | None = None  # the pictures of the prompt that it is serving

    @property
    def position(self) -> int:
        """The next token's, for RoPE."""
        return self.splice.position(self.length) if self.splice else self.length

    @property
    def nbytes(self) -> int:
        saved = [cache for caches in self._snapshots.values() for cache in caches.values()]
        return sum(cache.nbytes for cache in self.caches + saved)

    @property
    def needs_snapshots(self) -> bool:
        return any(kind.trims_below < ALWAYS for kind in self._kinds)

    def commit(self, rows: Sequence[int]) -> None:
        for cache in self.caches:
            cache.commit(rows)
        self.length += len(rows)
        self.waiting = None

    def flush(self) -> None:
        """Evaluate deferred commits."""
        mx.eval([cache.pending() for cache in self.caches])

    def snapshot(self) -> None:
        """Remember this point, for the caches that cannot be trimmed back to it."""
        rigid = [index for index, kind in enumerate(self._kinds) if kind.trims_below < ALWAYS]
        if not rigid or not self.length or self.length in self._snapshots:
            return
        saved = {index: self.caches[index].copy() for index in rigid}
        mx.eval([cache.pending() for cache in (*self.caches, *saved.values())])
        self._snapshots[self.length] = saved
        if len(self._snapshots) > SNAPSHOTS_KEPT:
            del self._snapshots[min(self._snapshots)]

    def reachable(self, length: int) -> int:
        """The longest prefix, `length` at most, that `rewind` can return to."""
        if length >= self.length or self._can_trim():
            return min(length, self.length)
        return max((saved for saved in self._snapshots if saved <= length), default=0)

    def rewind(self, length: int) -> int:
        """Go back to `reachable(length)`, and return it."""
        length = self.reachable(length)
        if length == 0:
            self.caches = [kind.new() for kind in self._kinds]
        elif length < self.length:
            saved = {} if self._can_trim() else self._snapshots[length]
            for index, cache in enumerate(self.caches):
                if index in saved:
                    self.caches[index] = saved[index].copy()
                else:
                    cache.trim(length)
        self._snapshots = {at: saved for at, saved in self._snapshots.items() if at <= length}
        self.length = length
        self.waiting = None
        return length

    def _can_trim(self) -> bool:
        return all(self.length < kind.trims_below for kind in self._kinds)
