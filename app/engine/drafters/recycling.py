"""Proposes the target's own top tokens from the last time that it saw the same few tokens."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from app.engine.drafters.protocol import Candidates, TokenPath

WIDTH = 4  # tokens kept for each context
# How much of the target's probability carries over, by the length of the shared context.
_CARRY_OVER = {3: 0.6, 2: 0.45, 1: 0.25}
_MAX_CONTEXTS = 100_000


class RecyclingTable:
    """Shared by all the replies of a model, and kept in memory only."""

    def __init__(self) -> None:
        self.seen: dict[TokenPath, Candidates] = {}

    def learn(self, context: TokenPath, top: Candidates, on_path: bool) -> None:
        for order, share in _CARRY_OVER.items():
            key = context[-order:]
            # A rejected row is unlikely text, so it must not displace what real text taught.
            if on_path or key not in self.seen:
                self.seen[key] = [(token, q * share) for token, q in top]
        if len(self.seen) > _MAX_CONTEXTS:
            self.seen = dict(islice(self.seen.items(), _MAX_CONTEXTS // 2, None))


class Recycling:
    """One reply's view of the table. It always has an answer, so a tree can always be filled."""

    name = "recycling"

    def __init__(self, table: RecyclingTable, tokens: Sequence[int]) -> None:
        self._table = table
        self._counts: Counter[int] = Counter()
        self._common: Candidates = ()
        self._since_ranked = 0
        self._tail: TokenPath = ()
        self.extend(tokens)

    def extend(self, tokens: Sequence[int]) -> None:
        self._tail = (*self._tail, *tokens[-3:])[-3:]
        self._counts.update(tokens)
        self._since_ranked += len(tokens)
        if not self._common or self._since_ranked >= 64:
            total = self._counts.total() + 20
            self._common = [(token, n / total) for token, n in self._counts.most_common(2)]
            self._since_ranked = 0

    def learn(self, path: TokenPath, top: Candidates, on_path: bool) -> None:
        self._table.learn(self._tail + path, top, on_path)

    def candidates(self, path: TokenPath) -> Candidates:
        seen, context = self._table.seen, self._tail + path
        return (
            seen.get(context[-3:])
            or seen.get(context[-2:])
            or seen.get(context[-1:])
            or self._common
        )
