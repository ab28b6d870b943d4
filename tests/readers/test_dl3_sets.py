"""Several DL3 files together: event types, arrays, indices, repeats and damage."""

import gzip
import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from dl3_files import (
    AREA,
    aeff,
    edisp,
    even_field,
    write_run,
)
from flarewatch.config import Config
from flarewatch.data.errors import InputError
from flarewatch.io.readers import read_messages
from nights import runs
from reading import analysed, area, read, starts


def event_types(folder, **second):
    return (
        write_run(folder / "a.fits", **even_field(300)),
        write_run(folder / "b.fits", **even_field(200, seed=1) | second),
    )


def in_one_file(first, second, names):
    with fits.open(first) as hdus, fits.open(second) as more:
        fits.HDUList([*hdus, *(more[name] for name in names)]).writeto(first.with_name("both.fits"))
    return first.with_name("both.fits")


@pytest.mark.parametrize(
    ("tables", "areas"),
    [(None, 2), (["EVENTS", "EFFECTIVE AREA", "ENERGY DISPERSION"], 2), (["EVENTS"], 1)],
)
def test_event_types_add_up_with_their_responses(tmp_path, tables, areas):
    paths = event_types(tmp_path)
    start, events, _ = read(*([in_one_file(*paths, tables)] if tables else paths))
    assert len(events) == 500 and np.all(np.diff(events.time) >= 0)
    assert area(start) == pytest.approx(areas * AREA, rel=1e-3)


@pytest.mark.parametrize("later", [1, 0.4])
def test_consecutive_parts_of_a_run_give_their_mean_area(tmp_path, later):
    field = even_field(300)
    for n, (part, factor) in enumerate(((np.s_[:100], 1), (np.s_[100:], later))):
        table = aeff(RAD_MAX=0.1)
        table.data["EFFAREA"] *= factor
        events = {name: field[name][part] for name in ("sky", "time")}
        write_run(tmp_path / f"{n}.fits", **events, responses=[table, edisp()])
    start, events, _ = read(tmp_path)
    share = (field["time"][100] - field["time"][0]) / np.ptp(field["time"])
    mean = AREA * (share + (1 - share) * later)
    assert (len(events), area(start)) == (300, pytest.approx(mean, rel=0.01))


def test_event_types_with_different_cuts_are_streams_of_their_own(tmp_path):
    found = runs(analysed(*event_types(tmp_path, responses=[aeff(RAD_MAX=0.2), edisp()])))
    assert [(run.telescope, round(run.livetime)) for run in found] == [
        ("MAGIC type 1", 900),
        ("MAGIC type 2", 900),
    ]


def test_two_runs_in_one_file_are_both_read(tmp_path):
    paths = event_types(tmp_path, OBS_ID=2, MJDREFI=52707)
    found = runs(analysed(in_one_file(*paths, ["EVENTS", "GTI"])))
    assert [(run.run, round(run.livetime)) for run in found] == [(1, 900), (2, 900)]


def test_the_same_showers_under_harder_cuts_count_once(tmp_path):
    field = even_field(300)
    loose = write_run(tmp_path / "loose.fits", **field)
    hard = write_run(tmp_path / "hard.fits", sky=field["sky"][::3], time=field["time"][::3])
    start, events, _ = read(hard, loose)
    assert (len(events), events.dropped) == (300, {"repeated": 100})
    assert area(start) == pytest.approx(AREA, rel=1e-3)


@pytest.mark.parametrize(
    ("second", "names"),
    [
        ({"INSTRUME": "II"}, ["MAGIC", "MAGIC II"]),
        ({"TELLIST": "5", "OBS_ID": 2}, ["MAGIC", "MAGIC 5"]),
        ({"OBS_ID": 2}, ["MAGIC", "MAGIC array 2"]),
        ({"INSTRUME": "II", "MJDREFI": 52707}, ["MAGIC", "MAGIC"]),
    ],
)
def test_arrays_that_observe_at_once_are_two_streams(tmp_path, second, names):
    found = runs(analysed(*event_types(tmp_path, **second)))
    assert [(run.telescope, round(run.livetime)) for run in found] == [(n, 900) for n in names]


def test_a_damaged_file_can_be_skipped(tmp_path):
    good, bad = event_types(tmp_path, OBS_ID=2, MJDREFI=52707, responses=[aeff()])
    skipped = []
    messages = list(read_messages([good, bad], Config(), skip=skipped.append))
    assert [start.run for start in starts(messages)] == [1]
    assert len(skipped) == 1 and "b.fits" in str(skipped[0])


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
    assert area(found[0]) == pytest.approx(AREA, rel=1e-3)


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
