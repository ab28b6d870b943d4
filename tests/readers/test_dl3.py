import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits
from astropy.table import Table
from astropy.time import Time
from astropy.utils import iers

from csea import grid
from csea.response import CELL_EDGES
from dl3_files import (
    AREA,
    ENERGY_EDGES,
    TARGET,
    TSTART,
    aeff,
    edisp,
    even_field,
    pointing,
    response_axes,
    table,
    write_run,
)
from flarewatch.data.errors import InputError
from flarewatch.data.field import FieldResponse
from flarewatch.data.messages import StreamKey
from flarewatch.data.records import SkyMap
from nights import alerts, runs
from reading import analysed, area, read, safe_range

ONE_TEV = np.searchsorted(grid.CENTERS, 0)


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


def test_a_rad_max_table_cuts_by_energy_and_sets_the_number_of_regions(tmp_path):
    axes = {"ENERG": ([0.1, 0.2, 1, 100], "TeV"), "THETA": ([0.3, 0.5], "deg")}
    cut = table("RAD_MAX", axes, RAD_MAX=([[0.45, 0.25, 0.1]], "deg"))
    field, energy = even_field(), np.resize([0.15, 0.5, 2], 3000)
    path = write_run(
        tmp_path / "run.fits", [aeff(RAD_MAX=None), edisp(), cut], energy=energy, **field
    )
    (run,) = runs(analysed(path))
    # Below 0.2 TeV the ON circle covers the pointing, so those energies have no OFF region.
    assert run.n_on == (field["sky"].separation(TARGET).deg < np.resize([0, 0.25, 0.1], 3000)).sum()
    assert run.alpha == pytest.approx(1 / 3)


@pytest.mark.parametrize("scale", [1.0, 0.1, 7])
def test_the_response_holds_the_area_however_the_dispersion_is_normalised(tmp_path, scale):
    start = read(write_run(tmp_path / "run.fits", [aeff(), edisp(scale)]))[0]
    column = start.field.matrix(0.4)[:, ONE_TEV]
    assert area(start) == pytest.approx(AREA, rel=1e-3)
    below = (1 / 10 ** grid.CENTERS[ONE_TEV] - 0.9) / 0.2
    assert column[CELL_EDGES[1:] < 0.01].sum() / column.sum() == pytest.approx(below, rel=1e-3)
    assert safe_range(start) == pytest.approx([0.1, 100])


@pytest.mark.parametrize("as_sums", [False, True])
def test_a_dispersion_on_unequal_bins_may_hold_densities_or_sums(tmp_path, as_sums):
    edges = np.geomspace(0.25, 4, 5)
    probability = np.array([0.1, 0.4, 0.4, 0.1])
    matrix = (
        np.ones((1, 4, 30)) * (probability if as_sums else probability / np.diff(edges))[:, None]
    )
    dispersion = table("EDISP", response_axes() | {"MIGRA": (edges, None)}, MATRIX=(matrix, None))
    column = read(write_run(tmp_path / "run.fits", [aeff(), dispersion]))[0].field.matrix(0.4)[
        :, ONE_TEV
    ]
    half = 0.1 + 0.4 * (10 ** -grid.CENTERS[ONE_TEV] - 0.5) / 0.5
    assert column[CELL_EDGES[1:] < 0.01].sum() / column.sum() == pytest.approx(half, rel=1e-3)


@pytest.mark.parametrize(
    "hole", [np.s_[1], np.s_[1, 10], np.s_[:, 8:13], np.s_[0, :12], np.s_[2], np.s_[:, 25:]]
)
def test_a_nan_in_a_response_is_bridged_and_not_read_as_zero(tmp_path, hole):
    axes = response_axes((0, 0.3, 0.6, 0.9))
    gaussian = {f"SIGMA_{n}": (np.full((3, 30), 0.1), "deg") for n in (1, 2, 3)}
    gaussian |= {f"AMPL_{n}": (np.zeros((3, 30)), None) for n in (2, 3)}
    effective_area = aeff((0, 0.3, 0.6, 0.9), HDUCLAS3="FULL-ENCLOSURE", RAD_MAX=None)
    matrix = np.zeros((3, 30, 20))
    matrix[..., 9:11] = 5
    effective_area.data["EFFAREA"][0][hole] = gaussian["SIGMA_1"][0][hole] = np.nan
    matrix[..., 9][hole] = np.nan
    migra = {"MIGRA": (np.linspace(0, 2, 21), None)}
    dispersion = table("EDISP", axes | migra, MATRIX=(matrix.swapaxes(1, 2), None))
    responses = [effective_area, dispersion, table("PSF", axes, **gaussian)]
    start = read(write_run(tmp_path / "run.fits", responses))[0]
    column = start.field.matrix(0.4, 0.1)[:, ONE_TEV] / 1e4
    assert column.sum() == pytest.approx(AREA * (1 - np.exp(-0.5)), rel=0.005)
    assert column[CELL_EDGES[1:] < 0.01].sum() / column.sum() == pytest.approx(0.358, abs=0.002)


def test_a_background_table_gives_the_rate_in_each_cell(tmp_path):
    sides = np.linspace(-2, 2, 21), "deg"
    energy = np.sqrt(ENERGY_EDGES[1:] * ENERGY_EDGES[:-1])
    per_mev_sr = energy[:, None, None] ** -2.0 * np.ones((20, 20)) * 1e-6 * np.degrees(1) ** 2
    axes = {"DETX": sides, "DETY": sides, "ENERG": (ENERGY_EDGES, "TeV")}
    for n, rates in enumerate([per_mev_sr, per_mev_sr.T]):  # as GADF and as CTAO order the axes
        background = table("BKG", axes, BKG=(rates, "s^-1 MeV^-1 sr^-1"))
        field = read(write_run(tmp_path / f"{n}.fits", [aeff(), edisp(), background]))[0].field
        above_1_tev = field.background.at(1.0)[CELL_EDGES[:-1] >= 0].sum()
        assert above_1_tev == pytest.approx(1 - 1 / 100, rel=0.005)


def test_a_field_response_survives_packing(shared_data):
    field = read(next((shared_data / "hess" / "crab").glob("*.fits.gz")))[0].field
    again = FieldResponse.unpack(field.packed)
    assert again.id == field.id and len(field.packed) < 100_000
    assert np.array_equal(again.matrix(0.7, 0.11), field.matrix(0.7, 0.11))
    with pytest.raises(ValueError, match="not a field response"):
        FieldResponse.unpack(field.packed[:-900])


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
    start = read(write_run(tmp_path / "run.fits", responses))[0]
    assert area(start, radius=0.2) == pytest.approx(AREA * contained, rel=0.003)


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


def test_a_drift_scan_is_refused_as_such(tmp_path):
    with pytest.raises(InputError, match="drift mode"):
        read(write_run(tmp_path / "run.fits", OBS_MODE="DRIFT", RA_PNT=None, DEC_PNT=None))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"time": [], "sky": TARGET}, "no events"),
        ({"DEADC": 0.0, "TSTOP": TSTART, "gti": [(0, 0)]}, "no good time"),
        ({"gti": [(86400, 87400)]}, "time reference"),
        ({"RA_PNT": "NaN"}, "pointing"),
        ({"RA_PNT": 0.0, "DEC_PNT": 0.0}, "pointing"),
        ({"RA_PNT": -999.0}, "pointing"),
        ({"RA_PNT": None}, "pointing"),
        ({"RA_PNT": 200.0}, "pointing"),
        (even_field(at=pointing(3)), "outside the field"),
        ({"OBJECT": "New source"}, '[targets."New source"]'),
    ],
)
def test_an_unusable_run_says_why_and_does_not_stop_the_next(tmp_path, fault, reason):
    bad = write_run(tmp_path / "bad.fits", **even_field(500) | fault)
    good = write_run(tmp_path / "good.fits", **even_field(500), OBS_ID=2, MJDREFI=52708)
    first, *_, last = runs(analysed(bad, good))
    assert (first.run, first.livetime) == (1, 0) and reason in first.note
    assert (last.run, last.livetime) == (2, pytest.approx(900))


@pytest.mark.parametrize("placeholder", [np.nan, 0.0, -999.0])
def test_time_whose_events_have_no_direction_is_not_live(tmp_path, placeholder):
    path = write_run(tmp_path / "run.fits", **even_field())
    with fits.open(path, mode="update") as hdus:
        events = hdus["EVENTS"].data
        lost = abs(events["TIME"] - TSTART - 500) < 150
        events["RA"][lost] = events["DEC"][lost] = placeholder
    (run,) = runs(analysed(path))
    assert run.livetime == pytest.approx(0.9 * 700, abs=10) and run.quality


def test_time_at_another_pointing_is_not_live(tmp_path):
    """The header has the pointing of the first 200 s, which the telescope then left."""
    early, late = even_field(at=pointing(0.9)), even_field(seed=1)
    first = early["time"] < 200
    sky = np.concatenate([early["sky"][first], late["sky"][late["time"] >= 200]])
    time = np.concatenate([early["time"][first], late["time"][late["time"] >= 200]])
    moments = np.arange(5, 1000, 10.0)
    places = pointing(np.where(moments < 200, 0.9, 0.4))
    readings = {"TIME": TSTART + moments, "RA_PNT": places.ra.deg, "DEC_PNT": places.dec.deg}
    tables = [aeff(), edisp(), fits.BinTableHDU(Table(readings), name="POINTING")]
    (run,) = runs(
        analysed(write_run(tmp_path / "r.fits", tables, sky=sky, time=time, at=pointing(0.9)))
    )
    assert run.livetime == pytest.approx(0.9 * 800, abs=5)
    assert run.n_on == (sky[time >= 200].separation(TARGET).deg < 0.1).sum()


@pytest.mark.parametrize(
    ("header", "targets", "place"),
    [
        ({}, {}, ("Crab Nebula", 83.633)),
        ({"RA_OBJ": 83.65, "DEC_OBJ": 22.0}, {}, ("Crab Nebula", 83.65)),
        ({"RA_OBJ": 83.65, "DEC_OBJ": 22.0}, {"Crab": {"ra": 83.6, "dec": 22}}, ("Crab", 83.6)),
        ({"RA_OBJ": 0.0, "DEC_OBJ": 0.0}, {}, ("Crab Nebula", 83.633)),
        ({"RA_OBJ": 83.63, "DEC_OBJ": 22.01, "OBJECT": "custom"}, {}, ("Crab Nebula", 83.63)),
        ({"OBJECT": None}, {}, ("Crab Nebula", 83.633)),
    ],
)
def test_the_target_is_placed_by_configuration_then_header_then_name(
    tmp_path, header, targets, place
):
    records = analysed(
        write_run(tmp_path / "run.fits", **even_field(500), **header), targets=targets
    )
    ((source,),) = [record.sources for record in records if isinstance(record, SkyMap)]
    assert (source.target, source.ra) == (place[0], pytest.approx(place[1], abs=1e-3))
    assert [run.target for run in runs(records)] == [place[0]]


def test_a_sparse_header_is_enough(tmp_path):
    missing = dict.fromkeys(["OBJECT", "TELESCOP", "DEADC", "TSTOP"])
    start, events, _ = read(write_run(tmp_path / "run.fits", LIVETIME=950, ONTIME=1000, **missing))
    assert (start.stream, start.live_fraction, len(events)) == (StreamKey(), 0.95, 99)


def test_energies_follow_their_unit(tmp_path):
    events = read(write_run(tmp_path / "gev.fits", energy=700.0, unit="GeV"))[1]
    assert events.energy == pytest.approx(0.7)


@pytest.mark.parametrize("n_off_positions", [1, 3])
@pytest.mark.parametrize("says_so", [{"AL_CUT": 10.0}, {}])
def test_a_source_dependent_list_counts_its_off_positions(tmp_path, n_off_positions, says_so):
    turns = np.arange(1200) % (n_off_positions + 1) * 360 / (n_off_positions + 1) * u.deg
    sky = pointing().directional_offset_by(pointing().position_angle(TARGET) + turns, 0.4 * u.deg)
    time = np.linspace(0, 999, 1200)
    records = analysed(
        write_run(tmp_path / "run.fits", [aeff(**says_so), edisp()], sky=sky, time=time)
    )
    (run,) = runs(records)
    assert (run.alpha, run.excess) == pytest.approx((1 / n_off_positions, 0), abs=1e-6)
    assert run.n_on + run.n_off == 1200 and not alerts(records)


def test_a_source_dependent_list_without_off_events_is_unusable(tmp_path):
    (run,) = runs(analysed(write_run(tmp_path / "run.fits", [aeff(AL_CUT=10.0), edisp()])))
    assert run.livetime == 0 and "source-dependent" in run.note
