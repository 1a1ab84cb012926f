"""The round: draft, choose, verify, accept, commit, learn. One pass serves one reply or several.

The *anchor* is a reply's newest token. Sources guess a tree of tokens under it, the target runs
the tree's first rows in one pass, and the round keeps the guesses that the target would have
written itself. So the text never depends on the guesses; only the speed does.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import mlx.core as mx

from app.engine.budget.budget import Budget
from app.engine.budget.choice import Choice, Prices, choose
from app.engine.drafters import recycling
from app.engine.drafters.protocol import DraftState
from app.engine.drafters.supervisor import Supervisor
from app.engine.events import Calibrated, Share
from app.engine.generation import Generation, Timing
from app.engine.model.language_model import Feed, LanguageModel, Output
from app.engine.picking.picker import Picks
from app.engine.picking.top import read_top
from app.engine.tree.builder import DraftTree
from app.engine.tree.growth import Clock, grow

# The accepted rows, from the anchor, each with the target's pick after it.
Accepted = dict[int, int]


class Verified(NamedTuple):
    """One reply's part of a pass."""

    output: Output
    picks: Picks
    top: mx.array | None  # each row's likeliest tokens, for recycling; None with KFlash off

    @property
    def arrays(self) -> list[mx.array]:
        return self.picks.arrays + ([] if self.top is None else [self.top])


@dataclass
class Rounds:
    model: LanguageModel
    budget: Budget
    supervisor: Supervisor
    clock: Clock

    def run(self, replies: Sequence[Generation]) -> None:
        began = self.clock()
        context = sum(len(reply.tokens) for reply in replies) // len(replies)
        prices = self.budget.prices(len(replies), context, self.model.row_counts)

        trees = [self.draft(reply, prices) for reply in replies]
        choices = self.choose(replies, trees, prices, self.clock() - began)
        drafted = self.clock()

        passes = self.verify(replies, trees, choices)
        mx.eval([each.arrays for each in passes])
        verified = self.clock()

        paths = []
        for reply, tree, choice, each in zip(replies, trees, choices, passes, strict=True):
            paths.append(path := self.accept(reply, tree, choice.rows, each))
            self.commit(reply, tree, path, each.output)
            self.learn(reply, tree, path, each.top)
        ended = self.clock()

        rows = sum(choice.rows for choice in choices)
        plain_ms = self.budget.observe_pass(prices, rows, self.pass_ms(drafted, ended))
        timing = Timing(began, drafted, verified, ended, plain_ms, prices.rate)
        self.report(replies, trees, choices, paths, prices, timing)

    def draft(self, reply: Generation, prices: Prices) -> DraftTree:
        """Builds a tree from the free sources, then deepens it with the drafter while that pays."""
        drafter, fixed_rows = self.drafter_of(reply), reply.speculation.rows
        tree = reply.new_tree(drafter, self.budget.calibration)
        if reply.speculates:
            tree.build(fixed_rows or self.budget.rows_to_build(prices), exactly=bool(fixed_rows))
            if drafter and fixed_rows != 1 and not prices.times_plain:
                with self.supervisor.guard():
                    clock = self.drafter_clock
                    grow(tree, drafter, self.budget, prices, clock, fixed_rows, reply.room)
        return tree

    def choose(
        self, replies: Sequence[Generation], trees: Sequence[DraftTree], prices: Prices, ms: float
    ) -> list[Choice]:
        """How many rows of each tree are worth their time. Drafting has taken `ms` already."""
        return choose([tree.chances() for tree in trees], [r.rule for r in replies], prices, ms)

    def verify(
        self, replies: Sequence[Generation], trees: Sequence[DraftTree], choices: Sequence[Choice]
    ) -> list[Verified]:
        """One pass of the target over the chosen rows. It changes no cache until the commit."""
        feeds = [
            Feed(reply.sequence.state, mx.array(tree.tokens(choice.rows)), tree.shape(choice.rows))
            for reply, tree, choice in zip(replies, trees, choices, strict=True)
        ]
        return list(map(self.prepare_picks, replies, trees, feeds, self.model.verify(feeds)))

    def prepare_picks(
        self, reply: Generation, tree: DraftTree, feed: Feed, output: Output
    ) -> Verified:
        likeliest = self.model.kernels.likeliest
        top = likeliest(output.logits, recycling.WIDTH) if reply.speculates else None
        return Verified(output, reply.picker.prepare(output.logits, feed, tree), top)

    def accept(self, reply: Generation, tree: DraftTree, rows: int, verified: Verified) -> Accepted:
        """From the anchor, steps into the child that holds the target's pick, while there is one.

        Every pick is emitted. The last is the target's own token, and the next round's anchor.
        """
        path: Accepted = {}
        row: int | None = 0
        while row is not None and not reply.finish_reason:
            reply.show_logits(verified.output.logits, row)
            path[row] = pick = verified.picks.after(row)
            reply.emit(pick)
            row = tree.child_with(row, pick, rows)
        return path

    def commit(self, reply: Generation, tree: DraftTree, path: Accepted, output: Output) -> None:
        """Keeps the accepted rows in the target's cache and the drafter's. The rest vanish."""
        rows = list(path)
        tokens = [tree.nodes[row].token for row in rows]
        output.commit(rows)
        reply.sequence.tokens += tokens
        if drafter := self.drafter_of(reply):
            with self.supervisor.guard():
                drafter.extend(tokens, None if output.taps is None else output.taps[mx.array(rows)])

    def learn(
        self, reply: Generation, tree: DraftTree, path: Accepted, top: mx.array | None
    ) -> None:
        """The picks calibrate the sources, and every verified row gives recycling a guess."""
        if top is None:
            return
        tree.learn(path)
        with suppress(FloatingPointError):  # in a rejected row, it harms nothing
            reply.recycle(tree, path, read_top(top))
        if drafter := self.drafter_of(reply):
            self.supervisor.watch(tree.drafter_fit(drafter))

    def report(
        self,
        replies: Sequence[Generation],
        trees: Sequence[DraftTree],
        choices: Sequence[Choice],
        paths: Sequence[Accepted],
        prices: Prices,
        timing: Timing,
    ) -> None:
        shares = tuple(
            Share(r.job, choice.rows) for r, choice in zip(replies, choices, strict=True)
        )
        events = [
            reply.end_round(tree, choice, path, timing, shares if len(shares) > 1 else ())
            for reply, tree, choice, path in zip(replies, trees, choices, paths, strict=True)
        ]
        if any(reply.speculates for reply in replies) and self.budget.end_round(prices, events):
            acceptance = self.budget.calibration.acceptance()
            for reply in replies:
                reply.post(Calibrated(reply.job, acceptance))

    def drafter_of(self, reply: Generation) -> DraftState | None:
        return reply.sequence.drafter if self.supervisor.drafter else None

    def drafter_clock(self) -> float:
        """The clock that times a drafter's pass."""
        return self.clock()

    def pass_ms(self, drafted: float, ended: float) -> float:
        """How long the target's pass took, with its commit."""
        return ended - drafted

    def drain(self) -> None:
        """Waits for any work that was started for a later round, and drops it."""
