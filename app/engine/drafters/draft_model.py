"""A smaller model with the same tokenizer as a drafter: one small pass for each level of a tree."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

import mlx.core as mx

from app.engine.drafters.protocol import Candidates, DrafterError, TokenPath
from app.engine.jobs import Report
from app.engine.model.language_model import Feed, LanguageModel, Output
from app.engine.model.loading import load_model
from app.engine.options import MAX_ROWS, Bits, Checkpoint
from app.engine.picking.top import read_top
from app.engine.tree.shape import Tree

_WIDTH = 5  # guesses after each node
_NODES_A_PASS = 4
_RIDE_ALONG = 16  # this many unread tokens join a round's first pass instead of taking their own
_CHUNK = 128


def load(checkpoint: Checkpoint, target: LanguageModel, bits: Bits, report: Report) -> "DraftModel":
    model = load_model(checkpoint, "none" if bits == "none" else "draft", target.kernels, report)
    return DraftModel(model, target.vocab_size)


class DraftModel:
    tap_layers: tuple[int, ...] = ()

    def __init__(self, model: LanguageModel, target_vocab_size: int) -> None:
        if model.tree_refusal:
            raise DrafterError(str(model.tree_refusal.values["cause"]))
        self.model = model
        self.vocab_size = min(model.vocab_size, target_vocab_size)  # their padding may differ

    def new_state(self) -> "DraftModelState":
        return DraftModelState(self.model, self.vocab_size)


class DraftModelState:
    """Its cache may run ahead of the target's along one guessed path, so that a level costs only
    its new rows. A cache with recurrent layers cannot go back, so it runs the whole path again."""

    name = "draft"

    def __init__(self, model: LanguageModel, vocab_size: int) -> None:
        self._model = model
        self._vocab_size = vocab_size
        self._state = model.new_state()
        self._tokens: list[int] = []  # what the target has consumed, but for pictures' rows
        self._skipped: list[int] = []  # where in the target's sequence those rows are
        self._guessed: TokenPath = ()  # in the cache after those: the anchor, then guesses
        self._top: dict[TokenPath, Candidates] = {}
        # The latest pass, with the row of each path that it ran. These paths start at the anchor.
        self._last_pass: tuple[Output, dict[TokenPath, int]] | None = None

    def candidates(self, path: TokenPath) -> Candidates:
        return self._top.get(path, ())

    def frontier(self, ends: Mapping[TokenPath, float]) -> tuple[list[TokenPath], float]:
        room = self._model.context_limit - len(self._tokens)
        open_ = [
            (end, path) for path, end in ends.items() if path not in self._top and len(path) < room
        ]
        if not open_ or len(self._top) >= MAX_ROWS:
            return [], 0.0
        open_.sort(reverse=True)
        chosen = [(end, path) for end, path in open_[:_NODES_A_PASS] if end >= 0.2 * open_[0][0]]
        return [path for _, path in chosen], sum(end for end, _ in chosen)

    def expand(self, anchor: int, paths: Sequence[TokenPath], depth: int) -> None:
        wanted = [(anchor, *path) for path in paths]
        if not self.needs_snapshots:
            self._follow(wanted[0][: _shared(wanted) - 1])
        tokens = self._tokens[self._state.length :]
        unread, cached = len(tokens), len(self._guessed)
        parents = list(range(-1, unread - 1))
        row_of: dict[TokenPath, int] = {}
        for path in wanted:
            for end in range(cached + 1, len(path) + 1):
                if path[:end] not in row_of:
                    parents.append(row_of.get(path[: end - 1], unread - 1))
                    row_of[path[:end]] = len(tokens)
                    tokens.append(path[end - 1])
        feed = Feed(self._state, mx.array(self._known(tokens)), Tree(tuple(parents)))
        (output,) = self._model.verify([feed])
        logits = output.logits[unread:] if unread else output.logits
        self._top.update(zip([path[1:] for path in row_of], self._best(logits), strict=True))
        self._last_pass = output, row_of

    def extend(self, tokens: Sequence[int], taps: mx.array | None) -> None:
        start = len(self._tokens) + len(self._skipped)
        self._skipped += [at for at, token in enumerate(tokens, start) if token < 0]
        tokens = [token for token in tokens if token >= 0]
        self._follow(tuple(tokens))
        self._tokens.extend(tokens)
        self._guessed, self._top = (), {}

    @property
    def unread(self) -> int:
        return 0 if self._last_pass else max(0, len(self._tokens) - self._state.length)

    @property
    def is_behind(self) -> bool:
        return self.unread > _RIDE_ALONG and len(self._tokens) < self._model.context_limit

    def catch_up(self) -> int:
        return self._read_chunk() if self.is_behind else 0

    def rewind(self, length: int) -> None:
        del self._skipped[bisect_left(self._skipped, length) :]
        del self._tokens[length - len(self._skipped) :]
        self._state.rewind(min(len(self._tokens), self._state.length))
        self._guessed, self._top, self._last_pass = (), {}, None

    @property
    def needs_snapshots(self) -> bool:
        return self._state.needs_snapshots

    def snapshot(self) -> None:
        if self.needs_snapshots and len(self._tokens) < self._model.context_limit:
            self._read_chunk()
            self._state.snapshot()

    def _follow(self, path: TokenPath) -> None:
        """Leaves in the cache as much of `path` as has been computed, and no other guess."""
        kept = _shared([self._guessed, path])
        last_pass, self._last_pass = self._last_pass, None
        if kept < len(self._guessed):
            self._state.rewind(len(self._tokens) + kept)
        elif last_pass:
            output, row_of = last_pass
            steps = (path[:end] for end in range(kept + 1, len(path) + 1))
            rows = [row_of[step] for step in steps if step in row_of]
            output.commit([*range(self.unread), *rows])
            kept += len(rows)
        self._guessed = path[:kept]

    def _read_chunk(self) -> int:
        if chunk := self._tokens[self._state.length : self._state.length + _CHUNK]:
            self._model.prefill(self._state, self._known(chunk))
        return len(chunk)

    def _best(self, logits: mx.array) -> list[Candidates]:
        if logits.shape[-1] > self._vocab_size:
            logits = logits[:, : self._vocab_size]
        top = self._model.kernels.likeliest(logits, _WIDTH)
        mx.eval(top)
        try:
            return read_top(top)
        except FloatingPointError as error:
            raise DrafterError(str(error)) from error

    def _known(self, tokens: Sequence[int]) -> list[int]:
        return [token if token < self._vocab_size else 0 for token in tokens]


def _shared(paths: Sequence[TokenPath]) -> int:
    """The length of the start that they all have."""
    steps = enumerate(zip(*paths, strict=False))
    return next((at for at, tokens in steps if len(set(tokens)) > 1), min(map(len, paths)))
