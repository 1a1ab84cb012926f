"""Swaps the native kernels into a model, module by module, leaving mlx-lm's classes alone."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.switch_layers import QuantizedSwitchLinear, SwitchLinear

from app.engine.model.hooks import redirected

if TYPE_CHECKING:
    from app.engine.cpu._native import Arena, Machine, RmsNorm, Weights

BITS = (4, 6, 8)
ACTIVATIONS = frozenset({"swiglu", "geglu", "gelu_approx", "silu", "precise_swiglu"})
SOURCES = ("weight", "scales", "biases", "bias")


class Packed:
    """A layer whose arrays have moved into the extension's memory, the only copy of them."""

    native: "Weights"

    @property
    def weight(self) -> mx.array:
        """For the few models that multiply by a layer's matrix themselves."""
        return self.native.embed(mx.arange(self.native.outputs))

    def _extra_repr(self) -> str:
        return f"{self.native.nbytes} bytes, packed"


class PackedLinear(Packed):
    def __call__(self, x: mx.array) -> mx.array:
        return self.native.linear(x)


class PackedEmbedding(Packed):
    def __call__(self, x: mx.array) -> mx.array:
        return self.native.embed(x)

    def as_linear(self, x: mx.array) -> mx.array:
        return self.native.linear(x)


class PackedExperts(Packed):
    def __call__(self, x: mx.array, indices: mx.array, sorted_indices: bool = False) -> mx.array:
        return self.native.experts(x, indices)


class NativeNorm:
    native: "RmsNorm"

    def __call__(self, x: mx.array) -> mx.array:
        return self.native.apply(x)


class NativeConvolution:
    """A short convolution of each channel by itself."""

    machine: "Machine"
    taps: mx.array  # (width, channels)

    def __call__(self, x: mx.array) -> mx.array:
        return self.machine.convolve(x, self.taps, getattr(self, "bias", None))


# By exact class, since a subclass may compute something else.
PACKED: dict[type, type[Packed]] = {
    nn.Linear: PackedLinear,
    nn.QuantizedLinear: PackedLinear,
    nn.Embedding: PackedEmbedding,
    nn.QuantizedEmbedding: PackedEmbedding,
    SwitchLinear: PackedExperts,
    QuantizedSwitchLinear: PackedExperts,
}


def swap_modules(model: nn.Module, machine: "Machine") -> set[str]:
    """Returns the quantizations that had to stay with stock MLX, such as "3-bit"."""
    arena = machine.new_arena()
    activations = _activations(machine)
    subclasses: dict[type, type] = {}
    slow = set()
    for module in {id(each): each for each in model.modules()}.values():
        stock = type(module)
        if uncovered := _uncovered(module):
            slow.add(uncovered)
            continue
        if stock in PACKED:
            _pack(module, machine, arena)
        elif stock is nn.RMSNorm:
            module.native = machine.rms_norm(module.weight, module.eps)
        elif stock is nn.Conv1d:
            if not _is_short_convolution(module):
                continue
            module.machine, module.taps = machine, mx.contiguous(module.weight[:, :, 0].T)
        if stock not in subclasses:
            subclasses[stock] = _subclass(stock, activations)
        module.__class__ = subclasses[stock]
        # A module finds its children only after a failed lookup, a third of a pass's Python time.
        vars(module).update({k: v for k, v in module.items() if isinstance(v, nn.Module)})
    # Activations are float32, and stock operations are slow on 16-bit or mixed types.
    model.set_dtype(mx.float32)
    return slow


def _pack(module: nn.Module, machine: "Machine", arena: "Arena") -> None:
    weight, scales, offsets, bias = (module.pop(name, None) for name in SOURCES)
    bits, group_size = getattr(module, "bits", 0), getattr(module, "group_size", 0)
    module.native = machine.weights(arena, weight, scales, offsets, bias, bits, group_size)
    module.packed = module.native.packed  # so that evaluating the model repacks it


def _activations(machine: "Machine") -> dict[str, Any]:
    """Replacements for the global names through which mlx-lm's models call them."""
    return {
        "swiglu": machine.swiglu,
        "geglu": lambda gate, x: machine.gelu(gate) * x,
        "precise_swiglu": lambda _, gate, x: machine.swiglu(gate, x),
        "nn": SimpleNamespace(**{**vars(nn), "gelu_approx": machine.gelu, "silu": machine.silu}),
    }


def _subclass(stock: type, activations: dict[str, Any]) -> type:
    native = {**PACKED, nn.RMSNorm: NativeNorm, nn.Conv1d: NativeConvolution}.get(stock)
    if native:
        return type(stock.__name__, (native, stock), {})
    methods = {
        name: method
        for name, method in redirected(stock, activations).items()
        if ACTIVATIONS.intersection(method.__code__.co_names)  # many others merely mention `nn`
    }
    return type(stock.__name__, (stock,), methods) if methods else stock


def _is_short_convolution(module: nn.Module) -> bool:
    outputs, _, inputs_each = module.weight.shape
    plain = (module.stride, module.dilation, module.padding) == (1, 1, 0)
    return plain and inputs_each == 1 and module.groups == outputs


def _uncovered(module: nn.Module) -> str | None:
    if type(module) not in PACKED or "scales" not in module:
        return None
    if module.mode != "affine":
        return str(module.mode)
    return None if module.bits in BITS else f"{module.bits}-bit"
