"""A reply's picker: it turns a pass's logits into the target's token after each row."""

import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from app.engine.drafters.protocol import TokenPath
from app.engine.model.language_model import Feed
from app.engine.options import Sampling
from app.engine.picking import device, host
from app.engine.picking.noise import luck
from app.engine.picking.penalties import Penalties
from app.engine.tree.builder import Bias, DraftTree, Limits, Sources
from app.errors import UserError
from app.i18n import _


class Picks(NamedTuple):
    """The picks of one pass. `arrays` are lazy, and must be evaluated before `after` is called."""

    arrays: list[mx.array]
    after: Callable[[int], int]  # by row; called along the accepted path, in its order
    lazy_tokens: mx.array | None = (
        None  # one for each row, if picked on the device; `after` may overrule
    )


class HostPicker:
    """Picks with NumPy, and only for the rows that are accepted. The fastest way on a CPU."""

    def __init__(self, sampling: Sampling, tokens: Sequence[int]) -> None:
        """`tokens` is the reply's own list: the prompt now, and then each token as it is picked."""
        self.sampling = sampling
        self.seed = secrets.randbits(63) if sampling.seed is None else sampling.seed
        self._tokens = tokens
        self._penalties = Penalties(sampling, tokens)

    def new_tree(self, label: Callable[[int], str], sources: Sources, limits: Limits) -> DraftTree:
        return DraftTree(self._tokens[-1], label, sources, limits, self._bias())

    def prepare(self, logits: mx.array, feed: Feed, tree: DraftTree) -> Picks:
        logits = logits.astype(mx.float32)

        def after(row: int) -> int:
            penalised = self._penalties.on_host(finite_row(logits, row))
            return host.pick(penalised, self.sampling, self.seed, len(self._tokens))

        return Picks([logits], after)

    def _bias(self) -> Bias | None:
        """The draws and the penalties are known in advance, so guesses are ranked with them."""
        if self.sampling.is_greedy:
            return self._penalties.factor if self._penalties.counts_tokens else None
        luck_of = luck(self.seed, len(self._tokens), self.sampling.temperature)

        def bias(path: TokenPath, token: int) -> float:
            return luck_of(len(path), token) * self._penalties.factor(path, token)

        return bias


class DevicePicker(HostPicker):
    """Makes the same picks for every row inside the pass's graph, so a GPU is read back once."""

    def prepare(self, logits: mx.array, feed: Feed, tree: DraftTree) -> Picks:
        anchor_position = feed.state.length
        peaks = logits.max(axis=-1).astype(mx.float32)  # NaN if any logit is
        penalised = self._penalties.on_device(logits, anchor_position, feed.tokens, feed.tree)
        positions = [anchor_position + 1 + depth for depth in feed.tree.depths]
        tokens, too_flat = device.pick_rows(penalised, self.sampling, self.seed, positions)

        def after(row: int) -> int:
            _require_number(np.asarray(peaks)[row])
            if too_flat is not None and np.asarray(too_flat)[row]:
                return HostPicker.prepare(self, logits[row : row + 1], feed, tree).after(0)
            return int(np.asarray(tokens)[row])

        return Picks([tokens, peaks, *([] if too_flat is None else [too_flat])], after, tokens)


def finite_row(logits: mx.array, row: int) -> host.Logits:
    values: host.Logits = np.asarray(logits)[row]
    _require_number(values.max())
    return values


def _require_number(peak: np.float32) -> None:
    if not np.isfinite(peak):
        raise UserError(_("The model's output is not a number. Its weights may be damaged."))
