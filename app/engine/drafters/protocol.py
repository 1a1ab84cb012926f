"""What the round loop needs from a drafter."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import mlx.core as mx

TokenPath = tuple[int, ...]  # the tokens after the anchor; () is the anchor itself
Candidates = Sequence[tuple[int, float]]  # (token, q), best first


class DrafterError(Exception):
    """This drafter cannot be used, for the reason given. It costs speed, never a reply."""


class Source(Protocol):
    """Feeds the tree builder, which asks many times a round: answering must be quick."""

    @property
    def name(self) -> str: ...

    def candidates(self, path: TokenPath) -> Candidates:
        """What may follow `path`; empty if this source has nothing to say there."""


class DraftState(Source, Protocol):
    """One sequence's side of a drafter that costs time. It mirrors the target's cache."""

    @property
    def needs_snapshots(self) -> bool:
        """Whether `rewind` is slow unless it goes back to a `snapshot`."""

    def snapshot(self) -> None: ...

    def extend(self, tokens: Sequence[int], taps: "mx.array | None") -> None:
        """The target has consumed these; taps are (tokens, layers * hidden).

        Called after every prefill chunk and every round, drafting or not, so it only buffers.
        It ends the round: candidates are forgotten.
        """

    def catch_up(self) -> bool:
        """Work off one chunk of a long buffer. True while there is more for another call."""

    def rewind(self, length: int) -> None:
        """Forget everything after the first `length` tokens. Always succeeds."""

    def can_expand(self, path: TokenPath) -> bool:
        """Whether `expand` would add candidates under `path` in this round."""

    def expand(self, anchor: int, paths: Sequence[TokenPath]) -> None:
        """Run one pass, with one read-back. Raises DrafterError if its output is not finite."""


class Drafter(Protocol):
    """Loaded weights, shared by every reply."""

    @property
    def tap_layers(self) -> tuple[int, ...]:
        """The target's layers whose outputs it reads, in order; empty for a draft model."""

    def new_state(self) -> DraftState: ...
