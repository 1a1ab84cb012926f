"""The choice of rows: the n with the largest  E(n) - rate * cost(n).

E(n) is the number of tokens expected from n rows. The rate, in tokens a millisecond, says what
time is worth. Every reply in a pass gets its anchor row, and the other rows go to the likeliest
guesses, whichever reply they belong to. One reply alone is the same choice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from app.engine.events import Option, Reason, Rule
from app.engine.options import MAX_ROWS

_COSTLY_ROW = 0.4  # of a plain pass: then even a good guess hardly pays for its row


@dataclass(frozen=True)
class Prices:
    """What rows and time cost in this round. The lists hold n rows at index n - 1."""

    replies: int
    row_counts: Sequence[int]  # the sizes that the kernels allow
    costs: Sequence[float]  # milliseconds
    hopeful_costs: Sequence[float]  # lower where the cost is in doubt
    measured: Sequence[bool]
    rate: float
    times_plain: bool  # this round is to be plain, to find out what that costs

    @property
    def plain_ms(self) -> float:
        """The same pass with KFlash off."""
        return self.costs[self.replies - 1]

    def cost(self, rows: int) -> float:
        """Trees of a fixed size can add up to more rows than the budget ever chooses."""
        return self.costs[rows - 1] if rows <= MAX_ROWS else self.costs[-1] * rows / MAX_ROWS

    def row_cost(self, rows: int) -> float:
        """Milliseconds for each row beyond these, at the size where they come cheapest."""
        base, wider = self.cost(rows), [n for n in self.row_counts if n > rows] or [rows + 1]
        return max(0.0, min((self.cost(n) - base) / (n - rows) for n in wider))

    def best(self, chances: Sequence[float], given: int, hopeful: bool = True) -> tuple[int, float]:
        """How many of these falling chances to add to `given` rows, and the score that adds."""
        if given >= MAX_ROWS:
            return 0, 0.0
        costs = self.hopeful_costs if hopeful else self.costs
        gains, base = list(accumulate(chances, initial=0.0)), costs[given - 1]
        best = 0, 0.0
        for rows in self.row_counts:
            if given < rows < given + len(gains):
                score = gains[rows - given] - self.rate * (costs[rows - 1] - base)
                if score > best[1]:
                    best = rows - given, score
        return best


class Choice(NamedTuple):
    """One reply's share of the pass."""

    rows: int
    rule: Rule
    reason: Reason
    options: tuple[Option, ...] = ()


def choose(
    trees: Sequence[Sequence[float]], rules: Sequence[Rule], prices: Prices, draft_ms: float
) -> list[Choice]:
    """A tree is its guesses' path probabilities, falling. Only the rule "rate" leaves a choice."""
    rows = [
        1 if rule == "rate" or prices.times_plain else 1 + len(tree)
        for tree, rule in zip(trees, rules, strict=True)
    ]
    guesses = [(p, at) for at, tree in enumerate(trees) if rules[at] == "rate" for p in tree]
    guesses.sort(key=lambda guess: -guess[0])
    chances, given = [p for p, _ in guesses], sum(rows)
    added = 0 if prices.times_plain else prices.best(chances, given)[0]
    for _, at in guesses[:added]:
        rows[at] += 1
    is_trial = added != prices.best(chances, given, hopeful=False)[0]

    choices = []
    for tree, rule, own in zip(trees, rules, rows, strict=True):
        if rule == "off" or rule == "unsupported":
            choices.append(Choice(1, rule, rule))
            continue
        reason = _reason(rule, own, tree, prices, is_trial)
        options = _options(tree, own, sum(rows) - own, prices, draft_ms)
        shared = rule == "rate" and len(trees) > 1
        choices.append(Choice(own, "batch" if shared else rule, reason, options))
    return choices


def _reason(rule: Rule, rows: int, tree: Sequence[float], prices: Prices, is_trial: bool) -> Reason:
    if prices.times_plain:
        return "trial"
    if rule == "fixed":
        return "fixed"
    if not tree:
        return "no_guesses"
    if is_trial:
        return "trial"
    if rows > 1:
        return "pays"
    wider = next((n for n in prices.row_counts if n > prices.replies), MAX_ROWS)
    row_cost = (prices.cost(wider) / prices.plain_ms - 1) / (wider - prices.replies)
    return "costly" if row_cost > _COSTLY_ROW else "unlikely"


def _options(
    tree: Sequence[float], chosen: int, other_rows: int, prices: Prices, draft_ms: float
) -> tuple[Option, ...]:
    """Every size that this reply could have had, with the other replies' rows as they are."""
    options = []
    for rows, expected in enumerate(accumulate(tree, initial=1.0), 1):
        total = rows + other_rows
        if rows == chosen or total in prices.row_counts:
            cost = draft_ms + prices.cost(total)
            measured = total <= MAX_ROWS and prices.measured[total - 1]
            options.append(Option(rows, expected, cost, measured, expected - prices.rate * cost))
    return tuple(options)
