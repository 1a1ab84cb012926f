"""Swaps the native kernels into a model, module by module, leaving mlx-lm's classes alone."""

from functools import cache
from typing import TYPE_CHECKING, Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.switch_layers import QuantizedSwitchLinear, SwitchLinear

from app.engine.target.hooks import redirected

if TYPE_CHECKING:
    from app.engine.cpu._native import Machine, RmsNorm, Weights

BITS = (4, 8)
SOURCES = ("weight", "scales", "biases", "bias")


class Packed:
    """A layer whose arrays have moved into the extension's memory, the only copy of them."""

    native: "Weights"

    @property
    def weight(self) -> mx.array:
        """For the few models that multiply by a layer's matrix themselves."""
        return self.native.embed(mx.arange(self.native.outputs))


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
    slow = set()

    @cache
    def with_native_swiglu(stock: type) -> type:
        methods = redirected(stock, {"swiglu": machine.swiglu})
        return type(stock.__name__, (stock,), dict(methods)) if methods else stock

    modules: list[Any] = list({id(each): each for each in model.modules()}.values())
    for module in modules:
        stock = type(module)
        # A module finds its children only after a failed lookup, a third of a pass's Python time.
        vars(module).update({k: v for k, v in module.items() if isinstance(v, nn.Module)})
        if stock in PACKED and (uncovered := _uncovered(module)):
            slow.add(uncovered)
        elif stock in PACKED:
            weight, *others = (module.pop(name, None) for name in SOURCES)
            sizes = getattr(module, "bits", 0), getattr(module, "group_size", 0)
            module.native = machine.weights(arena, weight, *others, *sizes)
            module.packed = module.native.packed  # so that evaluating the model repacks it
            module.__class__ = _mixed(PACKED[stock], stock)
        elif stock is nn.RMSNorm:
            module.native = machine.rms_norm(module.weight, module.eps)
            module.__class__ = _mixed(NativeNorm, stock)
        else:
            module.__class__ = with_native_swiglu(stock)
    # Activations are float32, and stock operations are slow on 16-bit or mixed types.
    model.set_dtype(mx.float32)
    return slow


def _uncovered(module: nn.Module) -> str | None:
    if "scales" not in module:
        return None
    if module.mode != "affine":
        return str(module.mode)
    return None if module.bits in BITS else f"{module.bits}-bit"


@cache
def _mixed(native: type, stock: type) -> type:
    return type(stock.__name__, (native, stock), {"_extra_repr": lambda _: "native"})
