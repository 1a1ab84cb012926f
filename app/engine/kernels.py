"""Chooses the back end: Metal on a Mac, our CPU kernels on Linux, else stock MLX."""

import sys

import mlx.core as mx

from app.engine.backend import Kernels
from app.engine.options import KernelChoice
from app.engine.stock.kernels import StockKernels
from app.errors import UserError


def choose_kernels(choice: KernelChoice) -> Kernels:
    if choice == "stock":
        return StockKernels()
    if mx.metal.is_available():
        from app.engine.metal.kernels import load_metal_kernels

        return load_metal_kernels()
    if mx.default_device() == mx.gpu:
        return StockKernels()
    try:
        return _cpu_kernels()
    except UserError as error:
        return StockKernels((f"Replies will be very slow, on stock MLX's CPU code. {error}",))


def _cpu_kernels() -> Kernels:
    if sys.platform == "linux":
        from app.engine.cpu.kernels import load_cpu_kernels

        return load_cpu_kernels()
    raise UserError("MLX found no Metal GPU. Run the app on Apple silicon, outside any sandbox.")
