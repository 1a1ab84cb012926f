import sys
from unittest.mock import patch

import pytest

if sys.platform == "linux":
    from app.engine.cpu.kernels import ISA_VARIABLE, load_cpu_kernels
    from app.engine.cpu.threads import thread_count
else:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="module", autouse=True)
def several_threads():
    """Even in a worker that has one core, since the pool is under test too."""
    with patch("app.engine.cpu.kernels.thread_count", lambda: max(2, thread_count())):
        yield


@pytest.fixture(scope="module", params=["avx512-vnni", "avx2", "arm-i8mm", "arm-dot", "portable"])
def kernels(request):
    """The kernels on each instruction set that this CPU has."""
    load_cpu_kernels()  # a missing extension is a failure, not a skip
    from app.engine.cpu._native import instruction_sets

    if request.param not in instruction_sets():
        pytest.skip(f"this CPU cannot run {request.param}")
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv(ISA_VARIABLE, request.param)
        return load_cpu_kernels()
