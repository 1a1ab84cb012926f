"""From a drafter's q to the chance of acceptance: p = sigmoid(alpha + beta * logit q)."""

import math
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.engine.events import Acceptance
from app.engine.options import MAX_ROWS

REFIT_ROUNDS = 16
MAX_RECORDS = 2048
DEEPEST = 16  # deeper nodes share this depth's fit
_START = np.array([0.0, 1.0])  # p = q
_PULL = np.array([1.0, 6.0])  # toward the start, so that a few records cannot run away
_MAX_LOGIT = 14.0


@dataclass(frozen=True)
class Curves:
    """One source's fits, in the builder's form: p = 1 / (1 + scale * odds against ** beta)."""

    by_depth: list[tuple[float, float]]  # (scale, beta)

    def p(self, depth: int, q: float) -> float:
        scale, beta = self.by_depth[depth]
        return 1 / (1 + scale * math.exp(-beta * _logit(q)))

    @property
    def trust(self) -> float:
        """Below 1 for a source that is confidently wrong, which must not drown the others."""
        return min(1.0, self.p(1, 0.75) / 0.5) ** 2


class Fit:
    """The recent records of one source at one depth, and the curve through them."""

    def __init__(self) -> None:
        self.alpha, self.beta = 0.0, 1.0
        self.logits, self.promised, self.accepted = array("d"), array("d"), array("d")
        self.unfitted = 0

    def add(self, q: float, p: float, accepted: bool) -> None:
        self.logits.append(_logit(q))
        self.promised.append(p)
        self.accepted.append(accepted)
        self.unfitted += 1

    @property
    def is_young(self) -> bool:
        """Its records have grown by half, so waiting for the regular refit would waste rounds."""
        return self.unfitted >= max(3, len(self.logits) / 3)

    def refit(self) -> None:
        """Newton's method on the penalised likelihood, from the last fit."""
        for column in (self.logits, self.promised, self.accepted):
            del column[:-MAX_RECORDS]
        features = np.stack([np.ones(len(self.logits)), np.array(self.logits)])
        accepted, weights = np.array(self.accepted), np.array([self.alpha, self.beta])
        for _ in range(20):
            p = 1 / (1 + np.exp(-weights @ features))
            slope = features @ (accepted - p) - _PULL * (weights - _START)
            step = np.linalg.solve(features * (p * (1 - p)) @ features.T + np.diag(_PULL), slope)
            size = np.abs(step).max()
            weights += step / max(1.0, 2 * size)  # a full step can overshoot a logistic
            weights[1] = min(max(weights[1], 0.05), 4.0)  # a likelier guess must stay likelier
            if size < 0.02:
                break
        self.alpha, self.beta = weights.tolist()
        self.unfitted = 0


class Calibrator:
    """Each source and depth is fitted apart, and sampled replies apart from greedy ones."""

    def __init__(self) -> None:
        self._fits: dict[tuple[str, bool, int], Fit] = {}
        self._curves: dict[tuple[str, bool], Curves] = {}
        self._rounds = 0

    def curves(self, source: str, sampled: bool) -> Curves:
        if (source, sampled) not in self._curves:
            fits = [self._fits.get((source, sampled, depth)) for depth in range(DEEPEST + 1)]
            pairs = [(math.exp(-fit.alpha), fit.beta) if fit else (1.0, 1.0) for fit in fits]
            self._curves[source, sampled] = Curves(pairs + pairs[-1:] * (MAX_ROWS - DEEPEST))
        return self._curves[source, sampled]

    def record(
        self, source: str, sampled: bool, depth: int, q: float, p: float, accepted: bool
    ) -> None:
        """Only for a node whose parent was accepted."""
        key = (source, sampled, min(depth, DEEPEST))
        if key not in self._fits:
            self._fits[key] = Fit()
        self._fits[key].add(q, p, accepted)

    def end_round(self) -> bool:
        """True when this round brought the regular refit."""
        self._rounds += 1
        due = self._rounds % REFIT_ROUNDS == 0
        for (source, sampled, _), fit in self._fits.items():
            if fit.unfitted and (due or fit.is_young):
                fit.refit()
                self._curves.pop((source, sampled), None)
        return due

    def acceptance(self) -> tuple[Acceptance, ...]:
        return tuple(
            Acceptance(
                source,
                depth,
                sampled,
                len(fit.accepted),
                float(np.mean(fit.promised)),
                float(np.mean(fit.accepted)),
            )
            for (source, sampled, depth), fit in sorted(self._fits.items())
        )

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "source": source,
                "sampled": sampled,
                "depth": depth,
                "logit_q": np.round(fit.logits, 2).tolist(),
                "p": np.round(fit.promised, 3).tolist(),
                "accepted": "".join("01"[int(value)] for value in fit.accepted),
            }
            for (source, sampled, depth), fit in self._fits.items()
        ]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> "Calibrator":
        calibrator = cls()
        for entry in stored:
            key = (str(entry["source"]), bool(entry["sampled"]), int(entry["depth"]))
            for logit, p, mark in zip(entry["logit_q"], entry["p"], entry["accepted"], strict=True):
                if not (abs(logit) <= _MAX_LOGIT and 0 <= p <= 1):
                    raise ValueError("a record is out of range")
                calibrator.record(*key, 1 / (1 + math.exp(-logit)), p, mark == "1")
        for fit in calibrator._fits.values():
            fit.refit()
        return calibrator


def _logit(q: float) -> float:
    q = min(max(q, 1e-6), 0.999999)
    return math.log(q / (1 - q))
