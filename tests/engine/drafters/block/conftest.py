from functools import cache

import pytest

from app.engine.kernels import choose_kernels
from app.engine.model.loading import load_model
from tests.engine.drafters.block.oracle import AsOnGpu
from tests.engine.drafters.block.targets import write_target


@pytest.fixture(scope="session")
def target_folder(tmp_path_factory):
    return cache(lambda family: write_target(family, tmp_path_factory.mktemp(family) / family))


@pytest.fixture(scope="module")
def load_target(target_folder):
    @cache
    def load(family, kernels="auto"):
        chosen = AsOnGpu() if kernels == "gpu" else choose_kernels(kernels)
        return load_model(target_folder(family), "none", chosen, lambda stage, fraction: None)

    return load
