"""The DL3 files of one run give the records of a replay, however they come into the folder."""

from contextlib import closing

import pytest

from dl3_files import aeff, edisp, even_field, write_run
from flarewatch.config import load_config
from flarewatch.engine import Engine
from flarewatch.io.readers import read_messages
from flarewatch.service import watch
from flarewatch.service.core import Service
from flarewatch.service.folder_state import FolderState
from rig import assert_same, by_kind


@pytest.fixture
def site(make_site, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "SETTLE_SECONDS", -1)
    (tmp_path / "incoming").mkdir()
    return make_site(top='watch = "incoming"', tables="[windows]\nstep = 600")


def arrive(site, name, seed, **header):
    return write_run(site.folder / "incoming" / name, **even_field(300, seed=seed) | header)


def look(site):
    """A daemon starts, looks once and stops. Returns the number of files that it refused."""
    with closing(Service(site.config)) as service:
        loop = watch.FolderLoop(service, FolderState(service.config.output))
        loop.resume()
        loop.look()
    assert not service.problems.present
    return service.monitor.dead_letters


def replayed(site, *files):
    engine = Engine(config := load_config(site.config))
    return by_kind([r for each in read_messages(files, config) for r in engine.process(each)])


@pytest.mark.parametrize(
    ("second", "telescopes"),
    [
        ({}, ["MAGIC"]),
        ({"responses": [aeff(RAD_MAX=0.2), edisp()]}, ["MAGIC type 1", "MAGIC type 2"]),
        ({"INSTRUME": "II"}, ["MAGIC", "MAGIC II"]),
    ],
)
def test_a_file_is_joined_to_its_run_even_after_a_restart(site, second, telescopes):
    first = arrive(site, "a.fits", 0)
    assert not look(site) and len(site.kept()["runs"]) == 1
    other = arrive(site, "b.fits", 1, **second)
    assert not look(site)
    assert sorted(run["telescope"] for run in site.kept()["runs"]) == telescopes
    assert_same(site.kept(), replayed(site, first, other))


def test_later_runs_are_read_again_and_then_wait_for_their_other_files(site, monkeypatch):
    nights = [{"OBS_ID": n, "MJDREFI": 52706 + n} for n in range(3)]
    files = []
    for name, night in (("a0", 0), ("a1", 1), ("b0", 0), ("b1", 1)):
        files.append(arrive(site, f"{name}.fits", len(files), **nights[night]))
        with monkeypatch.context() as impatient:
            impatient.setattr(watch, "COMPANY_SECONDS", -1)
            assert not look(site)
    assert_same(before := site.kept(), replayed(site, *files))

    files.append(arrive(site, "a2.fits", 4, **nights[2]))
    assert not look(site) and site.kept() == before
    files.append(arrive(site, "b2.fits", 5, **nights[2]))
    assert not look(site) and len(site.kept()["runs"]) == 3


def test_a_file_that_cannot_be_joined_has_no_effect(site, caplog):
    first = arrive(site, "a.fits", 0)
    look(site)
    before = site.kept(), FolderState(site.folder / "a-results").load()[0].keys()
    damaged = arrive(site, "b.fits", 1, responses=[aeff()])
    assert look(site) == 1 and "no EDISP table" in caplog.text
    damaged.unlink()
    first.rename(first.with_name("renamed.fits"))
    arrive(site, "c.fits", 1)
    assert look(site) == 1 and "was read without it" in caplog.text
    assert (site.kept(), FolderState(site.folder / "a-results").load()[0].keys()) == before
