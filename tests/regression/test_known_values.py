"""Each regressor against a derivation by hand, or against another library."""

import doctest
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process.kernels import RBF

from csea import regression as r
from csea.regression import mondrian, network
from csea.regression.scoring.mondrian import Scorer


def test_mondrian_node_weights_worked_by_hand():
    # The root holds [0, 4] and splits at 2; its right child holds [3, 4] and splits at 3.5.
    nodes = np.array([[1, 2, 0, 0], [1, 1, 0, 0], [3, 4, 0, 0], [3, 3, 0, 0], [4, 4, 0, 0]], "u4")
    nodes.view(np.float32)[[0, 2], 3] = 2, 3.5
    tree = Scorer(
        origin=np.zeros(1),
        gain=np.ones(1),
        roots=np.zeros(1, np.uint32),
        nodes=nodes,
        moments=np.array([[4, 32], [0, 0], [8, 68], [6, 36], [10, 100]], float),
        links=np.array([[0, 0], [0, 0], [0, 1], [2, 1], [2, 1]], np.uint32),
        wait=np.log(np.array([2, 4], np.float32)),
        boxes=np.array([[[0], [4]], [[3], [4]]], np.float32),
    )
    # At 5 the root separates with 1 - 1/2 and its child with 1 - 1/4, which leaves 1/8 to the leaf.
    # At 2.5 only the child's box is missed, by 0.5: 1 - 4**-0.5. At 4 no box is.
    points = np.array([[5, 2.5, 4]], np.float32)
    expected = [[1 / 8, 3 / 8, 1 / 2], [1 / 2, 1 / 2, 0], [1, 0, 0]]
    assert tree.mixture(points)[0] == pytest.approx(np.array(expected))
    mean, std = tree.predict(points)
    assert mean == pytest.approx([6.25, 7, 10])
    assert std**2 == pytest.approx([32 / 2 + 68 * 3 / 8 + 100 / 8 - 6.25**2, 3, 0])


def test_mondrian_splits_follow_the_sides_of_the_box():
    X, y = np.array([[0, 0], [3, 1.0]]), [0, 1]
    seed = np.random.default_rng(0).integers(2**31)
    forest = r.MondrianForestRegressor(5000, 2, scaling=None, random_state=seed).fit(X, y).scorer_
    feature = forest.nodes[forest.roots, 2]
    assert np.mean(feature == 0) == pytest.approx(3 / 4, abs=0.03)
    assert stats.kstest(forest.wait, stats.expon(scale=1 / 4).cdf).pvalue > 1e-4
    cuts = forest.nodes.view(np.float32)[forest.roots, 3][feature == 0]
    assert stats.kstest(cuts, stats.uniform(-1.5, 3).cdf).pvalue > 1e-4


def test_deeper_mondrian_splits_follow_their_own_boxes_too():
    rng = np.random.default_rng(0)
    X, seed = rng.random((12, 3)) ** 3, rng.integers(2**31)
    forest = r.MondrianForestRegressor(1000, 2, None, random_state=seed).fit(X, X[:, 0]).scorer_
    splits = forest.nodes[forest.nodes[:, 0] != forest.nodes[:, 1]]
    lower, sides = forest.boxes[:, 0], forest.boxes[:, 1] - forest.boxes[:, 0]
    assert stats.kstest(forest.wait * sides.sum(axis=1), stats.expon.cdf).pvalue > 1e-4
    along = (splits.view(np.float32)[:, 3:] - lower + sides.cumsum(axis=1) - sides)[
        np.arange(len(splits)), splits[:, 2]
    ]
    assert stats.kstest(along / sides.sum(axis=1), stats.uniform.cdf).pvalue > 1e-4


def test_mondrian_predictions_are_the_moments_of_the_mixture():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (300, 3))  # many events coincide
    forest = r.MondrianForestRegressor(4, random_state=0).fit(X, rng.normal(X.sum(axis=1))).scorer_
    points = rng.normal(2, 2, (3, 600)).astype(np.float32)
    (weights, means, stds), (mean, std) = forest.mixture(points), forest.predict(points)
    assert weights.sum(axis=1) == pytest.approx(1)
    assert (weights * means).sum(axis=1) == pytest.approx(mean, abs=1e-5)
    assert (weights * (means**2 + stds**2)).sum(axis=1) == pytest.approx(mean**2 + std**2, 1e-5)


@pytest.mark.parametrize("interval", ["simple", "mixture"])
def test_mondrian_forest_falls_back_to_the_weighted_prior(interval):
    rng = np.random.default_rng(0)
    X, weights = rng.random((500, 3)), rng.random(500)
    y = X.sum(axis=1)
    forest = r.MondrianForestRegressor(interval=interval, random_state=0).fit(X, y, weights)
    prior = stats.norm(np.average(y, weights=weights), np.cov(y, aweights=weights, ddof=0) ** 0.5)
    far = [[1e7, -1e7, 1e7]]
    assert np.ravel(forest.predict(far, return_std=True)) == pytest.approx(
        [prior.mean(), prior.std()]
    )
    assert np.ravel(forest.predict_interval(far, 0.9)) == pytest.approx(prior.interval(0.9), 0.005)


def test_a_fully_grown_mondrian_tree_returns_its_training_targets():
    X, y = np.random.default_rng(0).random((300, 2)), np.arange(300.0)
    assert r.MondrianTreeRegressor(2, random_state=0).fit(X, y).predict(X) == pytest.approx(y)


def test_mixture_quantile_of_figure_3_4():
    mixture = np.array([[[0.5, 0, 0.5]], [[10, 99, 13]], [[1, 0, 1]]])
    assert mondrian.mixture_quantile(*mixture, 0.05) == pytest.approx(8.7184, abs=1e-4)


def test_mondrian_example_runs():
    assert doctest.testmod(mondrian, globs=vars(mondrian)) == (0, 4)


def test_flat_forest_equals_scikit_learn_even_on_its_thresholds():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (2000, 4))
    model = r.RandomForestRegressor(10, 1, random_state=0).fit(X, np.log(X).sum(axis=1))
    thresholds = model.forest_.estimators_[0].tree_.threshold
    probes = np.vstack([rng.lognormal(0, 2, (1000, 4)), np.tile(thresholds[:, None], 4)])
    assert np.array_equal(model.predict(probes), model.forest_.predict(probes))


def test_the_two_forms_of_the_weighted_gaussian_process_agree():
    rng = np.random.default_rng(0)
    X, new, weights = rng.random((40, 2)), rng.random((9, 2)), rng.random(40)
    y, weights, kernel = np.sin(4 * X[:, 0]) + X[:, 1], weights / weights.mean(), RBF(0.4)
    mean, std = r.GaussianProcessRegressor(kernel, 0.05).fit(X, y, weights).predict(new, True)
    # Section 3.4.2: instead of the noise, the kernel and the targets take the weights' roots.
    root, prior = np.sqrt(weights), np.average(y, weights=weights)
    cross = kernel(new, X) * root
    gain = cross @ np.linalg.inv(np.outer(root, root) * kernel(X) + 0.05 * np.eye(40))
    assert mean == pytest.approx(prior + gain @ (root * (y - prior)))
    assert std**2 == pytest.approx(1 - (gain * cross).sum(axis=1) + 0.05)


def test_linear_intervals_match_the_textbook():
    rng = np.random.default_rng(0)
    x = rng.random(12)
    y = 2 * x + rng.standard_normal(12)
    model, line = r.LinearRegressor().fit(x[:, None], y), stats.linregress(x, y)
    t, noise = stats.t.ppf(0.975, 10), line.stderr * np.sqrt(12 * x.var())
    for interval, std in [
        (model.confidence_interval, line.intercept_stderr),
        (model.predict_interval, np.hypot(line.intercept_stderr, noise)),
    ]:
        expected = [line.intercept - t * std, line.intercept + t * std]
        assert np.ravel(interval([[0]], 0.95)) == pytest.approx(expected)


def test_kernel_ridge_uncertainty_follows_the_density_of_the_features():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 1))
    y = np.sin(X[:, 0]) + 0.1 * rng.standard_normal(400)
    model, new = r.KernelRidgeRegressor().fit(X, y), np.array([[0], [2], [3.5]])
    points, h = model.normal_(X)[:, 0], model.bandwidth_
    density = stats.gaussian_kde(points, h / points.std(ddof=1))(model.normal_(new)[:, 0])
    roughness = 1 / (2 * np.sqrt(np.pi))
    expected = np.std(y - model.predict(X)) * np.sqrt(1 + roughness / (400 * h * density))
    assert model.predict(new, return_std=True)[1] == pytest.approx(expected, rel=1e-3)

    logged = r.KernelRidgeRegressor(log_uncertainty=True).fit(X, y)
    ratio = logged.predict(new, return_std=True)[1] / np.log10(1 + expected)
    assert ratio == pytest.approx(ratio[0], rel=1e-3)
    assert logged.predict(X, return_std=True)[1].mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("kind", [r.KernelRidgeRegressor, r.GaussianProcessRegressor])
def test_kernel_methods_stay_small_on_a_large_table(kind):
    X = np.random.default_rng(0).random((40_000, 1))
    tracemalloc.start()
    mean, _ = kind(max_samples=300, random_state=0).fit(X, X[:, 0] ** 2).predict(X, True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    assert np.std(mean - X[:, 0] ** 2) < 0.01


def test_boosted_intervals_are_lopsided_where_the_noise_is():
    rng = np.random.default_rng(0)
    X = rng.random((30_000, 1))  # The upper quantile then has an error of 3 / sqrt(n) = 0.017.
    model = r.QuantileBoostingRegressor(0.8).fit(X, X[:, 0] + rng.exponential(size=len(X)))
    offsets = np.median(np.array(model.predict_interval(X, 0.8)) - X[:, 0], axis=1)
    assert offsets == pytest.approx(stats.expon.interval(0.8), abs=0.1)


def test_backpropagation_matches_finite_differences():
    rng = np.random.default_rng(0)
    layers = [rng.normal(0, 0.4, shape) for shape in [(4, 5), (6, 5), (6, 2)]]
    x, y = rng.standard_normal((7, 3)), rng.standard_normal(7)

    def loss():
        values = x
        for layer in layers:
            z = values @ layer[:-1] + layer[-1]
            values = z + np.hypot(z, 1)
        return -stats.norm.logpdf(y, z[:, 0], network.STD_UNIT * values[:, 1] + 1e-3).mean()

    gradients = [np.empty_like(layer) for layer in layers]
    network._backpropagate(layers, x, y, gradients)
    for layer, gradient in zip(layers, gradients, strict=True):
        for place in np.ndindex(layer.shape):
            before = loss()
            layer[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(gradient[place], rel=1e-3, abs=1e-4)
