"""SmolVLM's language model, which is mlx-lm's Llama under other names."""

import re
from typing import Any

import mlx.core as mx
from mlx_lm.models import llama

# As Transformers and as mlx-vlm save it. A quantized copy has Llama's own names.
_PREFIX = re.compile(r"^(?:model\.text_model|language_model)\.(?:model\.)?")


class ModelArgs(llama.ModelArgs):
    @classmethod
    def from_dict(cls, params: dict[str, Any]) -> Any:
        tied = {"tie_word_embeddings": params.get("tie_word_embeddings", False)}
        return llama.ModelArgs.from_dict(params["text_config"] | tied)


class Model(llama.Model):
    def sanitize(self, weights: dict[str, mx.array]) -> Any:
        own = {
            _PREFIX.sub("model.", name).replace("model.lm_head", "lm_head"): array
            for name, array in weights.items()
            if "vision_model." not in name and "connector." not in name
        }
        return super().sanitize(own)
