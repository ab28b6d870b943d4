import numpy as np
import pytest
from scipy import stats

from csea import CombinedCalibration, MomentCalibration, QuantileCalibration

ALL = [
    MomentCalibration(),
    QuantileCalibration("beta"),
    QuantileCalibration("gaussian_process"),
    QuantileCalibration("monotone"),
    CombinedCalibration(),
]


def shrunk(seed, offset=0.0, n=5000):
    """Predictions that squeeze the long tail of a skewed target, and that target."""
    rng = np.random.default_rng(seed)
    true = rng.gamma(3, size=n)
    predicted = 2.6 * np.log1p(true) - 0.4 + rng.normal(0, 0.3, len(true))
    return predicted + offset, true + offset


def test_moments_by_hand():
    fitted = MomentCalibration().fit([1, 2, 3], [1, 3, 5])
    assert (fitted.shift_, fitted.scale_) == pytest.approx((1, 2))
    np.testing.assert_allclose(fitted.transform([10, 12]), [10, 14])


@pytest.mark.parametrize(
    ("calibration", "misfit"), list(zip(ALL, [0.08, 0.071, 0.03, 0.03, 0], strict=True)), ids=str
)
def test_calibration_carries_over_to_a_shifted_sample(calibration, misfit):
    """`misfit` is the KS distance that each kind leaves of this skew, whatever the noise."""
    noise = 0.0123  # Two samples of 50,000 are so far apart once in a thousand times.
    predicted, true = shrunk(1, offset=5, n=50_000)
    calibrated = calibration.fit(*shrunk(0, n=50_000)).transform(predicted)
    assert stats.ks_2samp(predicted, true).statistic > 0.11
    assert stats.ks_2samp(calibrated, true).statistic < misfit + noise
    assert (np.diff(calibrated[predicted.argsort()]) >= 0).all()


def test_only_the_moments_extend_the_range():
    predicted, true = shrunk(0)
    assert QuantileCalibration().fit(predicted, true).transform(predicted).max() <= predicted.max()
    assert CombinedCalibration().fit(predicted, true).transform(predicted).max() > predicted.max()


@pytest.mark.parametrize("calibration", ALL, ids=str)
def test_a_weight_of_two_is_a_repeated_event(calibration):
    predicted, true = shrunk(0)
    weights = np.where(true > 3, 2, 1)
    weighted = calibration.fit(predicted, true, weights).transform(predicted)
    repeated = calibration.fit(predicted.repeat(weights), true.repeat(weights)).transform(predicted)
    # Quantiles are interpolated between events, which matters only where these are sparse.
    assert np.median(np.abs(weighted - repeated)) < 0.002


@pytest.mark.parametrize("kind", [MomentCalibration, QuantileCalibration, CombinedCalibration])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, np.nan], [1, 2, 3]), "NaN"),
        (([1, 2, 3], [2, 2, 2]), "constant"),
        (([1, 2], [1, 2, 3]), "2 predictions for 3"),
        (([1, 2], [1, 2], [1, -1]), "negative"),
        (([1, 2], [1, 2], [0, 0]), "all zero"),
    ],
)
def test_bad_input(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(*arguments)
