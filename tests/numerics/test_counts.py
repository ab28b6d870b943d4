import numpy as np
import pytest

from csea.counts import Counts, li_ma_significance


@pytest.mark.parametrize(
    ("n_on", "n_off", "alpha", "expected"),
    [(10, 5, 0.3, 3.58538), (10, 23, 0.1, 3.44342), (1, 20, 1.0, -4.59037), (0, 0, 0.2, 0)],
)
def test_li_ma_has_gammapys_values(n_on, n_off, alpha, expected):
    assert li_ma_significance(n_on, n_off, alpha) == pytest.approx(expected, abs=1e-5)


def test_counts_of_different_alpha_add():
    total = Counts(np.array([10.0]), 0.2 * 20, 0.04 * 20) + Counts(np.array([5.0]), 0.5 * 4, 1.0)
    assert total.excess == pytest.approx([9])
    assert total.excess_error == pytest.approx(np.sqrt(15 + 0.8 + 1))
