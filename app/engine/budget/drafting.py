"""Whether another pass of a drafter that costs time is worth it, judged from recent rounds."""

import math
from collections import deque
from statistics import median_low
from typing import Any

_DECAY = 0.95
_HOPED_YIELD = 1.0
_LEVELS = 3  # deeper passes are judged together


class Level:
    """One pass of the drafter: the round's first, its second, or any later one."""

    def __init__(self) -> None:
        self._gain, self._opening = _HOPED_YIELD, 1.0
        self._ms: deque[float] = deque(maxlen=7)
        self.declined = 0  # times in a row

    @property
    def ms(self) -> float:
        return median_low(self._ms) if self._ms else 0.0

    def net_gain(self, opening: float, rate: float) -> float:
        """Tokens that the pass should add, less the tokens that its time is worth.

        `opening` is the probability that the accepted path ends at a node it would expand.
        """
        return self._gain / self._opening * opening - rate * self.ms

    def record(self, opening: float, gain: float, ms: float) -> None:
        # After a long pause, the one new result says more than the old ones.
        decay = _DECAY ** (1 + min(self.declined, 32) / 4)
        self._gain = decay * self._gain + gain
        self._opening = decay * self._opening + max(opening, 1e-3)
        if self.declined > 16 and ms < self.ms:
            self._ms.clear()
        self._ms.append(ms)
        self.declined = 0


class DraftingLevels:
    def __init__(self) -> None:
        self._levels = [Level() for _ in range(_LEVELS)]

    def __getitem__(self, passes_run: int) -> Level:
        return self._levels[min(passes_run, _LEVELS - 1)]

    def to_json(self) -> list[dict[str, Any]]:
        return [{"yield": level.net_gain(1, 0), "ms": level.ms} for level in self._levels]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> "DraftingLevels":
        levels = cls()
        for level, entry in zip(levels._levels, stored, strict=True):
            if not (math.isfinite(entry["yield"]) and 0 <= entry["ms"] < math.inf):
                raise ValueError("a drafting level is out of range")
            level.record(4.0, 4.0 * entry["yield"], entry["ms"])
        return levels
