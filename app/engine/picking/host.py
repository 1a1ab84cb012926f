"""Picking from one row of logits with NumPy, for the rows on the accepted path only."""

import numpy as np
from numpy.typing import NDArray

from app.engine.options import Sampling
from app.engine.picking.noise import REACH, position_key, uniform

Logits = NDArray[np.float32]


def pick(logits: Logits, sampling: Sampling, seed: int, position: int) -> int:
    """The token for `position`: the largest of logit / temperature + that token's Gumbel noise."""
    if sampling.is_greedy:
        return int(logits.argmax())
    tokens, scaled = _contenders(logits, sampling)
    key = np.array(position_key(seed, position), np.uint32)
    draws = uniform(tokens.astype(np.uint32), key, np.uint32)
    return int(tokens[(scaled - np.log(-np.log(draws))).argmax()])


def distribution(logits: Logits, sampling: Sampling) -> NDArray[np.float64]:
    """The probabilities with which `pick` samples, over the whole vocabulary."""
    tokens, scaled = _contenders(logits, sampling)
    weights = np.zeros(len(logits))
    weights[tokens] = np.exp(scaled)
    weights /= weights.sum()
    return weights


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
