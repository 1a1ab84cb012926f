"""A round's candidates on the host, laid out so that the tree builder can ask quickly."""

import mlx.core as mx
import numpy as np

from app.engine.drafters.block.slots import Slots
from app.engine.drafters.protocol import Candidates, DrafterError, TokenPath
from app.i18n import _


class Lattice:
    """For each slot, the chance of each candidate given the token in the slot before."""

    def __init__(self, slots: Slots, log_q: mx.array) -> None:
        """log_q: (slot, parent, child). This is the round's one wait for the device."""
        # One more parent stands for any token that another source put in the slot before. The
        # scorer has not seen that token, so its children get the backbone's own opinion.
        q = mx.concatenate([mx.exp(log_q), mx.softmax(slots.scores, axis=-1)[:, None]], axis=1)
        order = mx.argsort(-q, axis=-1)
        tokens = mx.take_along_axis(slots.ids[:, None], order, axis=-1)
        q = mx.take_along_axis(q, order, axis=-1)
        mx.eval(slots.ids, tokens, q)
        # As records, so that one `tolist` makes a node's (token, q) pairs.
        self._edges = np.empty(q.shape, [("token", np.uint32), ("q", np.float32)])
        self._edges["token"], self._edges["q"] = np.array(tokens), np.array(q)
        if not np.isfinite(self._edges["q"]).all():
            raise DrafterError(_("it produced NaN instead of probabilities"))
        self._ids: list[list[int]] = np.array(slots.ids).tolist()
        self._answers: dict[tuple[int, int], Candidates] = {}

    def candidates(self, path: TokenPath) -> Candidates:
        slot = len(path)
        if slot >= len(self._ids):
            return ()
        parent = 0
        if path:
            before = self._ids[slot - 1]
            parent = before.index(path[-1]) if path[-1] in before else len(before)
        key = (slot, parent)
        if (answer := self._answers.get(key)) is None:
            answer = self._answers[key] = self._edges[key].tolist()
        return answer
