import os
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

# The workers already use every core. The variables reach libraries that load later, and commands.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
threadpool_limits(1)

SIMULATING_FOLDERS = (
    Path(__file__).parent,
    Path(__file__).parents[1] / "daemon/flarewatch/simulation",
)


def pytest_addoption(parser):
    parser.addoption("--reseed", type=int, metavar="N", help="draw all simulated data anew")


def pytest_configure(config):
    """With `--reseed N`, mix N into the seed of each generator that a test or the simulator makes.

    The analysis keeps its own seeds: they are part of what is tested. So does `demo`.
    """
    if not (number := config.getoption("reseed")):
        return
    default_rng = np.random.default_rng

    def simulates(seed):
        caller = Path(sys._getframe(2).f_code.co_filename)
        return seed is not None and any(map(caller.is_relative_to, SIMULATING_FOLDERS))

    def reseeded(seed=None):
        if simulates(seed):
            seed = np.random.SeedSequence(seed, spawn_key=[number])
        return default_rng(seed)

    class Reseeded(random.Random):
        def __init__(self, seed=None):
            super().__init__(f"{seed} {number}" if simulates(seed) else seed)

    np.random.default_rng, random.Random = reseeded, Reseeded


@pytest.fixture(scope="session")
def shared_data():
    """The public test data, which lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("the public test data are not at ../shared/data")
    return folder
