"""Picking from one row of logits with NumPy, for the rows on the accepted path only."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from app.engine.options import Sampling
from app.engine.picking.noise import REACH, position_key, uniform

Logits = NDArray[np.float32]

PENALTY_WINDOW = 20  # as in mlx-lm
# Below this, float32 cannot tell a draw from the argmax, and dividing by it can overflow.
MIN_TEMPERATURE = 1e-6


def is_greedy(sampling: Sampling) -> bool:
    return sampling.temperature < MIN_TEMPERATURE


def pick(logits: Logits, sampling: Sampling, seed: int, history: Sequence[int]) -> int:
    """The token that follows `history`."""
    logits = _penalised(logits, sampling, history)
    if is_greedy(sampling):
        return int(logits.argmax())
    tokens, scaled = _contenders(logits, sampling)
    key = np.array(position_key(seed, len(history)), np.uint32)
    draws = uniform(tokens.astype(np.uint32), key, np.uint32)
    return int(tokens[(scaled - np.log(-np.log(draws))).argmax()])


def distribution(logits: Logits, sampling: Sampling, history: Sequence[int]) -> NDArray[np.float64]:
    """The probabilities with which `pick` samples, over the whole vocabulary."""
    tokens, scaled = _contenders(_penalised(logits, sampling, history), sampling)
    weights = np.zeros(len(logits))
    weights[tokens] = np.exp(scaled)
    weights /= weights.sum()
    return weights


def _penalised(logits: Logits, sampling: Sampling, history: Sequence[int]) -> Logits:
    penalty = sampling.repetition_penalty
    if penalty == 1:
        return logits
    recent = list(history[-PENALTY_WINDOW:])
    logits = logits.copy()
    seen = logits[recent]
    logits[recent] = np.where(seen < 0, seen * penalty, seen / penalty)
    return logits


def _contenders(logits: Logits, sampling: Sampling) -> tuple[NDArray[np.intp], Logits]:
    """Filters come before the temperature, as in mlx-lm. Each is a floor under the logits."""
    gaps = logits - logits.max()
    floor = -REACH * sampling.temperature
    if sampling.min_p:
        floor = max(floor, float(np.log(sampling.min_p)))
    tokens = np.flatnonzero(gaps >= floor)
    if sampling.top_k or sampling.top_p < 1:
        ranked = np.sort(gaps[tokens])[::-1][: sampling.top_k or None]
        if sampling.top_p < 1:
            mass = np.cumsum(np.exp(ranked))
            ranked = ranked[: np.searchsorted(mass, sampling.top_p * np.exp(gaps).sum()) + 1]
        tokens = tokens[gaps[tokens] >= ranked[-1]]
    return tokens, gaps[tokens] / np.float32(sampling.temperature)
