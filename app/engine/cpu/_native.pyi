"""The extension built from binding/, core/ and isa/. Bad shapes raise ValueError."""

from collections.abc import Sequence

import mlx.core as mx

from app.engine.backend import Steps

def instruction_sets() -> list[str]:
    """Those that this CPU can run, fastest first."""

class Arena:
    """Memory for one model's weights, freed with the last of them."""

class Machine:
    def __init__(self, instruction_set: str, threads: int, /) -> None: ...
    @staticmethod
    def new_arena() -> Arena: ...
    def weights(
        self,
        arena: Arena,
        weight: mx.array,
        scales: mx.array | None,
        offsets: mx.array | None,
        bias: mx.array | None,
        bits: int,
        group_size: int,
        /,
    ) -> Weights:
        """Unquantized weights have no scales or offsets, and 0 bits and group."""

    def rms_norm(self, weight: mx.array, eps: float, /) -> RmsNorm: ...
    def rope(self, frequencies: Sequence[float], traditional: bool, gain: float, /) -> Rope: ...
    def store(self, window: int, /) -> Store:
        """A window of 0 sees the whole history."""

    def record(
        self, logits: mx.array, tokens: mx.array, positions: mx.array, stores: Sequence[Store], /
    ) -> Replay | None:
        """From the unevaluated graph of a pass; None if it has an operation that is not ours."""

    def recur(
        self, steps: Steps, state: mx.array | None, parents: Sequence[int], /
    ) -> mx.array: ...
    def advance(self, steps: Steps, state: mx.array | None, rows: Sequence[int], /) -> mx.array: ...
    def convolve(self, x: mx.array, taps: mx.array, bias: mx.array | None, /) -> mx.array: ...
    def likeliest(self, logits: mx.array, count: int, /) -> mx.array: ...
    def silu(self, x: mx.array, /) -> mx.array: ...
    def gelu(self, x: mx.array, /) -> mx.array: ...
    def swiglu(self, gate: mx.array, x: mx.array, /) -> mx.array: ...

class Weights:
    @property
    def packed(self) -> mx.array:
        """Evaluating this reads and repacks the weights; so does their first use."""

    @property
    def outputs(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def linear(self, x: mx.array, /) -> mx.array: ...
    def experts(self, x: mx.array, indices: mx.array, /) -> mx.array: ...
    def embed(self, tokens: mx.array, /) -> mx.array: ...

class RmsNorm:
    def apply(self, x: mx.array, /) -> mx.array: ...

class Rope:
    def apply(self, x: mx.array, positions: mx.array, /) -> mx.array: ...

class Replay:
    def run(
        self,
        tokens: mx.array,
        positions: mx.array,
        stores: Sequence[Sequence[Store]],
        parents: Sequence[Sequence[int]],
        /,
    ) -> mx.array:
        """Lazy logits. `stores` and `parents` have an entry for each sequence."""

class Store:
    @property
    def length(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def attend(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        parents: Sequence[int],
        scale: float,
        sinks: mx.array | None,
        /,
    ) -> mx.array: ...
    def append(self, keys: mx.array, values: mx.array, /) -> None: ...
    def attend_block(
        self,
        queries: mx.array,
        keys: mx.array,
        values: mx.array,
        causal: bool,
        scale: float,
        sinks: mx.array | None,
        /,
    ) -> mx.array: ...
    def commit(self, rows: Sequence[int], /) -> None: ...
    def trim(self, length: int, /) -> None: ...
    def copy(self) -> Store: ...
    def pending(self) -> list[mx.array]: ...
