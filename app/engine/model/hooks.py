"""Redirects a few modules of one mlx-lm model, leaving mlx-lm's classes and globals alone."""

from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from app.engine.backend import Kernels, RowRope
from app.engine.model import attention, rules
from app.engine.model.layout import Layout, StructureError
from app.engine.model.recurrent import RecurrentView
from app.i18n import _

Methods = Mapping[str, Callable[..., Any]]


def redirected(stock: type, ours: Methods) -> Methods:
    """Copies of the methods that call a function named in `ours`, each with private globals."""
    methods = {}
    for name in dir(stock):
        method = getattr(stock, name, None)
        if isinstance(method, FunctionType) and not ours.keys().isdisjoint(
            method.__code__.co_names
        ):
            scope = {**method.__globals__, **ours}
            twin = FunctionType(
                method.__code__, scope, name, method.__defaults__, method.__closure__
            )
            twin.__kwdefaults__ = method.__kwdefaults__
            methods[name] = twin
    return methods


class Subclasses:
    """Gives single modules a subclass with other methods. Parameter names stay the same."""

    def __init__(self) -> None:
        self._originals: list[tuple[nn.Module, type]] = []

    def apply(self, modules: list[nn.Module], methods: Methods) -> None:
        """The modules are all of one class."""
        stock = type(modules[0])
        subclass = type(stock.__name__, (stock,), dict(methods))
        for module in modules:
            self._originals.append((module, stock))
            module.__class__ = subclass

    def restore(self) -> None:
        while self._originals:
            module, stock = self._originals.pop()
            module.__class__ = stock


class Hooks:
    """The pass in progress, and the functions that read it in place of mlx-lm's."""

    layout: Layout
    _recurrent: RecurrentView | None = None

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels

    def install(self, model: nn.Module, subclasses: Subclasses) -> None:
        ours: Methods = {
            "scaled_dot_product_attention": attention.scaled_dot_product_attention,
            "gated_delta_update": self._gated_delta_update,
            "ssm_update": self._ssm_update,
            "_get_llama_4_attn_scale": self._query_scale,
        }
        by_class: dict[type, list[nn.Module]] = {}
        for module in {id(each): each for each in model.modules()}.values():
            by_class.setdefault(type(module), []).append(module)
        for stock, modules in by_class.items():
            if any("rope" in base.__name__.lower() for base in stock.__mro__):
                for module in modules:
                    rope = self._rope(stock.__call__, self._kernels.rope(module))
                    subclasses.apply([module], {"__call__": rope})
            elif issubclass(stock, nn.Conv1d):
                subclasses.apply(modules, {"__call__": self._conv(stock.__call__)})
            elif methods := redirected(stock, ours):
                subclasses.apply(modules, methods)

    def enter(self, view: RecurrentView) -> None:
        self._recurrent = view

    def end_pass(self) -> None:
        del self.layout
        self._recurrent = None

    def _rope(self, stock: Callable[..., mx.array], kernel: RowRope | None) -> Callable[..., Any]:
        def by_row(module: nn.Module, x: mx.array, positions: mx.array) -> mx.array:
            if kernel is not None:
                return kernel(x, positions)
            # RoPE takes one offset for each batch entry, so the rows become the batch.
            return stock(module, x.swapaxes(0, 2), offset=positions).swapaxes(0, 2)

        def rotate(module: nn.Module, x: mx.array, offset: object = 0) -> mx.array:
            layout = self.layout
            if axes := layout.axes:
                time, down, across = (by_row(module, x, each) for each in axes.positions)
                axis = axes.of_feature
                return mx.where(axis == 0, time, mx.where(axis == 1, down, across))
            if kernel is None and layout.linear:
                return stock(module, x, offset=layout.offset)
            return by_row(module, x, layout.positions)

        return rotate

    def _conv(self, stock: Callable[..., mx.array]) -> Callable[..., Any]:
        return lambda module, inputs: self._layer().convolve(partial(stock, module), inputs)

    def _gated_delta_update(self, *arguments: Any, **options: Any) -> tuple[mx.array, None]:
        rule = rules.gated_delta(self._kernels, arguments[5], arguments[6], options)
        return self._layer().recur(rule, arguments[:5]), None

    def _ssm_update(self, *arguments: Any) -> tuple[mx.array, None]:
        x, a_log, b, c, skip, dt, dt_bias, _, limit = arguments[:9]
        rule = rules.mamba2(self._kernels, a_log, skip, dt_bias, limit)
        return self._layer().recur(rule, (x, b, c, dt)), None

    def _query_scale(self, rows: int, offset: object, beta: float, period: int) -> mx.array:
        """Ministral 3 scales queries by their position, which mlx-lm takes from the row number."""
        return (1 + beta * mx.log(1 + mx.floor(self.layout.positions / period)))[:, None]

    def _layer(self) -> RecurrentView:
        if self._recurrent is None:
            raise StructureError(_("it has a convolution or a recurrence without a cache"))
        return self._recurrent
