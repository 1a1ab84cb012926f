"""Timings made to order: the shim is always slower, and no test may depend on a clock."""

from app.engine.metal.attention import TreeAttention
from app.engine.metal.recurrence import RecurrentCommit, RecurrentTree


def is_ours(operation):
    return isinstance(operation, TreeAttention | RecurrentTree | RecurrentCommit)


def kernels_win(operation, arguments):
    return 1.0 if is_ours(operation) else 2.0


def stock_wins(operation, arguments):
    return 2.0 if is_ours(operation) else 1.0
