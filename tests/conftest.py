import gc
import os

# Once pydantic is half imported, PySide6's import hook sends the other half round in a circle.
import pydantic.fields  # noqa: F401
import pytest
from hypothesis import HealthCheck, settings

from app import i18n

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run every case, at full length")


def pytest_configure(config):
    """Gives each xdist worker cores of its own, or their threads would wait for each other."""
    worker = getattr(config, "workerinput", None)
    if worker and hasattr(os, "sched_setaffinity"):
        cores, count = sorted(os.sched_getaffinity(0)), worker["workercount"]
        place = int(worker["workerid"].removeprefix("gw")) % count
        os.sched_setaffinity(0, cores[place::count] or cores)


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not item.config.getoption("--full"):
        pytest.skip("run with --full")


def pytest_collection_finish():
    gc.freeze()  # so that a collection does not walk through every imported module


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("--full")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """One cache for the whole run, so that each model is quantized once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session", autouse=True)
def session_home(tmp_path_factory, shared_cache):
    """Keeps fixtures wider than one test out of the user's real folders."""
    with pytest.MonkeyPatch.context() as patch:
        yield _use_home(patch, tmp_path_factory.mktemp("home"), shared_cache)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, shared_cache, monkeypatch):
    return _use_home(monkeypatch, tmp_path_factory.mktemp("home"), shared_cache)


def _use_home(patch, folder, cache):
    (folder / "cache").symlink_to(cache)
    patch.setenv("KFLASH_CHAT_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def small_model():
    """The real SmolLM2-135M as a Checkpoint, downloaded on first use."""
    from pathlib import Path

    from huggingface_hub import snapshot_download

    from app.engine.options import Checkpoint

    patterns = {"allow_patterns": ["*.json", "*.txt", "*.safetensors"], "ignore_patterns": ["*/*"]}
    return Checkpoint(SMALL_MODEL, Path(snapshot_download(SMALL_MODEL, **patterns)))


@pytest.fixture
def chinese():
    """As in the process of a window that is in Chinese."""
    i18n.use("zh_CN")
    yield
    i18n.use("en")
