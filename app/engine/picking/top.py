"""The likeliest tokens of each row, without sorting the vocabulary."""

import math
from typing import Any

import mlx.core as mx
import numpy as np

from app.engine.drafters.protocol import Candidates
from app.i18n import _

_FOLD = 64
_MIN_COLUMNS = 256


class TopTokens:
    """On a GPU the work joins the lazy graph; on a CPU NumPy does it, much faster than MLX."""

    def __init__(self, logits: mx.array, count: int, on_gpu: bool) -> None:
        self._count = count
        self._on_gpu = on_gpu
        logits = logits.astype(mx.float32)
        self.arrays: list[mx.array] = _top(mx, logits, count) if on_gpu else [logits]

    def read(self) -> list[Candidates]:
        """Raises FloatingPointError if the logits were not numbers."""
        arrays = [np.asarray(array) for array in self.arrays]
        with np.errstate(invalid="ignore"):
            tokens, chances = arrays if self._on_gpu else _top(np, arrays[0], self._count)
        if not np.isfinite(chances).all():
            raise FloatingPointError(_("its output is not a number"))
        rows = zip(tokens.tolist(), chances.tolist(), strict=True)
        return [list(zip(*row, strict=True)) for row in rows]


def top_ids(logits: mx.array, count: int) -> mx.array:
    """The best `count` ids of each row, best first."""
    ids: mx.array = _top(mx, logits, count)[0]
    return ids


def _top(xp: Any, logits: Any, count: int) -> list[Any]:
    """Folds each row into columns: the best tokens lie in the columns with the best maxima."""
    rows, size = logits.shape
    fold = math.gcd(size, _FOLD) if size >= _FOLD * _MIN_COLUMNS else 1
    folded, row = logits.reshape(rows, fold, -1), xp.arange(rows)[:, None]
    maxima, width = folded.max(axis=1), size // fold
    columns = xp.argpartition(-maxima, min(count, width) - 1, axis=-1)[:, :count]
    values = folded[row, :, columns].reshape(rows, -1)
    order = xp.argsort(-values, axis=-1)[:, :count]
    best = maxima.max(axis=-1, keepdims=True)
    peaks, weights = xp.exp(maxima - best), xp.exp(values - best)
    # Other columns count by their maxima alone. That misses a sliver, which calibration absorbs.
    total = peaks.sum(axis=-1) - peaks[row, columns].sum(axis=-1) + weights.sum(axis=-1)
    ids = columns[row, order // fold] + order % fold * width
    return [ids, weights[row, order] / total[:, None]]
