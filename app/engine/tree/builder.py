"""Best-first growth of a tree from several sources' candidates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

from app.engine.budget.calibration import Curves
from app.engine.drafters.protocol import Source, TokenPath
from app.engine.events import Node
from app.engine.options import MAX_ROWS
from app.engine.picking.noise import Luck

MAX_CHILDREN = 6
_MIN_DOUBT = 0.03  # no source is believed beyond odds of about 30 to 1
_NEGLIGIBLE = 0.02  # of the odds gathered so far under one parent
_WORTH_MERGING = 0.15  # a node's path probability
_ALWAYS_BUILT = 0.3  # a node this likely is built even past the size asked for

Child = tuple[float, int, float, str, tuple[str, ...]]  # p, token, q, source, agreeing


@dataclass(frozen=True)
class Draft:
    """A tree, best node first: the first n rows are the best n-row tree, for every n."""

    nodes: list[Node]
    paths: list[TokenPath]

    def chances(self) -> list[float]:
        """The path probabilities of the candidates, falling."""
        return [node.path_p for node in self.nodes[1:]]


class TreeBuilder:
    """Lives for one round, in which it may build again after each pass of a drafter.

    `build` and `_merge` run for every node of every round, so they are written for speed.
    """

    def __init__(
        self,
        anchor: int,
        sources: Sequence[Source],
        curves: Callable[[str], Curves],
        label: Callable[[int], str],
        *,
        max_depth: int = MAX_ROWS,
        max_children: int = MAX_CHILDREN,
        luck: Luck | None = None,
        stop_tokens: frozenset[int] = frozenset(),
    ) -> None:
        self.anchor = Node(anchor, label(anchor), -1, 0, "anchor", 1.0, 1.0, 1.0)
        self.label = label
        self._sources = [
            (source.name, source.candidates, own.trust, own.by_depth)
            for source in sources
            for own in [curves(source.name)]
        ]
        self._max_depth = max_depth
        self._max_children = max_children
        self._luck = luck
        self._stop_tokens = stop_tokens
        self._children: dict[TokenPath, list[Child]] = {}

    def build(self, size: int, exactly: bool = False) -> Draft:
        nodes, label, children_of = [self.anchor], self.label, self.children
        paths: list[TokenPath] = [()]
        # Only a node's best waiting child is on the frontier; its next sibling follows it in.
        # An entry is (-path probability, parent, rank, the parent's path probability, siblings).
        first = children_of(())
        frontier = [(-first[0][0], 0, 0, 1.0, first)] if first else []
        for row in range(1, size if exactly else MAX_ROWS):
            if not frontier or (row >= size and -frontier[0][0] < _ALWAYS_BUILT):
                break
            negated, parent, rank, above, siblings = heappop(frontier)
            p, token, q, source, agreeing = siblings[rank]
            path = (*paths[parent], token)
            rank += 1
            if rank < len(siblings):
                heappush(frontier, (-above * siblings[rank][0], parent, rank, above, siblings))
            if children := children_of(path, -negated):
                heappush(frontier, (negated * children[0][0], row, 0, -negated, children))
            fields = (token, label(token), parent, len(path), source, q, p, -negated, agreeing)
            nodes.append(tuple.__new__(Node, fields))
            paths.append(path)
        return Draft(nodes, paths)

    def children(self, path: TokenPath, path_p: float = 1.0) -> list[Child]:
        children = self._children.get(path)
        if children is None:
            if len(path) >= self._max_depth:
                children = []
            elif path_p > _WORTH_MERGING or not (children := self._from_first_source(path)):
                children = self._merge(path)
            self._children[path] = children
        return children

    def reconsider(self, paths: Iterable[TokenPath]) -> None:
        """A drafter has new candidates under these paths."""
        for path in paths:
            self._children.pop(path, None)

    def known_paths(self) -> list[TokenPath]:
        return list(self._children)

    def _from_first_source(self, path: TokenPath) -> list[Child]:
        """Most nodes of a wide tree are unlikely, and second opinions there are not worth it."""
        name, candidates, trust, curves = self._sources[0]
        if trust < 1 or self._luck:
            return []
        scale, beta = curves[len(path) + 1]
        children: list[Child] = []
        for token, q in candidates(path)[: min(2, self._max_children)]:
            if 1e-6 < q < 1 and token not in self._stop_tokens:
                p = 1 / (1 + scale * ((1 - q) / q) ** beta)
                children.append((min(p, 1 - children[0][0]) if children else p, token, q, name, ()))
        return children

    def _merge(self, path: TokenPath) -> list[Child]:
        """Adds the sources' odds: agreement raises a token, and a sure source outweighs the rest.

        A token's source is the one that gave it the most; the others are listed as agreeing.
        """
        depth, total = len(path) + 1, 1.0
        found: dict[int, list[Any]] = {}  # token -> [odds, source, its curve, agreeing]
        for name, candidates, trust, curves in self._sources:
            offered = candidates(path)
            doubt = 1.0
            for _, q in offered:
                doubt -= q
            weight = trust / (doubt if doubt > _MIN_DOUBT else _MIN_DOUBT)
            for token, q in offered:
                odds = q * weight
                if token in found:
                    entry = found[token]
                    if odds > entry[0]:
                        entry[1:] = name, curves[depth], (*entry[3], entry[1])
                    else:
                        entry[3] += (name,)
                    entry[0] += odds
                elif odds > _NEGLIGIBLE * (total - 0.999):
                    found[token] = [odds, name, curves[depth], ()]
                else:
                    break
                total += odds
        if self._luck:
            total = 1.0
            for entry, factor in zip(found.values(), self._luck.of(depth, found), strict=True):
                entry[0] *= factor
                total += entry[0]
        for token in self._stop_tokens:  # the reply would end there, so the row gains nothing
            found.pop(token, None)
        children, certainty = [], 0.0
        for token, (odds, source, (scale, beta), agreeing) in found.items():
            p = 1 / (1 + scale * ((total - odds) / odds) ** beta)
            certainty += p
            children.append((p, token, odds / total, source, agreeing))
        if certainty > 1:  # siblings exclude each other, yet each is calibrated alone
            children = [(child[0] / certainty, *child[1:]) for child in children]
        children.sort(reverse=True)
        del children[self._max_children :]
        return children
