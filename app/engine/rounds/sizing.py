"""Decides how many rows of each reply's tree are verified, and says why."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.engine.budget import choice
from app.engine.budget.budget import Budget, Prices
from app.engine.events import Option, Rule
from app.engine.tree.builder import Draft


@dataclass(frozen=True)
class Bid:
    """One reply's tree, and its row count if that is not the budget's to choose."""

    draft: Draft
    fixed_rows: int | None
    early: bool  # still in the reply's first rounds


@dataclass(frozen=True)
class Size:
    rows: int
    options: tuple[Option, ...]
    rule: Rule
    reason: str
    prefers_plain: bool = False


@dataclass(frozen=True)
class Sizer:
    budget: Budget
    prices: Prices
    row_counts: Sequence[int]
    draft_ms: float  # already spent, so it is charged to every n

    def alone(self, bid: Bid, held_plain: bool) -> Size:
        """`held_plain`: a one-row pass is running already, so the choice waits a round."""
        if bid.fixed_rows:
            return self._fixed(bid, min(bid.fixed_rows, len(bid.draft.nodes)), 0)
        by_ratio = bid.early or not self.prices.rate
        options = self._options(bid.draft, 1, by_ratio, 0)
        rows, is_trial = self.budget.choose(options, self.prices, binding=not held_plain)
        prefers_plain = rows == 1
        if held_plain and not prefers_plain:
            rows, reason = 1, "Plain decoding: this pass was under way before the tree was built."
        elif is_trial:
            reason = f"{choice.rows_in_words(rows)}: trying this size to measure what it costs."
        else:
            reason = choice.explain(options, rows, None if by_ratio else self.prices.rate)
        return Size(rows, tuple(options), "ratio" if by_ratio else "rate", reason, prefers_plain)

    def together(self, bids: Sequence[Bid]) -> list[Size]:
        """Every reply gets its anchor; other rows go to the likeliest candidates that pay."""
        given = [min(bid.fixed_rows or 1, len(bid.draft.nodes)) for bid in bids]
        open_chances = [[] if bid.fixed_rows else bid.draft.chances() for bid in bids]
        chances = [
            node.path_p for bid, n in zip(bids, given, strict=True) for node in bid.draft.nodes[:n]
        ]
        base = len(chances)
        chances += sorted((chance for own in open_chances for chance in own), reverse=True)
        counts = [base, *(n for n in self.row_counts if base < n <= len(chances))]
        expected = choice.expected_tokens(chances[1:])
        options = self.prices.options(counts, expected, self.draft_ms, not self.prices.rate)
        total, _ = self.budget.choose(options, self.prices)
        shares = choice.share_rows(open_chances, total - base)
        sizes = []
        for bid, first, extra in zip(bids, given, shares, strict=True):
            rows = first + extra
            if bid.fixed_rows:
                sizes.append(self._fixed(bid, rows, total - rows))
                continue
            reason = f"{rows} of {total} rows shared by {len(bids)} replies"
            if total < len(chances):
                reason += f": the best candidate left out had a {chances[total]:.0%} chance"
            own = self._options(bid.draft, rows, False, total - rows)
            sizes.append(Size(rows, tuple(own), "batch", reason + "."))
        return sizes

    def _fixed(self, bid: Bid, rows: int, other_rows: int) -> Size:
        options = self._options(bid.draft, rows, not self.prices.rate, other_rows)
        reason = f"{choice.rows_in_words(rows)}: the tree size is fixed in settings"
        if not self.prices.curve.is_empty and (best := choice.best(options).rows) != rows:
            reason += f"; the budget would take {best}"
        return Size(rows, tuple(options), "fixed", reason + ".")

    def _options(self, draft: Draft, rows: int, by_ratio: bool, other_rows: int) -> list[Option]:
        counts = sorted({rows, *(n for n in self.row_counts if n <= len(draft.nodes))})
        expected = choice.expected_tokens(draft.chances())
        return self.prices.options(counts, expected, self.draft_ms, by_ratio, other_rows)
