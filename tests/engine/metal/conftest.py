import mlx.core as mx
import pytest

from tests.engine.metal.shim.gpu import EmulatedGpu


@pytest.fixture(scope="session")
def emulated_gpu(tmp_path_factory):
    return EmulatedGpu(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def gpu(request, monkeypatch):
    """Makes Metal kernels run: on the real GPU where there is one, else through the shim."""
    if not mx.metal.is_available():
        shim = request.getfixturevalue("emulated_gpu")
        monkeypatch.setattr(mx.fast, "metal_kernel", shim.metal_kernel)


@pytest.fixture(autouse=True)
def no_verdicts_yet(home):
    """The cache is otherwise shared by the whole run."""
    (home / "cache").unlink()
