"""Chooses the back end: Metal on a Mac, our CPU kernels on Linux, else stock MLX."""

import logging
import re
import sys

import mlx.core as mx

from app.engine.backend import Kernels
from app.engine.options import KernelChoice
from app.engine.stock.kernels import StockKernels
from app.errors import UserError
from app.i18n import _

log = logging.getLogger(__name__)

FIRST_GPU_WITH_ACCELERATORS = 17  # the M5's generation, in names such as applegpu_g17s


def choose_kernels(choice: KernelChoice) -> Kernels:
    metal = mx.metal.is_available() and _gpu_works()
    if choice == "stock":
        return StockKernels()
    if metal:
        from app.engine.metal.kernels import load_metal_kernels

        return load_metal_kernels()
    if mx.default_device() == mx.gpu:
        return StockKernels()
    try:
        return _cpu_kernels()
    except UserError as error:
        text = _("Replies will be very slow, on stock MLX's CPU code. {error}")
        return StockKernels((text.format(error=error),))


def unused_accelerators() -> bool:
    """Whether the GPU has neural accelerators (NAX) that this macOS or MLX build cannot use."""
    # A phone's GPU, whose name ends in p, gets them a generation later and is left out here.
    gpu = re.fullmatch(r"applegpu_g(\d+)[^p]", str(mx.device_info().get("architecture")))
    has_them = gpu is not None and int(gpu[1]) >= FIRST_GPU_WITH_ACCELERATORS
    return has_them and not mx.metal.is_nax_available()


def _gpu_works() -> bool:
    """`mx.metal.is_available()` says only that MLX was built with Metal. If not, uses the CPU.

    A sandbox or a virtual machine may have no GPU: https://github.com/ml-explore/mlx/issues/3397
    """
    try:
        mx.eval(mx.add(1, 1, stream=mx.gpu))
    except (RuntimeError, ValueError):
        log.warning("MLX cannot use the GPU", exc_info=True)
        mx.set_default_device(mx.cpu)
        return False
    return True


def _cpu_kernels() -> Kernels:
    if sys.platform == "linux":
        from app.engine.cpu.kernels import load_cpu_kernels

        return load_cpu_kernels()
    raise UserError(_("MLX found no Metal GPU. Run the app on Apple silicon, outside any sandbox."))
