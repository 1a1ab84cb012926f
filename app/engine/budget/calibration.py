"""Calibration: from a source's own probability q to the chance p that its guess is accepted.

For a lone guess, p = sigmoid(alpha + beta * logit q). In general each source gives a token the
odds  exp(alpha) * (q / rest) ** beta,  where `rest` is the probability that the source gave to no
token. Sources add their odds, so agreement raises a token, and

    p(token) = odds(token) / (1 + the odds of all the tokens offered at that node).

alpha and beta start at 0 and 1, where p = q. A Kalman filter moves them after each of the target's
picks, and they drift back toward the start, so a source that was written off is heard again.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

from app.engine.events import Acceptance, Node

FADE_ROUNDS = 16  # fits drift in steps of this many rounds, which saves time
DEEPEST = 8  # deeper nodes share this depth's fit
_KEPT = math.exp(-FADE_ROUNDS / 1000)
_ALPHA_VARIANCE, _BETA_VARIANCE = 2.0, 0.1
_CHANGE = 0.05  # the share of its first doubt that alpha gets back with each reply
_SURE_GUESS = 3.0  # q / rest for q = 0.75, a working drafter's usual first choice


class Setting(NamedTuple):
    """What changes the meaning of a source's q, besides the depth. Each is fitted apart."""

    sampled: bool = False
    drawn: bool = False  # under the ratio test
    beside_drafter: bool = False  # the drafter has also offered tokens at this node


@dataclass(slots=True)
class Fit:
    """alpha and beta for one source, setting and depth, with their covariance."""

    alpha: float = 0.0
    beta: float = 1.0
    alpha_variance: float = _ALPHA_VARIANCE
    covariance: float = 0.0
    beta_variance: float = _BETA_VARIANCE

    def odds(self, raw_odds: float) -> float:
        return math.exp(self.alpha + self.beta * math.log(raw_odds))

    def p(self, q: float) -> float:
        """Of a lone guess."""
        odds = self.odds(q / (1 - q))
        return odds / (1 + odds)

    def reliability(self, optimism: float = 0.0) -> float:
        """How often a fairly sure guess is accepted, plus `optimism` standard deviations."""
        x = math.log(_SURE_GUESS)
        variance = self.alpha_variance + 2 * x * self.covariance + x * x * self.beta_variance
        odds = self.odds(_SURE_GUESS) * math.exp(optimism * math.sqrt(max(variance, 0.0)))
        return odds / (1 + odds)

    def learn(self, offers: Sequence[tuple[float, float, float, bool]]) -> None:
        """One step of Newton's method on one pick, weighed against all that came before.

        An offer is (q / rest, the token's p, this source's share of its odds, it was picked).
        """
        slope_a = slope_b = mean_a = mean_b = aa = ab = bb = 0.0
        for raw_odds, p, share, picked in offers:
            x, error, weight = math.log(raw_odds), (picked - p) * share, p * share
            slope_a, slope_b = slope_a + error, slope_b + error * x
            mean_a, mean_b = mean_a + weight, mean_b + weight * x
            aa, ab, bb = aa + weight * share, ab + weight * share * x, bb + weight * share * x * x
        # Precisions add: the old covariance's inverse, and this pick's Fisher information.
        size = self.alpha_variance * self.beta_variance - self.covariance**2
        aa += self.beta_variance / size - mean_a * mean_a
        ab += -self.covariance / size - mean_a * mean_b
        bb += self.alpha_variance / size - mean_b * mean_b
        size = aa * bb - ab * ab
        self.alpha_variance, self.covariance, self.beta_variance = bb / size, -ab / size, aa / size
        alpha = self.alpha + self.alpha_variance * slope_a + self.covariance * slope_b
        beta = self.beta + self.covariance * slope_a + self.beta_variance * slope_b
        self.beta = min(max(beta, 0.2), 4.0)  # a likelier guess must stay likelier
        alpha += (self.beta - beta) * self.covariance / self.beta_variance  # it makes up for that
        self.alpha = min(max(alpha, -12.0), 6.0)

    def learn_lone(self, q: float, accepted: bool) -> None:
        self.learn([(q / (1 - q), self.p(q), 1.0, accepted)])

    def fade(self) -> None:
        kept = _KEPT**2
        self.alpha, self.beta = _KEPT * self.alpha, 1 + _KEPT * (self.beta - 1)
        self.alpha_variance = kept * self.alpha_variance + (1 - kept) * _ALPHA_VARIANCE
        self.beta_variance = kept * self.beta_variance + (1 - kept) * _BETA_VARIANCE
        self.covariance *= kept


class Calibration:
    def __init__(self) -> None:
        self._fits: defaultdict[tuple[str, Setting], list[Fit]] = defaultdict(
            lambda: [Fit() for _ in range(DEEPEST)]
        )
        # For the panel, by (source, depth, sampled): guesses, the sum of their p, those accepted.
        self._scores: defaultdict[tuple[str, int, bool], list[float]] = defaultdict(
            lambda: [0.0, 0.0, 0.0]
        )

    def fit(self, source: str, setting: Setting, depth: int) -> Fit:
        return self._fits[source, setting][min(depth, DEEPEST) - 1]

    def score(self, node: Node, sampled: bool, accepted: bool) -> None:
        """Counts a node whose parent was accepted."""
        totals = self._scores[node.source, min(node.depth, DEEPEST), sampled]
        totals[:] = totals[0] + 1, totals[1] + node.p, totals[2] + accepted

    def expect_change(self) -> None:
        """A new reply may be another kind of text, so its first picks count for more."""
        for fits in self._fits.values():
            for fit in fits:
                fit.alpha_variance += _CHANGE * max(_ALPHA_VARIANCE - fit.alpha_variance, 0.0)

    def fade(self) -> None:
        for fits in self._fits.values():
            for fit in fits:
                fit.fade()
        for totals in self._scores.values():
            totals[:] = (_KEPT * total for total in totals)

    def acceptance(self) -> tuple[Acceptance, ...]:
        return tuple(
            Acceptance(*key, round(count), promised / count, accepted / count)
            for key, (count, promised, accepted) in sorted(self._scores.items())
            if count >= 0.5
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "fits": [
                {"source": source, **setting._asdict(), "by_depth": list(map(astuple, fits))}
                for (source, setting), fits in self._fits.items()
            ],
            "scores": [[*key, *totals] for key, totals in self._scores.items()],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Calibration":
        calibration = cls()
        for entry in stored["fits"]:
            setting = Setting(*(bool(entry[name]) for name in Setting._fields))
            fits = [Fit(*map(float, values)) for values in entry["by_depth"]]
            if len(fits) != DEEPEST or not all(map(_is_sound, fits)):
                raise ValueError("a fit is out of range")
            calibration._fits[str(entry["source"]), setting] = fits
        for source, depth, sampled, count, promised, accepted in stored["scores"]:
            if not 0 <= min(promised, accepted) <= max(promised, accepted) <= count < math.inf:
                raise ValueError("a score is out of range")
            totals = [float(count), float(promised), float(accepted)]
            calibration._scores[str(source), int(depth), bool(sampled)] = totals
        return calibration

    @classmethod
    def from_records(cls, stored: list[dict[str, Any]]) -> "Calibration":
        """Version 1 kept each guess with its outcome, so they are learned again."""
        calibration = cls()
        for entry in stored:
            source, sampled, depth = str(entry["source"]), bool(entry["sampled"]), entry["depth"]
            fit = calibration.fit(source, Setting(sampled), max(1, depth))
            for logit, p, mark in zip(entry["logit_q"], entry["p"], entry["accepted"], strict=True):
                if not (abs(logit) <= 14 and 0 <= p <= 1):
                    raise ValueError("a record is out of range")
                q = 1 / (1 + math.exp(-logit))
                fit.learn_lone(q, mark == "1")
                calibration.score(Node(0, "", 0, depth, source, q, p, p), sampled, mark == "1")
        return calibration


def _is_sound(fit: Fit) -> bool:
    """False for NaN too."""
    variances = 0 < fit.alpha_variance <= 100 and 0 < fit.beta_variance <= 100
    definite = fit.alpha_variance * fit.beta_variance - fit.covariance**2 > 1e-15
    return variances and definite and abs(fit.alpha) <= 12 and 0.2 <= fit.beta <= 4
