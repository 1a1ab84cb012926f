"""`Kernels` in stock MLX operations. The other back ends override what they speed up."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version

import mlx.core as mx
import mlx.nn as nn

from app.engine.backend import KeyValueStore, PassBuilder, Replay, RowRope, Steps
from app.engine.options import MAX_ROWS
from app.engine.picking.top import top_tokens
from app.engine.stock import recurrence
from app.engine.stock.store import StockStore
from app.engine.tree.shape import Tree

GPU_TILES = (1, 4, 8, 16, 32)


class StockKernels:
    def __init__(self, notices: tuple[str, ...] = ()) -> None:
        self._notices = notices
        if mx.default_device() == mx.cpu:
            # On a CPU, mx.compile runs g++, and mlx-lm compiles its activations.
            mx.disable_compile()

    @property
    def name(self) -> str:
        return "stock"

    @property
    def version(self) -> str:
        return f"1-mlx{version('mlx')}"

    @property
    def notices(self) -> tuple[str, ...]:
        return self._notices

    @property
    def on_gpu(self) -> bool:
        return mx.default_device() == mx.gpu

    def row_counts(self, has_experts: bool) -> tuple[int, ...]:
        if self.on_gpu and not has_experts:
            return GPU_TILES
        return tuple(range(1, MAX_ROWS + 1))

    def even_if_slower(self) -> AbstractContextManager[None]:
        return nullcontext()

    def prepare(self, model: nn.Module) -> None:
        """mlx-lm's own modules are the stock ones."""

    def rope(self, module: nn.Module) -> RowRope | None:
        return None

    def new_store(self, window: int | None) -> KeyValueStore:
        return StockStore(window, self.on_gpu)

    def record(self, build: PassBuilder, layers: int) -> Replay | None:
        return None

    def likeliest(self, logits: mx.array, count: int) -> mx.array:
        return mx.stack(list(top_tokens(logits.astype(mx.float32), count)), axis=-1)

    @property
    def recurs_chains(self) -> bool:
        return False

    def recur(self, steps: Steps, state: mx.array | None, tree: Tree) -> mx.array:
        return recurrence.recur(steps, state, tree)

    def advance(self, steps: Steps, state: mx.array | None, rows: Sequence[int]) -> mx.array:
        return recurrence.advance(steps, state, rows)
