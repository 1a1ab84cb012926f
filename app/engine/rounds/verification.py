"""One reply's part of a verify pass: the target's picks, read back once, and the accepted path."""

from collections.abc import Sequence
from dataclasses import dataclass

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

from app.engine.drafters import recycling
from app.engine.model.language_model import Feed, Output
from app.engine.picking import device, host
from app.engine.picking.top import TopTokens
from app.engine.reply import Reply
from app.engine.rounds.ratio import DrawnChain, ratio_pick
from app.engine.text.vocabulary import Vocabulary
from app.engine.tree.builder import Draft
from app.errors import UserError


@dataclass(frozen=True)
class Accepted:
    path: list[int]  # rows, from the anchor
    picks: list[int]  # the target's token after each of them
    text: str
    drafted_chars: int


class Verification:
    """Everything in `arrays` is lazy until the round loop evaluates it, all at once."""

    def __init__(
        self,
        reply: Reply,
        feed: Feed,
        output: Output,
        history: Sequence[int],
        *,
        on_gpu: bool,
        learn: bool,
        chain: DrawnChain | None = None,
    ) -> None:
        self.reply = reply
        self.output = output
        self.top = TopTokens(output.logits, recycling.WIDTH, on_gpu) if learn else None
        self.arrays = list(self.top.arrays) if self.top else []
        self.device_picks: mx.array | None = None
        self._tree = feed.tree
        self._chain = chain
        self._committed = False
        self._logits = output.logits.astype(mx.float32)
        self._peaks = self._logits.max(axis=-1)  # NaN if any logit is
        if on_gpu and not chain:
            self.device_picks = device.pick_rows(
                output.logits, reply.sampling, reply.seed, history, feed.tokens, feed.tree
            )
            self.arrays += [self.device_picks, self._peaks]
        if self.device_picks is None or reply.request.watch_logits:
            self.arrays.append(self._logits)

    def accept(self, draft: Draft, vocabulary: Vocabulary) -> Accepted:
        """Step into the child that holds the target's pick, for as long as there is one."""
        reply, tokens = self.reply, [node.token for node in draft.nodes]
        path, picks, drafted = [0], [], ""
        while True:
            picks.append(self._pick(draft, path[-1]))
            text = reply.emit(picks[-1], vocabulary.bytes_of(picks[-1]))
            child = self._tree.child_with(tokens, path[-1], picks[-1])
            if child is None or reply.finish_reason:
                return Accepted(path, picks, drafted + text, len(drafted))
            path.append(child)
            drafted += text

    def commit(self, path: Sequence[int]) -> None:
        if not self._committed:
            self.output.commit(path)
        self._committed = True

    def taps(self, path: list[int]) -> mx.array | None:
        return None if self.output.taps is None else self.output.taps[mx.array(path)]

    def _pick(self, draft: Draft, row: int) -> int:
        reply = self.reply
        if reply.request.watch_logits:
            reply.request.watch_logits(self._row(row).copy())
        if self.device_picks is not None:
            _require_number(np.asarray(self._peaks)[row])
            return int(np.asarray(self.device_picks)[row])
        if self._chain is None:
            return host.pick(self._row(row), reply.sampling, reply.seed, reply.tokens)
        p = host.distribution(self._row(row), reply.sampling, reply.tokens)
        drawn = draft.nodes[row + 1].token if row + 1 < len(self._tree) else None
        return ratio_pick(p, self._chain.distribution(draft.paths[row]), drawn, self._chain.random)

    def _row(self, row: int) -> NDArray[np.float32]:
        logits: NDArray[np.float32] = np.asarray(self._logits)[row]
        _require_number(logits.max())
        return logits


def _require_number(peak: np.float32) -> None:
    if not np.isfinite(peak):
        raise UserError("The model's output is not a number. Its weights may be damaged.")
