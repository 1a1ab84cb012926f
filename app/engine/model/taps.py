"""Acts on layers' outputs while a pass is built: records them, or starts the GPU on them."""

from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from app.engine.model.hooks import Subclasses

_LAYERS_A_START = 8


class Taps:
    def __init__(self) -> None:
        self._subclasses = Subclasses()
        self._layers: Sequence[int] = ()
        self._outputs: dict[int, mx.array] = {}

    @property
    def chosen(self) -> bool:
        return bool(self._layers)

    def choose(self, model: nn.Module, layers: Sequence[int]) -> None:
        modules = {index: model.layers[index] for index in layers}
        self._subclasses.restore()
        self._layers = tuple(layers)
        for index, module in modules.items():
            recording = _recording(type(module).__call__, self._outputs, index)
            self._subclasses.apply([module], {"__call__": recording})

    def take(self) -> mx.array | None:
        """(rows, layers * hidden) of the pass just built."""
        if not self._layers:
            return None
        taps = mx.concatenate([self._outputs[index] for index in self._layers], axis=-1)
        self._outputs.clear()
        return taps.squeeze(0)


def start_early(model: nn.Module, subclasses: Subclasses) -> None:
    """Building a pass takes Python milliseconds, in which a GPU would idle. So the GPU is started
    on the first layers at once, and then given a few more at a time."""
    for index, module in enumerate(model.layers[:-1]):
        if index in (0, 2) or index % _LAYERS_A_START == _LAYERS_A_START - 1:
            subclasses.apply([module], {"__call__": _starting(type(module).__call__)})


def _starting(stock: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        result = stock(*arguments, **keywords)
        mx.async_eval(result[0] if isinstance(result, tuple) else result)
        return result

    return call


def _recording(
    stock: Callable[..., Any], outputs: dict[int, mx.array], index: int
) -> Callable[..., Any]:
    def call(*arguments: Any, **keywords: Any) -> Any:
        result = stock(*arguments, **keywords)
        outputs[index] = result[0] if isinstance(result, tuple) else result
        return result

    return call
