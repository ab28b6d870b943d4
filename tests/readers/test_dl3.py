import gzip
import shutil

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import Table
from astropy.time import Time
from astropy.utils import iers

from csea import grid
from csea.response import CELL_EDGES
from dl3_files import (
    AREA,
    TARGET,
    TSTART,
    aeff,
    edisp,
    pointing,
    response_axes,
    table,
    write_run,
)
from flarewatch.data.errors import InputError
from flarewatch.data.messages import RunStart, StreamKey
from flarewatch.io.readers import sky
from reading import read

ONE_TEV = np.searchsorted(grid.CENTERS, 0)


def safe_range(start):
    rows = np.flatnonzero(start.response.matrix.any(axis=1))
    return 10 ** CELL_EDGES[[rows[0], rows[-1] + 1]]


def starts(messages):
    return [message for message in messages if isinstance(message, RunStart)]


@pytest.mark.parametrize(
    ("days", "fraction", "scale"),
    [(51910, 0.000742870370370, "TT"), (52706, 0.0, "utc"), (53000, 0.5, "TAI")],
)
def test_times_match_astropy_across_leap_seconds(tmp_path, days, fraction, scale):
    path = write_run(tmp_path / "run.fits", MJDREFI=days, MJDREFF=fraction, TIMESYS=scale)
    start, events, stop = read(path)
    with iers.conf.set_temp("auto_download", False), iers.conf.set_temp("auto_max_age", None):
        reference = Time(days, fraction, format="mjd", scale=scale.lower())
        expected = (reference + (TSTART + np.array([0, 10, 1000])) * u.s).utc.unix
    assert [start.start, events.time[0], stop.stop] == pytest.approx(expected, abs=1e-3, rel=0)


@pytest.mark.parametrize("key", ["MJDREFI", "MJDREFF", "TIMESYS"])
def test_a_missing_time_reference_is_refused(tmp_path, key):
    with pytest.raises(InputError, match=rf"run\.fits: .*{key}"):
        read(write_run(tmp_path / "run.fits", **{key: None}))


def test_events_outside_the_good_times_are_counted_and_the_gap_is_announced(tmp_path):
    time = [950, 50, 400, -3, 1001, 700, -TSTART, np.nan]
    path = write_run(tmp_path / "run.fits", time=time, gti=[(600, 1000), (0, 200), (100, 300)])
    start, events, stop = read(path)
    assert events.time - start.start == pytest.approx([50, 700, 950])
    assert events.dropped == {"outside the good times": 5}
    assert np.subtract(start.gaps, start.start) == pytest.approx(np.array([[300, 600]]))
    assert (stop.stop - start.start, start.live_fraction) == pytest.approx((1000, 0.9))


def test_an_even_background_fills_the_regions_in_the_ratio_alpha(tmp_path):
    rng, n = np.random.default_rng(0), 200_000
    field = pointing().directional_offset_by(
        rng.uniform(0, 360, n) * u.deg, 0.6 * np.sqrt(rng.random(n)) * u.deg
    )
    path = write_run(tmp_path / "run.fits", sky=field, time=np.linspace(0, 999, n))
    start, events, _ = read(path)
    assert events.on.sum() == (field.separation(TARGET).deg < 0.1).sum()
    assert start.alpha * (~events.on).sum() == pytest.approx(n * (0.1 / 0.6) ** 2, rel=0.02)
    assert len(events) + events.dropped["outside the regions"] == n


@pytest.mark.parametrize("offset", [0.35, 0.4, 0.5, 0.7, 2.0])
@pytest.mark.parametrize("radius", [0.05, 0.11, 0.2, 0.3])
def test_off_regions_neither_overlap_nor_touch_the_source(offset, radius):
    turns = np.append(0, sky.off_angles(offset, radius))
    centers = SkyCoord(0, 0, unit="deg").directional_offset_by(turns * u.deg, offset * u.deg)
    apart = centers[:, None].separation(centers).deg
    assert apart[np.triu_indices(len(turns), 1)].min() > 2 * radius - 1e-3
    assert apart[0, 1:].min() > radius + sky.SOURCE_CLEARANCE - 1e-3


def test_a_rad_max_table_cuts_by_energy_and_sets_the_number_of_regions(tmp_path):
    axes = {"ENERG": ([0.1, 0.2, 1, 100], "TeV"), "THETA": ([0.3, 0.5], "deg")}
    cut = table("RAD_MAX", axes, RAD_MAX=([[0.45, 0.25, 0.1]], "deg"))
    path = write_run(
        tmp_path / "run.fits",
        [aeff(RAD_MAX=None), edisp(), cut],
        sky=TARGET.directional_offset_by(30 * u.deg, [0.2, 0.2, 0.05] * u.deg),
        time=[1, 2, 3],
        energy=[0.5, 2, 3],
    )
    start, events, _ = read(path)
    assert list(events.energy) == [0.5, 3]
    assert start.alpha == pytest.approx(1 / 3)
    # Below 0.2 TeV the ON circle covers the pointing, so those energies have no OFF region.
    assert 0.2 <= safe_range(start)[0] < 0.23


@pytest.mark.parametrize("scale", [1.0, 0.1])
def test_the_response_holds_the_area_however_the_dispersion_is_normalised(tmp_path, scale):
    start = read(write_run(tmp_path / "run.fits", [aeff(), edisp(scale)]))[0]
    column = start.response.matrix[:, ONE_TEV]
    assert column.sum() == pytest.approx(AREA * 1e4)
    below = (1 / 10 ** grid.CENTERS[ONE_TEV] - 0.9) / 0.2
    assert column[CELL_EDGES[1:] < 0.01].sum() / column.sum() == pytest.approx(below)
    assert safe_range(start) == pytest.approx([0.1, 100])


def test_safe_range_keywords_round_inwards_to_cell_edges(tmp_path):
    path = write_run(tmp_path / "run.fits", [aeff(LO_THRES=0.33, HI_THRES=30), edisp()])
    assert safe_range(read(path)[0]) == pytest.approx([10**-0.45, 10**1.45])


def psf_of(form):
    def constant(value, unit=None):
        return np.full((1, 30), value), unit

    if form == "king":
        columns = {"GAMMA": constant(2), "SIGMA": constant(0.1, "deg")}
        return table("PSF", response_axes(), **columns), 1 - 1 / (1 + 0.2**2 / (4 * 0.1**2))
    if form == "gaussians":
        columns = {f"SIGMA_{n}": constant(s, "deg") for n, s in ((1, 0.1), (2, 0.2), (3, 0))}
        columns |= {"AMPL_2": constant(0.25), "AMPL_3": constant(0), "SCALE": constant(1)}
        return table("PSF", response_axes(), **columns), 1 - (np.exp(-2) + np.exp(-0.5)) / 2
    edges = np.linspace(0, 1, 201)
    profile = np.exp(-((edges[1:] - 0.0025) ** 2) / 0.02)[:, None, None] * np.ones((1, 2, 30))
    axes = response_axes((0, 1, 2)) | {"RAD": (edges, "deg")}
    return table("PSF", axes, RPSF=(profile, "sr-1")), 1 - np.exp(-2)


@pytest.mark.parametrize("form", ["table", "gaussians", "king"])
def test_a_full_enclosure_area_is_corrected_for_containment(tmp_path, form):
    psf, contained = psf_of(form)
    responses = [aeff(HDUCLAS3="FULL-ENCLOSURE", RAD_MAX=None), edisp(), psf]
    start = read(write_run(tmp_path / "run.fits", responses), selection={"on_radius": 0.2})[0]
    assert start.response.acceptance[ONE_TEV] == pytest.approx(AREA * 1e4 * contained, rel=1e-3)


@pytest.mark.parametrize(
    ("responses", "cause"),
    [
        ([aeff(HDUCLAS3="FULL-ENCLOSURE"), edisp()], "no PSF"),
        ([aeff(RAD_MAX=None), edisp()], "no RAD_MAX"),
        ([aeff()], "no EDISP"),
    ],
)
def test_an_incomplete_response_is_refused(tmp_path, responses, cause):
    with pytest.raises(InputError, match=rf"run\.fits: .*{cause}"):
        read(write_run(tmp_path / "run.fits", responses))


@pytest.mark.parametrize(("offset", "reason"), [(0, "no reflected OFF"), (3, "outside the field")])
def test_a_target_without_off_regions_makes_the_run_unusable(tmp_path, offset, reason):
    start, events, _ = read(write_run(tmp_path / "run.fits", at=pointing(offset)))
    assert reason in start.unusable
    assert (len(events), events.dropped) == (0, {"unusable run": 99})


def test_the_target_is_placed_by_configuration_then_header_then_name(tmp_path):
    named = write_run(tmp_path / "named.fits")
    stated = write_run(tmp_path / "stated.fits", RA_OBJ=83.65, DEC_OBJ=22.0)
    assert read(named)[0].ra == 83.6331
    assert read(stated)[0].ra == 83.65
    assert read(stated, targets={"crab nebula": {"ra": 83.6, "dec": 22}})[0].ra == 83.6
    with pytest.raises(InputError, match=r'\[targets."New source"\]'):
        read(write_run(tmp_path / "new.fits", OBJECT="New source"))


def test_a_sparse_header_is_enough(tmp_path):
    missing = dict.fromkeys(["OBJECT", "TELESCOP", "DEADC", "TSTOP"])
    start, events, _ = read(write_run(tmp_path / "run.fits", LIVETIME=950, ONTIME=1000, **missing))
    assert (start.stream, start.live_fraction) == (StreamKey("unknown", "Crab"), 0.95)
    assert events.on.sum() == 99


def test_energies_follow_their_unit_and_gev_for_tev_is_refused(tmp_path):
    events = read(write_run(tmp_path / "gev.fits", energy=700.0, unit="GeV"))[1]
    assert events.energy == pytest.approx(0.7)
    with pytest.raises(InputError, match="probably in GeV"):
        read(write_run(tmp_path / "wrong.fits", energy=700.0))


@pytest.fixture
def store(tmp_path):
    """Two runs whose names sort against time, with their response in another folder."""
    for folder in ("data", "irf"):
        (tmp_path / folder).mkdir()
    fits.HDUList([fits.PrimaryHDU(), aeff(), edisp()]).writeto(tmp_path / "irf" / "irf.fits")
    rows = []
    for number, name, days in ((7, "b.fits", 52706), (8, "a.fits", 52707)):
        write_run(tmp_path / "data" / name, [], OBS_ID=number, MJDREFI=days)
        rows += [
            (number, "events", "data", name, "EVENTS"),
            (number, "gti", "data", name, "EVENTS"),  # a slip that CTA's first data challenge has
            (number, "aeff", "irf", "irf.fits", "EFFECTIVE AREA"),
            (number, "edisp", "irf", "irf.fits", "ENERGY DISPERSION"),
        ]
    names = "OBS_ID", "HDU_TYPE", "FILE_DIR", "FILE_NAME", "HDU_NAME"
    Table(rows=rows, names=names, meta={"EXTNAME": "HDU_INDEX"}).write(tmp_path / "hdu-index.fits")
    (tmp_path / "LICENSE.txt").write_text("Free to use.")
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "runs"),
    [("", [7, 8]), ("*", [7, 8]), ("hdu-index.fits", [7, 8]), ("data/a.fits", [8])],
)
def test_runs_find_their_responses_through_the_index(store, pattern, runs):
    found = starts(read(*(store.glob(pattern) if pattern else [store])))
    assert [start.run for start in found] == runs
    assert found[0].response.acceptance[ONE_TEV] == pytest.approx(AREA * 1e4)


def test_a_lone_response_file_serves_without_an_index(store):
    (store / "hdu-index.fits").unlink()
    assert len(starts(read(store / "data", store / "irf" / "irf.fits"))) == 2
    with pytest.raises(InputError, match="no AEFF"):
        read(store / "data")


def test_a_response_file_that_is_gone_is_named(store):
    (store / "irf" / "irf.fits").unlink()
    with pytest.raises(InputError, match=r"irf\.fits: no such file"):
        read(store)


def test_a_run_given_twice_counts_once(tmp_path):
    path = write_run(tmp_path / "run.fits")
    assert len(starts(read(path, tmp_path, shutil.copy(path, tmp_path / "copy.fits")))) == 1


@pytest.mark.parametrize("name", ["cut.fits", "cut.fits.gz"])
@pytest.mark.parametrize("kept", [0.001, 0.08, 0.15, 0.3, 0.5, 0.7, 0.9])
def test_a_truncated_file_is_refused_beside_a_whole_one(tmp_path, name, kept):
    whole = write_run(tmp_path / "whole.fits")
    content = write_run(tmp_path / "other.fits", OBS_ID=2).read_bytes()
    content = gzip.compress(content) if name.endswith("gz") else content
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=rf"{name}: .*cut short"):
        read(whole, tmp_path / name)


def test_fact_runs_have_the_published_on_count(shared_data):
    messages = read(*(shared_data / "fact-dl3").iterdir())
    assert len(starts(messages)) == 125
    assert np.all(np.diff([start.start for start in starts(messages)]) > 0)
    assert sum(events.on.sum() for events in messages[1::3]) == 691
