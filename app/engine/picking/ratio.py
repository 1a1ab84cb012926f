"""The ratio test: a sampled chain that keeps the target's distribution but not a seed's text."""

from collections.abc import Callable, Mapping, Sequence

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from app.engine.budget.calibration import Fit
from app.engine.drafters.protocol import TokenPath
from app.engine.model.language_model import Feed
from app.engine.options import MAX_ROWS, Sampling
from app.engine.picking import host
from app.engine.picking.picker import HostPicker, Picks, finite_row
from app.engine.tree.builder import DraftTree, Limits, Sources


def ratio_pick(
    p: NDArray[np.float64], q: dict[int, float], drawn: int | None, random: np.random.Generator
) -> int:
    """Accept `drawn` with probability min(1, p / q); else draw from max(0, p - q)."""
    if drawn is not None:
        if random.random() * q[drawn] < p[drawn]:
            return drawn
        p = p.copy()
        p[list(q)] = np.maximum(0, p[list(q)] - list(q.values()))
    mass = np.cumsum(p)
    return int(np.searchsorted(mass, random.random() * mass[-1], side="right"))


class RatioPicker(HostPicker):
    def __init__(self, sampling: Sampling, tokens: Sequence[int]) -> None:
        super().__init__(sampling, tokens)
        self._random = np.random.default_rng(self.seed % 2**64)

    def new_tree(self, label: Callable[[int], str], sources: Sources, limits: Limits) -> DraftTree:
        sources = sources._replace(setting=sources.setting._replace(drawn=True))
        draws = self._random.random(MAX_ROWS).tolist()
        return DrawnChain(self._tokens[-1], label, sources, Limits(limits.depth), draws)

    def prepare(self, logits: mx.array, feed: Feed, tree: DraftTree) -> Picks:
        if not isinstance(tree, DrawnChain):  # KFlash is off
            return super().prepare(logits, feed, tree)
        logits, tree.verified = logits.astype(mx.float32), len(feed.tree)

        def after(row: int) -> int:
            p = host.distribution(self._penalties.on_host(finite_row(logits, row)), self.sampling)
            drawn = tree.nodes[row + 1].token if row + 1 < len(feed.tree) else None
            return ratio_pick(p, tree.distribution(tree.paths[row]), drawn, self._random)

        return Picks([logits], after)


class DrawnChain(DraftTree):
    """Each token is drawn from the sources' guesses, instead of being the best of them.

    Whether a row is verified must not depend on its draw, or on a later one. So a row's p comes
    from its depth and from what was known before any draw, never from its token.
    """

    def __init__(
        self,
        anchor: int,
        label: Callable[[int], str],
        sources: Sources,
        limits: Limits,
        draws: Sequence[float],
    ) -> None:
        super().__init__(anchor, label, sources, limits)
        self.verified = 1  # rows
        self._draws = draws
        self._drafted_depth = -1  # each build after the first follows a pass of the drafter

    def build(self, size: int, exactly: bool = False) -> None:
        self._forget_what_the_drafter_changed()
        self._drafted_depth += 1
        del self.nodes[1:], self.paths[1:]
        while (depth := len(self.nodes)) < size and (q := self.distribution(self.paths[-1])):
            rank = int(np.searchsorted(np.cumsum(list(q.values()))[:-1], self._draws[depth]))
            self.add_node(depth - 1, self._fit(depth).p(self._confidence(depth)), list(q)[rank])

    def ends(self, rows: int) -> dict[TokenPath, float]:
        """Only the first row that the drafter has not seen, since later ones may be drawn again."""
        drafter = self.sources.drafter
        for path, end in super().ends(rows).items():
            if not (drafter and drafter.candidates(path)):
                return {path: end}
        return {}

    def distribution(self, path: TokenPath) -> dict[int, float]:
        children = self.children(path)
        total = sum(p for p, _ in children)
        return {token: p / total for p, token in children}

    def learn(self, picks: Mapping[int, int]) -> None:
        # A row that was cut had no ratio test, so only verified rows say how often it passes.
        for node in self.nodes[1 : self.verified]:
            if node.parent in picks:
                accepted = node.token == picks[node.parent]
                self._fit(node.depth).learn_lone(self._confidence(node.depth), accepted)
        super().learn(picks)

    def _fit(self, depth: int) -> Fit:
        return self.sources.calibration.fit("sampled chain", self.sources.setting, depth)

    def _confidence(self, depth: int) -> float:
        """What stands for q in the calibration."""
        if depth == 1:
            return min(max(self.children(())[0][0], 0.01), 0.99)
        return 0.7 if depth <= self._drafted_depth else 0.5 if self._drafted_depth else 0.3
