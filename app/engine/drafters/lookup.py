"""Proposes what followed the longest earlier matches of the text's end."""

from collections.abc import Iterable
from operator import itemgetter

from app.engine.drafters.protocol import Candidates, TokenPath

_ORDERS = (1, 2, 4)  # the n-grams that start a match; it then grows a token at a time
_MAX_MATCHES = 4
_LONGEST = 32
# The odds that a match of each length goes on.
_ODDS = [0.14 * length**1.5 for length in range(_LONGEST + 1)]

Matches = dict[int, int]  # where the next token would be read -> the match's length


class Lookup:
    name = "lookup"

    def __init__(self, tokens: Iterable[int]) -> None:
        self._tokens: list[int] = []
        self._ends: dict[TokenPath, list[int]] = {}
        self._matches: dict[TokenPath, Matches] = {(): {}}
        self._tail: TokenPath = ()
        self.extend(tokens)

    def extend(self, tokens: Iterable[int]) -> None:
        """Add text, up to and including the next anchor."""
        tokens = list(tokens)
        matches = self._matches[()]
        for left, token in zip(range(len(tokens), 0, -1), tokens, strict=True):
            # An n-gram is indexed once something follows it, so it never matches itself.
            for order in _ORDERS:
                if len(self._tail) >= order:
                    self._ends.setdefault(self._tail[-order:], []).append(len(self._tokens))
            self._tokens.append(token)
            self._tail = (*self._tail, token)[-_ORDERS[-1] :]
            matches = self._advance(matches, self._tail) if left <= _LONGEST else {}
        self._matches = {(): matches}

    def candidates(self, path: TokenPath) -> Candidates:
        matches = self._matches_after(path)
        if not matches:
            return ()
        odds: dict[int, float] = {}
        for end, length in matches.items():
            token = self._tokens[end]
            if token >= 0:  # not a picture's row
                odds[token] = odds.get(token, 0.0) + _ODDS[length]
        total = 1 + sum(odds.values())
        found = [(token, value / total) for token, value in odds.items()]
        found.sort(key=itemgetter(1), reverse=True)
        return found

    def _matches_after(self, path: TokenPath) -> Matches:
        matches = self._matches.get(path)
        if matches is None:
            matches = self._advance(self._matches_after(path[:-1]), self._tail + path)
            self._matches[path] = matches
        return matches

    def _advance(self, matches: Matches, tail: TokenPath) -> Matches:
        tokens = self._tokens
        grown = {}
        for end, length in matches.items():
            if tokens[end] == tail[-1] and end + 1 < len(tokens):
                grown[end + 1] = length + (length < _LONGEST)
        fresh, fresh_length = None, 0
        for order in _ORDERS:
            ends = self._ends.get(tail[-order:])
            if ends is None or len(tail) < order:
                break
            fresh, fresh_length = ends, order
        if fresh:
            for end in reversed(fresh):
                if len(grown) >= _MAX_MATCHES:
                    break
                grown.setdefault(end, fresh_length)
        return grown
