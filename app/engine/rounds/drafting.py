"""Grows one reply's tree: the free sources first, then passes of the drafter while they pay."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import mlx.core as mx
import numpy as np

from app.engine.budget import choice
from app.engine.budget.budget import Budget, Prices
from app.engine.drafters.protocol import DraftState, Source, TokenPath
from app.engine.drafters.recycling import RecyclingTable
from app.engine.drafters.supervisor import Supervisor
from app.engine.options import MAX_ROWS, Speculation
from app.engine.picking.noise import Luck
from app.engine.reply import Reply
from app.engine.rounds import ratio
from app.engine.text.vocabulary import Vocabulary
from app.engine.tree.builder import MAX_CHILDREN, Draft, TreeBuilder

_MIN_BUILT = 8  # so that the budget, and the panel, always see sizes that were passed over
_MAX_EXPANDED = 4  # nodes in one pass of a draft model
_MAX_PASSES = 12
_BLOCK_REACH = 3  # a block drafter is skipped only if the free sources are sure this deep

Builder = TreeBuilder | ratio.DrawnChain


@dataclass(frozen=True)
class Grown:
    draft: Draft
    chain: ratio.DrawnChain | None  # set under the ratio test
    drafter_offer: frozenset[int] | None  # its tokens after the anchor, if it ran


@dataclass
class Grower:
    budget: Budget
    supervisor: Supervisor
    vocabulary: Vocabulary
    row_counts: Sequence[int]
    table: RecyclingTable
    extra_sources: Sequence[Source] = ()

    def grow(self, reply: Reply, speculation: Speculation, prices: Prices, replies: int) -> Grown:
        state = reply.slot.draft if self.supervisor.drafter else None
        builder = self._builder(reply, speculation, state)
        wanted = max(_MIN_BUILT, 2 * reply.recent_rows)
        size = next((n for n in self.row_counts if n >= wanted), self.row_counts[-1])
        build = partial(builder.build, speculation.rows or size, bool(speculation.rows))
        draft, offer = build(), None
        if state and reply.room > 1 and speculation.rows != 1:
            weigh = _Scales(speculation.rows, self.row_counts, prices, replies)
            rarely_right = self.supervisor.is_rarely_right
            for passes in range(_MAX_PASSES):
                rows, before = weigh(draft)
                paths, opening = self._frontier(builder, draft, rows, state, reply.room - 1)
                level = self.budget.levels[passes]
                owed = not passes and (speculation.rows or self.supervisor.is_on_trial)
                if not paths or not (
                    owed or self.budget.should_draft(level, opening, prices, replies, rarely_right)
                ):
                    break
                # A backlog is read only when it is needed, and a long one a chunk a round.
                if not passes and not self.supervisor.call(state, lambda s: not s.catch_up()):
                    break
                mx.synchronize()  # a pass that runs ahead is not the drafter's time
                began = perf_counter()
                if not self._expand(builder, state, reply.tokens[-1], paths):
                    break
                draft = build()
                level.record(opening, weigh(draft)[1] - before, 1000 * (perf_counter() - began))
                offer = frozenset(token for token, _ in state.candidates(())) or None
        return Grown(draft, builder if isinstance(builder, ratio.DrawnChain) else None, offer)

    def _builder(self, reply: Reply, speculation: Speculation, state: DraftState | None) -> Builder:
        drawn = reply.sampled and speculation.accept == "ratio"
        position, temperature = len(reply.tokens) - 1, reply.sampling.temperature
        curves = partial(self.budget.calibrator.curves, sampled=reply.sampled)
        builder = TreeBuilder(
            reply.tokens[-1],
            [*([state] if state else []), *reply.free_sources(self.table), *self.extra_sources],
            curves,
            self.vocabulary.label,
            max_depth=min(MAX_ROWS - 1, reply.room - 1),
            max_children=1 if speculation.shape == "chain" and not drawn else MAX_CHILDREN,
            luck=Luck(reply.seed, position, temperature) if reply.sampled and not drawn else None,
            stop_tokens=frozenset() if drawn else reply.stop_tokens,
        )
        if not drawn:
            return builder
        random = np.random.default_rng([reply.seed % 2**64, reply.rounds])
        return ratio.DrawnChain(builder, curves(ratio.SOURCE), temperature, random)

    def _frontier(
        self, builder: Builder, draft: Draft, rows: int, state: DraftState, max_depth: int
    ) -> tuple[list[TokenPath], float]:
        """Where to expand, and the chance that the accepted path would otherwise end there."""
        nodes, paths = draft.nodes, draft.paths
        ends = [node.path_p for node in nodes]
        for node in nodes[1:]:
            ends[node.parent] -= node.path_p
        open_rows = [
            row
            for row in range(min(rows + 1, len(nodes)))
            if nodes[row].depth < max_depth and state.can_expand(paths[row])
        ]
        if not open_rows:
            return [], 0.0
        if self.supervisor.drafter and self.supervisor.drafter.tap_layers:
            near = (end for end, node in zip(ends, nodes, strict=True) if node.depth < _BLOCK_REACH)
            return [()], sum(near)
        if isinstance(builder, ratio.DrawnChain):  # a deeper row may yet be drawn again
            return [paths[open_rows[0]]], ends[open_rows[0]]
        open_rows.sort(key=ends.__getitem__, reverse=True)
        floor = 0.2 * ends[open_rows[0]]
        chosen = [row for row in open_rows[:_MAX_EXPANDED] if ends[row] >= floor]
        return [paths[row] for row in chosen], sum(ends[row] for row in chosen)

    def _expand(
        self, builder: Builder, state: DraftState, anchor: int, paths: list[TokenPath]
    ) -> bool:
        silent = [path for path in builder.known_paths() if not state.candidates(path)]
        self.supervisor.call(state, lambda state: state.expand(anchor, paths))
        if self.supervisor.drafter is None:
            return False
        builder.reconsider([path for path in silent if state.candidates(path)])
        return True


class _Scales:
    """Weighs a tree as the budget would: its best size, and E(n) - rate * cost(n) there."""

    def __init__(
        self, fixed_rows: int | None, counts: Sequence[int], prices: Prices, replies: int
    ) -> None:
        self._fixed_rows = fixed_rows
        self._charges = [(n, prices.rate * prices.curve.cost(n + replies - 1)) for n in counts]

    def __call__(self, draft: Draft) -> tuple[int, float]:
        expected = choice.expected_tokens(draft.chances())
        if self._fixed_rows:
            return len(expected), expected[-1]
        value, rows = max(
            (expected[n - 1] - charge, n) for n, charge in self._charges if n <= len(expected)
        )
        return rows, value
