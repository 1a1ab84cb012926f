"""LiLiCorr's correlator: a small transformer over all candidates, which scores neighbours."""

import mlx.core as mx
import mlx.nn as nn

from app.engine.drafters.block.config import BlockConfig
from app.engine.drafters.block.slots import Slots, log_softmax

_FEATURES = 5


class MLP(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.up_proj = nn.Linear(inputs, width)
        self.down_proj = nn.Linear(width, outputs)

    def __call__(self, x: mx.array) -> mx.array:
        return self.down_proj(nn.silu(self.up_proj(x)))


class NodeAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.in_proj = nn.Linear(width, 3 * width)
        self.out_proj = nn.Linear(width, width)

    def __call__(self, x: mx.array, bias: mx.array) -> mx.array:
        """x: (nodes, width). bias: (heads, nodes, nodes)."""
        heads, nodes, _ = bias.shape
        q, k, v = self.in_proj(x).reshape(1, nodes, 3, heads, -1).transpose(2, 0, 3, 1, 4)
        scale = q.shape[-1] ** -0.5
        attended = mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask=bias)
        return self.out_proj(attended[0].swapaxes(0, 1).reshape(nodes, -1))


class NodeLayer(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        width = config.lilicorr_hidden_size
        self.attn_norm = nn.RMSNorm(width, config.rms_norm_eps)
        self.mlp_norm = nn.RMSNorm(width, config.rms_norm_eps)
        self.attn = NodeAttention(width)
        self.mlp = MLP(width, int(width * config.lilicorr_mlp_ratio), width)

    def __call__(self, x: mx.array, bias: mx.array) -> mx.array:
        x = x + self.attn(self.attn_norm(x), bias)
        return x + self.mlp(self.mlp_norm(x))


class Correlator(nn.Module):
    def __init__(self, config: BlockConfig, vocab_size: int) -> None:
        super().__init__()
        hidden, width = config.hidden_size, config.lilicorr_hidden_size
        self.vector_eps = config.lilicorr_vector_eps
        self.logit_scale = config.lilicorr_logit_scale
        self.token_proj = nn.Identity() if width == hidden else nn.Linear(hidden, width)
        self.pass_hidden_proj = nn.Linear(hidden, width)
        self.context_proj = nn.Linear(hidden, width)
        self.feature_norm = nn.LayerNorm(_FEATURES)
        self.feature_mlp = MLP(_FEATURES, width, width)
        self.slot_embedding = mx.zeros((1, 1, config.slots, 1, width))
        self.rank_embedding = mx.zeros((1, 1, 1, config.candidates_per_slot, width))
        self.relative_slot_bias = mx.zeros((config.lilicorr_num_heads, 2 * config.block_size - 1))
        self.same_slot_bias = mx.zeros((config.lilicorr_num_heads,))
        self.layers = [NodeLayer(config) for _ in range(config.lilicorr_num_layers)]
        self.output_norm = nn.RMSNorm(width, config.rms_norm_eps)
        self.anchor_norm = nn.RMSNorm(width, config.rms_norm_eps)
        self.factor_input_proj = nn.Linear(3 * width, width)
        self.out_head = nn.Linear(width, config.lilicorr_factor_dim)
        self.in_head = nn.Linear(width, config.lilicorr_factor_dim)
        self.anchor_out_head = nn.Linear(width, config.lilicorr_factor_dim)

    def __call__(self, slots: Slots) -> mx.array:
        count, width = slots.ids.shape
        nodes, bias = self._nodes(slots), self._bias(count, width)
        for layer in self.layers:
            nodes = layer(nodes, bias)
        nodes = self.output_norm(nodes)
        anchor = self.anchor_norm(self.context_proj(slots.last_context))
        joined = [nodes, mx.broadcast_to(anchor, nodes.shape), nodes * anchor]
        factors = nn.silu(self.factor_input_proj(mx.concatenate(joined, axis=-1)))

        arriving = self._unit(self.in_head(factors)).reshape(count, width, -1)
        root = mx.repeat(self.anchor_out_head(anchor), width, axis=0)
        leaving = self._unit(mx.concatenate([root, self.out_head(factors)[:-width]]))
        scores = self.logit_scale * leaving.reshape(arriving.shape) @ arriving.swapaxes(1, 2)
        return log_softmax(scores) + slots.log_mass

    def _nodes(self, slots: Slots) -> mx.array:
        """(S * K, width): a row for each candidate of each slot."""
        log_p, (count, width) = slots.log_p, slots.ids.shape
        rank = mx.broadcast_to(mx.arange(width), log_p.shape)
        parts = [log_p, mx.exp(log_p), log_p - log_p[:, :1], rank / (width - 1), rank < 1]
        features = self.feature_norm(mx.stack(parts, axis=-1)).astype(slots.hidden.dtype)
        tokens = slots.target_embedding(slots.ids.flatten()).astype(slots.hidden.dtype)
        nodes = self.token_proj(tokens).reshape(count, width, -1) + self.feature_mlp(features)
        nodes = nodes + self.pass_hidden_proj(slots.hidden)[:, None]
        return (nodes + self.slot_embedding[:, :, :count] + self.rank_embedding).reshape(
            count * width, -1
        )

    def _bias(self, count: int, width: int) -> mx.array:
        slot = mx.arange(count * width) // width
        distance = slot[:, None] - slot
        relative = self.relative_slot_bias[:, distance + self.relative_slot_bias.shape[1] // 2]
        return relative + self.same_slot_bias[:, None, None] * (distance == 0)

    def _unit(self, x: mx.array) -> mx.array:
        x = x.astype(mx.float32)
        return x / mx.maximum(mx.linalg.norm(x, axis=-1, keepdims=True), self.vector_eps)
