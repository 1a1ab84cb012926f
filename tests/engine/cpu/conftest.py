import sys

import pytest

if sys.platform == "linux":
    from app.engine.cpu.kernels import ISA_VARIABLE, load_cpu_kernels
else:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="module", params=["avx512-vnni", "avx2", "arm-i8mm", "arm-dot", "portable"])
def kernels(request):
    """The kernels on each instruction set that this CPU has."""
    load_cpu_kernels()  # a missing extension is a failure, not a skip
    from app.engine.cpu._native import instruction_sets

    if request.param not in instruction_sets():
        pytest.skip(f"this CPU cannot run {request.param}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(ISA_VARIABLE, request.param)
        return load_cpu_kernels()
