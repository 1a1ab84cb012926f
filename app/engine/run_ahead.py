"""Plain decoding on a GPU: the next pass starts before this one's token has been read back.

The pass is built on the still-lazy token, as mlx-lm does it, so Python's time hides behind the
GPU's. A tree cannot do this, since the next tree depends on what this one accepts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mlx.core as mx

from app.engine.budget.choice import Choice, Prices
from app.engine.generation import Generation
from app.engine.model.language_model import Feed
from app.engine.options import Speculation
from app.engine.round import Rounds, Verified
from app.engine.tree.builder import DraftTree

_PLAIN_STREAK = 4  # with KFlash on, plain choices in a row before passes start to run ahead


class _Started(NamedTuple):
    reply: Generation
    speculation: Speculation
    anchor: mx.array
    verified: Verified


@dataclass
class RunAheadRounds(Rounds):
    _started: _Started | None = None
    _plain_streak: int = 0
    # By the clock, for a pass that started in the round before this one:
    _pass_began: float | None = None
    _pass_ended: float | None = None  # known only if the drafter had to wait for it

    def run(self, replies: Sequence[Generation]) -> None:
        if started := self._started:
            # Another reply may have joined, the settings changed, or the host overruled the pick.
            now = [(reply, reply.speculation, reply.tokens[-1]) for reply in replies]
            if now != [(started.reply, started.speculation, started.anchor.item())]:
                self.drain()
        super().run(replies)

    def choose(
        self, replies: Sequence[Generation], trees: Sequence[DraftTree], prices: Prices, ms: float
    ) -> list[Choice]:
        choices = super().choose(replies, trees, prices, ms)
        is_plain = [choice.rows for choice in choices] == [1]
        self._plain_streak = self._plain_streak + 1 if is_plain else 0
        if self._started and not is_plain:  # the tree must wait a round
            return [choices[0]._replace(rows=1, reason="under_way")]
        return choices

    def verify(
        self, replies: Sequence[Generation], trees: Sequence[DraftTree], choices: Sequence[Choice]
    ) -> list[Verified]:
        started, self._started = self._started, None
        passes = [started.verified] if started else super().verify(replies, trees, choices)
        reply, now = replies[0], passes[0]
        needed = _PLAIN_STREAK if reply.speculates else 1
        if self._plain_streak >= needed and reply.room > 1 and now.picks.lazy_tokens is not None:
            mx.async_eval(now.arrays)
            now.output.commit([0])
            feed = Feed(reply.sequence.state, now.picks.lazy_tokens, trees[0].shape(1))
            ahead = self.prepare_picks(reply, trees[0], feed, *self.model.verify([feed]))
            mx.async_eval(ahead.arrays)
            self._started = _Started(reply, reply.speculation, feed.tokens, ahead)
        return passes

    def drafter_clock(self) -> float:
        """Waits for the pass that is under way, whose time is not the drafter's."""
        if self._started:
            mx.eval(self._started.verified.arrays)
            self._pass_ended = self._pass_ended or self.clock()
        return self.clock()

    def pass_ms(self, drafted: float, ended: float) -> float:
        """A pass that ran ahead has had the GPU since the end of the last round."""
        ms = (self._pass_ended or ended) - (self._pass_began or drafted)
        self._pass_began, self._pass_ended = ended if self._started else None, None
        return ms

    def drain(self) -> None:
        if started := self._started:
            self._started = self._pass_began = None
            mx.eval(started.verified.arrays)
