"""What a comparison runs: which ways of decoding, on which prompts, how long and how often."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from app.engine.jobs import Prompt
from app.engine.options import MAX_BATCH, Sampling, Speculation, check_range
from app.i18n import _

DEFAULT_TOKENS = 64
DEFAULT_REPEATS = 2


class Mode(NamedTuple):
    name: str
    speculation: Speculation
    together: bool = False  # a case's prompts run at once instead of in turn


OFF = Mode("off", Speculation(enabled=False))


class Case(NamedTuple):
    name: str
    prompts: tuple[Prompt, ...]


@dataclass(frozen=True)
class Plan:
    cases: tuple[Case, ...]
    modes: tuple[Mode, ...]  # the first is the baseline
    sampling: Sampling
    max_tokens: int = DEFAULT_TOKENS
    repeats: int = DEFAULT_REPEATS
    ignore_eos: bool = True

    def __post_init__(self) -> None:
        check_range(_("The token limit"), self.max_tokens, 1, 100_000)
        check_range(_("The number of repeats"), self.repeats, 1, 100)
        if self.sampling.seed is None:  # every run must make the same draws
            object.__setattr__(self, "sampling", replace(self.sampling, seed=0))

    @property
    def concurrent(self) -> int:
        return len(self.cases[0].prompts)


def shape_modes(speculation: Speculation) -> tuple[Mode, ...]:
    on = replace(speculation, enabled=True)
    return OFF, Mode("chain", replace(on, shape="chain")), Mode("tree", replace(on, shape="tree"))


def batch_modes(speculation: Speculation) -> tuple[Mode, ...]:
    match = replace(speculation, enabled=True, accept="match")
    ratio = replace(match, accept="ratio")
    return OFF, Mode("on", match), Mode("match", match, True), Mode("ratio", ratio, True)


def group(prompts: Sequence[tuple[str, Prompt]], size: int) -> tuple[Case, ...]:
    """Cases of `size` prompts from across the list, which starts over if it is too short."""
    check_range(_("The number of replies at once"), size, 1, MAX_BATCH)
    count = -(-len(prompts) // size)
    groups = [[prompts[(n + k * count) % len(prompts)] for k in range(size)] for n in range(count)]
    return tuple(
        Case(" + ".join(name for name, _ in members), tuple(prompt for _, prompt in members))
        for members in groups
    )
