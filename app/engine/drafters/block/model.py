"""A whole block drafter: the backbone, its variant's scorer and the target's tables."""

from collections.abc import Callable, Sequence
from typing import Protocol

import mlx.core as mx
import mlx.nn as nn

from app.engine.backend import Kernels
from app.engine.drafters.block.backbone import Backbone, LayerCache
from app.engine.drafters.block.config import BlockConfig, Kind
from app.engine.drafters.block.dflash import Independent
from app.engine.drafters.block.dflash2 import Selector
from app.engine.drafters.block.dspark import MarkovHead
from app.engine.drafters.block.lilicorr import Correlator
from app.engine.drafters.block.rows import RowBuffer
from app.engine.drafters.block.slots import Slots
from app.engine.picking.top import top_ids

# A scorer takes `Slots` and gives log q, (slot, parent, child), in float32.
SCORERS: dict[Kind, Callable[[BlockConfig, int], nn.Module]] = {
    "dflash": Independent,
    "dflash2": Selector,
    "dspark": MarkovHead,
    "lilicorr": Correlator,
}


class Tables(Protocol):
    """The target's embedding and head, for a drafter that has none of its own."""

    @property
    def kernels(self) -> Kernels: ...

    def embed(self, tokens: mx.array) -> mx.array: ...

    def head(self, hidden: mx.array) -> mx.array: ...


class BlockModel(nn.Module):
    def __init__(self, config: BlockConfig, vocab_size: int) -> None:
        super().__init__()
        self.config = config
        self.backbone = Backbone(config, vocab_size)
        self.scorer = SCORERS[config.kind](config, vocab_size)

    def quant_predicate(self, path: str, layer: nn.Module) -> bool | dict[str, int]:
        """A round reads little of the tables and the scorer, so fewer bits would save no time."""
        return (path.startswith("backbone.") and isinstance(layer, nn.Linear)) or {"bits": 8}

    def predict(
        self,
        anchor: int,
        context: RowBuffer,
        caches: Sequence[LayerCache],
        target: Tables,
        depth: int,
    ) -> Slots:
        """One lazy pass over the anchor and a block of masks, right after the context.

        The block is cut to `depth` slots: the vocabulary's head is half of the cost of a row.
        """
        config = self.config
        slots = min(depth, config.slots)
        masks = config.block_size - 1 - (config.slots - slots)
        tokens = mx.array([anchor] + [config.mask_token_id] * masks)
        x = self.backbone.get("embed_tokens", target.embed)(tokens).astype(context.data.dtype)
        if config.input_embedding_scale != 1:
            x = x * config.input_embedding_scale
        hidden = self.backbone(x, context, caches)[-slots:]
        logits = self.backbone.get("lm_head", target.head)(hidden).astype(mx.float32)
        if config.output_multiplier != 1:
            logits = logits * config.output_multiplier
        if cap := config.final_logit_softcapping:
            logits = cap * mx.tanh(logits / cap)
        ids = top_ids(logits, config.candidates_per_slot)
        last_context = context.read(context.end - 1, context.end)
        return Slots(tokens[:1], hidden, logits, ids, last_context, target.embed)
