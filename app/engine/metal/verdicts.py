"""What the first-use check found, kept across launches. Imports no MLX."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from app import paths
from app.engine.tree.shape import Tree
from app.i18n import _
from app.stored import StoredJson

FORMAT_VERSION = 1

# "checking" is written before the kernel first runs, so it remains if the process dies.
Outcome = Literal["right", "wrong", "failed", "checking", "crashed"]


@dataclass(frozen=True)
class Timing:
    rows: int
    history: int
    chain: bool  # stock attention has faster paths for chains
    kernel_ms: float
    stock_ms: float

    @property
    def faster(self) -> bool:
        return self.kernel_ms < self.stock_ms


@dataclass(frozen=True)
class Verdict:
    kernel: str
    variant: str  # everything that makes MLX compile the kernel anew, or changes its speed
    conditions: str  # the chip, macOS, MLX and the kernel's source
    outcome: Outcome
    detail: str = ""
    timings: tuple[Timing, ...] = ()  # by rising rows, then rising history; only if right

    def pays(self, tree: Tree, history: int) -> bool:
        """Goes by the timing with at least these rows and at most this history."""
        wide_enough = [
            each for each in self.timings if each.chain == tree.is_chain and each.rows >= len(tree)
        ]
        for timing in reversed(wide_enough):
            if timing.rows == wide_enough[0].rows and timing.history <= history:
                return timing.faster
        return False

    @property
    def summary(self) -> str:
        if self.outcome == "right":
            wins = sum(timing.faster for timing in self.timings)
            return f"is right ({self.detail}) and faster at {wins} of {len(self.timings)} sizes"
        if self.outcome == "wrong":
            return f"gave wrong results ({self.detail})"
        if self.outcome == "failed":
            return f"could not run ({self.detail})"
        return "did not finish its check before the app ended"


class VerdictFile(StoredJson[Verdict]):
    """One file to a variant, so that two processes never overwrite each other's findings."""

    def __init__(self, path: Path) -> None:
        parse = TypeAdapter(Verdict).validate_python
        super().__init__(path, _("kernel check"), FORMAT_VERSION, parse)

    @classmethod
    def of(cls, kernel: str, variant: str) -> "VerdictFile":
        return cls(_folder() / f"{digest(kernel + variant)}.json")

    def store(self, verdict: Verdict) -> None:
        self.save(asdict(verdict))


def recorded_verdicts(notify: Callable[[str], None]) -> list[Verdict]:
    found = (VerdictFile(path).load(notify) for path in sorted(_folder().glob("*.json")))
    return [verdict for verdict in found if verdict]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _folder() -> Path:
    return paths.cache_dir() / "metal"
