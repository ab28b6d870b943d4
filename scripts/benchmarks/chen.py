"""The three tables of Chen, Hong and Harris (2007), rerun.

python scripts/benchmarks/chen.py           # the tables
python scripts/benchmarks/chen.py --tune    # the search, on other seeds, behind the fixed widths
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from markdown_table import print_table
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold

from csea import KernelDensity, SparseKDE

RIPLEY = Path(__file__).parents[3] / "shared" / "data" / "ripley"
TUNING_SEEDS = 10_000  # and up; the tables use seeds from 0


class OneDimension:
    """A Gaussian and a Laplacian."""

    name, size, runs, published = "1-D", 100, 200, "1.94e-02 with 5.1 kernels"
    parzen, widths, most_kernels = 0.54, (1.1, 0.45), 7
    tuning_runs = 100
    trials = tuple(itertools.product((0.9, 1.0, 1.1, 1.2), (0.35, 0.45, 0.55)))

    def sample(self, n, rng):
        gaussian, laplacian = rng.normal(2, 1, n), rng.laplace(-2, 1 / 0.7, n)
        return np.where(rng.random(n) < 0.5, gaussian, laplacian)[:, None]

    def density(self, x):
        return (stats.norm.pdf(x[:, 0], 2) + stats.laplace.pdf(x[:, 0], -2, 1 / 0.7)) / 2


class SixDimensions:
    """Three Gaussians."""

    name, size, runs, published = "6-D", 600, 100, "3.11e-05 with 9.4 kernels"
    parzen, widths, most_kernels = 0.65, (1.2, 0.65), 11
    tuning_runs = 15
    trials = tuple(itertools.product((1.1, 1.2, 1.3), (0.6, 0.65, 0.7)))
    means = np.repeat([[1.0], [-1.0], [0.0]], 6, axis=1)
    deviations = np.sqrt([[1, 2] * 3, [2, 1] * 3, [2, 1] * 3])

    def sample(self, n, rng):
        component = rng.integers(3, size=n)
        return rng.normal(self.means[component], self.deviations[component])

    def density(self, x):
        return stats.norm.pdf(x[:, None], self.means, self.deviations).prod(axis=2).mean(axis=1)


def sparse(widths):
    return SparseKDE(widths[0], parzen_bandwidth=widths[1])


def n_kernels(estimator):
    return len(estimator.mixture_.weights)


def errors(case, estimator, seeds):
    """For each seed, the L1 error on 10,000 fresh points and the number of kernels."""
    rows = []
    for rng in map(np.random.default_rng, seeds):
        estimator.fit(case.sample(case.size, rng))
        test = case.sample(10_000, rng)
        error = np.abs(estimator.density(test) - case.density(test)).mean()
        rows.append((error, n_kernels(estimator)))
    return np.array(rows).T


def classify(estimator, train, test):
    """Bayes' rule on two class densities: the error rate, and the kernels in both."""
    densities = [clone(estimator).fit(train[train[:, 2] == label, :2]) for label in (0, 1)]
    decision = np.argmax([density.score_samples(test[:, :2]) for density in densities], axis=0)
    return np.mean(decision != test[:, 2]), sum(map(n_kernels, densities))


def cross_validate(candidates, train):
    """The sparsest candidate within one standard error of the lowest cross-validated error."""
    splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    folds = list(splitter.split(train, train[:, 2]))
    error, kernels = np.array(
        [
            np.mean([classify(candidate, train[fit], train[held]) for fit, held in folds], axis=0)
            for candidate in candidates
        ]
    ).T
    margin = np.sqrt(error.min() * (1 - error.min()) / len(train))
    good = np.flatnonzero(error <= error.min() + margin)
    return candidates[min(good, key=lambda i: (kernels[i], error[i]))]


def ripley_rows(folder=RIPLEY):
    train, test = (
        np.loadtxt(folder / f"synth_{part}.csv", delimiter=",", skiprows=1) for part in ("tr", "te")
    )
    widths = (0.12, 0.16, 0.2, 0.24, 0.28, 0.32)
    parzen = cross_validate([KernelDensity(width) for width in widths], train)
    tuned = cross_validate([sparse((w, w / r)) for w in widths for r in (1.2, 1.5, 2)], train)
    for name, estimator in [
        (f"Parzen, width {parzen.bandwidth}", parzen),
        (f"Sparse, widths {tuned.bandwidth} and {tuned.parzen_bandwidth:.2f}", tuned),
        ("Sparse, self-chosen widths", SparseKDE()),
    ]:
        error, kernels = classify(estimator, train, test)
        yield name, f"{error:.1%}", kernels


def tune(case):
    seeds = range(TUNING_SEEDS, TUNING_SEEDS + case.tuning_runs)
    rows = [(widths, *errors(case, sparse(widths), seeds).mean(axis=1)) for widths in case.trials]
    print_table(
        f"{case.name}: the lowest error with at most {case.most_kernels} kernels is taken",
        ["Widths", "L1 error", "Kernels"],
        [(widths, f"{error:.3e}", f"{kernels:.1f}") for widths, error, kernels in rows],
    )


def main():
    for case in OneDimension(), SixDimensions():
        if "--tune" in sys.argv:
            tune(case)
            continue
        rows = []
        for name, estimator in [
            (f"Parzen, width {case.parzen}", KernelDensity(case.parzen)),
            ("Sparse, widths {} and {}".format(*case.widths), sparse(case.widths)),
            ("Sparse, self-chosen widths", SparseKDE()),
        ]:
            error, kernels = errors(case, estimator, range(case.runs))
            rows.append((name, f"{error.mean():.2e} ± {error.std():.1e}", f"{kernels.mean():.1f}"))
        title = f"{case.name}, {case.runs} runs (published: {case.published})"
        print_table(title, ["Estimator", "L1 error", "Kernels"], rows)
    if "--tune" not in sys.argv:
        title = "Ripley's two classes (published: 8.0% with 11 kernels)"
        print_table(title, ["Estimator", "Test error", "Kernels"], ripley_rows())


if __name__ == "__main__":
    main()
