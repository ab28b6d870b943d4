import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from scipy import stats

from csea import grid
from csea.response import CELL_EDGES
from csea.sphere import project, unproject
from flarewatch import simulation as toy

RUN = toy.Night(runs=1, features=False)
DARK = toy.Source(flux=0, ra=150.0, dec=-30.0)


def observed(field):
    opening, *rest = toy.simulate_field(field, RUN)
    table = toy.night_table(rest)
    x, y = project(table["ra"], table["dec"], opening.pointing_ra, opening.pointing_dec)
    return opening, table["time"] - RUN.start, table["energy"], x, y


@pytest.mark.parametrize("center", [(0.2, 10.0), (329.7, -30.2), (120.0, 89.5)])
def test_the_projection_agrees_with_astropy(center):
    x, y = np.random.default_rng(0).uniform(-3, 3, (2, 50))
    ra, dec = unproject(x, y, *center)
    origin, points = SkyCoord(*center, unit="deg"), SkyCoord(ra, dec, unit="deg")
    np.testing.assert_allclose(origin.separation(points).deg, np.hypot(x, y))
    np.testing.assert_allclose(origin.position_angle(points).rad, np.arctan2(x, y) % (2 * np.pi))
    np.testing.assert_allclose(project(ra, dec, *center), (x, y))


def test_the_field_response_predicts_a_sources_counts_within_a_radius():
    source = toy.Source(flux=3e-9, index=2.5, ra=150.0, dec=-30.0)
    opening, _, energy, x, y = observed(toy.Field([source], wobble=1.0, background=0))
    counts = np.histogram(np.log10(energy[np.hypot(x, y + 1) < 0.11]), CELL_EDGES)[0]
    flux = source.flux * grid.power_law(2.5) / grid.integral_above(2.5)
    expected = opening.field.matrix(1.0, 0.11) @ flux * RUN.run_length
    full = expected > 20
    assert stats.chi2.sf(((counts - expected)[full] ** 2 / expected[full]).sum(), full.sum()) > 1e-4


def test_the_background_table_predicts_the_rings():
    opening, _, _, x, y = observed(toy.Field([DARK], background=20, gradient=0))
    edges = np.linspace(0, 2.5, 11)
    density = np.array([opening.field.background.at(r).sum() for r in edges[1:] - 0.125])
    expected = density * np.pi * np.diff(edges**2) * RUN.run_length
    counts = np.histogram(np.hypot(x, y), edges)[0]
    assert np.all(abs(counts - expected) < 4 * np.sqrt(expected) + 0.02 * expected)


def test_jumps_clouds_stars_and_gradients_change_the_background():
    field = toy.Field(
        [DARK],
        background=50,
        gradient=0.1,
        stars=[toy.Star(150.0, -29.5, depth=1)],
        clouds=[toy.Cloud(400, 400, 0.5)],
        jumps=[toy.RateJump(800, 400, 6)],
    )
    _, seconds, _, x, y = observed(field)
    clear, cloudy, jumped = np.histogram(seconds, [0, 400, 800, 1200])[0]
    assert jumped / clear == pytest.approx(6, rel=0.04)
    assert 0.25 < cloudy / clear < 0.45  # 0.5**1.7 = 0.31, from a wider field
    assert (y > 0).sum() > 1.1 * (y < 0).sum()
    assert (np.hypot(x, y) < 0.1).sum() < 0.3 * (np.hypot(x - 0.5, y) < 0.1).sum()


def test_a_dark_source_bursts_at_its_stated_flux():
    burst = toy.Source(flux=0, ra=150.0, dec=-30.0, flares=[toy.Flare(100, 500, flux=2e-9)])
    _, seconds, *_ = observed(toy.Field([burst], wobble=0, background=0))
    assert seconds.min() >= 100 and seconds.max() < 600
    expected = 500 * toy.detected_rate(toy.power_law(2.7, 2e-9))
    assert len(seconds) == pytest.approx(expected, abs=4 * expected**0.5)
