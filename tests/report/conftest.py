import pytest

from flarewatch import simulation
from flarewatch.engine import Engine
from flarewatch.workflows.replay import replay
from nights import settings


@pytest.fixture(scope="session")
def replayed(tmp_path_factory):
    """Replays messages with the given settings, and returns the results folder."""

    def replayed(messages, **sections):
        folder = tmp_path_factory.mktemp("results")
        replay(messages, Engine(settings(**sections)), folder)
        return folder

    return replayed


@pytest.fixture(scope="session")
def flare_night():
    """Three runs from 21:00 UTC, with a flare from 21:25 to 21:35."""
    source = simulation.Source(
        flux=2e-11, flares=[simulation.Flare(1500, 600, 5, -0.5)], rejected=1
    )
    return simulation.simulate_night([source], simulation.Night(runs=3, features=False))


@pytest.fixture(scope="session")
def flare_results(replayed, flare_night):
    return replayed(flare_night, baseline={"flux": 2e-11, "index": 2.7})
