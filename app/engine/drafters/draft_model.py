"""A smaller model with the same tokenizer as a drafter: one small pass a level."""

from collections.abc import Sequence

import mlx.core as mx

from app.engine.drafters.protocol import Candidates, DrafterError, TokenPath
from app.engine.model.language_model import Feed, LanguageModel, Output
from app.engine.options import MAX_ROWS
from app.engine.picking.top import TopTokens
from app.engine.tree.shape import Tree

_WIDTH = 5
_RIDE_ALONG = 16  # a backlog this short joins the first pass instead of taking its own
_CHUNK = 128


class DraftModel:
    tap_layers: tuple[int, ...] = ()

    def __init__(self, model: LanguageModel, target_vocab_size: int) -> None:
        if model.tree_refusal:
            raise DrafterError(model.tree_refusal)
        self.model = model
        self.vocab_size = min(model.vocab_size, target_vocab_size)  # their padding may differ

    def new_state(self) -> "DraftModelState":
        return DraftModelState(self.model, self.vocab_size)


class DraftModelState:
    name = "draft"

    def __init__(self, model: LanguageModel, vocab_size: int) -> None:
        self._model = model
        self._vocab_size = vocab_size
        self._state = model.new_state()
        self._tokens: list[int] = []  # what the target has consumed; our cache may lag
        self._top: dict[TokenPath, Candidates] = {}
        self._uncommitted: tuple[Output, dict[TokenPath, int]] | None = None

    def candidates(self, path: TokenPath) -> Candidates:
        return self._top.get(path, ())

    def extend(self, tokens: Sequence[int], taps: mx.array | None) -> None:
        if self._uncommitted:
            # The last pass has already computed most of the accepted path.
            output, row_of = self._uncommitted
            paths = (tuple(tokens[1:end]) for end in range(1, len(tokens) + 1))
            output.commit([row_of[path] for path in paths if path in row_of])
        self._tokens.extend(tokens)
        self._end_round()

    def catch_up(self) -> bool:
        if len(self._tokens) - self._state.length > _RIDE_ALONG:
            self._read_backlog()
        return len(self._tokens) - self._state.length > _RIDE_ALONG and self.can_expand(())

    @property
    def needs_snapshots(self) -> bool:
        return self._state.needs_snapshots

    def snapshot(self) -> None:
        if self.needs_snapshots:
            self._read_backlog()
            self._state.snapshot()

    def rewind(self, length: int) -> None:
        del self._tokens[length:]
        self._state.rewind(min(length, self._state.length))
        self._end_round()

    def can_expand(self, path: TokenPath) -> bool:
        return (
            path not in self._top
            and len(self._top) < MAX_ROWS
            and len(self._tokens) + len(path) < self._model.context_limit
        )

    def expand(self, anchor: int, paths: Sequence[TokenPath]) -> None:
        """Runs every row again, since a few more rows cost less than keeping a tree in a cache."""
        backlog = self._tokens[self._state.length :]
        tokens, parents = [*backlog, anchor], list(range(-1, len(backlog)))
        row_of: dict[TokenPath, int] = {(): len(backlog)}
        for path in (*self._top, *paths):
            for end in range(1, len(path) + 1):
                if path[:end] not in row_of:
                    row_of[path[:end]] = len(tokens)
                    tokens.append(path[end - 1])
                    parents.append(row_of[path[: end - 1]])
        feed = Feed(self._state, mx.array(self._known(tokens)), Tree(tuple(parents)))
        (output,) = self._model.verify([feed])
        self._read(output.logits, [path for path in row_of if path not in self._top])
        if backlog:
            output.commit(range(len(backlog)))
        self._uncommitted = None if backlog else (output, row_of)

    def _read_backlog(self) -> None:
        chunk = self._tokens[self._state.length : self._state.length + _CHUNK]
        if chunk and self.can_expand(()):
            self._model.prefill(self._state, self._known(chunk))

    def _read(self, logits: mx.array, new_paths: list[TokenPath]) -> None:
        logits = logits[-len(new_paths) :, : self._vocab_size]
        top = TopTokens(logits, _WIDTH, self._model.kernels.on_gpu)
        mx.eval(top.arrays)
        try:
            rows = top.read()
        except FloatingPointError as error:
            raise DrafterError(str(error)) from error
        self._top.update(zip(new_paths, rows, strict=True))

    def _known(self, tokens: Sequence[int]) -> list[int]:
        return [token if token < self._vocab_size else 0 for token in tokens]

    def _end_round(self) -> None:
        self._top = {}
        self._uncommitted = None
