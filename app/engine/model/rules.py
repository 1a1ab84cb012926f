"""The update rules of Gated DeltaNet and Mamba-2, for a chain and for a tree."""

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.gated_delta import gated_delta_update
from mlx_lm.models.ssm import compute_dt, ssm_update

from app.engine.backend import Kernels
from app.engine.model.layout import StructureError
from app.engine.model.recurrent import Recurrence
from app.engine.stock.recurrence import state_space_tree
from app.engine.tree.shape import Tree


def gated_delta(
    kernels: Kernels, a_log: mx.array, dt_bias: mx.array, options: dict[str, Any]
) -> Recurrence:
    """Its inputs are q, k, v, a and b; `options` are the keywords of `gated_delta_update`."""

    def chain(inputs: Sequence[mx.array], state: mx.array | None) -> Any:
        q, k, v, a, b = inputs
        return gated_delta_update(q, k, v, a, b, a_log, dt_bias, state, **options)

    def tree(inputs: Sequence[mx.array], state: mx.array | None, shape: Tree) -> mx.array:
        q, k, v, a, b = inputs
        if options.get("lower_bound") is not None or a.ndim != 3:
            raise StructureError("its recurrent layers have a kind of gate that is not supported")
        if state is None:
            state = mx.zeros((1, *v.shape[2:], k.shape[3]))
        log_decay, beta = _gates(a, b, a_log, dt_bias)
        if options.get("allow_neg_eigval"):
            beta = beta * 2
        return kernels.gated_delta_tree(q, k, v, log_decay, beta, state, shape)

    return Recurrence(chain, tree)


def mamba2(
    a_log: mx.array, skip: mx.array, dt_bias: mx.array, limit: tuple[float, float]
) -> Recurrence:
    """Its inputs are x, B, C and dt."""

    def chain(inputs: Sequence[mx.array], state: mx.array | None) -> Any:
        x, b, c, dt = inputs
        return ssm_update(x, a_log, b, c, skip, dt, dt_bias, state, limit)

    def tree(inputs: Sequence[mx.array], state: mx.array | None, shape: Tree) -> mx.array:
        x, b, c, dt = inputs
        if state is None:
            state = mx.zeros((1, *x.shape[2:], b.shape[3]))
        step = compute_dt(dt, dt_bias, limit)
        log_decay = -mx.exp(a_log).astype(mx.float32) * step
        out = state_space_tree(step[..., None] * x, b, c, log_decay, state, shape)
        return out.astype(x.dtype) + x * skip[:, None]

    return Recurrence(chain, tree)


@mx.compile
def _gates(
    a: mx.array, b: mx.array, a_log: mx.array, dt_bias: mx.array
) -> tuple[mx.array, mx.array]:
    """Rounded as mlx-lm rounds them, and in one launch on a GPU."""
    log_decay = -mx.exp(a_log.astype(mx.float32)) * nn.softplus(a + dt_bias)
    return log_decay, mx.sigmoid(b).astype(mx.float32)
