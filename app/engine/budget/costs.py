"""cost(n): how long a pass of n rows takes here and now."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from statistics import median, median_low
from typing import Any

_SAMPLES = 7
_SURE_SAMPLES = 2  # one sample may be a first pass that compiled something
_NEIGHBOURS = 3
_STALE_ROUNDS = 64
_GUESSED_ROW = 0.12  # of a one-row pass, until two sizes have been measured
_HOPED_ROW = 0.02
_PLAUSIBLE_EXCESS = 1.7  # Apple's GPUs can take 1.6 times as long for 3 rows as for 4


class CostCurve:
    """Costs by row count, for one band of context lengths and one number of replies.

    A cost is a shape, which changes slowly, times the machine's load, which all sizes share and
    which follows the last few rounds. So a busy spell moves every cost together and then leaves.
    """

    def __init__(self, borrowed: "CostCurve | None" = None) -> None:
        self._samples: dict[int, deque[float]] = {}
        self._typical: dict[int, float] = {}  # the median of each size's samples
        self._shape: dict[int, float] = dict(borrowed._shape) if borrowed else {}
        self._loads: deque[float] = deque(borrowed._loads if borrowed else [1.0], maxlen=5)
        self._load = median(self._loads)
        self._last_run: dict[int, int] = {}
        self._round = 0
        self._sizes = sorted(self._shape)

    @property
    def is_empty(self) -> bool:
        return not self._sizes

    def is_measured(self, rows: int) -> bool:
        return rows in self._samples

    def is_sure(self, rows: int) -> bool:
        """Measured more than once, and lately."""
        return (
            len(self._samples.get(rows, ())) >= _SURE_SAMPLES
            and self._round - self._last_run.get(rows, 0) <= _STALE_ROUNDS
        )

    def record(self, rows: int, ms: float) -> None:
        ms = max(ms, 1e-3)
        samples = self._samples.setdefault(rows, deque(maxlen=_SAMPLES))
        if len(samples) >= _SURE_SAMPLES or (not self._round and self._sizes):
            load = ms / self._shape_at(rows)
            if not self._round:  # nothing is known yet about the machine today
                self._loads.clear()
            self._loads.append(load)
            self._load = median_low(self._loads)
        if not self.is_sure(rows):
            # Old samples must not outvote the new one.
            while len(samples) > 1:
                samples.remove(max(samples))
        samples.append(ms / self._load)
        self._round += 1
        self._last_run[rows] = self._round
        self._typical[rows] = median_low(samples)
        if self.is_sure(rows):
            self._forget_implausible(rows)
        self._reshape(range(rows - _NEIGHBOURS, rows + _NEIGHBOURS + 1))

    def cost(self, rows: int) -> float:
        """In milliseconds; between and beyond the measured sizes it is an estimate."""
        return self._load * self._shape_at(rows) if self._sizes else 0.0

    def hoped_costs(self, counts: list[int]) -> dict[int, float]:
        """Optimistic costs of the sizes that are in doubt and next in line to be tried.

        A size is in line up to twice the nearest sure size below, so the survey creeps outward
        and never jumps to an expensive pass.
        """
        hopes, sure = {}, 0
        for rows in counts:
            if self.is_sure(rows):
                sure = rows
            elif not sure:
                hopes[rows] = 0.85 * self.cost(rows)
            elif rows <= max(2 * sure, 4):
                nearly_free = self.cost(sure) * (1 + _HOPED_ROW * (rows - sure))
                hopes[rows] = min(nearly_free, 0.9 * self.cost(rows))
        return hopes

    def _forget_implausible(self, sure: int) -> None:
        """Fewer rows can cost a little more, but a lot more was measured at a bad moment."""
        for rows in [rows for rows in self._shape if rows < sure]:
            limit = _PLAUSIBLE_EXCESS if rows > 1 else 1.2
            if self._typical.get(rows, self._shape[rows]) > limit * self._typical[sure]:
                for table in (self._shape, self._typical, self._samples):
                    table.pop(rows, None)

    def _reshape(self, sizes: Iterable[int]) -> None:
        for rows in sizes:
            if rows in self._typical:
                self._shape[rows] = self._smoothed(rows)
        self._sizes = sorted(self._shape)

    def _smoothed(self, rows: int) -> float:
        """A weighted line through the nearby sizes, since noise is larger than one row's cost.

        A GPU's tile sizes lie too far apart to affect each other.
        """
        weight = sum_x = sum_y = sum_xx = sum_xy = 0.0
        for x in range(-_NEIGHBOURS, _NEIGHBOURS + 1):
            count = len(self._samples.get(rows + x, ()))
            if count >= _SURE_SAMPLES:
                w, y = count * (_NEIGHBOURS + 1 - abs(x)), self._typical[rows + x]
                weight, sum_x, sum_y = weight + w, sum_x + w * x, sum_y + w * y
                sum_xx, sum_xy = sum_xx + w * x * x, sum_xy + w * x * y
        own, spread = self._typical[rows], weight * sum_xx - sum_x * sum_x
        if not spread:
            return own
        return max((sum_y * sum_xx - sum_x * sum_xy) / spread, 0.75 * own)

    def _shape_at(self, rows: int) -> float:
        shape, sizes = self._shape, self._sizes
        if rows in shape:
            return shape[rows]
        at = bisect_left(sizes, rows)
        if 0 < at < len(sizes):
            low, high = sizes[at - 1], sizes[at]
            return shape[low] + (shape[high] - shape[low]) * (rows - low) / (high - low)
        first, last = sizes[0], sizes[-1]
        if at == 0:
            return shape[first] * (1 + _GUESSED_ROW * (rows - 1)) / (1 + _GUESSED_ROW * (first - 1))
        if first == last:
            return shape[last] * (1 + _GUESSED_ROW * (rows - 1)) / (1 + _GUESSED_ROW * (last - 1))
        slope = max((shape[last] - shape[first]) / (last - first), _HOPED_ROW * shape[last])
        return shape[last] + slope * (rows - last)

    def to_json(self) -> dict[str, list[float]]:
        return {
            str(rows): [round(sample * self._load, 4) for sample in samples]
            for rows, samples in self._samples.items()
        }

    @classmethod
    def from_json(cls, stored: dict[str, list[float]]) -> "CostCurve":
        curve = cls()
        for rows, samples in stored.items():
            if int(rows) < 1 or not all(0 < sample < math.inf for sample in samples):
                raise ValueError("a cost is out of range")
            curve._samples[int(rows)] = deque(samples, maxlen=_SAMPLES)
            curve._typical[int(rows)] = median_low(samples)
        curve._reshape(curve._typical)
        return curve


class Costs:
    """A curve for each number of replies and each doubling of the context."""

    def __init__(self) -> None:
        self._curves: dict[tuple[int, int], CostCurve] = {}

    def curve(self, replies: int, context: int) -> CostCurve:
        key = (replies, (context // 512).bit_length())
        if key not in self._curves or self._curves[key].is_empty:
            known = [other for other, curve in self._curves.items() if not curve.is_empty]
            nearest = min(known, key=lambda other: math.dist(other, key), default=None)
            self._curves[key] = CostCurve(self._curves[nearest] if nearest else None)
        return self._curves[key]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"replies": replies, "context_band": band, "ms_by_rows": curve.to_json()}
            for (replies, band), curve in self._curves.items()
        ]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> "Costs":
        costs = cls()
        for entry in stored:
            key = (int(entry["replies"]), int(entry["context_band"]))
            costs._curves[key] = CostCurve.from_json(entry["ms_by_rows"])
        return costs
