"""The update rules of Gated DeltaNet and Mamba-2, as steps for the kernels to take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.gated_delta import gated_delta_update
from mlx_lm.models.ssm import compute_dt, ssm_update

from app.engine.backend import Kernels, Steps
from app.engine.model.layout import StructureError
from app.engine.model.recurrent import Deferred
from app.engine.tree.shape import Tree
from app.i18n import _


@dataclass(frozen=True)
class Rule:
    """One layer's `Recurrence`. Both functions take its inputs, each (1, rows, ...)."""

    kernels: Kernels
    update: Callable[..., tuple[mx.array, mx.array]]  # mlx-lm's, for a chain; takes the state too
    steps: Callable[..., Steps]
    skip: mx.array | None = None  # how much of each head's values goes straight to its outputs

    def __call__(
        self, inputs: Sequence[mx.array], state: mx.array | None, tree: Tree
    ) -> tuple[mx.array, Deferred]:
        kernels = self.kernels
        if tree.is_chain and not kernels.recurs_chains:
            out, after_all = self.update(*inputs, state)
            return (
                out,
                lambda rows: (
                    after_all
                    if len(rows) == len(tree)
                    else kernels.advance(self.steps(*inputs), state, rows)
                ),
            )
        steps = self.steps(*inputs)
        out = kernels.recur(steps, state, tree)
        if self.skip is not None:
            out = out + steps.v * self.skip[:, None]
        return out, partial(kernels.advance, steps, state)


def gated_delta(
    kernels: Kernels, a_log: mx.array, dt_bias: mx.array, options: dict[str, Any]
) -> Rule:
    """Its inputs are q, k, v, a and b; `options` are the keywords of `gated_delta_update`."""

    def update(q: mx.array, k: mx.array, v: mx.array, a: mx.array, b: mx.array, state: Any) -> Any:
        return gated_delta_update(q, k, v, a, b, a_log, dt_bias, state, **options)

    def steps(q: mx.array, k: mx.array, v: mx.array, a: mx.array, b: mx.array) -> Steps:
        if options.get("lower_bound") is not None or a.ndim != 3:
            raise StructureError(
                _("its recurrent layers have a kind of gate that is not supported")
            )
        log_decay, beta = _delta_gates(a, b, a_log, dt_bias)
        gain = beta * 2 if options.get("allow_neg_eigval") else beta
        return Steps(q, k, v, log_decay, gain, delta=True)

    return Rule(kernels, update, steps)


def mamba2(
    kernels: Kernels, a_log: mx.array, skip: mx.array, dt_bias: mx.array, limit: tuple[float, float]
) -> Rule:
    """Its inputs are x, B, C and dt."""

    def update(x: mx.array, b: mx.array, c: mx.array, dt: mx.array, state: Any) -> Any:
        return ssm_update(x, a_log, b, c, skip, dt, dt_bias, state, limit)

    def steps(x: mx.array, b: mx.array, c: mx.array, dt: mx.array) -> Steps:
        log_decay, step = _mamba_gates(dt, a_log, dt_bias, limit)
        return Steps(c, b, x, log_decay, step, delta=False)

    return Rule(kernels, update, steps, skip)


@mx.compile
def _delta_gates(
    a: mx.array, b: mx.array, a_log: mx.array, dt_bias: mx.array
) -> tuple[mx.array, mx.array]:
    """Rounded as mlx-lm rounds them, and in one launch on a GPU."""
    log_decay = -mx.exp(a_log.astype(mx.float32)) * nn.softplus(a + dt_bias)
    return log_decay, mx.sigmoid(b).astype(mx.float32)


@mx.compile
def _mamba_gates(
    dt: mx.array, a_log: mx.array, dt_bias: mx.array, limit: tuple[float, float]
) -> tuple[mx.array, mx.array]:
    step = compute_dt(dt, dt_bias, limit)
    return -mx.exp(a_log).astype(mx.float32) * step, step
