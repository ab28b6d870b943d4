"""The experiments behind Tables 6.1 to 6.3 and Figure 6.4 of Schmidt (2019), on other data.

python scripts/benchmarks/thesis.py [FIGURE.png]

As in the thesis: 3-fold cross-validation, a uniform prior, 20 bins, 5 adaptive steps, 30 trees,
Epanechnikov kernels, and distances to the held-out events' own distribution function.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
from markdown_table import print_table
from matplotlib.figure import Figure
from scipy.interpolate import PchipInterpolator
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import KFold
from sklearn.preprocessing import quantile_transform

import csea
from csea import CSEA, DSEA, Histogram, KernelDensity, MomentCalibration, QuantileCalibration

FACT = Path(__file__).parents[3] / "shared" / "data" / "fact-dl2" / "gamma_5000.csv"
DATA_SETS = "Toy", "FACT"
ITERATIONS = 5
KERNEL_METHOD_EVENTS = 1000  # the thesis too gives these two methods fewer events
FACTORS = 0.5, 0.9, 1.06
REGRESSORS = "Mondrian forest", "Random forest", "Kernel ridge", "Gaussian process"
CALIBRATIONS = {
    "None": None,
    "Moments": MomentCalibration(),
    "Quantiles, beta": QuantileCalibration("beta"),
    "Quantiles, Gaussian process": QuantileCalibration("gaussian_process"),
    "Moments and monotone map": csea.CombinedCalibration(),
}


@cache
def data(name):
    if name == "FACT":
        table = np.loadtxt(FACT, delimiter=",", skiprows=1)
        features = table[:, 1:-1]  # the last column is another model's output
        return quantile_transform(features, output_distribution="normal").clip(-3, 3), np.log10(
            table[:, 0]
        )
    # The thesis's target. Its ten features are not defined; ours are the target plus noise.
    rng = np.random.default_rng(0)
    y = np.where(rng.random(4500) < 0.5, rng.normal(15, 3, 4500), rng.normal(30, 4, 4500))
    return y[:, None] + rng.normal(0, np.linspace(5, 14, 10), (4500, 10)), y


def make_regressor(regressor, name):
    """The Gaussian process keeps one kernel, since tuning it in every iteration is slow."""
    X, y = data(name)
    kernel = y.var() * RBF(np.sqrt(2 * X.shape[1]) * X.std(axis=0))
    return {
        "Mondrian forest": csea.MondrianForestRegressor(30),
        "Random forest": csea.RandomForestRegressor(30),
        "Kernel ridge": csea.KernelRidgeRegressor(alpha=0.1),
        "Gaussian process": csea.GaussianProcessRegressor(kernel, noise=0.1 * y.var()),
    }[regressor]


def distances(unfolder, name, n_training=None):
    """Means over the folds, for each iteration: EMD, KS, and KS of a smoothed histogram."""
    X, y = data(name)
    x = np.linspace(y.min() - np.ptp(y) / 5, y.max() + np.ptp(y) / 5, 5000)
    table = []
    for train, test in KFold(3, shuffle=True, random_state=0).split(X):
        train = np.random.default_rng(0).permutation(train)[:n_training]
        result = unfolder.fit(X[train], y[train]).unfold(X[test])
        truth = np.sort(y[test]).searchsorted(x) / len(test)
        for iteration in np.arange(ITERATIONS).clip(max=len(result.history) - 1):
            gap = np.abs(result.cdf(x, iteration) - truth)
            smooth = PchipInterpolator(result.edges, result.cdf(result.edges, iteration))
            smooth_gap = np.abs(smooth(x.clip(*result.edges[[0, -1]])) - truth)
            table.append((np.trapezoid(gap, x), gap.max(), smooth_gap.max()))
    means = np.reshape(table, (3, ITERATIONS, 3)).mean(axis=0).T
    return dict(zip(("emd", "ks", "smoothed ks"), means, strict=True))


@cache
def dsea(name):
    return distances(DSEA(max_iter=ITERATIONS, random_state=0), name)


@cache
def with_histogram(name, weighted):
    return distances(CSEA(None, Histogram(weighted=weighted), random_state=0), name)


@cache
def with_kernels(name, regressor, factor, uncertainty, calibration):
    density = KernelDensity(
        "robust", kernel="epanechnikov", factor=factor / 1.06, uncertainty=uncertainty
    )
    unfolder = CSEA(
        make_regressor(regressor, name),
        density,
        calibration=CALIBRATIONS[calibration],
        max_iter=ITERATIONS,
        random_state=0,
    )
    return distances(unfolder, name, None if "forest" in regressor else KERNEL_METHOD_EVENTS)


def row(label, results, measure):
    return label, *(f"{result[measure][-1]:.3f}" for result in results)


def table_6_1():
    yield row("DSEA+", map(dsea, DATA_SETS), "ks")
    for label, weighted in ("CSEA", False), ("CSEA, weighted", True):
        yield row(label, (with_histogram(name, weighted) for name in DATA_SETS), "ks")


def table_6_2():
    for regressor in REGRESSORS:
        results = (with_kernels(n, regressor, f, None, "None") for n in DATA_SETS for f in FACTORS)
        yield row(regressor, results, "emd")


def table_6_3():
    yield row("DSEA+", map(dsea, DATA_SETS), "ks")
    yield row("DSEA+, its histogram smoothed", map(dsea, DATA_SETS), "smoothed ks")
    for uncertainty in None, "additive", "multiplicative":
        results = (with_kernels(n, "Mondrian forest", 0.53, uncertainty, "None") for n in DATA_SETS)
        yield row(f"CSEA, {uncertainty or 'constant'} bandwidth", results, "ks")


def figure_6_4():
    """Left, every calibration on the Gaussian process; right, every regressor with and without."""
    best = "Quantiles, Gaussian process"
    left = [("Gaussian process", calibration) for calibration in CALIBRATIONS]
    right = [(regressor, c) for regressor in REGRESSORS[:3] for c in ("None", best)]
    return [
        {
            pair: [with_kernels(n, pair[0], 1.06, None, pair[1])["emd"] for n in DATA_SETS]
            for pair in panel
        }
        for panel in (left, right)
    ]


def draw(panels, path):
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, curves in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for (regressor, calibration), (toy, _) in curves.items():
            style = "--" if calibration == "None" else "-"
            axes.plot(range(1, ITERATIONS + 1), toy, style, label=f"{regressor}: {calibration}")
        axes.set(xlabel="Iteration", ylabel="EMD on the toy set", xticks=range(1, ITERATIONS + 1))
        axes.legend(fontsize=7)
    figure.savefig(path)


def main():
    print_table("Table 6.1: KS, with histograms", ["Method", *DATA_SETS], table_6_1())
    columns = [f"{name} {factor}" for name in DATA_SETS for factor in FACTORS]
    print_table("Table 6.2: EMD by bandwidth factor", ["Regressor", *columns], table_6_2())
    print_table("Table 6.3: KS, with the Mondrian forest", ["Method", *DATA_SETS], table_6_3())
    panels = figure_6_4()
    print_table(
        "Figure 6.4: EMD after the first and the last iteration",
        ["Regressor", "Calibration", *DATA_SETS],
        [
            (*pair, *(f"{emd[0]:.3f}, {emd[-1]:.3f}" for emd in curves))
            for pair, curves in (panels[0] | panels[1]).items()
        ],
    )
    if sys.argv[1:]:
        draw(panels, sys.argv[1])


if __name__ == "__main__":
    main()
