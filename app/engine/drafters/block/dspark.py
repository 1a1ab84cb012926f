"""DSpark's Markov head: a low-rank bias on each candidate from the token before it."""

import mlx.core as mx
import mlx.nn as nn

from app.engine.drafters.block.config import BlockConfig
from app.engine.drafters.block.slots import Slots


class MarkovHead(nn.Module):
    def __init__(self, config: BlockConfig, vocab_size: int) -> None:
        super().__init__()
        self.markov_w1 = nn.Embedding(vocab_size, config.markov_rank)
        # Published as a projection onto the vocabulary, but only the candidates' rows are needed.
        self.markov_w2 = nn.Embedding(vocab_size, config.markov_rank)

    def __call__(self, slots: Slots) -> mx.array:
        before = self.markov_w1(slots.parents).astype(mx.float32)
        biased = slots.log_p[:, None] + before @ self.markov_w2(slots.ids).swapaxes(1, 2)
        # The tokens outside the lattice keep their unbiased share.
        log_rest = mx.log(mx.maximum(1 - mx.exp(slots.log_mass), 0))
        return biased - mx.logaddexp(mx.logsumexp(biased, axis=-1, keepdims=True), log_rest)
