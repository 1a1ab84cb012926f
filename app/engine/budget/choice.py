"""E(n) against cost(n): the two rules of choice, and the sentence that explains the result."""

from collections.abc import Sequence
from itertools import accumulate

from app.engine.events import Option

RATIO_ROUNDS = 16  # a reply's first rounds, before its rate means much


def expected_tokens(chances: Sequence[float]) -> list[float]:
    """E(n) at index n - 1, from the candidates' path probabilities."""
    return list(accumulate(chances, initial=1.0))


def score(expected: float, cost_ms: float, rate: float | None) -> float:
    """E / cost while there is no rate, then E - rate * cost."""
    if rate is None:
        return expected / cost_ms if cost_ms else 0.0
    return expected - rate * cost_ms


def best(options: Sequence[Option]) -> Option:
    """Ties go to the fewest rows."""
    return max(options, key=lambda option: option.score)


def share_rows(chances: Sequence[Sequence[float]], rows: int) -> list[int]:
    """How many of `rows` candidates each reply gets: the likeliest, whoever they belong to."""
    ranked = sorted((-chance, reply) for reply, own in enumerate(chances) for chance in own)
    counts = [0] * len(chances)
    for _, reply in ranked[:rows]:
        counts[reply] += 1
    return counts


def rows_in_words(rows: int) -> str:
    return "Plain decoding" if rows == 1 else f"{rows} rows"


def explain(options: Sequence[Option], rows: int, rate: float | None) -> str:
    """Sets the chosen size against the best larger one, or else against the next smaller."""
    chosen = next(option for option in options if option.rows == rows)
    lead = rows_in_words(rows)
    larger = [option for option in options if option.rows > rows]
    if len(options) == 1:
        return f"{lead}: there are too few guesses for a larger pass."
    worth = chosen.expected / chosen.cost_ms if rate is None else rate
    if larger:
        other = best(larger)
        gain, ms = other.expected - chosen.expected, other.cost_ms - chosen.cost_ms
        change = f"going to {other.rows} would add {gain:.2f} tokens"
    else:
        other = options[-2]
        gain, ms = chosen.expected - other.expected, chosen.cost_ms - other.cost_ms
        change = f"going up from {other.rows} adds {gain:.2f} tokens"
    if ms <= 0:
        return f"{lead}: {change} and takes no longer."
    return f"{lead}: {change} for {ms:.1f} ms, and {ms:.1f} ms is worth {worth * ms:.2f} tokens."
