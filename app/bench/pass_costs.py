"""Times one verify pass at several row counts, on made-up tokens."""

import time
from dataclasses import dataclass

import mlx.core as mx

from app.engine.events import Stage
from app.engine.jobs import Report
from app.engine.metal.trial import sample_tree
from app.engine.model.language_model import Feed, LanguageModel
from app.engine.model.state import SequenceState

STAGE = Stage("timing_passes")
ROWS = (1, 2, 4, 8, 16, 32)
CONTEXT = 256
PREFILL_CHUNK = 32
REPEATS = 4
PATIENCE_MS = 4000  # for each step; stock MLX on a CPU takes seconds a row


@dataclass(frozen=True)
class PassCost:
    rows: int
    ms: float


@dataclass(frozen=True)
class PassCosts:
    context: int
    passes: list[PassCost]

    def table(self) -> list[str]:
        one_row = self.passes[0].ms
        lines = [
            f"{each.rows:>4}{each.ms:>10.1f}{each.ms / one_row:>8.2f}×" for each in self.passes
        ]
        return [f"{'rows':>4}{'ms':>10}   after {self.context} tokens", *lines]


def measure_pass_costs(model: LanguageModel, report: Report) -> PassCosts:
    """Stops short of the full context, or of the widest trees, where they would take too long."""
    counts = [rows for rows in ROWS if rows in model.row_counts]
    passes = []
    state = _with_context(model, report)
    for done, rows in enumerate(counts, 1):
        report(STAGE, done / (len(counts) + 1))
        passes.append(PassCost(rows, round(_best_ms(model, state, rows), 2)))
        if passes[-1].ms > PATIENCE_MS / 2:
            break
    return PassCosts(state.length, passes)


def _with_context(model: LanguageModel, report: Report) -> SequenceState:
    state = model.new_state()
    wanted = min(CONTEXT, model.context_limit // 2)
    started, chunk = time.perf_counter(), 1
    while state.length < wanted and _ms_since(started) < PATIENCE_MS / 2:
        report(STAGE, 0)
        model.prefill(state, _tokens(model, min(chunk, wanted - state.length)))
        chunk = min(2 * chunk, PREFILL_CHUNK)
    return state


def _best_ms(model: LanguageModel, state: SequenceState, rows: int) -> float:
    feed = Feed(state, mx.array(_tokens(model, rows)), sample_tree(rows))
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < PATIENCE_MS / 2:
        started = time.perf_counter()
        mx.eval(model.verify([feed])[0].logits)
        times.append(_ms_since(started))
    return min(times)


def _tokens(model: LanguageModel, count: int) -> list[int]:
    """All different, so that a mixture of experts routes them apart as it would text."""
    return [(100 + 37 * index) % model.vocab_size for index in range(count)]


def _ms_since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
