"""What holds for every regressor."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from csea import regression as r

SMALL = [
    r.CompositeRegressor(Ridge(), DecisionTreeRegressor(max_depth=3), random_state=0),
    r.GaussianProcessRegressor(max_samples=500, random_state=0),
    r.KernelRidgeRegressor(max_samples=500, random_state=0),
    r.LinearRegressor(),
    r.MLPRegressor(max_steps=400, max_epochs=60, random_state=0),
    r.MondrianForestRegressor(5, 20, random_state=0),
    r.MondrianTreeRegressor(40, random_state=0),
    r.QuantileBoostingRegressor(n_estimators=25, random_state=0),
    r.RandomForestRegressor(5, random_state=0),
]
each = pytest.mark.parametrize("template", SMALL, ids=lambda model: type(model).__name__)


def line(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 2))
    return X, 3 * X[:, 0] + 0.2 * rng.standard_normal(n)


def test_every_public_regressor_is_tested_here():
    assert [type(model).__name__ for model in SMALL] == r.__all__


@each
def test_passes_the_estimator_checks_of_scikit_learn(template):
    reason = "weights are relative, and most fits are random; scikit-learn excuses its forests too"
    excused = {"check_sample_weight_equivalence_on_dense_data": reason}
    if isinstance(template, r.LinearRegressor):
        excused = {}
    check_estimator(template, expected_failed_checks=excused, on_skip=None)


@each
def test_intervals_cover_about_what_they_claim(template):
    model, (X, y) = clone(template).fit(*line(4000, 0)), line(4000, 1)
    mean, std = model.predict(X, return_std=True)
    assert np.std(mean - y) < 0.26
    assert np.median(std) == pytest.approx(0.21, abs=0.05)
    for coverage in (0.68, 0.9):
        low, high = model.predict_interval(X, coverage)
        assert np.mean((low < y) & (y < high)) == pytest.approx(coverage, abs=0.09)


@each
def test_weights_decide_between_two_populations(template):
    X, y = line(1000, 0)
    raised = np.arange(1000) % 2 == 0
    model = clone(template).fit(X, y + raised, np.where(raised, 50, 1))
    assert np.mean(model.predict(X) - y) == pytest.approx(50 / 51, abs=0.08)


@each
def test_an_event_of_weight_zero_and_the_scale_of_weights_do_not_count(template):
    X, y = line(60, 0)
    weights = np.where(np.arange(60) < 50, 8.0, 0)
    weighted = clone(template).fit(X, y, weights).predict(X)
    assert weighted == pytest.approx(clone(template).fit(X[:50], y[:50]).predict(X), abs=1e-4)


@each
def test_bad_input_is_refused_in_words(template):
    X, y = line(40, 0)
    for arguments, words in [
        ((np.where(X > 0.9, np.nan, X), y), "NaN"),
        ((X, np.where(y > 2, np.nan, y)), "NaN"),
        ((X, np.ones(40)), "constant"),
        ((X, y, -np.ones(40)), "negative"),
        ((X, y, np.zeros(40)), "all zero"),
        ((X, y, np.ones(39)), "shape"),
        ((X, y[:-1]), "inconsistent"),
        ((X[:, 0], y), "2D"),
    ]:
        with pytest.raises(ValueError, match=words):
            clone(template).fit(*arguments)
    model = clone(template).fit(X, y)
    with pytest.raises(ValueError, match="features"):
        model.predict(X[:, :1])
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 68)


@pytest.mark.parametrize(
    "model",
    [
        r.MLPRegressor(random_state=0),
        r.QuantileBoostingRegressor(random_state=0),
        r.CompositeRegressor(KNeighborsRegressor(20), random_state=0),
        r.MondrianForestRegressor(min_samples_split=20, random_state=0),
        r.RandomForestRegressor(random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_uncertainty_follows_the_noise(model):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 1))
    noise = np.where(X[:, 0] < 0.5, 0.1, 0.4)
    model.fit(X, X[:, 0] + noise * rng.standard_normal(3000), 1 + X[:, 0])
    std = model.predict(X, return_std=True)[1]
    assert [np.median(std[noise == level]) for level in (0.1, 0.4)] == pytest.approx(
        [0.1, 0.4], rel=0.25
    )
