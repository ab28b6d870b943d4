import numpy as np
import pytest
from astropy.table import Table
from msgspec.structs import replace

from flarewatch.data.messages import StreamKey
from flarewatch.data.records import unix_time
from flarewatch.io.fits_table import write_fits
from flarewatch.io.fluxpoints import (
    band_light_curve,
    file_stem,
    light_curve,
    spectrum,
    write_flux_points,
)
from flarewatch.io.observations import by_target
from flarewatch.results import read_results
from flarewatch.simulation import Night, Source, power_law, simulate_night

formats = pytest.mark.parametrize("suffix", ["ecsv", "fits"])


def exported(results, folder, pattern):
    write_flux_points(by_target(read_results(results)), folder)
    return Table.read(min(folder.glob(pattern)))


@formats
def test_the_light_curve_holds_the_runs(flare_results, tmp_path, suffix):
    table = exported(flare_results, tmp_path, f"*_lightcurve_runs.{suffix}")
    runs = read_results(flare_results).runs
    assert (table.meta["SED_TYPE"], table.meta["TIMESYS"]) == ("flux", "tt")
    assert list(table["flux"].quantity.to_value("cm-2 s-1")[:, 0]) == [run.flux for run in runs]
    assert list(table["flux_err"][:, 0]) == [run.flux_error for run in runs]
    assert not table["is_ul"].any()
    utc = (np.array(table["time_min"]) - 40587) * 86400 - 37 - 32.184
    assert utc == pytest.approx([unix_time(run.start) for run in runs], abs=1e-3, rel=0)


def test_windows_in_a_light_curve_do_not_overlap(flare_results, tmp_path):
    table = exported(flare_results, tmp_path, "*_lightcurve_windows.fits")
    assert (table["time_min"][1:] >= table["time_max"][:-1]).all()
    assert table["livetime"].sum() == pytest.approx(3600)


@formats
def test_a_spectrum_is_the_simulated_one_in_physical_units(flare_results, tmp_path, suffix):
    table = exported(flare_results, tmp_path, f"*_spectrum_*.{suffix}")
    assert (table.meta["SED_TYPE"], table.meta["OBS_ID"]) == ("dnde", 1)
    energy = table["e_ref"].quantity.to_value("TeV")
    miss = table["dnde"].quantity.to_value("cm-2 s-1 TeV-1") - power_law(2.7, 2e-11)(energy)
    detected = table["sqrt_ts"] > 4
    assert detected.sum() >= 3
    assert (np.abs(miss) < 4 * table["dnde_err"])[detected].all()
    assert (table["e_min"][1:] == table["e_max"][:-1]).all()


@formats
def test_nothing_detected_gives_a_limit_above_the_chosen_energy(replayed, tmp_path, suffix):
    name = '<b>&"=1+1 λ'
    messages = simulate_night([Source(name, flux=0)], Night(runs=1, run_length=120, features=False))
    results = replayed(messages, windows={"threshold_energy": 0.3})
    [row] = table = exported(results, tmp_path, f"*_lightcurve_runs.{suffix}")
    [run] = read_results(results).runs
    assert row["is_ul"]
    assert row["e_min"] == 0.3
    assert row["flux_ul"] == run.integral_flux_upper_limit > run.flux_upper_limit
    assert table.meta["OBJECT"] == '<b>&"=1+1 \\u03bb'
    assert not list(tmp_path.glob("*spectrum*"))


def test_a_changed_threshold_never_mixes_two_quantities(flare_results):
    first, second, _ = read_results(flare_results).runs
    table = light_curve([first, replace(second, threshold_energy=0.3, integral_flux=1.0)])
    assert list(table["e_min"][:, 0]) == [1, 1]
    assert list(table["flux"][:, 0]) == [first.flux, second.flux]


def test_fits_files_are_those_that_astropy_writes(flare_results, tmp_path):
    runs = read_results(flare_results).runs
    for table in (
        light_curve(runs),
        light_curve(runs[:1]),
        band_light_curve(runs),
        spectrum(runs[0]),
    ):
        table.meta["OBJECT"] = "A name that is too long for one card. " * 3
        write_fits(table, tmp_path / "ours.fits")
        table.write(tmp_path / "theirs.fits", overwrite=True)
        assert (tmp_path / "ours.fits").read_bytes() == (tmp_path / "theirs.fits").read_bytes()


def test_names_that_look_alike_get_different_files():
    stems = {file_stem(StreamKey("FACT", name)).lower() for name in ("a b", "a/b", "A_B", "星", "")}
    assert len(stems) == 5
