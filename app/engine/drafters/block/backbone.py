"""The transformer that all block drafters share. Names match the published tensors."""

from collections.abc import Sequence
from functools import partial

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.rope_utils import initialize_rope

from app.engine.drafters.block.config import BlockConfig, Reach
from app.engine.drafters.block.convolution import Convolution
from app.engine.drafters.block.rows import RowBuffer


def silu(x: mx.array) -> mx.array:
    """MLX's own is compiled, which on a CPU needs a C++ compiler at run time."""
    return x * mx.sigmoid(x)


class LayerCache:
    """A layer's keys and values for the context. They can always be made again from it."""

    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self.keys = RowBuffer()
        self.values = RowBuffer()

    def resume_at(self, position: int) -> int:
        """The first context row that a block at `position` needs and that is not here yet."""
        for buffer in (self.keys, self.values):
            buffer.cover(self.reach.first_key(position))
        return self.keys.end

    def truncate(self, length: int) -> None:
        self.keys.truncate(length)
        self.values.truncate(length)


class Attention(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.head_dim = config.head_dim
        queries = config.num_attention_heads * config.head_dim
        keys = config.num_key_value_heads * config.head_dim
        self.q_proj = nn.Linear(config.hidden_size, queries, bias=False)
        self.k_proj = nn.Linear(config.hidden_size, keys, bias=False)
        self.v_proj = nn.Linear(config.hidden_size, keys, bias=False)
        self.o_proj = nn.Linear(queries, config.hidden_size, bias=False)
        self.q_norm = nn.RMSNorm(config.head_dim, config.rms_norm_eps)
        self.k_norm = nn.RMSNorm(config.head_dim, config.rms_norm_eps)
        self.rope = initialize_rope(config.head_dim, config.rope_theta, False, config.rope_scaling)
        if config.attention_sink_bias:
            self.attention_sink_bias = mx.zeros((config.num_attention_heads,))

    def __call__(
        self, x: mx.array, context: RowBuffer, cache: LayerCache, mask: mx.array | None
    ) -> mx.array:
        """x: (block, hidden), at the positions that follow the context."""
        position = context.end
        # The newest context rows ride with the block, so each weight is read once.
        missing = context.read(cache.resume_at(position), position)
        self.remember(mx.concatenate([missing, x]), cache, position)
        seen = (cache.reach.first_key(position), cache.keys.end)
        attended = mx.fast.scaled_dot_product_attention(
            self.rope(self.q_norm(self._heads(self.q_proj(x))), offset=position),
            cache.keys.read(*seen),
            cache.values.read(*seen),
            scale=self.head_dim**-0.5,
            mask=mask,
            sinks=self.get("attention_sink_bias"),
        )
        cache.truncate(position)  # the block's own keys last for this pass only
        return self.o_proj(attended[0].swapaxes(0, 1).reshape(x.shape[0], -1))

    def remember(self, rows: mx.array, cache: LayerCache, position: int) -> None:
        """Append the keys and values of `rows`, keeping what a block at `position` sees."""
        keep_from = cache.reach.first_key(position)
        keys = self.rope(self.k_norm(self._heads(self.k_proj(rows))), offset=cache.keys.end)
        cache.keys.append(keys, keep_from)
        cache.values.append(self._heads(self.v_proj(rows)), keep_from)

    def _heads(self, x: mx.array) -> mx.array:
        return x.reshape(1, x.shape[0], -1, self.head_dim).swapaxes(1, 2)


class GatedMLP(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, bias=False)

    def __call__(self, x: mx.array) -> mx.array:
        return self.down_proj(silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.post_attention_layernorm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.self_attn = Attention(config)
        self.mlp = GatedMLP(config)
        if config.conv_kernel_size:
            self.attention_conv = Convolution(config)
            self.mlp_conv = Convolution(config)

    def __call__(
        self, x: mx.array, context: RowBuffer, cache: LayerCache, mask: mx.array | None
    ) -> mx.array:
        attend = partial(self.self_attn, context=context, cache=cache, mask=mask)
        if "mlp_conv" in self:
            x = x + self.attention_conv(self.input_layernorm(x), attend)
            return x + self.mlp_conv(self.post_attention_layernorm(x), self.mlp)
        x = x + attend(self.input_layernorm(x))
        return x + self.mlp(self.post_attention_layernorm(x))


class Backbone(nn.Module):
    def __init__(self, config: BlockConfig, vocab_size: int) -> None:
        super().__init__()
        hidden = config.hidden_size
        self.fc = nn.Linear(len(config.target_layer_ids) * hidden, hidden, bias=False)
        self.hidden_norm = nn.RMSNorm(hidden, config.rms_norm_eps)
        self.layers = [Layer(config) for _ in range(config.num_hidden_layers)]
        self.norm = nn.RMSNorm(hidden, config.rms_norm_eps)
        if config.has_embed_tokens:
            self.embed_tokens = nn.Embedding(vocab_size, hidden)
        if config.has_lm_head:
            self.lm_head = nn.Linear(hidden, vocab_size, bias=False)

    def fuse(self, taps: mx.array) -> mx.array:
        """(rows, tapped layers * hidden) to the context's (rows, hidden)."""
        return self.hidden_norm(self.fc(taps))

    def __call__(self, x: mx.array, context: RowBuffer, caches: Sequence[LayerCache]) -> mx.array:
        reaches = {cache.reach for cache in caches}
        masks = {reach: _mask(reach, context.end, x.shape[0]) for reach in reaches}
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(x, context, cache, masks[cache.reach])
        return self.norm(x)


def _mask(reach: Reach, position: int, rows: int) -> mx.array | None:
    """(rows, keys), or None if every row sees every key. The window moves with each row."""
    end = position + rows
    window = reach.window or end
    if not reach.causal and end <= window:
        return None
    distance = mx.arange(position, end)[:, None] - mx.arange(reach.first_key(position), end)
    return (distance < window) & (distance >= 0) if reach.causal else distance < window
