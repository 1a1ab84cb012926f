"""A comparison as tables for a terminal."""

from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Table

from app.bench import agreement
from app.bench.results import CaseResult, Comparison, Outcome

_BATCH_KEY = (
    "off, on: the replies in turn. match, ratio: all at once, under that rule.\n"
    "Speed-ups are in total tokens a second, reading the prompts included."
)
_LINES: dict[str, Callable[[Outcome], str]] = {
    "Tokens a round": lambda o: f"{o.figures.tokens_per_round:.2f}",
    "  expected": lambda o: f"{o.figures.expected_tokens_per_round:.2f}",
    "ms a round": lambda o: f"{o.figures.ms_per_round:.1f}",
    "  draft": lambda o: f"{o.figures.draft_ms_per_round:.1f}",
    "  verify": lambda o: f"{o.figures.verify_ms_per_round:.1f}",
    "First token, ms": lambda o: f"{o.figures.ttft_ms:,.0f}",
    "Total, ms": lambda o: f"{o.figures.total_ms:,.0f}",
    "Total tok/s": lambda o: f"{o.figures.total_tok_s:.1f}",
    "Decode tok/s": lambda o: f"{o.figures.decode_tok_s:.1f}",
    "Speed-up": lambda o: f"{o.speed_up:.2f}×",
    "Spread of repeats": lambda o: _spread([o]),
    "Text": lambda o: o.agreement.verdict,
    "Largest logit difference": lambda o: f"{o.agreement.max_logit_difference:.2g}",
}


def print_comparison(comparison: Comparison) -> None:
    console = Console(markup=False, highlight=False, emoji=False)  # names come from users
    model, plan, overall = comparison.model, comparison.plan, comparison.overall
    console.print(f"{model.name}, {model.quantization}", style="bold")
    console.print(f"Drafter: {model.drafter}. Kernels: {model.kernels}. {comparison.chip}.")
    console.print(
        f"Tokens a reply: {plan.max_tokens}. Repeats: {plan.repeats}. "
        f"Temperature: {plan.sampling.temperature:g}."
    )
    if plan.concurrent > 1:
        console.print(_BATCH_KEY)
    console.print(_by_case(comparison))
    console.print(_summary(overall))
    for case in comparison.cases:
        runs = {name: outcome.agreement for name, outcome in case.modes.items()}
        for name, found in {**runs, f"{case.wide.rows} rows": case.wide.agreement}.items():
            if found.verdict in ("near-tie", "fault"):
                console.print(f"{case.name}, {name}: {agreement.describe(found)}")
    wide = overall.wide
    console.print(f"With trees of {wide.rows} rows: {agreement.describe(wide.agreement)}")


def _by_case(comparison: Comparison) -> Table:
    baseline, *others = comparison.cases[0].modes
    table = _table("Prompt", f"{baseline} tok/s", *others, "spread", "text")
    for case in comparison.cases:
        off, *rest = outcomes = list(case.modes.values())
        found = agreement.worst([*(each.agreement for each in outcomes), case.wide.agreement])
        speed_ups = (f"{outcome.speed_up:.2f}×" for outcome in rest)
        table.add_row(case.name, f"{off.speed:.1f}", *speed_ups, _spread(outcomes), found.verdict)
    return table


def _summary(overall: CaseResult) -> Table:
    table = _table("Geometric means", *overall.modes)
    for name, cell in _LINES.items():
        style = "bold" if name == "Speed-up" else None
        table.add_row(name, *map(cell, overall.modes.values()), style=style)
    return table


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False)
    for name in others:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _spread(outcomes: list[Outcome]) -> str:
    return f"{max(each.spread for each in outcomes):.1%}" if len(outcomes[0].speeds) > 1 else "–"
