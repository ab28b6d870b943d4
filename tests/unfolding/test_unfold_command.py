import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from command import flarewatch
from csea.distances import ks
from csea.model import train_model
from flarewatch.cli import main
from flarewatch.simulation import FEATURES, detected_density, power_law, sample_events

HARD = power_law(2.0)


def write(path, columns):
    pyarrow.csv.write_csv(pa.table(columns), path)
    return path


def join(*tables):
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unfold")
    simulated = sample_events(4000, power_law(2.7), seed=0)
    write(folder / "simulated.csv", simulated | {"true_energy": 1000 * simulated["true_energy"]})
    features = {name: simulated[name] for name in FEATURES}
    train_model(features, np.log10(simulated["true_energy"])).save(folder / "toy.csea")

    signal, background = (
        sample_events(12_000, HARD, seed=1),
        sample_events(24_000, power_law(4), seed=2),
    )
    hadrons = sample_events(2000, power_law(5), seed=3) | {"gammaness": np.full(2000, 0.5)}
    region = np.repeat(["on", "off", "on"], [20_000, 16_000, 2000])
    write(folder / "observed.csv", join(signal, background, hadrons) | {"region": region})
    (folder / "alpha.toml").write_text("[selection]\nalpha = 0.5\n")
    return folder


@pytest.fixture
def unfold(files, tmp_path, monkeypatch, capsys):
    """The command within this process, which spares each case the imports. Returns its words."""
    monkeypatch.chdir(files)

    def run(*arguments, status=0):
        arguments = ["-o", tmp_path / "spectrum.json", *arguments]
        monkeypatch.setattr(sys, "argv", ["flarewatch", "unfold", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        words = "".join(capsys.readouterr())
        assert stop.value.code == status, words
        return words

    return run


MODEL = "--model", "toy.csea"
TRAIN = "--train", "simulated.csv", "--energy-column", "true_energy", "--energy-unit", "GeV"


@pytest.mark.parametrize(
    ("method", "source", "limit"),
    [
        ("likelihood", MODEL, 0.03),
        ("likelihood", TRAIN, 0.03),
        ("contributions", MODEL, 0.08),
        ("ibu", MODEL, 0.04),
        ("run", MODEL, 0.04),
        ("csea", TRAIN, 0.08),
        ("dsea", TRAIN, 0.06),
    ],
)
def test_every_method_finds_the_signal(unfold, tmp_path, method, source, limit):
    unfold("observed.csv", *source, "--method", method, "--config", "alpha.toml")
    spectrum = json.loads((tmp_path / "spectrum.json").read_text())
    x, density = np.array(spectrum["log10_energy"]), np.array(spectrum["density"])
    assert (spectrum["method"], spectrum["n_on"], spectrum["n_off"]) == (method, 20_000, 16_000)
    assert np.trapezoid(density, x) == pytest.approx(1)
    assert density.min() >= 0
    assert ks(x, density, detected_density(HARD, x)) < limit


def test_the_default_has_a_band_and_a_plot(files, tmp_path):
    output, plot = tmp_path / "spectrum.json", tmp_path / "spectrum.png"
    flarewatch("unfold", "observed.csv", *MODEL, "-o", output, "--plot", plot, cwd=files)
    spectrum = json.loads(output.read_text())
    band = [spectrum[key] for key in ("density_low", "density", "density_high")]
    assert spectrum["method"] == "likelihood"
    assert (np.diff(band, axis=0) >= 0).all()
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("how", [MODEL, (*MODEL, "--method", "run"), (*TRAIN, "--method", "csea")])
@pytest.mark.parametrize("gammaness", [0.1, 0.9])
def test_too_few_events_give_a_note(unfold, tmp_path, how, gammaness):
    events = sample_events(4, HARD) | {"gammaness": np.full(4, gammaness)}
    assert "too few events" in unfold(write(tmp_path / "few.csv", events), *how)
    assert json.loads((tmp_path / "spectrum.json").read_text())["density"] is None


def test_unusable_and_foreign_events_are_reported(unfold, tmp_path):
    events = sample_events(300, HARD)
    events[FEATURES[0]][:7] = np.nan
    events[FEATURES[1]] *= 5
    words = unfold(write(tmp_path / "odd.csv", events), *MODEL)
    assert "7 events with NaN" in words
    assert "beyond the training" in words


def test_bad_input_leaves_the_old_result(unfold, files, tmp_path):
    events = sample_events(20, HARD)
    empty = write(tmp_path / "empty.csv", {name: column[:0] for name, column in events.items()})
    del events[FEATURES[0]]
    (tmp_path / "cut.csea").write_bytes((files / "toy.csea").read_bytes()[:2000])
    (tmp_path / "odd.toml").write_text("[selection]\nalpah = 1\n")
    (tmp_path / "spectrum.json").write_text("earlier")
    for arguments, message in [
        (("absent.csv", *MODEL), "absent.csv"),
        (("observed.csv", "--model", "absent.csea"), "absent.csea"),
        ((empty, *MODEL), "empty.csv"),
        ((write(tmp_path / "lacking.csv", events), *MODEL), FEATURES[0]),
        (("observed.csv", "--model", tmp_path / "cut.csea"), "cut.csea"),
        (("observed.csv", *MODEL, "--config", tmp_path / "odd.toml"), "alpah"),
        (("observed.csv",), "either --model"),
        (("observed.csv", *MODEL, *TRAIN), "either --model"),
        (("observed.csv", *TRAIN[:2]), "--energy-column"),
        (("observed.csv", *TRAIN[:4]), "--energy-unit GeV"),
        (("observed.csv", *MODEL, "--method", "dsea"), "Give --train"),
        (("observed.csv", *MODEL, "--plot", "plot.txt"), ".png"),
        (("observed.csv", *MODEL, "--plot", "observed.csv/plot.png"), "cannot be written"),
        (("observed.csv", *MODEL, "-o", "observed.csv"), "overwritten"),
    ]:
        assert message in unfold(*arguments, status=2)
        assert (tmp_path / "spectrum.json").read_text() == "earlier"


@pytest.mark.parametrize("timed", [True, False])
def test_a_repeated_event_counts_once_but_a_reused_identifier_twice(unfold, tmp_path, timed):
    events = sample_events(400, HARD) | {"event_id": np.arange(400) % 200}
    events |= {"time": 1.7e9 + np.arange(400)} if timed else {}
    again = {name: column[:50] for name, column in events.items()}
    paths = write(tmp_path / "a.csv", join(events, again)), write(tmp_path / "b.csv", again)
    words = unfold(*paths, *MODEL)
    assert ": 400 ON" in words and "100 events with a repeated event_id" in words


def test_one_target_of_a_table_can_be_chosen(unfold, tmp_path):
    events = sample_events(100, HARD) | {"target": np.repeat(["Mkn421", "Crab"], [70, 30])}
    assert ": 70 ON" in unfold(write(tmp_path / "a.csv", events), *MODEL, "--target", "Mrk 421")


@pytest.mark.parametrize("method", ["likelihood", "run"])
def test_dl3_runs_are_unfolded_through_their_own_responses(unfold, shared_data, tmp_path, method):
    unfold(shared_data / "hess/crab", "--method", method)
    spectrum = json.loads((tmp_path / "spectrum.json").read_text())
    assert spectrum["target"] == "Crab Nebula"
    assert spectrum["livetime"] == pytest.approx(1581.7 + 1572.7, rel=0.01)
    # Above 1.5 TeV the area is nearly flat, so half of an E**-2.6 spectrum lies below 2.3 TeV.
    x, density = np.array(spectrum["log10_energy"]), np.array(spectrum["density"])
    below = np.cumsum(density * (x > np.log10(1.5)))
    assert 10 ** np.interp(0.5, below / below[-1], x) == pytest.approx(2.5, abs=0.5)


def test_dl3_runs_of_two_targets_or_with_a_model_are_refused(unfold, shared_data):
    crab, blazar = (min((shared_data / "hess" / name).glob("*.gz")) for name in ("crab", "quiet"))
    assert "Name one with --target" in unfold(crab, blazar, status=2)
    assert "bring their own response" in unfold(crab, *MODEL, status=2)


def test_a_table_with_directions_gets_its_regions_cut(unfold, tmp_path):
    events = sample_events(900, HARD) | {"time": 1.7e9 + np.arange(900) / 10}
    # Every third is from the Crab, and the others lie evenly in the field, but not near it.
    rng = np.random.default_rng(0)
    east, north = rng.uniform(-1, 1, 900), rng.uniform(0.2, 1.5, 900)
    east[::3] = north[::3] = 0
    events |= {"ra": 83.6331 + east, "dec": 22.0145 + north}
    events |= {"pointing_ra": np.full(900, 83.6331), "pointing_dec": np.full(900, 22.5145)}
    path = write(tmp_path / "a.csv", events | {"size": events["size"].clip(100, 1000)})
    unfold(path, *MODEL)
    spectrum = json.loads((tmp_path / "spectrum.json").read_text())
    assert (spectrum["target"], spectrum["n_on"]) == ("Crab Nebula", 300)
    assert 0 < spectrum["n_off"] < 200
    assert "no `region`" in unfold(path, *TRAIN, "--method", "dsea", status=2)
