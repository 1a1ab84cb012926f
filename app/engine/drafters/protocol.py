"""What a round needs from a source of guesses, and from a drafter: a source that takes time."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import mlx.core as mx

TokenPath = tuple[int, ...]  # the tokens after the anchor; () is the anchor itself
Candidates = Sequence[tuple[int, float]]  # (token, q), best first


class DrafterError(Exception):
    """This drafter cannot be used, for the reason given. It costs speed, never a reply."""


class Source(Protocol):
    """Feeds the tree, which asks many times a round: answering must be quick."""

    @property
    def name(self) -> str: ...

    def candidates(self, path: TokenPath) -> Candidates:
        """What may follow `path`; empty if this source has nothing to say there.

        It only looks up what is known already, and must not raise.
        """


class DraftState(Source, Protocol):
    """A drafter's side of one sequence. It follows the target's cache, and may lag behind it."""

    def frontier(self, ends: Mapping[TokenPath, float]) -> tuple[list[TokenPath], float]:
        """Where its next pass would add guesses, and the chance that they will be needed.

        `ends` gives the tree's nodes, each with the chance that the accepted path ends there.
        """

    def expand(self, anchor: int, paths: Sequence[TokenPath], depth: int) -> None:
        """Runs one pass, with one wait for the device. No guess deeper than `depth` is needed.

        Raises DrafterError if its output is not finite.
        """

    def extend(self, tokens: Sequence[int], taps: "mx.array | None") -> None:
        """The target has consumed these; taps are (tokens, layers * hidden).

        Called after every prefill chunk and every round, drafting or not, so it only buffers.
        It ends the round: candidates are forgotten.
        """

    @property
    def unread(self) -> int:
        """How many buffered tokens it has yet to read."""

    @property
    def is_behind(self) -> bool:
        """Whether that is more than `expand` can read on its way."""

    def catch_up(self) -> int:
        """Reads one chunk if it is behind. Returns the number of tokens read."""

    def rewind(self, length: int) -> None:
        """Forgets everything after the first `length` tokens. Always succeeds."""

    @property
    def needs_snapshots(self) -> bool:
        """Whether `rewind` is slow unless it goes back to a `snapshot`."""

    def snapshot(self) -> None: ...


class Drafter(Protocol):
    """Loaded weights, shared by every reply."""

    @property
    def tap_layers(self) -> tuple[int, ...]:
        """The target's layers whose outputs it reads, in order."""

    def new_state(self) -> DraftState: ...
