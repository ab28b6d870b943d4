import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from command import flarewatch
from flarewatch.simulation import Flare, Night, Source, night_table, simulate_night
from nights import toy_model
from rig import assert_same, in_files

BASELINE = '[targets."Toy blazar"]\nbaseline = { rate = 0.1 }\n'


def replayed(site, *files):
    flarewatch("replay", *files, "--config", site.config, "--out", site.folder / "replay")
    return in_files(site.folder / "replay")


def flaring_night(folder, sources=1):
    flares = [Flare(900, 600, factor=8, index_change=-0.5)]
    sky = [Source(telescope=f"T{i}", flares=flares, zenith=(40, 20)) for i in range(sources)]
    table = pa.table(night_table(simulate_night(sky, Night(runs=2, run_length=900))))
    pq.write_table(table, folder / "night.parquet")
    toy_model().save(folder / "toy.csea")
    return folder / "night.parquet"


def test_the_real_flare(broker, make_site, shared_data):
    baseline = '[targets."PKS 2155-304"]\nbaseline = { flux = 1.5e-12, index = 3.5 }'
    site = make_site(broker, tables=baseline)
    daemon = site.daemon()
    files = sorted((shared_data / "hess" / "flare").glob("*.fits.gz"))
    flarewatch("publish", *files, "--config", site.config)
    expected = replayed(site, *files)
    assert [alert["type"] for alert in expected["alerts"]].count("initial") == 1

    windows = len(expected["windows"])
    daemon.wait_for(lambda: daemon.metric("flarewatch_windows_total") == windows)
    assert daemon.metric("flarewatch_alerts_total", target="PKS 2155-304", type="initial") == 1
    for key in ("emd", "ks", "flux"):
        assert daemon.metric(f"flarewatch_window_{key}") == expected["windows"][-1][key]
    site.await_published(expected, daemon)
    assert_same(site.kept(), expected)
    assert "PKS 2155-304" in daemon.log


@pytest.mark.parametrize(
    ("method", "pace"), [("likelihood", ()), ("contributions", ("--speed", 900))]
)
def test_a_simulated_night_scored_by_a_model(broker, make_site, tmp_path, method, pace):
    night = flaring_night(tmp_path, sources=2)
    site = make_site(broker, 'model = "toy.csea"', f'{BASELINE}[windows]\nmethod = "{method}"')
    daemon = site.daemon()
    flarewatch("publish", night, "--config", site.config, *pace)
    expected = replayed(site, night)
    assert expected["alerts"] and {window["method"] for window in expected["windows"]} == {method}
    site.await_published(expected, daemon)


@pytest.mark.parametrize(("partitions", "key"), [(1, None), (3, b"a key of the producer's own")])
def test_json_events_from_any_producer(broker, make_site, tmp_path, partitions, key):
    """Nothing ends these streams, so their last windows need the daemon's ticks."""
    table = pq.read_table(flaring_night(tmp_path, sources=4))
    table = table.filter(np.asarray(table["time"]) % 3600 < 1020)
    pq.write_table(table, tmp_path / "night.parquet")
    settings = f"partitions = {partitions}\nidle_after = 2"
    site = make_site(broker, 'model = "toy.csea"', f"{BASELINE}[windows]\nlateness = 1", settings)
    site.send(table.to_pylist(), key)
    daemon = site.daemon()
    expected = replayed(site, tmp_path / "night.parquet")
    daemon.wait_for(lambda: len(site.published()["windows"]) >= len(expected["windows"]))
    daemon.stop()
    assert expected["alerts"]
    published = site.published(500)
    # The last run takes longer to close, and the night takes hours.
    ended = [run for run in expected["runs"] if run in published["runs"]]
    alerts = [alert for alert in expected["alerts"] if alert["news"] != "night"]
    assert_same(published, expected | {"runs": ended, "alerts": alerts, "nights": []})
    assert ("forwarded" in daemon.log) == (partitions > 1)
