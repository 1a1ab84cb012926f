"""The likeliest tokens of each row, without sorting the vocabulary."""

import math

import mlx.core as mx

from app.engine.drafters.protocol import Candidates
from app.i18n import _

_FOLD = 64
_MIN_COLUMNS = 256


def read_top(top: mx.array) -> list[Candidates]:
    """From `Kernels.likeliest`. Raises FloatingPointError if the logits were not numbers."""
    rows: list[list[list[float]]] = top.tolist()  # type: ignore[assignment]
    if not all(math.isfinite(row[0][1]) for row in rows):
        raise FloatingPointError(_("its output is not a number"))
    return [[(int(token), chance) for token, chance in row] for row in rows]


def top_ids(logits: mx.array, count: int) -> mx.array:
    """The best `count` ids of each row, best first."""
    return top_tokens(logits, count)[0]


def top_tokens(logits: mx.array, count: int) -> tuple[mx.array, mx.array]:
    """Those ids, and their probabilities.

    It folds each row into columns: the best tokens lie in the columns with the best maxima.
    """
    rows, size = logits.shape
    fold = math.gcd(size, _FOLD) if size >= _FOLD * _MIN_COLUMNS else 1
    folded, row = logits.reshape(rows, fold, -1), mx.arange(rows)[:, None]
    maxima, width = folded.max(axis=1), size // fold
    columns = mx.argpartition(-maxima, min(count, width) - 1, axis=-1)[:, :count]
    values = folded[row, :, columns].reshape(rows, -1)
    order = mx.argsort(-values, axis=-1)[:, :count]
    best = maxima.max(axis=-1, keepdims=True)
    peaks, weights = mx.exp(maxima - best), mx.exp(values - best)
    # Other columns count by their maxima alone. That misses a sliver, which calibration absorbs.
    total = peaks.sum(axis=-1) - peaks[row, columns].sum(axis=-1) + weights.sum(axis=-1)
    ids = columns[row, order // fold] + order % fold * width
    return ids, weights[row, order] / total[:, None]
