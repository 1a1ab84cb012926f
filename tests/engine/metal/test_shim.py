"""The shim is only evidence if it runs known kernels rightly and refuses broken ones."""

import mlx.core as mx
import pytest
from mlx_lm.models import gated_delta

from tests.engine.metal.references import assert_close, recurrent_inputs, wide

pytestmark = pytest.mark.skipif(mx.metal.is_available(), reason="a Mac uses its GPU")

REVERSE = """
threadgroup float staged[64];
uint i = thread_position_in_grid.x;
staged[i] = x[i];
threadgroup_barrier(mem_flags::mem_threadgroup);
y[i] = T(staged[63 - i]);
"""


def run(source):
    return mx.fast.metal_kernel("probe", ["x"], ["y"], source)(
        inputs=[mx.arange(64.0)],
        template=[("T", mx.bfloat16)],
        grid=(64, 1, 1),
        threadgroup=(64, 1, 1),
        output_shapes=[(64,)],
        output_dtypes=[mx.bfloat16],
    )[0]


def test_it_runs_a_kernel_of_mlx_lm_that_macs_run_every_day(gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(mx.metal, "is_available", lambda: True)
        kernel = gated_delta._make_gated_delta_kernel()
    monkeypatch.setattr(gated_delta, "_gated_delta_kernel", kernel)
    (q, k, v, log_decay, beta, _), state = recurrent_inputs(6, 2, 64, 4, 8, mx.float32)
    inputs = q, k, v, mx.exp(log_decay), beta, state
    pairs = zip(
        gated_delta.gated_delta_kernel(*inputs), gated_delta.gated_delta_ops(*inputs), strict=True
    )
    for ours, expected in pairs:
        assert_close(ours, wide(expected))


def test_threads_share_memory_across_a_barrier(gpu):
    assert run(REVERSE).tolist() == list(range(63, -1, -1))


def test_an_unwritten_output_is_nan(gpu):
    assert mx.isnan(run("if (thread_position_in_grid.x) y[0] = T(x[0]);")[1:]).all()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("threadgroup_barrier(mem_flags::mem_threadgroup);", "", "order of threads"),
        ("threadgroup_barrier", "if (i < 32) threadgroup_barrier", "missed a barrier"),
        ("= x[i]", "= i % 2 ? simd_sum(x[i]) : 0.0f", "diverged"),
        ("y[i]", "y[i + 1]", "outside its output"),
        ("T(staged[63 - i])", "staged[63 - i]", "Unable to build"),
    ],
)
def test_it_refuses_a_broken_kernel(gpu, old, new, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        run(REVERSE.replace(old, new))
