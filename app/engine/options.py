"""What callers can choose. Values are checked when made, and nothing here imports MLX."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from app.errors import UserError
from app.i18n import _

MAX_ROWS = 32
MAX_BATCH = 4

Bits = Literal["auto", "4", "8", "none"]
KernelChoice = Literal["auto", "stock"]
Shape = Literal["tree", "chain"]
AcceptRule = Literal["match", "ratio"]
# How long a thinking model reasons, least first. A template takes some of these, or none.
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)


def check_range(what: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:  # NaN fails too
        text = _("{what} must be between {low} and {high}, not {value}.")
        raise UserError(text.format(what=what, low=low, high=high, value=value))


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    top_k: int = 0  # 0 keeps every token
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    seed: int | None = None  # None: a new one for each reply
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0

    def __post_init__(self) -> None:
        check_range(_("The temperature"), self.temperature, 0, 5)
        check_range("Top-p", self.top_p, 0, 1)
        check_range("Top-k", self.top_k, 0, 1_000_000)
        check_range("Min-p", self.min_p, 0, 1)
        check_range(_("The repetition penalty"), self.repetition_penalty, 0.1, 5)
        check_range(_("The presence penalty"), self.presence_penalty, -2, 2)
        check_range(_("The frequency penalty"), self.frequency_penalty, -2, 2)
        if self.seed is not None:
            check_range(_("The seed"), self.seed, -(2**63), 2**64 - 1)

    @property
    def has_penalty(self) -> bool:
        return bool(self.repetition_penalty != 1 or self.presence_penalty or self.frequency_penalty)

    @property
    def is_greedy(self) -> bool:
        """Below this, float32 cannot tell a draw from the argmax, and dividing can overflow."""
        return self.temperature < 1e-6


@dataclass(frozen=True)
class Speculation:
    enabled: bool = True
    rows: int | None = None  # None: KfBudget chooses
    shape: Shape = "tree"
    accept: AcceptRule = "match"

    def __post_init__(self) -> None:
        if self.rows is not None:
            check_range(_("The row count"), self.rows, 1, MAX_ROWS)


@dataclass(frozen=True)
class Checkpoint:
    """A model on disk. The engine never downloads."""

    name: str  # as shown to the user
    path: Path


@dataclass(frozen=True)
class ModelSpec:
    target: Checkpoint
    drafter: Checkpoint | None = None  # None: only lookup and recycling
    bits: Bits = "auto"
    kernels: KernelChoice = "auto"
    ignore_self_check: bool = False  # use trees even if their numbers differ from plain decoding
