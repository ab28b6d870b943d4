"""Every regressor, the retained model and `train`, beside their peers. Times are CPU seconds."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from markdown_table import print_table
from river.forest import AMFRegressor
from sklearn import ensemble, neural_network, pipeline, preprocessing
from threadpoolctl import threadpool_limits

from csea import regression
from csea.model import REGRESSORS, Model
from csea.model.training import make_regressor
from csea.regression.forest import flatten
from csea.regression.scoring import as_columns
from flarewatch import simulation
from flarewatch.simulation.telescope import FEATURES

# The peak that the kernel reports for a child would include this script's own size.
PEAK = """
import atexit, sys
atexit.register(lambda: sys.stderr.write(open("/proc/self/status").read()))
"""
FLAREWATCH = "from flarewatch.cli import main; main()"
MONDRIAN = """
import numpy as np
from csea import MondrianForestRegressor
MondrianForestRegressor().fit(*np.load(sys.argv[1]).values())
"""


def events(n, seed):
    table = simulation.training_table(n, zenith=20.0, seed=seed)
    return np.column_stack([table[name] for name in FEATURES]), np.log10(table["true_energy"])


def timed(function, *arguments, repeat=1):
    """The least time, and the result."""
    times = []
    for _ in range(repeat):
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return min(times), result


def in_process(script, *arguments):
    """Seconds and peak megabytes of a fresh Python (Linux)."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-c", PEAK + script, *map(str, arguments)]
    status = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return seconds, int(status.split("VmHWM:")[1].split()[0]) / 1024


def rms(predicted, true):
    return f"{np.sqrt(np.mean((predicted - true) ** 2)):.4f}"


def regressors():
    fresh, true = events(20_000, 1)
    for name in regression.__all__:
        kind = getattr(regression, name)
        kind().fit(*events(100, 0)).predict(fresh[:10])  # compiles
        fits = [timed(kind().fit, *events(n, 0)) for n in (10_000, 100_000)]
        seconds, (mean, _) = timed(fits[1][1].predict, fresh, True)
        yield (
            name,
            *(f"{fit[0]:.2f}" for fit in fits),
            f"{len(fresh) / seconds:,.0f}",
            rms(mean, true),
        )


def forest_scoring():
    for leaf in (1, 5):
        peer = ensemble.RandomForestRegressor(30, min_samples_leaf=leaf, random_state=0)
        scorer = flatten(peer.fit(*events(20_000, 0)))
        for n in (100, 50_000, 500_000):
            X = events(n, 1)[0]
            theirs, expected = timed(peer.predict, X, repeat=2)
            ours, (mean, _) = timed(lambda X=X, s=scorer: s.predict(as_columns(X)), repeat=2)
            speeds = (f"{n / seconds:,.0f}" for seconds in (ours, theirs))
            yield leaf, n, *speeds, f"{theirs / ours:.1f}", np.array_equal(mean, expected)


def like_for_like():
    """Each kind of regressor beside scikit-learn's of the same size."""
    (X, y), (fresh, true) = events(20_000, 0), events(500_000, 1)
    network = neural_network.MLPRegressor(
        hidden_layer_sizes=(32, 32), early_stopping=True, random_state=0
    )
    peers = {
        "mlp": pipeline.make_pipeline(preprocessing.PowerTransformer(), network).fit(X, y),
        "forest": ensemble.RandomForestRegressor(30, min_samples_leaf=5, max_features=0.5).fit(
            X, y
        ),
    }
    for name, peer in peers.items():
        scorer = make_regressor(name).fit(X, y).scorer_
        ours, (mean, _) = timed(lambda s=scorer: s.predict(as_columns(fresh)), repeat=3)
        # The peer's network is timed without the transformation of its features; ours with it.
        given, last = (peer[0].transform(fresh), peer[1]) if name == "mlp" else (fresh, peer)
        theirs, expected = timed(last.predict, given, repeat=3)
        speeds = (f"{len(true) / seconds / 1e6:.2f}" for seconds in (ours, theirs))
        yield name, *speeds, f"{theirs / ours:.1f}", rms(mean, true), rms(expected, true)


def mondrian_against_river(n):
    (X, y), (fresh, true) = events(n, 0), events(n, 1)
    ours = regression.MondrianForestRegressor(10, random_state=0)
    fit, (predict, predicted) = timed(ours.fit, X, y, repeat=2)[0], timed(ours.predict, fresh)

    # river is given, for free, the feature scaling that our forest has to find.
    rows, fresh_rows = (
        [dict(enumerate(row)) for row in ((x - ours.scorer_.origin) * ours.scorer_.gain).tolist()]
        for x in (X, fresh)
    )
    peer = AMFRegressor(10, seed=0)
    peer_fit = timed(lambda: list(map(peer.learn_one, rows, y.tolist(), strict=True)))[0]
    peer_predict, peer_predicted = timed(lambda: np.array(list(map(peer.predict_one, fresh_rows))))
    pairs = (fit, peer_fit), (predict, peer_predict)
    times = [f"{mine:.3f} / {theirs:.3f} ({theirs / mine:.0f}x)" for mine, theirs in pairs]
    return n, *times, f"{rms(predicted, true)} / {rms(peer_predicted, true)}"


def training(folder):
    fresh = simulation.training_table(1_000_000, seed=1)
    runs = [(name, n) for name in REGRESSORS for n in (10_000, 100_000)]
    for name, n in [*runs, ("mlp", 1_000_000)]:
        table, path = folder / "gamma.parquet", folder / "model.csea"
        pq.write_table(pa.table(simulation.training_table(n)), table)
        options = "--energy-column", "true_energy", "--regressor", name, "-o", path
        seconds, peak = in_process(FLAREWATCH, "train", table, *options)
        model, size = Model.load(path), 1_000_000 if name == "mlp" else 50_000
        batch = {key: column[:size] for key, column in fresh.items()}
        speed = size / timed(model.score, batch, batch["zenith"], repeat=2)[0]
        file_size = f"{path.stat().st_size / 1e6:.2f}"
        yield name, n, f"{seconds:.1f}", f"{peak:.0f}", file_size, f"{speed:,.0f}"


def main():
    with threadpool_limits(1), tempfile.TemporaryDirectory() as name:
        header = "Regressor", "Fit 10,000, s", "Fit 100,000, s", "Predicted/s", "RMS error"
        print_table("Regressors with their defaults, 8 features", header, regressors())
        header = "Least leaf", "Events", "Ours/s", "scikit-learn/s", "Ratio", "Equal"
        print_table("Scoring the same 30 trees, grown on 20,000 events", header, forest_scoring())
        header = "Regressor", "Ours, M/s", "scikit-learn", "Ratio", "RMS: ours", "scikit-learn"
        print_table("Scoring 500,000 events, like for like", header, like_for_like())
        header = "Events", "Fit, s", "Predict as many, s", "RMS error"
        rows = map(mondrian_against_river, (10_000, 100_000))
        print_table("10 Mondrian trees: ours / river's AMFRegressor", header, rows)
        np.savez(Path(name) / "events.npz", *events(100_000, 0))
        peak = in_process(MONDRIAN, Path(name) / "events.npz")[1]
        print(f"\nFitting 30 Mondrian trees to 100,000 events: {peak:.0f} MB, the whole process.")
        header = "Regressor", "Events", "`train`, s", "Peak MB", "File MB", "`Model.score`/s"
        print_table("`flarewatch train` as a whole process", header, training(Path(name)))


if __name__ == "__main__":
    main()
