"""Runs a plan on the worker's thread. The user's budget and cached prefixes are left alone."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from statistics import geometric_mean

from app import wording
from app.bench import agreement
from app.bench.agreement import Agreement
from app.bench.plan import Case, Mode, Plan
from app.bench.results import (
    CaseResult,
    Comparison,
    Figures,
    Outcome,
    Timeline,
    WideCheck,
    mean_figures,
)
from app.bench.trial import Trial, run_trial
from app.engine.budget.budget import Budget
from app.engine.chip import chip_name
from app.engine.events import Stage
from app.engine.jobs import Generate, Prompt, Report
from app.engine.options import MAX_ROWS, Speculation
from app.engine.scheduler import Scheduler
from app.errors import TooLongError, UserError
from app.i18n import _
from app.messages import Message

_WIDE = Mode("wide", Speculation(rows=MAX_ROWS))
_WIDE_TOKENS = 24
_WARM_UP_TOKENS = 48
_WARM_UP_PROMPTS = (
    "Describe how a bicycle pump works, then list its parts.",
    "Write a SQL query that finds the ten best customers of a shop, and explain it.",
    "Tell a short story about a lighthouse.",
    "How do I convert 72 degrees Fahrenheit to Celsius?",
)


def compare(plan: Plan, scheduler: Scheduler, report: Report) -> Comparison:
    if refusal := scheduler.info.tree_refusal:
        text = _("There is nothing to compare, so choose another model. {problem}")
        raise UserError(text.format(problem=wording.problem(refusal)))
    for case in plan.cases:
        _check_room(scheduler, case, plan.max_tokens if plan.ignore_eos else 1)
    bench = _Bench(plan, scheduler.scratch(), report)
    cases = tuple(bench.measure(case) for case in plan.cases)
    notices = tuple(dict.fromkeys(bench.notices))
    return Comparison(scheduler.info, chip_name(), plan, cases, notices)


def _check_room(scheduler: Scheduler, case: Case, tokens: int) -> None:
    limit = scheduler.info.context_limit
    if any(scheduler.prompter.render(prompt).size + tokens > limit for prompt in case.prompts):
        text = _(
            "“{name}” and its reply do not fit in the context of {limit:,} tokens. Shorten the "
            "prompt or the reply."
        )
        raise TooLongError(text.format(name=case.name, limit=limit))


class _Bench:
    def __init__(self, plan: Plan, scheduler: Scheduler, report: Report) -> None:
        self._plan, self._scheduler, self._report = plan, scheduler, report
        self._done = 0
        self._total = len(plan.modes) + len(plan.cases) * (len(plan.modes) * plan.repeats + 1)
        self.notices: list[str] = []
        # Each repeat has budgets of its own, so none has met a prompt before it is timed on it.
        start = scheduler.rounds.budget
        warm = [self._warm_up(mode, deepcopy(start)) for mode in plan.modes]
        self._budgets = [[deepcopy(budget) for budget in warm] for _ in range(plan.repeats)]

    def measure(self, case: Case) -> CaseResult:
        modes = self._plan.modes
        figures: dict[Mode, list[Figures]] = {mode: [] for mode in modes}
        agreements: dict[Mode, list[Agreement]] = {mode: [] for mode in modes}
        timelines: dict[Mode, list[Timeline]] = {mode: [] for mode in modes}
        reference: Trial | None = None
        for repeat, budgets in enumerate(self._budgets):
            order = list(zip(modes, budgets, strict=True))
            # Back and forth, so that a machine that drifts favours no mode.
            for mode, budget in reversed(order) if repeat % 2 else order:
                stage = Stage("timing_mode", case=case.name, mode=mode.name)
                trial = self._run(stage, case.prompts, mode, budget, self._plan.max_tokens)
                reference = reference or trial
                figures[mode].append(trial.figures)
                timelines[mode].append(tuple(trial.witnesses[0].timeline))
                agreements[mode] += self._agreements(reference, trial, mode)
        assert reference is not None
        speeds = {mode: tuple(map(self._speed, figures[mode])) for mode in modes}
        outcomes = {
            mode.name: Outcome(
                mean_figures(figures[mode]),
                speeds[mode],
                geometric_mean(speeds[mode]) / geometric_mean(speeds[modes[0]]),
                agreement.worst(agreements[mode]),
                tuple(timelines[mode]),
            )
            for mode in modes
        }
        return CaseResult(case.name, outcomes, self._check_wide(case, reference))

    def _warm_up(self, mode: Mode, budget: Budget) -> Budget:
        """Compiles the kernels and lets the budget measure its costs, on text of its own."""
        prompts = [Prompt((Message.of("user", text),)) for text in _WARM_UP_PROMPTS]
        prompts = prompts[: self._plan.concurrent if mode.together else 1]
        tokens = min(self._plan.max_tokens, _WARM_UP_TOKENS if mode.speculation.enabled else 4)
        self._run(Stage("warming_up"), prompts, mode, budget, tokens)
        return budget

    def _check_wide(self, case: Case, reference: Trial) -> WideCheck:
        """Untimed, so it may use what was cached and learned: that fills the tree."""
        budget = deepcopy(self._budgets[0][-1])
        tokens = min(self._plan.max_tokens, _WIDE_TOKENS)
        stage = Stage("checking_wide", case=case.name, rows=MAX_ROWS)
        trial = self._run(stage, case.prompts[:1], _WIDE, budget, tokens, cold=False)
        return WideCheck(trial.witnesses[0].widest, self._agreements(reference, trial, _WIDE)[0])

    def _run(
        self,
        stage: Stage,
        prompts: Sequence[Prompt],
        mode: Mode,
        budget: Budget,
        tokens: int,
        cold: bool = True,
    ) -> Trial:
        plan = self._plan
        job = Generate(prompts[0], plan.sampling, mode.speculation, tokens, (), plan.ignore_eos)
        jobs = [replace(job, prompt=prompt) for prompt in prompts]
        self._scheduler.rounds.budget = budget
        trial = run_trial(
            self._scheduler, jobs, self._progress(stage), together=mode.together, cold=cold
        )
        self._done += 1
        self.notices += [text for witness in trial.witnesses for text in witness.notices]
        return trial

    def _progress(self, stage: Stage) -> Callable[[], None]:
        """Called before every round, since a report is also where a Stop takes effect."""
        return lambda: self._report(stage, self._done / self._total)

    def _agreements(self, reference: Trial, trial: Trial, mode: Mode) -> list[Agreement]:
        sampling = self._plan.sampling
        greedy = sampling.is_greedy
        return [
            agreement.compare(
                alone.trace,
                witness.trace,
                by_argmax=greedy and not sampling.has_penalty,
                resampled=not greedy and mode.speculation.accept == "ratio",
            )
            for alone, witness in zip(reference.witnesses, trial.witnesses, strict=False)
        ]

    def _speed(self, figures: Figures) -> float:
        return figures.total_tok_s if self._plan.concurrent > 1 else figures.decode_tok_s
