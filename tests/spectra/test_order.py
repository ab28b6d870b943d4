"""Slices out of time order, late events, and data that prove bad."""

import math
from itertools import permutations

import numpy as np
import pytest
from msgspec.structs import replace

from datasets import assuming, conditions, draw, flux_of
from flarewatch.engine.dataset import total
from flarewatch.engine.spectra import SlidingWindows, Spectra
from flarewatch.engine.spectra.runs import MOST_PARTS
from flarewatch.engine.state import spectra as stored
from flarewatch.engine.state.codec import Codec
from nights import T0

GIVEN = assuming(length=120, step=60)


def observation(rng, name, start, seconds=300):
    times = range(start, start + seconds, 10)
    return [(name, draw(rng, flux_of(0.5), flux_of(0.05), time, 10)) for time in times]


def feed(spectra, slices, closing=True):
    """The windows that they close, as (end after T0, fields)."""
    found = []

    def close(time, name=None):
        for stop in spectra.close_windows(time, name):
            found.append((stop - T0, spectra.compare_window(stop, GIVEN).record_fields()))

    for name, piece in slices:
        close(piece.start, name)
        spectra.update(name, piece)
        close(piece.stop, name)
    for name in dict(slices) if closing else ():
        spectra.end_run(name, GIVEN)
    return found


def counts(found):
    return sorted((end, fields["n_on"], fields["livetime"]) for end, fields in found)


@pytest.fixture
def spectra():
    return Spectra(SlidingWindows(120, 60))


def test_datasets_add_in_any_order(rng):
    parts = [draw(rng, flux_of(9), flux_of(1), 10 * n, 10, 10.0 * n) for n in (1, 2, 3)]
    for order in permutations(parts):
        whole = total(order)
        assert (whole.start, whole.stop, whole.livetime) == (T0 + 10, T0 + 40, 30)
        assert whole.conditions == conditions(30.0)
        assert whole.zenith == pytest.approx(20)


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_late_file_gets_the_windows_that_it_would_have_had(rng, spectra, interleaved):
    early, late = observation(rng, "early", 0), observation(rng, "late", 3600)
    expected = feed(Spectra(SlidingWindows(120, 60)), early + late)
    mixed = [x for pair in zip(late, early, strict=True) for x in pair]
    assert counts(feed(spectra, mixed if interleaved else late + early)) == counts(expected)


def test_the_live_windows_go_on_after_a_late_file(rng, spectra):
    first, second = observation(rng, "first", 3600), observation(rng, "second", 3900)
    feed(spectra, first)
    feed(spectra, observation(rng, "late", 0))
    [(_, fields), *_] = feed(spectra, second)
    assert fields["livetime"] == 120 and fields["emd"] is not None


def test_no_window_is_published_twice(rng, spectra):
    found = feed(spectra, observation(rng, "b", 90)) + feed(spectra, observation(rng, "a", 0, 90))
    spectra.close_windows(math.inf)
    assert sorted(end for end, _ in found) == [60, 120, 180, 240, 300, 360, 420]


def test_a_clock_that_was_far_ahead_stops_no_later_window(rng, spectra):
    feed(spectra, observation(rng, "wrong", 10**8, 90))
    ends = [end for end, _ in feed(spectra, observation(rng, "right", 0))]
    assert ends[1:] == [60, 120, 180, 240, 300]
    assert not spectra.windows.pending and len(spectra.windows.blocks) < 10


def test_late_events_join_their_run_and_later_windows_but_bring_no_live_time(rng, spectra):
    slices = observation(rng, "run", 0, 180)
    feed(spectra, slices[:14], closing=False)
    late = replace(slices[7][1], livetime=0.0, livetimes={conditions(): 0.0}, cosmic_rays=0.0)
    spectra.update("run", late)
    [(_, window)] = feed(spectra, slices[14:], closing=False)
    run = spectra.end_run("run", GIVEN).measurement.dataset
    on = [piece.n_on for _, piece in slices]
    assert (window["n_on"], window["livetime"]) == (sum(on[6:]) + late.n_on, 120)
    assert (run.n_on, run.livetime) == (sum(on) + late.n_on, 180)


def test_disowned_data_leave_the_run_and_later_windows(rng, spectra):
    slices = observation(rng, "run", 0, 180)
    feed(spectra, slices[:14], closing=False)
    spectra.disown(T0 + 60, T0 + 120)
    [(_, window)] = feed(spectra, slices[14:], closing=False)
    on = [piece.n_on for _, piece in slices]
    assert (window["n_on"], window["livetime"]) == (sum(on[12:]), 60)
    assert spectra.end_run("run", GIVEN).measurement.dataset.n_on == sum(on[:6] + on[12:])


def test_an_endless_run_stays_small_and_whole(rng, spectra):
    for minute in range(600):
        spectra.update("run", draw(rng, flux_of(0), flux_of(0.05), 60 * minute, 60))
    assert len(spectra.runs["run"].finished) < MOST_PARTS
    assert spectra.end_run("run", GIVEN).measurement.dataset.livetime == 36_000


def test_a_restore_changes_nothing(rng, spectra):
    slices = observation(rng, "b", 3600, 600) + observation(rng, "a", 0, 200)
    expected, found = feed(Spectra(SlidingWindows(120, 60)), slices), []
    for part in np.array_split(np.arange(len(slices)), 9):
        found += feed(spectra, [slices[number] for number in part], closing=False)
        codec = Codec()
        data = codec.encode(stored.save(spectra, codec))
        spectra = stored.load(codec.decode(data, stored.State), codec)
    assert found == expected
