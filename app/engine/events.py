"""What the worker posts: frozen dataclasses of plain values, safe to hand to any thread."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from app.errors import FailureKind

FinishReason = Literal["stop", "length", "cancelled"]

# How a round's row count was decided:
#   ratio        the largest E(n) / cost(n), for the first rounds
#   rate         the largest E(n) - rate * cost(n)
#   batch        rows shared among several replies by path probability
#   fixed        the user's own count
#   off          KFlash is switched off
#   unsupported  the model cannot verify trees
Rule = Literal["ratio", "rate", "batch", "fixed", "off", "unsupported"]


@dataclass(frozen=True)
class Event:
    job: int


@dataclass(frozen=True)
class FinalEvent(Event):
    """The last event of its job."""


@dataclass(frozen=True)
class Progress(Event):
    """A load or a task is under way."""

    stage: str
    fraction: float | None


@dataclass(frozen=True)
class Notice(Event):
    """A fallback happened, and the user should know."""

    text: str


@dataclass(frozen=True)
class ModelInfo:
    name: str
    family: str  # mlx-lm's model_type
    quantization: str  # "4-bit", "bfloat16"
    context_limit: int
    kernels: str
    drafter: str  # the drafter's name, or "lookup"
    tree_refusal: str | None  # why the model decodes plainly, if it must
    can_think: bool  # its template has a thinking switch
    notices: tuple[str, ...]  # fallbacks taken while loading; not posted as `Notice` too


@dataclass(frozen=True)
class Loaded(FinalEvent):
    model: ModelInfo


@dataclass(frozen=True)
class Unloaded(FinalEvent):
    pass


@dataclass(frozen=True)
class Counted(FinalEvent):
    prompt_tokens: int  # above the limit if even the last turn alone cannot fit
    context_limit: int
    dropped_turns: int


@dataclass(frozen=True)
class Started(Event):
    prompt_tokens: int
    reused_tokens: int  # already in the cache
    context_limit: int
    dropped_turns: int  # the oldest turns left out, not counting the system prompt
    in_reasoning: bool  # the template has opened a <think> block that the reply must close


@dataclass(frozen=True)
class Prefill(Event):
    done: int
    total: int  # the tokens that were not reused


class Node(NamedTuple):
    """A candidate. Its row is its index in `Round.nodes`; row 0 is the anchor."""

    token: int
    label: str  # the token's own text; a byte that is no whole character reads <0xE4>
    parent: int  # -1 for the anchor
    depth: int
    source: str  # "anchor", "lookup", "recycling", "draft", "dflash", ...
    q: float  # the drafter's probability
    p: float  # the calibrated chance of acceptance, given that the parent is accepted
    path_p: float  # the product of p from the anchor
    agreeing: tuple[str, ...] = ()  # other sources that proposed it too


class Option(NamedTuple):
    """One allowed row count, as the budget saw it."""

    rows: int
    expected: float  # E(n)
    cost_ms: float  # cost(n), drafting included
    measured: bool  # False: estimated from other row counts
    score: float  # under the round's rule


class Share(NamedTuple):
    job: int
    rows: int


@dataclass(frozen=True)
class Round(Event):
    index: int  # from 0 in each reply; every token of a reply comes from a round
    position: int  # P, the anchor's
    nodes: tuple[Node, ...]  # best first: nodes[:rows] were verified, the rest were cut
    rows: int  # the chosen n
    path: tuple[int, ...]  # the accepted rows, from 0
    own_token: int  # the target's pick after the path
    own_label: str
    tokens: tuple[int, ...]  # emitted: the path after row 0, then own_token unless it is a stop
    text: str  # new text, whole characters only
    drafted_chars: int  # how many leading characters of `text` the accepted rows wrote
    options: tuple[Option, ...]  # empty when the rule is "off" or "unsupported"
    rule: Rule
    rate: float  # recent tokens per millisecond
    reason: str  # one sentence, from the numbers above
    plain_ms: float  # what recent rounds would have cost with KFlash off; 0 until known
    draft_ms: float
    verify_ms: float
    commit_ms: float
    shares: tuple[Share, ...] = ()  # every reply in the pass, when there are several

    @property
    def total_ms(self) -> float:
        return self.draft_ms + self.verify_ms + self.commit_ms

    @property
    def expected(self) -> float:
        """E(n) at the chosen n."""
        return sum(node.path_p for node in self.nodes[: self.rows])


class Acceptance(NamedTuple):
    """Recent candidates of one source and depth whose parent was accepted."""

    source: str
    depth: int
    sampled: bool
    records: int
    promised: float  # the mean of p
    observed: float  # the share accepted


@dataclass(frozen=True)
class Calibration(Event):
    """Posted after each refit, and at the start and the end of a reply."""

    acceptance: tuple[Acceptance, ...]


@dataclass(frozen=True)
class ReplyStats:
    prompt_tokens: int = 0
    reused_tokens: int = 0
    rounds: int = 0
    tokens_per_round: float = 0.0
    ms_per_round: float = 0.0
    draft_ms_per_round: float = 0.0
    verify_ms_per_round: float = 0.0
    decode_tok_s: float = 0.0
    ttft_ms: float = 0.0
    total_ms: float = 0.0
    kflash: bool = False  # False if it was off throughout, or the model cannot use it


@dataclass(frozen=True)
class Finished(FinalEvent):
    """How every reply ends that does not fail, even one stopped while it was queued."""

    reason: FinishReason
    text: str  # the whole reply; after a Stop it may add text that the rounds held back
    token_ids: tuple[int, ...]
    stats: ReplyStats


@dataclass(frozen=True)
class Done(FinalEvent):
    result: object = None


@dataclass(frozen=True)
class Cancelled(FinalEvent):
    """A job other than a reply was stopped."""


@dataclass(frozen=True)
class Failed(FinalEvent):
    message: str
    kind: FailureKind
