import pytest

from tests.api.harness import Engine, Service
from tests.engine.tiny_models import write_tiny_model


@pytest.fixture(scope="session")
def dense_model(tmp_path_factory):
    return write_tiny_model("qwen3", tmp_path_factory.mktemp("dense"))


@pytest.fixture(scope="module")
def engine(dense_model):
    engine = Engine(dense_model)
    yield engine
    engine.worker.close()


@pytest.fixture
def service(engine):
    with Service(engine.worker, engine.name) as service:
        yield service
