"""A loaded model: passes over the trees of one or more sequences."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from app.engine.backend import Kernels
from app.engine.events import Problem
from app.engine.model.layout import Axes, Layout, Segment
from app.engine.model.runners import Runner
from app.engine.model.state import SequenceState
from app.engine.model.taps import Taps
from app.engine.model.vision.splice import Vision
from app.engine.tree.shape import Tree

EMBEDDING_NAMES = ("embed_tokens", "embeddings", "wte", "tok_embeddings", "word_embeddings")


def has_experts(module: nn.Module) -> bool:
    return any("Switch" in type(each).__name__ for each in module.modules())


class Feed(NamedTuple):
    state: SequenceState
    tokens: mx.array  # (rows,), and may still be lazy
    tree: Tree


@dataclass(frozen=True)
class SelfCheck:
    """How far a tree pass's logits were from plain decoding's, relative to their spread."""

    score: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.score <= self.limit  # NaN fails


class Output:
    """One sequence's share of a pass. Its state is unchanged until `commit`."""

    def __init__(self, feed: Feed, logits: mx.array, taps: mx.array | None) -> None:
        self.logits = logits  # (rows, vocab), lazy
        self.taps = taps  # (rows, layers * hidden), lazy
        self._state = feed.state
        self._tree = feed.tree
        self._committed: list[int] = []
        self._pass = feed.state.waiting = object()

    def commit(self, rows: Sequence[int]) -> None:
        """Keep these rows, a path from row 0. Doing the same again changes nothing."""
        if not rows or list(rows) == self._committed:
            return
        if self._state.waiting is not self._pass:
            raise ValueError("the sequence has moved on since this pass")
        if list(rows) != self._tree.path_to(rows[-1]):
            raise ValueError(f"not a path from row 0: {rows}")
        self._state.commit(rows)
        self._committed = list(rows)


@dataclass(eq=False, repr=False)
class LanguageModel:
    module: nn.Module  # mlx-lm's
    runner: Runner
    kernels: Kernels
    tokenizer: Any  # mlx-lm's TokenizerWrapper
    config: dict[str, Any]
    family: str
    quantization: str
    context_limit: int
    vocab_size: int
    row_counts: tuple[int, ...]
    problems: tuple[Problem, ...]  # of loading; the kernels have their own
    tree_refusal: Problem | None = None  # if set, `verify` takes one feed of one row
    self_check: SelfCheck | None = None  # None: refused before any numbers were compared
    vision: Vision | None = None  # None: it cannot see
    _taps: Taps = field(default_factory=Taps)

    def new_state(self) -> SequenceState:
        return SequenceState(self.runner.kinds)

    def tap(self, layers: Sequence[int]) -> None:
        """From now on, every `Output.taps` holds these layers' outputs."""
        self._taps.choose(self.module, layers)

    def prefill(self, state: SequenceState, tokens: Sequence[int]) -> Output:
        """Commit and evaluate one chunk. Its logits cost nothing unless they are read."""
        return self.prefill_together([(state, tokens)])[0]

    def prefill_together(
        self, chunks: Sequence[tuple[SequenceState, Sequence[int]]]
    ) -> list[Output]:
        """The same for chunks of different sequences, in one pass."""
        feeds = [
            Feed(state, mx.array([max(token, 0) for token in tokens]), Tree.chain(len(tokens)))
            for state, tokens in chunks
        ]
        if any(min(tokens) < 0 for _, tokens in chunks):  # a picture's rows are negative
            outputs = self._run(feeds, *self._with_pictures(feeds, [each for _, each in chunks]))
        else:
            outputs = self._run(feeds)
        for output, (_, tokens) in zip(outputs, chunks, strict=True):
            output.commit(range(len(tokens)))
        pending = [cache.pending() for state, _ in chunks for cache in state.caches]
        mx.eval(pending, [output.taps for output in outputs])
        return outputs

    def verify(self, feeds: Sequence[Feed]) -> list[Output]:
        """One pass over the trees of different sequences. Waits for nothing."""
        if self.tree_refusal is not None and sum(len(feed.tree) for feed in feeds) > 1:
            raise ValueError("this model takes one row at a time")
        return self._run(feeds)

    def embed(self, tokens: mx.array) -> mx.array:
        """Rows of the embedding table, without any scale that the model applies."""
        embedded: mx.array = self._ends[0](tokens)
        return embedded

    def head(self, hidden: mx.array) -> mx.array:
        """Logits of normalised hidden states, without any cap that the model applies."""
        logits: mx.array = self._ends[1](hidden)
        return logits

    @cached_property
    def _ends(self) -> tuple[Any, Any]:
        named = {path.rpartition(".")[2]: each for path, each in self.module.named_modules()}
        table = next(named[name] for name in EMBEDDING_NAMES if name in named)
        return table, named.get("lm_head") or table.as_linear

    def _with_pictures(
        self, feeds: Sequence[Feed], chunks: Sequence[Sequence[int]]
    ) -> tuple[mx.array, Axes | None]:
        """The embeddings of a pass that reads a picture, and its positions if they have axes."""
        rows, positions = [], []
        for (state, tokens, _), chunk in zip(feeds, chunks, strict=True):
            if state.splice:
                rows.append(state.splice.with_rows(self.embed(tokens), chunk))
                positions.append(state.splice.positions(state.length, len(chunk)))
            else:
                rows.append(self.embed(tokens))
                positions.append(np.tile(np.arange(len(chunk)) + state.length, (3, 1)))
        embeddings = mx.concatenate(rows)[None]
        if not (self.vision and (axes := self.vision.family.axes)):
            return embeddings, None
        return embeddings, Axes(mx.array(np.hstack(positions), mx.int32), mx.array(axes))

    def _run(
        self, feeds: Sequence[Feed], embeddings: mx.array | None = None, axes: Axes | None = None
    ) -> list[Output]:
        segments, end = [], 0
        for state, tokens, tree in feeds:
            if tokens.shape != (len(tree),):
                raise ValueError(f"tokens of shape {tokens.shape} for {len(tree)} rows")
            segments.append(
                Segment(state.caches, tree, state.position, slice(end, end + len(tree)))
            )
            end += len(tree)
        alone = len(feeds) == 1
        tokens = feeds[0].tokens if alone else mx.concatenate([feed.tokens for feed in feeds])
        layout = Layout(segments, self._taps.chosen, embeddings, axes)
        logits = self.runner.run(tokens[None], layout).squeeze(0)
        taps = self._taps.take()
        if alone:
            return [Output(feeds[0], logits, taps)]
        return [
            Output(feed, logits[each.rows], None if taps is None else taps[each.rows])
            for feed, each in zip(feeds, segments, strict=True)
        ]
