"""Whether two runs wrote the same reply and, if not, whether rounding explains it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from app.i18n import _

# From best to worst. "resampled": the ratio test keeps the distribution, not a seed's text.
Verdict = Literal["identical", "resampled", "near-tie", "fault"]

# Of a row's largest logit. 16-bit rounding stays well below it; a wrong mask or position does not.
TOLERANCE = 0.05
_KEPT_BYTES = 256 * 2**20


@dataclass
class Trace:
    """A reply's tokens, and the logits behind each."""

    tokens: tuple[int, ...] = ()
    logits: list[NDArray[np.float32]] = field(default_factory=list)

    def watch(self, row: NDArray[np.float32]) -> None:
        """Far into a long reply, only the two best logits are kept."""
        has_room = len(self.logits) * row.nbytes < _KEPT_BYTES
        self.logits.append(row if has_room else _best_two(row))


@dataclass(frozen=True)
class Agreement:
    verdict: Verdict
    first_difference: int | None  # counted from 0 in the reply
    gap: float | None  # between the reference's two best logits there
    max_logit_difference: float  # for as long as both runs had the same context


def compare(reference: Trace, other: Trace, *, by_argmax: bool, resampled: bool) -> Agreement:
    """`other` may have been asked for fewer tokens. `by_argmax`: the best logit always wins."""
    steps = min(len(reference.logits), len(other.logits))
    pairs = ((reference.tokens[at : at + 1], other.tokens[at : at + 1]) for at in range(steps))
    parted = next((at for at, (ours, theirs) in enumerate(pairs) if ours != theirs), None)
    differences, within = [], True
    for at in range(steps if parted is None else parted + 1):
        difference, scale = _distance(reference.logits[at], other.logits[at])
        differences.append(difference)
        within &= difference <= TOLERANCE * scale
    largest = max(differences, default=0.0)
    if parted is None:
        return Agreement("identical" if within else "fault", None, None, largest)
    second, best = _best_two(reference.logits[parted])
    gap, moved = float(best - second), differences[-1]
    explained = moved > 0 and (gap <= 2 * moved or not by_argmax)
    verdict: Verdict = "resampled" if resampled else "near-tie" if explained else "fault"
    return Agreement(verdict if within else "fault", parted, gap, largest)


def worst(agreements: Iterable[Agreement]) -> Agreement:
    """The worst verdict and where it arose, with the largest logit difference of them all."""
    found = list(agreements)
    chosen = max(found, key=lambda agreement: get_args(Verdict).index(agreement.verdict))
    largest = max(agreement.max_logit_difference for agreement in found)
    return Agreement(chosen.verdict, chosen.first_difference, chosen.gap, largest)


def describe(agreement: Agreement) -> str:
    largest, parted = agreement.max_logit_difference, agreement.first_difference
    if agreement.verdict == "identical" and not largest:
        text = _("The text was identical. So were the logits.")
    elif agreement.verdict == "identical":
        text = _("The text was identical. Logits differed by at most {largest:.2g}.")
    elif parted is None:
        text = _("A fault: the text was the same, but logits differed by {largest:.2g}.")
    elif agreement.verdict == "resampled":
        text = _(
            "The texts part at token {place}, as the ratio test allows. Up to there, logits "
            "differed by at most {largest:.2g}."
        )
    elif agreement.verdict == "near-tie":
        text = _(
            "The texts part at token {place} on a near-tie, which rounding explains: the two best "
            "logits were {gap:.2g} apart, and the runs’ logits differed by at most {largest:.2g}."
        )
    else:
        text = _(
            "A fault: the texts part at token {place}, which rounding does not explain: the two "
            "best logits were {gap:.2g} apart, and the runs’ logits differed by at most "
            "{largest:.2g}."
        )
    return text.format(place=(parted or 0) + 1, gap=agreement.gap, largest=largest)


def _best_two(row: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.partition(row, -2)[-2:].copy()


def _distance(ours: NDArray[np.float32], theirs: NDArray[np.float32]) -> tuple[float, float]:
    """The largest difference, and the largest logit. Some models ban tokens with -inf."""
    allowed = np.isfinite(ours) & np.isfinite(theirs)
    return float(np.abs(ours[allowed] - theirs[allowed]).max()), float(np.abs(ours[allowed]).max())
