"""`Kernels` on the native extension."""

import importlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import mlx.core as mx
import mlx.nn as nn

from app.engine.backend import KeyValueStore, PassBuilder, Replay, RowRope, Steps
from app.engine.cpu.modules import swap_modules
from app.engine.cpu.rope import native_rope
from app.engine.cpu.threads import thread_count
from app.engine.stock.kernels import StockKernels
from app.engine.tree.shape import Tree
from app.errors import UserError
from app.i18n import _

if TYPE_CHECKING:
    from app.engine.cpu import _native

ISA_VARIABLE = "KFLASH_CHAT_ISA"
REVISION = 5  # raise it when a change to the kernels makes stored costs wrong
LAYERS_PER_START = 4
FAILURE_NOTE = Path(__file__).with_name("build-failure.txt")  # left by the build


class CpuKernels(StockKernels):
    def __init__(self, machine: "_native.Machine", isa: str, threads: int) -> None:
        super().__init__()
        self._machine = machine
        self._isa = isa
        self._threads = threads
        self._slow: set[str] = set()
        self._turns = itertools.cycle(range(LAYERS_PER_START))

    @property
    def name(self) -> str:
        return f"cpu-{self._isa}"

    @property
    def version(self) -> str:
        return f"{REVISION}-{self._threads}threads-{super().version}"

    @property
    def notices(self) -> tuple[str, ...]:
        if not self._slow:
            return ()
        text = _(
            "The fast CPU kernels do not cover {kinds} weights, so replies will be slow. Choose a "
            "4-bit or 8-bit version of this model."
        )
        return (text.format(kinds=", ".join(sorted(self._slow))),)

    def prepare(self, model: nn.Module) -> None:
        self._slow |= swap_modules(model, self._machine)

    def rope(self, module: nn.Module) -> RowRope | None:
        return native_rope(module, self._machine)

    def new_store(self, window: int | None) -> KeyValueStore:
        return CpuStore(self._machine.store(window or 0), self._turns)

    def record(self, build: PassBuilder, layers: int) -> Replay | None:
        never_started = itertools.repeat(1)
        stores = [CpuStore(self._machine.store(0), never_started) for _ in range(layers)]
        recorded = self._machine.record(*build(stores), [store.native for store in stores])
        if recorded is None:
            return None
        return lambda tokens, positions, caches, trees: recorded.run(
            tokens,
            positions,
            [[store.native for store in each] for each in caches],
            [tree.parents for tree in trees],
        )

    def likeliest(self, logits: mx.array, count: int) -> mx.array:
        return self._machine.likeliest(logits, count)

    @property
    def recurs_chains(self) -> bool:
        return True

    def recur(self, steps: Steps, state: mx.array | None, tree: Tree) -> mx.array:
        return self._machine.recur(steps, state, tree.parents)

    def advance(self, steps: Steps, state: mx.array | None, rows: Sequence[int]) -> mx.array:
        return self._machine.advance(steps, state, rows)


class CpuStore:
    """A `KeyValueStore` of 16-bit pages, written in place. Commits and trims are bookkeeping."""

    __slots__ = ("_turns", "native")

    def __init__(self, store: "_native.Store", turns: Iterator[int]) -> None:
        self.native = store
        self._turns = turns

    @property
    def length(self) -> int:
        return self.native.length

    @property
    def nbytes(self) -> int:
        return self.native.nbytes

    def attend(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        tree: Tree,
        scale: float,
        sinks: mx.array | None = None,
    ) -> mx.array:
        result = self.native.attend(queries, keys, values, tree.parents, scale, sinks)
        if next(self._turns) == 0:
            # Start on the layers so far while Python builds the rest. No work is wasted, since
            # the store's next pass would have to wait for this one.
            mx.async_eval(self.native.pending())
        return result

    def append(self, keys: mx.array, values: mx.array) -> None:
        self.native.append(keys, values)

    def attend_block(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        causal: bool,
        scale: float,
        sinks: mx.array | None = None,
    ) -> mx.array:
        return self.native.attend_block(queries, keys, values, causal, scale, sinks)

    def commit(self, rows: Sequence[int]) -> None:
        self.native.commit(rows)

    def trim(self, length: int) -> None:
        self.native.trim(length)

    def copy(self) -> "CpuStore":
        return CpuStore(self.native.copy(), self._turns)

    def pending(self) -> list[mx.array]:
        return self.native.pending()


def load_cpu_kernels() -> CpuKernels:
    """On the fastest instruction set that this CPU has, or the one that the environment names."""
    native = _import_extension()
    available = native.instruction_sets()
    isa = os.environ.get(ISA_VARIABLE) or available[0]
    if isa not in available:
        text = _("{variable} is {isa!r}, which this CPU cannot run. It can run {available}.")
        raise UserError(text.format(variable=ISA_VARIABLE, isa=isa, available=", ".join(available)))
    threads = thread_count()
    return CpuKernels(native.Machine(isa, threads), isa, threads)


def _import_extension() -> ModuleType:
    # It finds libmlx only because mlx.core, imported above, has loaded it.
    try:
        return importlib.import_module("app.engine.cpu._native")
    except ModuleNotFoundError as error:
        cause = _("they are not built")
        if FAILURE_NOTE.exists():
            cause = FAILURE_NOTE.read_text("utf-8")
        text = _("The fast CPU kernels are missing: {cause}. {remedy}")
        raise UserError(text.format(cause=cause, remedy=_remedy())) from error
    except ImportError as error:
        text = _("The fast CPU kernels would not load ({cause}). {remedy}")
        raise UserError(text.format(cause=str(error).splitlines()[0], remedy=_remedy())) from error


def _remedy() -> str:
    return _(
        "Install a C++20 compiler and Python's headers (on Debian, the packages g++ and "
        "python3-dev), then install the app again."
    )
