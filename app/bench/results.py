"""What a comparison found, as plain values."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, replace
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

from app.bench.agreement import Agreement, worst
from app.bench.plan import Plan
from app.engine.events import ModelInfo

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Figures:
    tokens_per_round: float
    expected_tokens_per_round: float
    ms_per_round: float
    draft_ms_per_round: float
    verify_ms_per_round: float
    decode_tok_s: float
    total_tok_s: float  # reading the prompts included
    ttft_ms: float
    total_ms: float


class Written(NamedTuple):
    """What one round of a timed run wrote, and when."""

    ms: float  # since the run's first round began
    tokens: int
    text: str


Timeline = tuple[Written, ...]


@dataclass(frozen=True)
class Outcome:
    """One mode, on one case or over all of them."""

    figures: Figures
    speeds: tuple[float, ...]  # one a repeat: decode_tok_s, or total_tok_s for several at once
    speed_up: float  # against the first mode, which is off
    agreement: Agreement  # with the first reply written with KFlash off
    timelines: tuple[Timeline, ...] = ()  # one a repeat, of the first prompt

    @property
    def speed(self) -> float:
        return geometric_mean(self.speeds)

    @property
    def spread(self) -> float:
        """The range of the repeats, as a share of their mean."""
        return (max(self.speeds) - min(self.speeds)) / self.speed

    def as_json(self) -> dict[str, Any]:
        speeds = {"speeds": self.speeds, "spread": self.spread, "speed_up": self.speed_up}
        return {**asdict(self.figures), **speeds, **asdict(self.agreement)}


@dataclass(frozen=True)
class WideCheck:
    rows: int  # the most that a pass really had
    agreement: Agreement

    def as_json(self) -> dict[str, Any]:
        return {"rows": self.rows, **asdict(self.agreement)}


@dataclass(frozen=True)
class CaseResult:
    name: str
    modes: dict[str, Outcome]
    wide: WideCheck

    def as_json(self) -> dict[str, Any]:
        modes = {name: outcome.as_json() for name, outcome in self.modes.items()}
        return {"modes": modes, "wide_check": self.wide.as_json()}


@dataclass(frozen=True)
class Comparison:
    model: ModelInfo
    chip: str
    plan: Plan
    cases: tuple[CaseResult, ...]
    notices: tuple[str, ...]

    @property
    def overall(self) -> CaseResult:
        """Geometric means over the cases, and the worst agreement of any."""
        names = self.cases[0].modes
        modes = {name: _across([case.modes[name] for case in self.cases]) for name in names}
        wide = [case.wide for case in self.cases]
        widest = WideCheck(max(w.rows for w in wide), worst(w.agreement for w in wide))
        return CaseResult("overall", modes, widest)

    @property
    def agreement(self) -> Agreement:
        overall = self.overall
        return worst([*(mode.agreement for mode in overall.modes.values()), overall.wide.agreement])

    def as_json(self) -> dict[str, Any]:
        model, plan = self.model, self.plan
        return {
            "version": FORMAT_VERSION,
            "model": model.name,
            "quantization": model.quantization,
            "drafter": model.drafter,
            "kernels": model.kernels,
            "chip": self.chip,
            "max_tokens": plan.max_tokens,
            "repeats": plan.repeats,
            "concurrent": plan.concurrent,
            "sampling": asdict(plan.sampling),
            "verdict": self.agreement.verdict,
            **self.overall.as_json(),
            "prompts": [{"name": case.name, **case.as_json()} for case in self.cases],
            "notices": self.notices,
        }


def mean_figures(all_figures: Sequence[Figures]) -> Figures:
    """Geometric means, except that a round's parts must still add up and may be zero."""
    columns = zip(*map(astuple, all_figures), strict=True)
    means = Figures(*(geometric_mean(column) if min(column) > 0 else 0.0 for column in columns))
    drafting = fmean(each.draft_ms_per_round / each.ms_per_round for each in all_figures)
    verifying = fmean(each.verify_ms_per_round / each.ms_per_round for each in all_figures)
    return replace(
        means,
        draft_ms_per_round=drafting * means.ms_per_round,
        verify_ms_per_round=verifying * means.ms_per_round,
    )


def _across(outcomes: Sequence[Outcome]) -> Outcome:
    repeats = zip(*(outcome.speeds for outcome in outcomes), strict=True)
    return Outcome(
        mean_figures([outcome.figures for outcome in outcomes]),
        tuple(geometric_mean(speeds) for speeds in repeats),
        geometric_mean(outcome.speed_up for outcome in outcomes),
        worst(outcome.agreement for outcome in outcomes),
        outcomes[0].timelines,
    )
