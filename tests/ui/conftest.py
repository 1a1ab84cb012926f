import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def collect_widgets():
    """Only here: Qt crashes if another thread's collection frees an object whose timer runs."""
    gc.disable()
    yield
    gc.collect()
    gc.enable()
