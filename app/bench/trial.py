"""One timed run of a case in one mode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from time import perf_counter

from app import wording
from app.bench.agreement import Trace
from app.bench.results import Figures, Written
from app.engine.events import Event, Failed, Finished, Notice, ReplyStats, Round
from app.engine.generation import Request
from app.engine.jobs import Generate
from app.engine.scheduler import Scheduler
from app.errors import UserError
from app.i18n import _


@dataclass
class Witness:
    """Listens to one reply."""

    trace: Trace = field(default_factory=Trace)
    stats: ReplyStats = field(default_factory=ReplyStats)
    expected: float = 0.0
    pass_ms: float = 0.0  # its part of the passes that it shared
    widest: int = 0
    timeline: list[Written] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    failure: str | None = None

    def hear(self, event: Event) -> None:
        if isinstance(event, Round):
            self.expected += event.expected
            self.pass_ms += event.total_ms / max(1, len(event.shares))
            self.widest = max(self.widest, event.rows)
            began = event.wait_ms + (self.timeline[-1].ms if self.timeline else 0.0)
            self.timeline.append(Written(began + event.total_ms, event.written, event.text))
        elif isinstance(event, Finished):
            self.trace.tokens, self.stats = event.token_ids, event.stats
        elif isinstance(event, Notice):
            self.notices.append(wording.problem(event.problem))
        elif isinstance(event, Failed):
            self.failure = event.message


@dataclass(frozen=True)
class Trial:
    witnesses: list[Witness]
    figures: Figures


def run_trial(
    scheduler: Scheduler,
    jobs: Sequence[Generate],
    between: Callable[[], None],
    *,
    together: bool = False,
    cold: bool = True,
) -> Trial:
    """`cold`: each reply starts with no cached prefix and no text seen."""
    witnesses = [Witness() for _ in jobs]
    requests = [
        Request(number, job, witness.hear, witness.trace.watch)
        for number, (job, witness) in enumerate(zip(jobs, witnesses, strict=True))
    ]
    seconds = 0.0
    for batch in [requests] if together else [[request] for request in requests]:
        if cold:
            scheduler.forget_text()
        began = perf_counter()
        scheduler.run(batch, between)
        seconds += perf_counter() - began
    for witness in witnesses:
        if witness.failure or not witness.trace.tokens:
            raise UserError(witness.failure or _("The model wrote nothing. Try another prompt."))
    return Trial(witnesses, _figures(witnesses, seconds, together))


def _figures(witnesses: Sequence[Witness], seconds: float, together: bool) -> Figures:
    stats = [witness.stats for witness in witnesses]
    weights = [each.rounds for each in stats]
    written = [each.tokens_per_round * each.rounds for each in stats]  # the end token too
    tokens = sum(written)
    if together:  # between its passes, a batch also reads the prompts of those that join
        decoding = sum(witness.pass_ms for witness in witnesses) / 1000
    else:
        decoding = sum(n / each.decode_tok_s for n, each in zip(written, stats, strict=True))
    return Figures(
        tokens_per_round=tokens / sum(weights),
        expected_tokens_per_round=sum(witness.expected for witness in witnesses) / sum(weights),
        ms_per_round=fmean([each.ms_per_round for each in stats], weights),
        draft_ms_per_round=fmean([each.draft_ms_per_round for each in stats], weights),
        verify_ms_per_round=fmean([each.verify_ms_per_round for each in stats], weights),
        decode_tok_s=tokens / decoding,
        total_tok_s=tokens / seconds,
        ttft_ms=fmean(each.ttft_ms for each in stats),
        total_ms=1000 * seconds,
    )
