"""DFlash is the backbone alone: a slot's candidates do not depend on the token before."""

import mlx.core as mx
import mlx.nn as nn

from app.engine.drafters.block.config import BlockConfig
from app.engine.drafters.block.slots import Slots, log_softmax


class Independent(nn.Module):
    def __init__(self, config: BlockConfig, vocab_size: int) -> None:
        super().__init__()

    def __call__(self, slots: Slots) -> mx.array:
        count, width = slots.ids.shape
        return mx.broadcast_to(log_softmax(slots.scores)[:, None], (count, width, width))
