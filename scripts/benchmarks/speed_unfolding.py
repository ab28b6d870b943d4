"""The density estimators, the unfolding methods and `unfold`, each beside a peer, in CPU time."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import accuracy
import numpy as np
import pyarrow as pa
import pyarrow.parquet
from markdown_table import print_table
from scipy.stats import gaussian_kde
from sklearn.isotonic import IsotonicRegression
from threadpoolctl import threadpool_limits

import csea
from csea import drift
from csea.density.compress import compress_density
from csea.likelihood import unfold_likelihood
from csea.sample import Sample
from csea.unfolding.discrete import unfold_ibu, unfold_run
from csea.unfolding.problem import Problem
from flarewatch.simulation import power_law, sample_events

POINTS = np.linspace(0, 12, 500)[:, None]


def cpu_time():
    return time.process_time() + sum(os.times()[2:4])  # with that of child processes


def seconds(job, *arguments):
    """The least of up to five runs; a slow job runs once."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        start = cpu_time()
        job(*arguments)
        times.append(cpu_time() - start)
    return min(times)


def row(job, events, ours, peer="", theirs=None):
    compared = ["", ""] if theirs is None else [f"{1000 * theirs:,.1f}", f"{theirs / ours:,.1f}"]
    return job, f"{events:,}", f"{1000 * ours:,.1f}", peer, *compared


def density_rows(n):
    rng = np.random.default_rng(n)
    x, sigma = rng.gamma(2, size=(n, 1)), rng.lognormal(-2, 0.5, n)
    scipy = "scipy `gaussian_kde`", seconds(lambda: gaussian_kde(x.T)(POINTS.T))

    def evaluate(estimator, points=POINTS, **uncertainty):
        return seconds(lambda: estimator.fit(x, **uncertainty).score_samples(points))

    yield row("`KernelDensity` at 500 points", n, evaluate(csea.KernelDensity()), *scipy)
    yield row(
        "The same, variable bandwidth", n, evaluate(csea.KernelDensity(), sigma=sigma), *scipy
    )
    yield row("The same, at every event", n, evaluate(csea.KernelDensity(), x, sigma=sigma))
    yield row("`SparseKDE` at 500 points", n, evaluate(csea.SparseKDE()), *scipy)
    numpy = "`numpy.histogram`", seconds(np.histogram, x, 20)
    yield row("`Histogram`", n, evaluate(csea.Histogram()), *numpy)

    true, predicted = x[:, 0], 0.8 * x[:, 0] + sigma
    ours, theirs = (
        seconds(lambda kind: kind().fit(predicted, true).transform(predicted), kind)
        for kind in (csea.CombinedCalibration, IsotonicRegression)
    )
    yield row("`CombinedCalibration`", n, ours, "`IsotonicRegression`", theirs)


def window_rows(training):
    def sample(n, seed):
        counts = training.counts(sample_events(n, power_law(2.3), seed=seed))
        return Sample(training.response, counts, 1.0)

    def window(now, before, earlier_spectrum):
        spectrum = unfold_likelihood(now.response, now.counts)
        drift.distances(now, before, (spectrum.curve(), earlier_spectrum.curve()))
        drift.p_values(now, before)

    def retrain(observed):
        csea.DSEA(max_iter=1, random_state=0).fit(training.X, training.y).unfold(observed)

    observed = accuracy.matrix(sample_events(20_000, power_law(2.3), seed=1))
    dsea = "DSEA+, one training on 100,000 events", seconds(retrain, observed)
    for n in 200, 20_000, 200_000:
        now, before = sample(n, 1), sample(n, 2)
        spectrum = unfold_likelihood(before.response, before.counts)
        ours = seconds(window, now, before, spectrum)
        yield row("A window's spectrum, band, distances and p-values", n, ours, *dsea)
    tuned = accuracy.dsea(training, **accuracy.TUNED_DSEA)
    dsea = (
        "DSEA+ as tuned, all iterations, on 20,000 events",
        seconds(tuned, sample_events(20_000, power_law(2.3))),
    )
    yield row("The same", n, ours, *dsea)
    ours = seconds(compress_density, spectrum.log10_energy, spectrum.density)
    yield row("`compress_density`", n, ours)


def unfolder_rows(training):
    events = sample_events(20_000, power_law(2.3), seed=1)
    peer = (
        "PyUnfold, 4 iterations",
        seconds(accuracy.py_unfold(training, 40, "training", 4), events),
    )
    for name, method in ("IBU", unfold_ibu), ("RUN", unfold_run):
        ours = seconds(
            lambda m: m(Problem.from_response(training.response, training.counts(events))), method
        )
        yield row(f"{name} on a model's response, with scoring", 20_000, ours, *peer)

    def fit_and_unfold(unfolder, n):
        unfolder.fit(training.X[:n], training.y[:n]).unfold(accuracy.matrix(events)[: n // 5])

    for n in 5_000, 50_000:
        ours, theirs = (
            seconds(fit_and_unfold, kind(step=1, max_iter=2), n) for kind in (csea.CSEA, csea.DSEA)
        )
        yield row("`CSEA`, 2 iterations (training events)", n, ours, "`DSEA`", theirs)


def command_rows(training, folder):
    def python(*arguments):
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)

    training.model.save(folder / "toy.csea")
    command = "-m flarewatch unfold events.parquet --model toy.csea -o spectrum.json"
    peer = "import pandas, pyunfold; pandas.read_parquet('events.parquet')"
    for n in 1_000, 100_000, 1_000_000:
        events = pa.table(sample_events(n, power_law(2.3), seed=1))
        pyarrow.parquet.write_table(events, folder / "events.parquet")
        ours, theirs = seconds(python, *command.split()), seconds(python, "-c", peer)
        label = "Only importing PyUnfold and reading the table"
        yield row("`flarewatch unfold --model`, whole process", n, ours, label, theirs)


def rows():
    for n in 1_000, 100_000, 1_000_000:
        yield from density_rows(n)
    training = accuracy.Training(0)
    yield from window_rows(training)
    yield from unfolder_rows(training)
    with tempfile.TemporaryDirectory() as folder:
        yield from command_rows(training, Path(folder))


def main():
    with threadpool_limits(1):
        header = ["Job", "Events", "Ours (ms)", "Peer", "Peer (ms)", "Times faster"]
        print_table("Densities and unfolding", header, rows())


if __name__ == "__main__":
    main()
