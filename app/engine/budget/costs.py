"""cost(n): how long a pass of n rows takes on this machine, now.

The model is  log cost(n) = load + shape[n],  with shape[1] = 0. The *load* says how slow the
machine is at the moment, and is shared by every size. The *shape* says how much longer n rows take
than one. A Kalman filter estimates both from the time of each pass, and knows its own doubt:

- Neighbouring sizes have correlated shapes, so timing 6 rows also teaches about 5 and 8.
- The load may move quickly. The shape drifts back to its starting guess, so nothing is for ever.
- The noise of a timing is estimated from recent surprises, so a busy machine teaches little.
"""

import copy
import math
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.engine.options import MAX_ROWS

MEMORY_PASSES = 1000  # after this many, 1/e of what was learned about the shape is left
_STORED_AGE = 700  # in passes: given to a shape from an earlier launch
_BORROWED_AGE = 200  # and to one from another length of context or number of replies
_OPTIMISM = 0.4  # standard deviations taken off a cost that is in doubt, so that it gets tried
_LOAD_DRIFT = 0.03**2
_LEAST_NOISE = 0.04**2
_UNKNOWN_LOAD = 25.0  # a variance so large that the next timing sets the load alone
_FIRST_NOISE = 1.0
_SETTLING_PASSES = 3  # until the load is known
_MEASURED_DOUBT = 0.06
_PLAIN_DOUBT = 0.12
_PLAIN_PAUSE = 64  # passes between two that are run only to be timed

_ROWS = np.arange(1, MAX_ROWS + 1)
_LOG_ROWS = np.log(_ROWS)
_GUESSED_SHAPE = np.log(1 + 0.08 * (_ROWS - 1))


def _shape_covariance() -> NDArray[np.float64]:
    """A smooth curve over log n, plus some for each size alone: most for those of a GPU's tiles."""
    low, high = np.minimum.outer(_LOG_ROWS, _LOG_ROWS), np.maximum.outer(_LOG_ROWS, _LOG_ROWS)
    smooth = 0.02 * low + 0.04 * low**2 * (3 * high - low) / 6
    alone = np.where(np.isin(_ROWS, (4, 8, 16, 32)), 0.12, 0.03) * (_ROWS > 1)
    return np.asarray(smooth + np.diag(alone**2))


_SHAPE_COVARIANCE = _shape_covariance()
# The filter's state is [load, shape[2], ..., shape[32]]. Row n - 1 of this gives log cost(n).
_READING = np.eye(MAX_ROWS)
_READING[:, 0] = 1


class CostCurve:
    """The filter for one number of replies and one range of context lengths."""

    def __init__(self) -> None:
        self._state = _GUESSED_SHAPE.copy()
        self._state[0] = math.log(30)  # any guess will do: the first timing replaces it
        self._covariance = _SHAPE_COVARIANCE.copy()
        self._covariance[0, 0] = _UNKNOWN_LOAD
        self._noise = _LEAST_NOISE
        self._last_rows = 1
        self._plain_turn_in = _SETTLING_PASSES

    def costs(self) -> NDArray[np.float64]:
        """Milliseconds for n rows, at index n - 1."""
        costs: NDArray[np.float64] = np.exp(_READING @ self._state)
        return costs

    def doubts(self) -> NDArray[np.float64]:
        """The standard deviation of each log cost, against that of the size last run.

        Measured against one row, plain decoding would have no doubt and never be tried again.
        """
        shapes, last = self._covariance.diagonal().copy(), self._last_rows - 1
        shared = self._covariance[last].copy() if last else np.zeros(MAX_ROWS)
        shapes[0] = shared[0] = 0
        doubts: NDArray[np.float64] = np.sqrt(np.maximum(shapes + shapes[last] - 2 * shared, 0))
        return doubts

    def take_plain_turn(self, doubt: float) -> bool:
        """Whether to time a plain pass now, given the doubt in its cost.

        While trees pay, the choice never runs one, and yet a reply's speed-up is measured by it.
        """
        is_due = doubt > _PLAIN_DOUBT and self._plain_turn_in <= 0
        if is_due:
            self._plain_turn_in = _PLAIN_PAUSE
        return is_due

    def observe(self, rows: int, ms: float) -> None:
        # A machine whose speed keeps changing may be changing its shape too.
        self.forget(1 + 300 * self._noise**2)
        self._covariance[0, 0] += _LOAD_DRIFT + 0.1 * self._noise
        reading = _READING[rows - 1]
        spread = self._covariance @ reading
        variance = float(reading @ spread)
        surprise = math.log(max(ms, 1e-3)) - float(reading @ self._state)
        noise = self._noise
        if variance > _UNKNOWN_LOAD / 2:  # nothing could tell a stall, or a pass that compiled
            noise = _FIRST_NOISE
        elif surprise > 0:  # a pass can stall, but it cannot run faster than the machine allows
            noise *= max(1.0, surprise**2 / (2 * (variance + noise))) ** 2
        gain = spread / (variance + noise)
        self._state += gain * surprise
        self._state[1:] = np.clip(self._state[1:], 0, _LOG_ROWS[1:])  # 1 <= cost ratio <= n
        self._covariance -= np.outer(gain, spread)
        if variance < _UNKNOWN_LOAD / 2:
            self._noise = max(_LEAST_NOISE, 0.9 * self._noise + 0.1 * min(surprise**2, 1.0))
        self._plain_turn_in -= 1
        self._last_rows = rows

    def forget(self, passes: float) -> None:
        """Moves the shape toward its starting guess, as that many passes would."""
        kept = math.exp(-passes / MEMORY_PASSES)
        self._state[1:] = _GUESSED_SHAPE[1:] + kept * (self._state[1:] - _GUESSED_SHAPE[1:])
        self._covariance[1:] *= kept
        self._covariance[:, 1:] *= kept
        self._covariance += (1 - kept**2) * _SHAPE_COVARIANCE

    def resume(self, passes: float) -> None:
        """After a time out of use, in which the load may have become anything."""
        self.forget(passes)
        self._covariance[0, 0] += _UNKNOWN_LOAD
        self._plain_turn_in = max(self._plain_turn_in, _SETTLING_PASSES)

    @classmethod
    def through(cls, timings: dict[int, float]) -> "CostCurve":
        """A curve from an earlier launch: milliseconds by rows, believed only in part."""
        curve = cls()
        for rows, ms in sorted(timings.items()):
            if not (rows >= 1 and 0 < ms < math.inf):
                raise ValueError("a cost is out of range")
            if rows <= MAX_ROWS:
                curve.observe(rows, ms)
        curve._noise = _LEAST_NOISE
        curve.resume(_STORED_AGE)
        return curve


class Costs:
    """A curve for each number of replies and each doubling of the context."""

    def __init__(self) -> None:
        self._curves: dict[tuple[int, int], CostCurve] = {}
        self._last_used: dict[tuple[int, int], int] = {}
        self._uses = 0

    def curve(self, replies: int, context: int) -> CostCurve:
        key = (replies, (context // 512).bit_length())
        if key not in self._curves:
            nearest = min(self._curves, key=lambda other: math.dist(other, key), default=None)
            self._curves[key] = copy.deepcopy(self._curves[nearest]) if nearest else CostCurve()
            self._curves[key].resume(_BORROWED_AGE)
        elif idle := self._uses - self._last_used.get(key, self._uses):
            self._curves[key].resume(idle)
        self._uses = self._last_used[key] = self._uses + 1
        return self._curves[key]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "replies": replies,
                "context_band": band,
                "ms_by_rows": {str(n): [ms] for n, ms in enumerate(curve.costs().tolist(), 1)},
            }
            for (replies, band), curve in self._curves.items()
        ]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> "Costs":
        """Version 1 held several timings for a size, and they could run away."""
        costs = cls()
        for entry in stored:
            timings = {int(rows): median(ms) for rows, ms in entry["ms_by_rows"].items()}
            key = (int(entry["replies"]), int(entry["context_band"]))
            costs._curves[key] = CostCurve.through(timings)
        return costs


def hopeful(costs: NDArray[np.float64], doubts: NDArray[np.float64]) -> NDArray[np.float64]:
    """The costs that the choice uses: a size in doubt is tried when it might be the best."""
    lowered: NDArray[np.float64] = costs * np.exp(-_OPTIMISM * doubts)
    return lowered


def is_measured(doubts: NDArray[np.float64]) -> NDArray[np.bool_]:
    return doubts <= _MEASURED_DOUBT
