"""One random number for each (seed, position, token), the same wherever it is computed.

A sample is the token with the largest logit / temperature + Gumbel noise. The noise is a hash,
not a stream, so it costs nothing for tokens that cannot win, and a drafter can look it up.
"""

import math
from collections.abc import Callable
from typing import Any

_STEPS = 2**23  # the finest grid whose midpoints are exact in float32

# The widest gap between two draws. A token further than this behind the best can never win.
REACH = math.log(-math.log(0.5 / _STEPS)) - math.log(-math.log(1 - 0.5 / _STEPS))


def position_key(seed: int, position: int) -> tuple[int, int]:
    """Two 32-bit words, by SplitMix64 applied to the seed and then to the position."""
    key = 0
    for word in (seed, position):
        key = (key + word + 0x9E3779B97F4A7C15) % 2**64
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
        key ^= key >> 31
    return key >> 32, key % 2**32


def uniform(tokens: Any, key: Any, word: Callable[[int], Any] = int) -> Any:
    """In (0, 1). Takes ints, or uint32 arrays of NumPy or MLX with `word` making their scalars."""
    low_bits = word(0xFFFFFFFF)
    mixed = tokens
    for part in key:
        mixed = mixed ^ part
        mixed = (mixed ^ mixed >> 16) * word(0x85EBCA6B) & low_bits
        mixed = (mixed ^ mixed >> 13) * word(0xC2B2AE35) & low_bits
    return ((mixed >> 9) + 0.5) / _STEPS


def luck(seed: int, position: int, temperature: float) -> Callable[[int, int], float]:
    """How much the draw for `position` + offset favours a token: exp(temperature * its noise)."""
    keys: dict[int, tuple[int, int]] = {}

    def factor(offset: int, token: int) -> float:
        if offset not in keys:
            keys[offset] = position_key(seed, position + offset)
        return float((-math.log(uniform(token, keys[offset]))) ** -temperature)

    return factor
