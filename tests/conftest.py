import os
from pathlib import Path

import pytest
from hypothesis import settings

# The test processes already fill the cores, and on one thread batches are measured strictly in turn.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("outlens", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("outlens")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not at ../shared/data")
    return folder
