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


@pytest.fixture
def launches(gpu, monkeypatch):
    """The name of each kernel that is launched. `launches.edits` changes sources before that."""
    log = Launches()
    make = mx.fast.metal_kernel

    def metal_kernel(name, input_names, output_names, source):
        for old, new in log.edits.items():
            source = source.replace(old, new)
        kernel = make(name, input_names, output_names, source)

        def launch(**arguments):
            log.append(name)
            return kernel(**arguments)

        return launch

    monkeypatch.setattr(mx.fast, "metal_kernel", metal_kernel)
    return log


class Launches(list):
    def __init__(self):
        super().__init__()
        self.edits = {}
