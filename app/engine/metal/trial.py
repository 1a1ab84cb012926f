"""Runs a kernel and its stock fallback on the same made-up inputs, for numbers and for time."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import mlx.core as mx

from app.engine.metal.verdicts import Timing
from app.engine.tree.shape import Tree

TIMED_ROWS = (4, 8, 16, 32)
CHAIN_LENGTH = 4
REPEATS = 4

Operation = Callable[..., mx.array]
# The milliseconds that one call of an operation takes on these arguments.
Stopwatch = Callable[[Operation, Sequence[Any]], float]


class Size(NamedTuple):
    rows: int
    history: int = 0
    chain: bool = False

    @property
    def tree(self) -> Tree:
        return Tree.chain(self.rows) if self.chain else sample_tree(self.rows)


@dataclass(frozen=True)
class Trial:
    ours: Operation
    stock: Operation
    arguments: Callable[[Size], Sequence[Any]]  # for both; the first is an array
    compared: tuple[Size, ...]
    timed: tuple[Size, ...]

    def compare(self) -> tuple[float, float]:
        """The largest relative error of one head of one row, and the most that is allowed."""
        errors = []
        for size in self.compared:
            arguments = self.arguments(size)
            ours = self.ours(*arguments)
            # In 16 bits the fallback's own rounding would hide ours.
            stock = self.stock(*(_widened(argument) for argument in arguments))
            error = mx.linalg.norm(ours - stock, axis=-1) / mx.linalg.norm(stock, axis=-1)
            errors.append(mx.where(mx.isnan(error), math.inf, error).max())
        limit = 2e-3 if ours.dtype == mx.float32 else 1e-2
        return float(mx.stack(errors).max()), limit

    def time(self, stopwatch: Stopwatch) -> tuple[Timing, ...]:
        timings = []
        for size in self.timed:
            arguments = self.arguments(size)
            ours, stock = stopwatch(self.ours, arguments), stopwatch(self.stock, arguments)
            timings.append(Timing(*size, ours, stock))
        return tuple(timings)


def time_chain(operation: Operation, arguments: Sequence[Any]) -> float:
    """Each call waits for the one before, as layers do; a GPU would overlap independent ones."""
    best = math.inf
    for _ in range(REPEATS):
        first, *rest = arguments
        started = time.perf_counter()
        for _ in range(CHAIN_LENGTH):
            first = first + 0 * operation(first, *rest)[0, 0, 0, 0]
        mx.eval(first)
        best = min(best, time.perf_counter() - started)
    return best * 1000 / CHAIN_LENGTH


def sample_tree(rows: int) -> Tree:
    """Two interleaved branches and some leaves, as best-first growth gives."""
    return Tree((-1, *(row - 1 if row % 3 == 0 else max(row - 3, 0) for row in range(1, rows))))


def noise(seed: int, *shape: int) -> mx.array:
    """Between -1 and 1. Its own key leaves the sampler's random state alone."""
    return mx.random.uniform(-1, 1, shape, key=mx.random.key(seed))


def type_name(dtype: mx.Dtype) -> str:
    return str(dtype).removeprefix("mlx.core.")


def _widened(argument: Any) -> Any:
    return argument.astype(mx.float32) if isinstance(argument, mx.array) else argument
