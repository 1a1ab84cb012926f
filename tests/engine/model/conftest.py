import functools

import pytest

from app.engine.kernels import choose_kernels
from app.engine.model.loading import load_model
from tests.engine.model.support import quiet
from tests.engine.tiny_models import write_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A family's checkpoint, written once."""
    return functools.cache(lambda family: write_tiny_model(family, tmp_path_factory.mktemp(family)))


@pytest.fixture
def load(tiny):
    def load(family, bits="none", kernels="stock"):
        return load_model(tiny(family), bits, choose_kernels(kernels), quiet)

    return load
