"""The transformer that all block drafters share. Names match the published tensors."""

from collections.abc import Sequence
from functools import partial

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.activations import swiglu
from mlx_lm.models.rope_utils import initialize_rope

from app.engine.backend import Kernels, RowRope
from app.engine.drafters.block.config import BlockConfig, Reach
from app.engine.drafters.block.convolution import Convolution
from app.engine.drafters.block.rows import RowBuffer


class LayerCache:
    """A layer's keys and values for the context. They can always be made again from it."""

    def __init__(self, reach: Reach, kernels: Kernels, rope: RowRope | None) -> None:
        self.reach = reach
        self.rope = rope
        self._kernels = kernels
        self._restart(0)

    @property
    def end(self) -> int:
        return self._start + self.store.length

    def resume_at(self, position: int) -> int:
        """The first context row that a block at `position` needs and that is not here yet."""
        first = self.reach.first_key(position)
        if not self._start <= first <= self.end:
            self._restart(first)
        return self.end

    def truncate(self, length: int) -> None:
        try:
            self.store.trim(min(length, self.end) - self._start)
        except ValueError:  # the window has dropped what a block there would see
            self._restart(self.reach.first_key(length))

    def _restart(self, position: int) -> None:
        self._start = position  # that of the store's first row
        self.store = self._kernels.new_store(self.reach.window)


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

    def __call__(self, x: mx.array, context: RowBuffer, cache: LayerCache) -> mx.array:
        """x: (block, hidden), at the positions that follow the context."""
        position = context.end
        # The newest context rows ride with the block, so each weight is read once.
        missing = context.read(cache.resume_at(position), position)
        attended = cache.store.attend_block(
            self._rotated(self.q_norm(self._heads(self.q_proj(x))), position, cache),
            *self._keys_and_values(mx.concatenate([missing, x]), cache),
            cache.reach.causal,
            self.head_dim**-0.5,
            self.get("attention_sink_bias"),
        )
        return self.o_proj(attended.transpose(0, 2, 1, 3).reshape(x.shape[0], -1))

    def remember(self, rows: mx.array, cache: LayerCache) -> None:
        """Append the keys and values of the context's next rows."""
        cache.store.append(*self._keys_and_values(rows, cache))

    def _keys_and_values(self, rows: mx.array, cache: LayerCache) -> tuple[mx.array, mx.array]:
        keys = self._rotated(self.k_norm(self._heads(self.k_proj(rows))), cache.end, cache)
        return keys, self._heads(self.v_proj(rows))

    def _rotated(self, x: mx.array, position: int, cache: LayerCache) -> mx.array:
        if cache.rope:
            return cache.rope(x, mx.arange(position, position + x.shape[2]))
        return self.rope(x, offset=position)

    def _heads(self, x: mx.array) -> mx.array:
        return x.reshape(1, x.shape[0], -1, self.head_dim).swapaxes(1, 2)


class GatedMLP(nn.Module):
    def __init__(self, config: BlockConfig) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, bias=False)

    def __call__(self, x: mx.array) -> mx.array:
        return self.down_proj(swiglu(self.gate_proj(x), self.up_proj(x)))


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

    def __call__(self, x: mx.array, context: RowBuffer, cache: LayerCache) -> mx.array:
        attend = partial(self.self_attn, context=context, cache=cache)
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
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(x, context, cache)
        return self.norm(x)
