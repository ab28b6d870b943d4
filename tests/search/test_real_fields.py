"""The public H.E.S.S. runs. These are checks of the software, and no claims about the sources."""

import numpy as np
import pytest

from csea.sphere import project, unproject
from field_runs import BURSTS, QUIET_PKS, UNLISTED, Burst, alerts, finds, real_runs
from flarewatch.data.field import Position
from flarewatch.data.records import unix_time

pytestmark = pytest.mark.usefixtures("shared_data")


@pytest.mark.parametrize("response", [True, False])
def test_the_flare_is_found_at_an_unlisted_place(response):
    delays = []
    for run in real_runs("hess/flare")[1:]:
        truth = unproject(*project(run.opening.ra, run.opening.dec, *run.pointing), *UNLISTED)
        turned = run.first(60).turned_to(*UNLISTED, "Nothing")
        (alert,) = alerts([turned if response else turned.without_response()])
        assert Position(alert.ra, alert.dec).separation(*truth) < 0.1
        delays.append(unix_time(alert.time) - run.opening.start)
    assert np.median(delays) <= 20


def test_the_flare_is_seen_sooner_at_its_known_place():
    runs = real_runs("hess/flare")
    times = [unix_time(alerts([run.first(120)], QUIET_PKS)[0].time) for run in runs]
    assert np.exp(np.log(times - np.array([run.opening.start for run in runs])).mean()) <= 13


@pytest.mark.parametrize("length", BURSTS)
def test_bursts_of_real_gamma_rays_are_found(length):
    found = [Burst(trial, length).miss(BURSTS[length]) is not None for trial in range(23)]
    assert sum(found) >= 0.85 * len(found)  # 97% are found, and then 4 in 23 are missed once in 200


@pytest.mark.parametrize("folder", ["hess/empty", "hess/flare"])
def test_nothing_new_is_found_even_without_a_response(folder):
    assert not list(finds(run.without_response() for run in real_runs(folder)))
