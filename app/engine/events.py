"""What the worker posts: frozen dataclasses of plain values, safe to hand to any thread."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from app.engine.options import Effort
from app.errors import FailureKind
from app.messages import Part

FinishReason = Literal["stop", "length", "cancelled", "repeating"]

# How a round's row count was decided:
#   rate         the largest E(n) - rate * cost(n)
#   batch        rows shared among several replies by path probability
#   fixed        the user's own count
#   off          KFlash is switched off
#   unsupported  the model cannot verify trees
#   ratio        the largest E(n) / cost(n); only in recordings of format 1
Rule = Literal["rate", "batch", "fixed", "off", "unsupported", "ratio"]

# Why it came out as it did. The last three repeat their rules.
#   pays        this size had the best score
#   trial       it is being run to find out what it costs
#   no_guesses  one row: no source offered anything
#   unlikely    one row: the guesses were too unlikely to pay for theirs
#   costly      one row: on this machine more rows take too long
#   under_way   one row: a plain pass had been started before the tree was built
Reason = Literal[
    "pays", "trial", "no_guesses", "unlikely", "costly", "under_way", "fixed", "off", "unsupported"
]

StageCode = Literal[
    "starting", "opening", "waiting_for_copy", "quantizing", "reading_tokenizer", "preparing",
    "reading_weights", "checking", "loading_drafter", "warming_up", "timing_mode", "checking_wide",
    "timing_passes", "importing", "looking", "naming",
]  # fmt: skip
ProblemCode = Literal[
    "no_trees", "untested_family", "no_template", "copy_unsaved", "drafter_failed",
    "drafter_rarely_right", "kernels", "stored_file", "copy_remade", "unused_accelerators",
    "self_check_ignored",
]  # fmt: skip
Code = TypeVar("Code")


@dataclass(frozen=True, init=False)
class Coded(Generic[Code]):
    """Something to tell the user, as a code with values. `app.wording` puts it into words."""

    code: Code
    values: Mapping[str, object]

    def __init__(self, code: Code, **values: object) -> None:
        object.__setattr__(self, "code", code)
        object.__setattr__(self, "values", values)


class Stage(Coded[StageCode]):
    """A step of a load or of a task."""


class Problem(Coded[ProblemCode]):
    """A fallback that was taken, or a limit that the user should know of."""


def can_be_overridden(problem: Problem | None) -> bool:
    """Whether it is a refusal by the self-check that `ModelSpec.ignore_self_check` would lift."""
    return problem is not None and problem.values.get("overridable") is True


@dataclass(frozen=True)
class Event:
    job: int


@dataclass(frozen=True)
class FinalEvent(Event):
    """The last event of its job."""


@dataclass(frozen=True)
class Progress(Event):
    """A load, a task or the encoding of a reply's pictures is under way."""

    stage: Stage
    fraction: float | None


@dataclass(frozen=True)
class Notice(Event):
    """A fallback happened, and the user should know."""

    problem: Problem


@dataclass(frozen=True)
class ModelInfo:
    name: str
    family: str  # mlx-lm's model_type
    quantization: str  # "4-bit", "bfloat16"
    context_limit: int
    kernels: str
    drafter: str  # the drafter's name, or "lookup"
    tree_refusal: Problem | None  # why the model decodes plainly, if it must
    can_think: bool  # its template has a thinking switch
    problems: tuple[Problem, ...]  # fallbacks taken while loading; not posted as `Notice` too
    reasons: bool = False  # it is a thinking model, with a switch or without
    efforts: tuple[Effort, ...] = ()  # the levels of reasoning to choose from, lowest first
    default_effort: Effort | None = None
    sees: bool = False  # it takes pictures


@dataclass(frozen=True)
class Loaded(FinalEvent):
    model: ModelInfo


@dataclass(frozen=True)
class Unloaded(FinalEvent):
    pass


@dataclass(frozen=True)
class Excerpt:
    """The passages that stand in a prompt for a document that does not fit."""

    attachment: int  # the document's place among the attachments of all the prompt's messages
    spans: tuple[tuple[int, int], ...]  # in its text; none if there was no room for any
    pages: tuple[int, ...]  # counted from 1; none if its format has no pages
    tokens: int


@dataclass(frozen=True)
class Counted(FinalEvent):
    prompt_tokens: int  # above the limit if even the last turn alone cannot fit
    context_limit: int
    dropped: int
    excerpts: tuple[Excerpt, ...] = ()
    attachment_tokens: tuple[int, ...] = ()  # each whole; 0 for a picture that it cannot see


@dataclass(frozen=True)
class Started(Event):
    prompt_tokens: int
    reused_tokens: int  # already in the cache
    context_limit: int
    dropped: int  # the oldest messages left out, not counting system messages
    in_reasoning: bool  # the template has opened the reasoning, which the reply must close
    excerpts: tuple[Excerpt, ...] = ()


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
    source: str  # "anchor", "lookup", "recycling", "memory", "draft", "dflash", ...
    q: float  # the source's own probability
    p: float  # the calibrated chance of acceptance, given that the parent is accepted
    path_p: float  # the product of p from the anchor
    agreeing: tuple[str, ...] = ()  # other sources that proposed it too


# The token of a rejected guess that came from another reply's text. Its label is empty.
HIDDEN_TOKEN = -1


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
    rate: float  # what the budget took time to be worth, in tokens a millisecond
    reason: Reason
    plain_ms: float  # what this round would have taken with KFlash off
    draft_ms: float
    verify_ms: float
    commit_ms: float
    shares: tuple[Share, ...] = ()  # every reply in the pass, when there are several
    deltas: tuple[Part, ...] = ()  # `text` as parts; half a tag waits for a later round
    wait_ms: float = 0.0  # since the reply's last round: other replies' prompts, and bookkeeping
    recorded_reason: str = ""  # recordings of format 1 hold a sentence in place of `reason`

    @property
    def written(self) -> int:
        """The target's picks in this round. The end token is one, though it is not emitted."""
        return len(self.tokens) + (self.tokens[-1:] != (self.own_token,))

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
class Calibrated(Event):
    """Posted every few rounds, and at the start and the end of a reply."""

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
    speed_up: float = 0.0  # estimated, against KFlash off; 0 if unknown
    plain_reason: Reason | None = None  # why, if KFlash was on and hardly checked a guess
    excerpts: tuple[Excerpt, ...] = ()  # the documents of which only passages were read


@dataclass(frozen=True)
class Finished(FinalEvent):
    """How every reply ends that does not fail, even one stopped while it was queued."""

    reason: FinishReason
    text: str  # the whole reply; after a Stop it may add text that the rounds held back
    token_ids: tuple[int, ...]
    stats: ReplyStats
    parts: tuple[Part, ...] = ()  # all of `text`: the rounds' deltas, and what they held back
    last_deltas: tuple[Part, ...] = ()  # what they held back
    stop_string: str = ""  # the one that ended the reply, if one did
    reasoning_tokens: int = 0  # how many of `token_ids` were written before the answer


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
