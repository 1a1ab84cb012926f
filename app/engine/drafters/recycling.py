"""Proposes the target's own top tokens from the last time that it saw the same few tokens."""

from collections import Counter
from collections.abc import Sequence

from app.engine.drafters.protocol import Candidates, TokenPath

WIDTH = 4  # tokens kept for each context
_MAX_CONTEXTS = 50_000  # for one reply
# How much of the target's probability carries over, by the length of the shared context.
_CARRY_OVER = {3: 0.6, 2: 0.45, 1: 0.25}


class RecyclingTable:
    def __init__(self) -> None:
        self.seen: dict[TokenPath, Candidates] = {}  # by the last one to three tokens
        self.written: set[TokenPath] = set()  # the contexts that were real text, not guesses

    def learn(self, context: TokenPath, top: Candidates, on_path: bool) -> None:
        for order, share in _CARRY_OVER.items():
            key = context[-order:]
            # A rejected row is unlikely text, so it must not displace what real text taught.
            if on_path or (key not in self.seen and len(self.seen) < _MAX_CONTEXTS):
                self.seen[key] = [(token, q * share) for token, q in top]
            if on_path:
                self.written.add(key)

    def after(self, context: TokenPath) -> Candidates:
        seen = self.seen
        return seen.get(context[-3:]) or seen.get(context[-2:]) or seen.get(context[-1:]) or ()


class Recycling:
    """What this reply's own passes have shown. It always has an answer, so a tree can be filled."""

    name = "recycling"

    def __init__(self, tokens: Sequence[int]) -> None:
        self.table = RecyclingTable()
        self.tail: TokenPath = ()
        self._counts: Counter[int] = Counter()
        self._common: Candidates = ()
        self._since_ranked = 0
        self.extend(tokens)

    def extend(self, tokens: Sequence[int]) -> None:
        tokens = [token for token in tokens if token >= 0]  # not a picture's rows
        self.tail = (*self.tail, *tokens[-3:])[-3:]
        self._counts.update(tokens)
        self._since_ranked += len(tokens)
        if not self._common or self._since_ranked >= 64:
            total = self._counts.total() + 20
            self._common = [(token, n / total) for token, n in self._counts.most_common(2)]
            self._since_ranked = 0

    def learn(self, path: TokenPath, top: Candidates, on_path: bool) -> None:
        self.table.learn(self.tail + path, top, on_path)

    def candidates(self, path: TokenPath) -> Candidates:
        return self.table.after(self.tail + path) or self._common
