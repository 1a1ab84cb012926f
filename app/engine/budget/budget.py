"""KfBudget: what has been learned about one model on this machine, and the prices that follow.

Prices are in milliseconds. A drafter's times are in *plain passes*, the cost of the target's pass
with KFlash off, so they stay true when the machine slows down or speeds up.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app import paths
from app.engine.budget import costs
from app.engine.budget.calibration import FADE_ROUNDS, Calibration, Fit
from app.engine.budget.choice import Prices
from app.engine.events import Round
from app.engine.options import MAX_ROWS
from app.i18n import _
from app.stored import StoredJson

FORMAT_VERSION = 2
_IDLE_KEPT = math.exp(-FADE_ROUNDS / 200)  # of a drafter's record, so that it is tried again
_DRAFTER_OPTIMISM = 1.0  # standard deviations added to a drafter's reliability
_GAIN_OPTIMISM = 0.35  # the same, roughly, for what its passes gain


@dataclass
class Average:
    """A total divided by its weight, over recent observations and a starting guess."""

    guess: float
    guess_weight: float = 1.0
    total: float = 0.0
    weight: float = 0.0

    @property
    def value(self) -> float:
        return (self.guess * self.guess_weight + self.total) / (self.guess_weight + self.weight)

    @property
    def hopeful(self) -> float:
        """Higher where little has been observed, so that a few bad draws do not end the trials."""
        return self.value + _GAIN_OPTIMISM * self.guess / math.sqrt(self.guess_weight + self.weight)

    def add(self, total: float, weight: float = 1.0) -> None:
        self.fade(0.95)
        self.total, self.weight = self.total + total, self.weight + weight

    def add_time(self, total: float, weight: float = 1.0) -> None:
        """One stall must not make the work look slow for long."""
        self.add(min(max(total, 0.0), 3 * self.value * weight), weight)

    def fade(self, kept: float) -> None:
        self.total, self.weight = kept * self.total, kept * self.weight


class Budget:
    def __init__(self) -> None:
        self.calibration = Calibration()
        self.costs = costs.Costs()
        # A drafter's first pass of a round, and its later ones: the score gained for each unit of
        # chance that the pass is needed and right, and the time. Then the time to read one token.
        self._gains = [Average(1.0, 2.5), Average(1.0, 2.5)]
        self._pass_times = [Average(0.1, 0.3), Average(0.1, 0.3)]
        self._reading_time = Average(0.005, 8.0)
        self._curve = costs.CostCurve()
        self._rounds = 0
        self.begin_reply()

    def begin_reply(self, replies: int = 1) -> None:
        """The last reply's speed says little about the next one's, or about a batch's."""
        self.calibration.expect_change()
        self._replies = replies
        self._pace = Average(1.5 * replies, 2.0)  # tokens for each plain pass of time
        self._recent_rows = 1.0
        self._last_accepted = 0

    @property
    def _worth_of_a_pass(self) -> float:
        """In tokens. Plain decoding is always within reach, so it is at least one a reply."""
        return max(self._replies, self._pace.value)

    def prices(self, replies: int, context: int, row_counts: Sequence[int]) -> Prices:
        """For the round that begins now, which `observe_pass` ends."""
        curve = self._curve = self.costs.curve(replies, context)
        ms, doubts = curve.costs(), curve.doubts()
        if replies != self._replies:
            self.begin_reply(replies)
        rate = self._worth_of_a_pass / float(ms[replies - 1])
        hopeful, measured = costs.hopeful(ms, doubts).tolist(), costs.is_measured(doubts).tolist()
        times_plain = curve.take_plain_turn(float(doubts[replies - 1]))
        return Prices(replies, row_counts, ms.tolist(), hopeful, measured, rate, times_plain)

    def rows_to_build(self, prices: Prices) -> int:
        """Well past recent choices, so that the choice can grow and the panel shows what lost."""
        wanted = max(8, 2 * self._recent_rows)
        return next((n for n in prices.row_counts if n >= wanted), prices.row_counts[-1])

    def depth_to_draft(self) -> int:
        """As deep as 8, 16 or 32 rows reach: the next size only after a path has run out."""
        return next((n - 1 for n in (8, 16) if self._last_accepted < n - 1), MAX_ROWS - 1)

    def drafter_pays(self, level: int, chance: float, fit: Fit, unread: float = 0.0) -> bool:
        """The same rule as for rows: the tokens that a pass should add, against rate * its time.

        `chance` is the probability that the accepted path would otherwise end where the pass
        extends it. `unread` is this round's share of the tokens that the drafter must read first.
        """
        level = min(level, 1)
        gain = self._gains[level].hopeful * chance * fit.reliability(_DRAFTER_OPTIMISM)
        time = self._pass_times[level].value + unread * self._reading_time.value
        return gain > self._worth_of_a_pass * time

    def observe_drafter(
        self, level: int, chance: float, fit: Fit, gain: float, time: float, read: int
    ) -> None:
        """A pass raised the tree's score by `gain`. Its `time` includes reading `read` tokens."""
        level = min(level, 1)
        self._gains[level].add(gain, chance * fit.reliability())
        self._pass_times[level].add_time(time - read * self._reading_time.value)

    def observe_reading(self, tokens: int, time: float) -> None:
        self._reading_time.add_time(time, tokens)

    def observe_pass(self, prices: Prices, rows: int, ms: float) -> float:
        """Learns from the target's pass, and returns what it would have taken with KFlash off."""
        if rows <= MAX_ROWS:
            self._curve.observe(rows, ms)
        return ms * min(1.0, prices.plain_ms / prices.cost(rows))

    def end_round(self, prices: Prices, rounds: Sequence[Round]) -> bool:
        """Of a round with KFlash on. True every few rounds, when what was learned has faded."""
        cost = prices.cost(sum(each.rows for each in rounds))
        # By expected tokens and costs, which are steadier than the real ones.
        ms = cost + min(rounds[0].draft_ms, 2 * cost)
        self._pace.add(sum(each.expected for each in rounds), ms / prices.plain_ms)
        self._recent_rows = max(*(each.rows for each in rounds), 0.85 * self._recent_rows)
        self._last_accepted = max(len(each.path) for each in rounds) - 1
        self._rounds += 1
        if self._rounds % FADE_ROUNDS:
            return False
        self.calibration.fade()
        for average in self._drafter_averages():
            average.fade(_IDLE_KEPT)
        return True

    def _drafter_averages(self) -> list[Average]:
        return [*self._gains, *self._pass_times, self._reading_time]

    def to_json(self) -> dict[str, Any]:
        return {
            "calibration": self.calibration.to_json(),
            "costs": self.costs.to_json(),
            "drafter": [average.value for average in self._drafter_averages()],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Budget":
        budget = cls()
        budget.costs = costs.Costs.from_json(stored["costs"])
        if "drafter" not in stored:  # version 1, whose drafter's times had another unit
            budget.calibration = Calibration.from_records(stored["calibration"])
            return budget
        budget.calibration = Calibration.from_json(stored["calibration"])
        for average, value in zip(budget._drafter_averages(), stored["drafter"], strict=True):
            if not abs(value) < 1000:
                raise ValueError("a drafter's figure is out of range")
            average.add(value * average.guess_weight, average.guess_weight)
        return budget


class BudgetFile(StoredJson[Budget]):
    """Keeps a budget across launches: one file for each model, drafter, chip and kernel version."""

    def __init__(self, path: Path, key: dict[str, str]) -> None:
        super().__init__(path, _("budget"), FORMAT_VERSION, Budget.from_json)
        self._key = key

    @classmethod
    def for_key(cls, key: dict[str, str]) -> "BudgetFile":
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        return cls(paths.data_dir() / "budgets" / f"{digest[:16]}.json", key)

    def store(self, budget: Budget) -> None:
        self.save({"key": self._key, **budget.to_json()})
