import os
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

# The workers already use every core. The variables reach libraries that load later, and commands.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
threadpool_limits(1)


@pytest.fixture(scope="session")
def shared_data():
    """The public test data, which lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("the public test data are not at ../shared/data")
    return folder
