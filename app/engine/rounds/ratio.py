"""The ratio test: a sampled chain that keeps the target's distribution but not a seed's text."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from app.engine.budget.calibration import Curves
from app.engine.drafters.protocol import TokenPath
from app.engine.events import Node
from app.engine.options import MAX_ROWS
from app.engine.tree.builder import Draft, TreeBuilder

SOURCE = "sampled chain"  # its name in the calibration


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


class DrawnChain:
    """Takes a tree builder's place, and draws each token from the merged candidates.

    Whether a row is verified must not depend on its draw, or on a later one. So a row's p comes
    from its depth and from what was known before any draw, never from its token.
    """

    def __init__(
        self,
        builder: TreeBuilder,
        curves: Curves,
        temperature: float,
        random: np.random.Generator,
    ) -> None:
        self.random = random
        self._builder = builder
        self._curves = curves
        self._temperature = temperature
        self._draws = random.random(MAX_ROWS).tolist()
        self._drafted_depth = 0

    def build(self, size: int, exactly: bool = False) -> Draft:
        nodes = [self._builder.anchor]
        paths: list[TokenPath] = [()]
        while len(nodes) < size and (children := self._builder.children(paths[-1])):
            depth, q = len(nodes), self.distribution(paths[-1])
            rank = int(np.searchsorted(np.cumsum(list(q.values()))[:-1], self._draws[depth]))
            _, token, _, source, _ = children[rank]
            p = self._curves.p(depth, self.confidence(depth))
            label, path_p = self._builder.label(token), nodes[-1].path_p * p
            nodes.append(Node(token, label, depth - 1, depth, source, q[token], p, path_p))
            paths.append((*paths[-1], token))
        return Draft(nodes, paths)

    def distribution(self, path: TokenPath) -> dict[int, float]:
        children = self._builder.children(path)
        top = max((q for _, _, q, *_ in children), default=1.0)
        weights = {token: (q / top) ** (1 / self._temperature) for _, token, q, *_ in children}
        total = sum(weights.values())
        return {token: weight / total for token, weight in weights.items()}

    def confidence(self, depth: int) -> float:
        """What stands for q in the calibration."""
        if depth == 1:
            return self._builder.children(())[0][2]
        return 0.7 if depth <= self._drafted_depth else 0.5 if self._drafted_depth else 0.3

    def reconsider(self, paths: Iterable[TokenPath]) -> None:
        self._drafted_depth += 1
        self._builder.reconsider(paths)

    def known_paths(self) -> list[TokenPath]:
        return self._builder.known_paths()
