"""Best-first growth of a tree from several sources' candidates."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from operator import itemgetter

from app.engine.budget.calibration import Curves
from app.engine.drafters.protocol import Source, TokenPath
from app.engine.events import Node
from app.engine.options import MAX_ROWS
from app.engine.sampling.noise import Luck

MAX_CHILDREN = 6
_MIN_DOUBT = 0.03  # no source is believed beyond odds of about 30 to 1
_ALWAYS_BUILT = 0.3  # a node this likely is built even past the size asked for

Child = tuple[float, int, float, str]  # p, token, q, source


@dataclass(frozen=True)
class Draft:
    """A tree, best node first: the first n rows are the best n-row tree, for every n."""

    nodes: list[Node]
    paths: list[TokenPath]

    def chances(self) -> list[float]:
        """The path probabilities of the candidates, falling."""
        return [node.path_p for node in self.nodes[1:]]


class TreeBuilder:
    """Lives for one round, in which it may build again after each pass of a drafter."""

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
    ) -> None:
        self.anchor = Node(anchor, label(anchor), -1, 0, "anchor", 1.0, 1.0, 1.0)
        self._curves = {source.name: curves(source.name) for source in sources}
        self._sources = [(s.name, s.candidates, self._curves[s.name].trust) for s in sources]
        self.label = label
        self._max_depth = max_depth
        self._max_children = max_children
        self._luck = luck
        self._families: dict[TokenPath, tuple[list[Child], dict[int, tuple[str, ...]]]] = {}

    def build(self, size: int, exactly: bool = False) -> Draft:
        nodes, label = [self.anchor], self.label
        paths: list[TokenPath] = [()]
        families = [self._family(())]
        # Only a node's best waiting child is on the frontier; its next sibling follows it in.
        frontier = [(-families[0][0][0][0], 0, 0)] if families[0][0] else []
        while frontier and len(nodes) < (size if exactly else MAX_ROWS):
            negated, parent, rank = heappop(frontier)
            if len(nodes) >= size and -negated < _ALWAYS_BUILT:
                break
            siblings, voters = families[parent]
            p, token, q, source = siblings[rank]
            path = (*paths[parent], token)
            if rank + 1 < len(siblings):
                chance = nodes[parent].path_p * siblings[rank + 1][0]
                heappush(frontier, (-chance, parent, rank + 1))
            family = self._family(path)
            if family[0]:
                heappush(frontier, (negated * family[0][0][0], len(nodes), 0))
            agreeing = voters.get(token, ())
            nodes.append(
                Node(token, label(token), parent, len(path), source, q, p, -negated, agreeing)
            )
            paths.append(path)
            families.append(family)
        return Draft(nodes, paths)

    def children(self, path: TokenPath) -> list[Child]:
        return self._family(path)[0]

    def reconsider(self, paths: Iterable[TokenPath]) -> None:
        """A drafter has new candidates under these paths."""
        for path in paths:
            self._families.pop(path, None)

    def known_paths(self) -> list[TokenPath]:
        return list(self._families)

    def _family(self, path: TokenPath) -> tuple[list[Child], dict[int, tuple[str, ...]]]:
        family = self._families.get(path)
        if family is None:
            family = self._merge(path) if len(path) < self._max_depth else ([], {})
            self._families[path] = family
        return family

    def _merge(self, path: TokenPath) -> tuple[list[Child], dict[int, tuple[str, ...]]]:
        """Adds the sources' odds: agreement raises a token, and a sure source outweighs the rest.

        A token's source is the one that gave it the most; the others are listed as agreeing.
        """
        odds: dict[int, float] = {}
        leader: dict[int, str] = {}
        agreeing: dict[int, tuple[str, ...]] = {}
        for name, candidates, trust in self._sources:
            offered = candidates(path)
            if not offered:
                continue
            doubt = 1.0
            for _, q in offered:
                doubt -= q
            weight = trust / (doubt if doubt > _MIN_DOUBT else _MIN_DOUBT)
            for token, q in offered[:MAX_CHILDREN]:
                if token in odds:
                    lesser = name
                    if q * weight > odds[token]:
                        lesser, leader[token] = leader[token], name
                    agreeing[token] = (*agreeing.get(token, ()), lesser)
                    odds[token] += q * weight
                else:
                    odds[token], leader[token] = q * weight, name
        depth = len(path) + 1
        if self._luck:
            self._luck.tilt(depth, odds)
        total, curves = 1 + sum(odds.values()), self._curves
        children = []
        for token, value in odds.items():
            if value > 1e-9:
                source = leader[token]
                scale, beta = curves[source].by_depth[depth]
                p = 1 / (1 + scale * ((total - value) / value) ** beta)
                children.append((p, token, value / total, source))
        children.sort(key=itemgetter(0), reverse=True)
        return _at_most_certain(children[: self._max_children]), agreeing


def _at_most_certain(children: list[Child]) -> list[Child]:
    """Siblings exclude each other, yet each is calibrated alone."""
    total = 0.0
    for child in children:
        total += child[0]
    if total <= 1:
        return children
    return [(p / total, token, q, source) for p, token, q, source in children]
