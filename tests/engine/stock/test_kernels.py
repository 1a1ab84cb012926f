import subprocess
import sys
from types import SimpleNamespace

import mlx.core as mx
import pytest

from app.engine.kernels import choose_kernels
from app.errors import UserError

on_a_cpu = pytest.mark.skipif(mx.default_device() != mx.cpu, reason="needs MLX on a CPU")


def offer(monkeypatch, back_end, load):
    module = SimpleNamespace(**{f"load_{back_end}_kernels": load})
    monkeypatch.setitem(sys.modules, f"app.engine.{back_end}.kernels", module)


def test_a_mac_gets_metal_unless_stock_is_asked_for(monkeypatch):
    monkeypatch.setattr(mx.metal, "is_available", lambda: True)
    monkeypatch.setattr(mx, "gpu", mx.default_device())
    offer(monkeypatch, "metal", lambda: "metal")
    assert choose_kernels("auto") == "metal"
    assert (choose_kernels("stock").name, choose_kernels("stock").notices) == ("stock", ())


@on_a_cpu
def test_a_metal_build_with_no_gpu_falls_back_and_says_so(monkeypatch):
    monkeypatch.setattr(mx.metal, "is_available", lambda: True)
    monkeypatch.setattr(sys, "platform", "darwin")
    kernels = choose_kernels("auto")
    assert (kernels.name, kernels.on_gpu) == ("stock", False)
    assert "found no Metal GPU" in kernels.notices[0]


@on_a_cpu
def test_without_the_extension_stock_says_why_it_is_slow(monkeypatch):
    def missing():
        raise UserError("The extension was not built.")

    offer(monkeypatch, "cpu", missing)
    kernels = choose_kernels("auto")
    (notice,) = kernels.notices
    assert (kernels.name, kernels.on_gpu) == ("stock", False)
    assert "slow" in notice
    assert "The extension was not built." in notice
    assert kernels.row_counts(has_experts=False) == tuple(range(1, 33))


COMPILED_ACTIVATION = """
import mlx.core as mx, mlx.nn as nn
from app.engine.kernels import choose_kernels
choose_kernels("stock")
print(round(nn.silu(mx.array([1.0, 2.0]))[0].item(), 3))
"""


@on_a_cpu
def test_a_cpu_needs_no_compiler_at_run_time(tmp_path):
    command = [sys.executable, "-c", COMPILED_ACTIVATION]
    bare = {"PATH": str(tmp_path), "TMPDIR": str(tmp_path)}
    assert subprocess.check_output(command, env=bare, text=True) == "0.731\n"
