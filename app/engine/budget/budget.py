"""What KfBudget has learned about one model on this machine, and the decisions that follow."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from app.engine.budget import choice
from app.engine.budget.calibration import Calibrator
from app.engine.budget.costs import CostCurve, Costs
from app.engine.budget.drafting import DraftingLevels, Level
from app.engine.events import Option

_RATE_DECAY = 0.96
_PROBING_SHARE = 0.01  # of decoding time may be lost on finding things out
_PROBING_RESERVE = 1.5  # rounds' worth of time that may be saved up for it
_PROBE_DRAFTER_AFTER = 12  # passes declined in a row
_PROBE_BAD_DRAFTER_AFTER = 192  # a probe must first read what the drafter has missed


class Pace:
    """Recent rounds: their tokens per millisecond, and what they would have cost if plain."""

    def __init__(self) -> None:
        self._rounds = self._tokens = self._ms = self._plain_ms = 0.0

    @property
    def rate(self) -> float:
        return self._tokens / self._ms if self._ms else 0.0

    @property
    def plain_ms(self) -> float:
        """Over the same rounds as the rate, so that their product is a fair speed-up."""
        return self._plain_ms / self._rounds if self._rounds else 0.0

    def record(self, tokens: int, ms: float, plain_ms: float) -> None:
        self._rounds = _RATE_DECAY * self._rounds + 1
        self._tokens = _RATE_DECAY * self._tokens + tokens
        self._ms = _RATE_DECAY * self._ms + ms
        self._plain_ms = _RATE_DECAY * self._plain_ms + plain_ms


@dataclass(frozen=True)
class Prices:
    """What rows and time cost in this round's pass."""

    curve: CostCurve
    rate: float

    def options(
        self,
        counts: Sequence[int],
        expected: Sequence[float],
        draft_ms: float,
        by_ratio: bool,
        other_rows: int = 0,
    ) -> list[Option]:
        """One for each count, with `other_rows` riding in the same pass."""
        options = []
        for rows in counts:
            total = rows + other_rows
            cost = draft_ms + self.curve.cost(total)
            score = choice.score(expected[rows - 1], cost, None if by_ratio else self.rate)
            measured = self.curve.is_measured(total)
            options.append(Option(rows, expected[rows - 1], cost, measured, score))
        return options


class Budget:
    def __init__(self) -> None:
        self.calibrator = Calibrator()
        self.costs = Costs()
        self.levels = DraftingLevels()
        self.paces: defaultdict[int, Pace] = defaultdict(Pace)  # by the number of replies
        self._allowance = _PROBING_RESERVE  # in rounds

    def prices(self, replies: int, context: int) -> Prices:
        return Prices(self.costs.curve(replies, context), self.paces[replies].rate)

    def choose(
        self, options: list[Option], prices: Prices, binding: bool = True
    ) -> tuple[int, bool]:
        """The row count, and whether it is a trial of a size whose cost is in doubt.

        A choice that is not `binding` will not be run, so it spends nothing on a trial.
        """
        curve, best, plain = prices.curve, choice.best(options), options[0]
        if curve.is_empty:
            return plain.rows, True
        rate = prices.rate or best.expected / best.cost_ms
        hopes = curve.hoped_costs([option.rows for option in options])
        if not curve.is_sure(best.rows) and best.rows not in hopes:
            # Too far beyond what has been measured to take on an estimate.
            near = [o for o in options if o.rows in hopes or curve.is_sure(o.rows)]
            return choice.best(near).rows, True

        def loss(option: Option, saving_ms: float = 0.0) -> float:
            """In rounds, against the best option."""
            extra_ms = option.cost_ms - saving_ms - best.cost_ms
            return (extra_ms - (option.expected - best.expected) / rate) / best.cost_ms

        affordable = [
            (loss(option, curve.cost(option.rows) - hopes[option.rows]), loss(option), option)
            for option in options
            if option.rows in hopes and loss(option) <= self._allowance
        ]
        hoped_loss, likely_loss, trial = min(affordable, default=(0.0, 0.0, best))
        if hoped_loss > -0.02 or trial is best or not curve.is_sure(best.rows):
            return best.rows, False
        if binding:
            self._allowance -= max(likely_loss, 0.0)
        return trial.rows, True

    def should_draft(
        self, level: Level, opening: float, prices: Prices, replies: int, rarely_right: bool = False
    ) -> bool:
        """From recent rounds; when the answer is no for long, probe."""
        plain_ms = prices.curve.cost(replies)
        if not plain_ms:
            return True
        rate = max(prices.rate, replies / plain_ms)  # plain decoding is always within reach
        net_gain = level.net_gain(opening, rate)
        if net_gain > 0:
            return True
        if opening < 0.4:  # too little to win for a probe to teach anything
            return False
        loss = -net_gain / rate / plain_ms
        pause = _PROBE_BAD_DRAFTER_AFTER if rarely_right else _PROBE_DRAFTER_AFTER
        if level.declined >= pause and min(loss, 1.0) <= self._allowance:
            self._allowance -= loss
            return True
        level.declined += 1
        return False

    def record_round(
        self,
        curve: CostCurve,
        replies: int,
        rows: int,
        tokens: int,
        draft_ms: float,
        pass_ms: float,
    ) -> None:
        """Of a round that speculated, after its cost has gone to `curve`."""
        usual_ms = curve.cost(rows)
        pass_ms = min(pass_ms, 3 * usual_ms)  # one stall must not make time look cheap for long
        plain_ms = pass_ms * min(1.0, curve.cost(1) / usual_ms)
        self.paces[replies].record(tokens, min(draft_ms, 10 * usual_ms) + pass_ms, plain_ms)
        self._allowance = min(self._allowance + _PROBING_SHARE, _PROBING_RESERVE)

    def to_json(self) -> dict[str, Any]:
        return {
            "calibration": self.calibrator.to_json(),
            "costs": self.costs.to_json(),
            "drafting": self.levels.to_json(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Budget":
        budget = cls()
        budget.calibrator = Calibrator.from_json(stored["calibration"])
        budget.costs = Costs.from_json(stored["costs"])
        budget.levels = DraftingLevels.from_json(stored["drafting"])
        return budget
