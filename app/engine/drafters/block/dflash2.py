"""DFlash2's selector: a low-rank score for each pair of neighbours, gated by the hidden state."""

import mlx.core as mx
import mlx.nn as nn

from app.engine.drafters.block.config import BlockConfig
from app.engine.drafters.block.slots import Slots, log_softmax


class Selector(nn.Module):
    def __init__(self, config: BlockConfig, vocab_size: int) -> None:
        super().__init__()
        self.hidden_projection = nn.Linear(config.hidden_size, config.selector_rank, bias=False)
        self.predecessor_codebook = nn.Embedding(vocab_size, config.selector_rank)
        self.successor_codebook = nn.Embedding(vocab_size, config.selector_rank)

    def __call__(self, slots: Slots) -> mx.array:
        gate = self.hidden_projection(slots.hidden).astype(mx.float32)  # (S, rank)
        before = self.predecessor_codebook(slots.parents) * gate[:, None]
        pairs = before @ self.successor_codebook(slots.ids).swapaxes(1, 2)
        return log_softmax(slots.scores[:, None] + pairs)
