"""What users stored with any release opens whole in this one. `record.py` makes the folders."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest

from command import flarewatch
from flarewatch.results import read_results
from rig import Site, in_files

FORMATS = sorted(path.parent for path in Path(__file__).parent.glob("*/flarewatch.toml"))


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "site")


def mean_log_energy(window):
    return np.average(window.log10_energy, weights=window.density)


def with_the_keys_of(old, new):
    if not isinstance(old, dict):
        return new
    return {key: with_the_keys_of(value, new[key]) for key, value in old.items()}


def test_there_are_stored_files():
    assert FORMATS


def test_results_keep_every_value(stored):
    results = read_results(stored / "output")
    for kind, records in in_files(*stored.glob("output/????-??-??")).items():
        opened = json.loads(msgspec.json.encode(getattr(results, kind)))
        for old, new in zip(records, opened, strict=True):
            assert old == with_the_keys_of(old, new)
    assert results.windows and results.alerts and results.statuses
    assert "flared" in flarewatch("report", stored / "output").stdout


def test_the_daemon_carries_on_with_the_stored_model_baselines_and_episode(stored):
    before = read_results(stored / "output")
    (stored / "output").rename(stored / "a-results")
    (stored / "incoming").mkdir()
    (stored / "later.parquet").rename(stored / "incoming" / "later.parquet")
    with Site(stored, top=(stored / "flarewatch.toml").read_text()) as site:
        daemon = site.daemon()
        daemon.wait_for(lambda: "later.parquet" in daemon.log)
        daemon.stop()
    after = read_results(stored / "a-results")

    assert [alert.type for alert in after.alerts if alert.type != "update"] == ["initial", "end"]
    assert {alert.episode for alert in after.alerts} == {before.alerts[0].episode}
    assert after.windows[: len(before.windows)] == before.windows
    first_new, quiet = after.windows[len(before.windows)], after.windows[-1]
    assert first_new.livetime == pytest.approx(600), "the open window was lost"
    assert quiet.model == before.windows[0].model
    assert quiet.baseline.origin == "stored"
    assert quiet.baseline.rate == pytest.approx(before.windows[0].baseline.rate, rel=1e-3)
    assert mean_log_energy(quiet) == pytest.approx(mean_log_energy(before.windows[0]), abs=0.15)
