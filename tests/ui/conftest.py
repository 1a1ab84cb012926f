import gc

import pytest


@pytest.fixture(scope="module", autouse=True)
def collect_widgets():
    """Here, and not on whichever thread of a later test happens to start a collection."""
    yield
    gc.collect()
