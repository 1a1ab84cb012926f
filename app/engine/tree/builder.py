"""One round's tree of guesses, built best first from several sources."""

import math
from collections.abc import Callable, Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from app.engine.budget.calibration import Calibration, Fit, Setting
from app.engine.drafters.protocol import Source, TokenPath
from app.engine.events import Node
from app.engine.options import MAX_ROWS
from app.engine.tree.shape import Tree

MAX_CHILDREN = 6
_LEAST_REST = 0.01  # no source's own word counts for odds beyond 100 to 1
_NEGLIGIBLE = 0.004  # a source's tokens below this q are ignored
_ALWAYS_BUILT = 0.3  # a node this likely is built even past the size asked for

# What the picker knows of a token's chance after a path, as a factor on its odds. 0 rules it out.
Bias = Callable[[TokenPath, int], float]


class Sources(NamedTuple):
    """Where a tree's guesses come from, and how far each source is believed."""

    free: Sequence[Source]  # lookup and recycling, which take no time to ask
    drafter: Source | None
    calibration: Calibration
    setting: Setting = Setting()
    grammar: Source | None = None  # where its q is 1, no other token is possible


class Limits(NamedTuple):
    depth: int = MAX_ROWS
    children: int = MAX_CHILDREN
    stop_tokens: frozenset[int] = frozenset()  # the reply would end there, so a row gains nothing


# One source's word on one token: (its calibrated odds, its raw odds, its q). A plain tuple, since
# a round makes hundreds and a named one takes ten times as long to make.
_Offer = tuple[float, float, float]


class _Offers(NamedTuple):
    """What the sources offered after one path."""

    children: list[tuple[float, int]]  # (p, token), best first
    by_source: list[tuple[str, Fit, dict[int, _Offer]]]
    odds: dict[int, float]  # summed over the sources
    total: float  # 1 + all the odds
    with_drafter: bool


_NO_OFFERS = _Offers([], [], {}, 1.0, True)
_NO_SOURCES = Sources((), None, Calibration())


def _certain(source: str, token: int) -> _Offers:
    """It has a fit of its own to learn into, since it must teach the calibration nothing."""
    return _Offers(
        [(1.0, token)], [(source, Fit(), {token: (1.0, 1.0, 1.0)})], {token: 1.0}, 1.0, True
    )


class DraftTree:
    """`nodes` are best first, so the first n rows are the best n-row tree, for every n.

    A node's *path probability* is the product of p from the anchor down to it: the chance that the
    round accepts it. The tree lives for one round, and is built again after each drafter pass.
    """

    def __init__(
        self,
        anchor: int,
        label: Callable[[int], str],
        sources: Sources = _NO_SOURCES,
        limits: Limits = Limits(),  # noqa: B008 - immutable
        bias: Bias | None = None,
    ) -> None:
        self.nodes = [Node(anchor, label(anchor), -1, 0, "anchor", 1.0, 1.0, 1.0)]
        self.paths: list[TokenPath] = [()]  # each node's tokens after the anchor
        self.sources = sources
        self.limits = limits
        self._label = label
        self._bias = bias
        self._offers: dict[TokenPath, _Offers] = {}

    def chances(self) -> list[float]:
        """The path probabilities of the guesses, falling."""
        return [node.path_p for node in self.nodes[1:]]

    def tokens(self, rows: int) -> list[int]:
        return [node.token for node in self.nodes[:rows]]

    def shape(self, rows: int) -> Tree:
        return Tree(tuple([node.parent for node in self.nodes[:rows]]))

    def child_with(self, parent: int, token: int, rows: int) -> int | None:
        """The child of `parent` that holds `token`, if it is among the first `rows`."""
        for row in range(parent + 1, rows):
            if self.nodes[row].parent == parent and self.nodes[row].token == token:
                return row
        return None

    def ends(self, rows: int) -> dict[TokenPath, float]:
        """The first nodes that may grow, each with the chance that the accepted path ends there."""
        ends = [node.path_p for node in self.nodes]
        for node in self.nodes[1:]:
            ends[node.parent] -= node.path_p
        pairs = zip(self.paths[:rows], ends, strict=False)
        return {path: end for path, end in pairs if len(path) < self.limits.depth}

    def build(self, size: int, exactly: bool = False) -> None:
        """Takes the likeliest node of the frontier, puts its children there, and repeats."""
        self._forget_what_the_drafter_changed()
        nodes, paths = self.nodes, self.paths
        del nodes[1:], paths[1:]
        # Only a node's best waiting child is on the frontier; its next sibling follows it in.
        first = self.children(())
        frontier = [(-first[0][0], 0, 0)] if first else []  # (-path probability, parent, rank)
        for row in range(1, size if exactly else MAX_ROWS):
            if not frontier or (row >= size and -frontier[0][0] < _ALWAYS_BUILT):
                break
            negated, parent, rank = heappop(frontier)
            siblings = self.children(paths[parent])
            if rank + 1 < len(siblings):
                heappush(
                    frontier, (-nodes[parent].path_p * siblings[rank + 1][0], parent, rank + 1)
                )
            self.add_node(parent, *siblings[rank])
            if children := self.children(paths[row]):
                heappush(frontier, (negated * children[0][0], row, 0))

    def add_node(self, parent: int, p: float, token: int) -> None:
        """Its source is the one that gave it the best odds; the others are listed as agreeing."""
        above = self.paths[parent]
        backers = []
        for name, _, offered in self._offers[above].by_source:
            if token in offered:
                odds, _raw_odds, q = offered[token]
                backers.append((odds, name, q))
        backers.sort(reverse=True)
        _, source, q = backers[0]
        agreeing = tuple([name for _, name, _ in backers[1:]])
        path_p, depth = self.nodes[parent].path_p * p, len(above) + 1
        self.nodes.append(
            Node(token, self._label(token), parent, depth, source, q, p, path_p, agreeing)
        )
        self.paths.append((*above, token))

    def children(self, path: TokenPath) -> list[tuple[float, int]]:
        """(p, token) of the guesses after `path`, best first."""
        if (offers := self._offers.get(path)) is None:
            offers = self._offers[path] = self._ask(path)
        return offers.children

    def learn(self, accepted: Mapping[int, int]) -> None:
        """Calibrates the sources by the target's pick after each accepted row.

        A guess that was cut, or never built, teaches as much as one that was verified.
        """
        for row, pick in accepted.items():
            _, by_source, odds, total, _ = self._offers.get(self.paths[row], _NO_OFFERS)
            for _, fit, offered in by_source:
                fit.learn(
                    [
                        (raw_odds, odds[token] / total, own / odds[token], token == pick)
                        for token, (own, raw_odds, _) in offered.items()
                    ]
                )
        score, sampled = self.sources.calibration.score, self.sources.setting.sampled
        for node in self.nodes[1:]:
            if node.parent in accepted:
                score(node, sampled, node.token == accepted[node.parent])

    def drafter_fit(self, drafter: Source) -> Fit:
        """How the drafter's first guesses have fared."""
        setting = self.sources.setting._replace(beside_drafter=True)
        return self.sources.calibration.fit(drafter.name, setting, 1)

    def _ask(self, path: TokenPath) -> _Offers:
        """Adds the sources' odds for each token. It runs for every node, so it is kept lean."""
        if len(path) >= self.limits.depth:
            return _NO_OFFERS
        free, drafter, calibration, setting, grammar = self.sources
        answers = []
        if grammar and (forced := grammar.candidates(path)):
            if forced[0][1] == 1:
                return _certain(grammar.name, forced[0][0])
            answers.append((grammar.name, forced))
        answers += [(source.name, source.candidates(path)) for source in free]
        if drafter and (drafted := drafter.candidates(path)):
            answers.append((drafter.name, drafted))
            setting = Setting(setting.sampled, setting.drawn, True)
        by_source, summed, bias = [], dict[int, float](), self._bias
        for name, candidates in answers:
            if not candidates:
                continue
            fit = calibration.fit(name, setting, len(path) + 1)
            offered: dict[int, _Offer] = {}
            scale, beta = math.exp(fit.alpha), fit.beta
            rest = max(1 - sum([q for _, q in candidates]), _LEAST_REST)
            for token, q in candidates[:MAX_CHILDREN]:
                if q < _NEGLIGIBLE and offered:
                    break
                if raw_odds := q / rest * (bias(path, token) if bias else 1.0):
                    odds = scale * raw_odds**beta
                    offered[token] = odds, raw_odds, q
                    summed[token] = summed.get(token, 0.0) + odds
            by_source.append((name, fit, offered))
        total, stop_tokens = 1 + sum(summed.values()), self.limits.stop_tokens
        children = [
            (odds / total, token) for token, odds in summed.items() if token not in stop_tokens
        ]
        children.sort(reverse=True)
        del children[self.limits.children :]
        return _Offers(children, by_source, summed, total, setting.beside_drafter)

    def _forget_what_the_drafter_changed(self) -> None:
        if drafter := self.sources.drafter:
            self._offers = {
                path: offers
                for path, offers in self._offers.items()
                if offers.with_drafter or not drafter.candidates(path)
            }
