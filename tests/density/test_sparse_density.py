import subprocess
import sys

import numpy as np
import pytest
from scipy import optimize, stats

from csea import SparseKDE, grid
from csea.density.compress import compress_density
from csea.density.selection import forward_regression, simplex_weights


def kernel_regression(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=40)
    design = stats.norm.pdf(x[:, None], x, 0.5)
    return design, stats.norm.pdf(x) + 0.01 * rng.normal(size=40)


def refitted_error(columns, target, penalties):
    """Leave each row out in turn. The penalties act on the orthogonalised columns."""
    q, r = np.linalg.qr(columns)
    basis, errors = q * np.diag(r), []
    for row in range(len(target)):
        rest, values = np.delete(basis, row, axis=0), np.delete(target, row)
        gains = np.linalg.solve(rest.T @ rest + np.diag(penalties), rest.T @ values)
        errors.append(target[row] - basis[row] @ gains)
    return np.mean(np.square(errors))


@pytest.mark.parametrize("penalty", [1e-9, 0.05])
def test_the_leave_one_out_recursion_matches_brute_force(penalty):
    design, target = kernel_regression(0)
    picked, errors, _ = forward_regression(design, target, np.full(40, penalty), max_terms=4)
    assert len(picked) == 4
    for n, error in enumerate(errors):
        options = {
            column: refitted_error(design[:, [*picked[:n], column]], target, [penalty] * (n + 1))
            for column in set(range(40)) - set(picked[:n])
        }
        assert min(options, key=options.get) == picked[n]
        assert error == pytest.approx(options[picked[n]], rel=1e-7)


@pytest.mark.parametrize("seed", range(40))
def test_weights_match_a_general_solver(seed):
    design, target = kernel_regression(seed)
    design = design[:, forward_regression(design, target, np.full(40, 1e-6), 10).columns]
    expected, _ = optimize.nnls(
        np.r_[design, np.full((1, design.shape[1]), 1e5)], np.r_[target, 1e5]
    )
    np.testing.assert_allclose(simplex_weights(design, target), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [(SparseKDE(1.1, parzen_bandwidth=0.45), 0.0194), (SparseKDE(), 0.0222)],
)
def test_one_dimensional_example_of_chen(estimator, expected):
    """With tuned widths the error is the published one."""

    def sample(n, rng):
        return np.where(rng.random(n) < 0.5, rng.normal(2, 1, n), rng.laplace(-2, 1 / 0.7, n))

    errors, kernels = [], []
    for rng in map(np.random.default_rng, range(100)):
        estimator.fit(sample(100, rng)[:, None])
        x = sample(1000, rng)
        truth = (stats.norm.pdf(x, 2) + stats.laplace.pdf(x, -2, 1 / 0.7)) / 2
        errors.append(np.abs(estimator.density(x[:, None]) - truth).mean())
        kernels.append(len(estimator.weights_))
    assert np.mean(errors) < expected + 4 * stats.sem(errors)
    assert np.mean(kernels) <= 7


def test_ripley(shared_data):
    train, test = (
        np.loadtxt(shared_data / "ripley" / name, delimiter=",", skiprows=1)
        for name in ("synth_tr.csv", "synth_te.csv")
    )
    classes = [SparseKDE(0.24).fit(train[train[:, 2] == label, :2]) for label in (0, 1)]
    decision = np.argmax([density.score_samples(test[:, :2]) for density in classes], axis=0)
    assert np.mean(decision != test[:, 2]) <= 0.09
    assert sum(len(density.weights_) for density in classes) <= 14


def test_units_of_the_features_do_not_matter():
    events, units = np.random.default_rng(0).normal(size=(200, 2)), np.array([1e-3, 1e6])
    plain, scaled = SparseKDE().fit(events), SparseKDE().fit(events * units)
    np.testing.assert_allclose(scaled.centers_ / units, plain.centers_)
    np.testing.assert_allclose(scaled.weights_, plain.weights_, atol=1e-6)


@pytest.mark.parametrize("spoil", [lambda x: x, lambda x: np.r_[x, [[1e9]]], lambda x: x.round(1)])
@pytest.mark.parametrize(("n", "limit"), [(500, 0.22), (20_000, 0.1)])
def test_outliers_and_rounding_do_not_mislead_the_width(spoil, n, limit):
    """Clean samples give errors of 0.09 +- 0.025 and 0.021 +- 0.005; rounding adds up to 0.05."""
    fitted = SparseKDE().fit(spoil(np.random.default_rng(1).normal(size=(n, 1))))
    x = np.linspace(-5, 5, 500)
    assert np.trapezoid(np.abs(fitted.density(x[:, None]) - stats.norm.pdf(x)), x) < limit
    assert len(fitted.weights_) < fitted.max_kernels


@pytest.mark.parametrize("index", [2.0, 2.7, 3.5])
def test_a_spectrum_compresses_into_a_few_kernels(index):
    x = grid.CENTERS
    density = grid.power_law(index) / (1 + np.exp(-x / 0.1))
    centers, weights, width = compress_density(x, density)
    assert len(centers) <= 8
    assert weights.min() > 0
    assert weights.sum() == pytest.approx(1)
    cdf = stats.norm.cdf(grid.EDGES[1:, None], centers, width) @ weights
    assert np.abs(cdf - density.cumsum() / density.sum()).max() < 0.015


@pytest.mark.parametrize("seed", range(20))
def test_any_density_compresses(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 200)
    density = rng.random(n) ** rng.choice([1, 10, 300])
    centers, weights, width = compress_density(np.linspace(-1, 2, n), density, max_kernels=3)
    assert 1 <= len(centers) <= 3
    assert weights.sum() == pytest.approx(1)
    assert width > 0


def test_compression_loads_neither_scikit_learn_nor_scipy():
    code = "import sys, csea.density.compress; assert not {'sklearn', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_six_dimensional_example_of_chen():
    means = np.repeat([[1.0], [-1.0], [0.0]], 6, axis=1)
    deviations = np.sqrt([[1, 2] * 3, [2, 1] * 3, [2, 1] * 3])
    errors, kernels = [], []
    for rng in map(np.random.default_rng, range(8)):
        component = rng.integers(3, size=5600)
        train, test = np.split(rng.normal(means[component], deviations[component]), [600])
        fitted = SparseKDE(1.2, parzen_bandwidth=0.65).fit(train)
        truth = stats.norm.pdf(test[:, None], means, deviations).prod(axis=2).mean(axis=1)
        errors.append(np.abs(fitted.density(test) - truth).mean())
        kernels.append(len(fitted.weights_))
    assert np.mean(errors) <= 3.11e-5
    assert np.mean(kernels) <= 11
