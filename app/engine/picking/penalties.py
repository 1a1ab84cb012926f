"""Lowering the logits of tokens that have been used. A row of a tree counts its own ancestors.

The repetition penalty is mlx-lm's: it divides the logits of the last 20 tokens, the prompt's too.
The other two are OpenAI's, and count only the reply: a token used c times loses
presence + c * frequency.
"""

import math
from collections import Counter
from collections.abc import Sequence

import mlx.core as mx
import numpy as np

from app.engine.drafters.protocol import TokenPath
from app.engine.options import Sampling
from app.engine.picking.host import Logits
from app.engine.tree.shape import Tree

REPETITION_WINDOW = 20


class Penalties:
    def __init__(self, sampling: Sampling, tokens: Sequence[int]) -> None:
        """`tokens` holds the prompt now, and grows with the reply."""
        self._repetition = sampling.repetition_penalty
        self._presence, self._frequency = sampling.presence_penalty, sampling.frequency_penalty
        self.counts_tokens = bool(self._presence or self._frequency)
        self._tokens = tokens
        self._prompt_size = self._counted = len(tokens)
        self._counts: Counter[int] = Counter()

    def on_host(self, logits: Logits) -> Logits:
        """For the row that follows all the tokens so far."""
        if self._repetition == 1 and not self.counts_tokens:
            return logits
        logits = logits.copy()
        recent = [token for token in self._tokens[-REPETITION_WINDOW:] if token >= 0]
        seen = logits[recent]
        logits[recent] = np.where(seen < 0, seen * self._repetition, seen / self._repetition)
        if self.counts_tokens and (counts := self._reply_counts()):
            times = np.fromiter(counts.values(), np.float32)
            logits[list(counts)] -= self._presence + self._frequency * times
        return logits

    def on_device(self, logits: mx.array, position: int, rows: mx.array, tree: Tree) -> mx.array:
        """For every row at once. `rows` are their tokens, and row 0 is at `position`."""
        if self._repetition != 1:
            logits = logits.astype(mx.float32)
            recent = _windows(
                self._tokens[max(0, position - REPETITION_WINDOW) : position], rows, tree
            )
            seen = mx.take_along_axis(logits, recent, axis=-1)
            lowered = mx.where(seen < 0, seen * self._repetition, seen / self._repetition)
            logits = mx.put_along_axis(logits, recent, lowered, axis=-1)
        if self.counts_tokens:
            before = mx.array(list(self._tokens[self._prompt_size : position]), mx.int32)
            ancestors = tree.mask.astype(np.float32)
            ancestors[:, 0] = position >= self._prompt_size  # the first anchor is the prompt's
            times = mx.zeros(logits.shape[-1]).at[before].add(1.0)
            times = mx.broadcast_to(times, logits.shape).at[:, rows].add(mx.array(ancestors))
            logits = logits - mx.where(times > 0, self._presence + self._frequency * times, 0.0)
        return logits

    def factor(self, path: TokenPath, token: int) -> float:
        """What presence and frequency do to the odds of `token` after `path`."""
        if not self.counts_tokens or not (times := self._reply_counts()[token] + path.count(token)):
            return 1.0
        return math.exp(min(max(-self._presence - self._frequency * times, -10.0), 10.0))

    def _reply_counts(self) -> Counter[int]:
        if self._counted < len(self._tokens):
            self._counts.update(self._tokens[self._counted :])
            self._counted = len(self._tokens)
        return self._counts


def _windows(history: Sequence[int], rows: mx.array, tree: Tree) -> mx.array:
    """(rows, window): the end of the history, then the row's ancestors and itself."""
    # A picture's row is no token, so the newest token, which is in the window anyway, stands in.
    newest = max(history[-1], 0) if history else 0
    history = [newest if token < 0 else token for token in history]
    pool = mx.concatenate([mx.array(list(history), mx.int32), rows.astype(mx.int32)])
    windows = []
    for row in range(len(tree)):
        seen = [*range(len(history)), *(len(history) + step for step in tree.path_to(row))]
        windows.append(([seen[0]] * REPETITION_WINDOW + seen)[-REPETITION_WINDOW:])
    return pool[mx.array(windows)]
