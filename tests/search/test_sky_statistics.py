"""The statistics of the blind search and of known positions, against their definitions."""

import numpy as np
import pytest

from csea.sky import known_source, scan
from csea.sky.acceptance import counted_areas, fit_acceptance
from csea.sky.coverage import covered
from csea.sky.maps import in_squared_distance, significance_map
from csea.sky.pixels import BANDS, PIXEL, Pixels
from csea.sky.psf import SQUARED_STEP, PointSpread, king_containment
from csea.sky.strengths import MARGINS, STRENGTHS
from flarewatch.data.field import PSF_RADII

PSF = PointSpread(PSF_RADII, king_containment(PSF_RADII, np.linspace(0.2, 0.04, BANDS)[:, None]))


def test_the_kernel_holds_all_of_a_source():
    density, reach = PSF.kernel
    np.testing.assert_allclose(density.sum(axis=1) * np.pi * SQUARED_STEP, 1, rtol=1e-5)
    assert np.all(reach > PSF.radius(0.68))


@pytest.mark.parametrize("n", [0, 20, 300])
def test_the_scan_is_the_shiryaev_roberts_recursion_in_each_pixel(n):
    rng, pixels = np.random.default_rng(n), Pixels(12)
    searched = pixels.in_disc.astype(np.float32)
    prior = searched * rng.uniform(0.2, 1, len(searched)).astype(np.float32)
    time, (x, y) = np.sort(rng.uniform(0, 5, n)), rng.uniform(-0.7, 0.7, (2, n))
    band, background = rng.integers(BANDS, size=n), rng.choice([0, 0.5, 0.8], n)
    weights = rng.uniform(0.5, 2, BANDS)
    statistic = rng.uniform(0, 9, (len(STRENGTHS), len(searched))).astype(np.float32) * searched

    expected, now, peak = statistic.astype(float), 0.0, 0.0
    table = np.pad(PSF.kernel[0], ((0, 0), (0, 10_000)))
    for i in np.flatnonzero(background):
        psf = table[band[i], (pixels.distance(x[i], y[i]) ** 2 / SQUARED_STEP).astype(int)]
        f = STRENGTHS[:, None] * weights[band[i]]
        expected += 0.9 * (time[i] - now) * prior
        expected *= searched * (1 + f * psf / background[i]) / (1 + MARGINS[:, None] * f)
        now, peak = time[i], max(peak, expected.sum(axis=1).mean() / prior.sum())
    expected += 0.9 * (5 - now) * prior

    shared = np.array([np.ones(len(STRENGTHS)), np.zeros(len(STRENGTHS)), statistic.sum(axis=1)])
    events, interval = (time, x, y, band, background), (0.0, 5.0, 4.5)
    highest = scan.update(
        statistic, shared, prior, float(prior.sum()), events, interval, PSF.kernel, weights, 1e17
    )
    statistic = shared[0, :, None] * (statistic + shared[1, :, None] * prior)
    np.testing.assert_allclose(statistic, expected, rtol=0.02)  # three digits, at each rounding
    assert highest == pytest.approx(peak, rel=0.02)


SHAPES = {
    "wide": lambda x, y: np.exp(-(x**2 + y**2) / 8),
    "narrow": lambda x, y: np.exp(-(x**2 + y**2) / 0.7),
    "flat, then steep": lambda x, y: np.exp(-((x**2 + y**2) ** 2) / 8),
    "cut at 1 deg": lambda x, y: np.hypot(x, y) < 1,
    "cut off centre": lambda x, y: np.hypot(x - 0.5, y - 0.2) < 1,
    "cut to a box": lambda x, y: (abs(x - 0.3) < 1.2) & (abs(y) < 0.8),
    "sloping and oval": lambda x, y: np.exp(0.2 * x - x**2 / 4 - y**2 / 3.2),
    "with stars": lambda x, y: (
        np.exp(-(x**2 + y**2) / 4)
        * (abs((x - 0.8 + 1j * y)[..., None] - 0.5 * 1j ** np.arange(4)).min(axis=-1) > 0.16)
    ),
    "with a star": lambda x, y: np.exp(-(x**2 + y**2) / 4) * (np.hypot(x - 0.3, y) > 0.15),
}


@pytest.mark.parametrize("n", [300, 100_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_background_model_is_nowhere_low_by_enough_to_matter(shape, n):
    pixels = Pixels(50)
    truth = SHAPES[shape](*np.meshgrid(pixels.axis, pixels.axis)).ravel() * pixels.in_disc
    truth = truth / truth.sum()
    counts = np.random.default_rng(0).multinomial(n, truth)
    in_rings, in_blocks = np.zeros((BANDS, 50)), np.zeros((BANDS, pixels.blocks_across**2))
    in_rings[7], in_blocks[7] = (np.bincount(part, counts) for part in (pixels.ring, pixels.block))
    coverage = covered(pixels, counts)
    model = fit_acceptance(pixels, in_rings, in_blocks, counted_areas(pixels, coverage))
    model = model.map(pixels) * coverage
    assert truth[coverage].sum() > 1 - 30 / n  # a hull of n points misses about 12 of n more
    assert model.sum() == pytest.approx(1)
    # The significance of the model's error alone, beyond the margin.
    assert np.nanmax(significance_map(pixels, n * truth, n * MARGINS[0] * model)) < 1.5
    # Nor is it so high anywhere that each event of a source would lose a fifth of a nat.
    assert truth[model > 0] @ np.log(np.maximum(truth, 1e-30)[model > 0] / model[model > 0]) < 0.2


def test_few_events_in_many_bands_show_that_a_camera_is_narrow():
    rng, pixels, ratios = np.random.default_rng(0), Pixels(50), []
    offsets = pixels.distance(0.0, 0.0)
    truth = np.exp(-(offsets**2) / 0.72) * (offsets < 1.5)
    truth /= truth.sum()
    for _ in range(30):
        counts = rng.multinomial(10, truth, BANDS)
        in_rings, in_blocks = (
            np.array([np.bincount(part, row) for row in counts])
            for part in (pixels.ring, pixels.block)
        )
        fit = fit_acceptance(pixels, in_rings, in_blocks, counted_areas(pixels, offsets < 1.5))
        ratios.append(fit.map(pixels)[offsets < 0.4].sum() / truth[offsets < 0.4].sum())
    assert np.mean(ratios) > 1 / MARGINS[-1] - 3 * np.std(ratios) / len(ratios) ** 0.5


@pytest.mark.parametrize("rate", [0.1, 1, 6])
def test_the_likelihood_at_a_known_source_has_a_mean_of_at_most_1_at_any_background_rate(rate):
    """The mean of a product over a Poisson process is exp(sum of rate * (factor - 1))."""
    rng, rings = np.random.default_rng(0), len(known_source.RING_EDGES) - 1
    quiet, near = rng.uniform(0, 0.01, (2, 3, rings))
    weights = known_source.choose_weights(
        quiet, np.array([2, 30])[:, None, None] * quiet, near, np.ones(3)
    )

    def ratio(band=0, distance=9.0, counted=0.0, livetime=0.0):
        event = np.array([distance]), np.zeros(1), np.array([band]), np.array([counted])
        sources = np.array([[0.0, 0.0, 1.0]]), np.zeros(1), 0
        return np.exp(known_source.log_likelihoods(tuple(weights), event, livetime, *sources))

    def log_mean(signal):
        total = np.log(ratio(livetime=1.0))
        for band in range(3):
            total += rate * (ratio(band, counted=1.0) - 1)
            for ring, inner in enumerate(known_source.RING_EDGES[:-1]):
                events = signal[band, ring] + rate * known_source.MARGIN * near[band, ring]
                total += events * (ratio(band, inner + 0.01) - 1)
        return total

    np.testing.assert_allclose(log_mean(quiet), 0, atol=1e-12)
    assert np.all(log_mean(1.1 * quiet) > 0)


def test_a_maps_significance_is_that_of_its_counts():
    pixels = Pixels(10)
    counts, centre = np.ones(pixels.side**2, int), pixels.side**2 // 2
    counts[centre] += 20
    values = significance_map(pixels, counts, pixels.in_disc * 1.0)
    assert values[centre] == pytest.approx(np.sqrt(2 * (33 * np.log(33 / 13) - 20)))
    assert values[centre + 3] == 0 and np.isnan(values[0])


def test_an_even_background_is_flat_in_theta_squared():
    pixels = Pixels(20)
    (flat,) = in_squared_distance(pixels, np.ones((1, pixels.side**2)), 0.013, -0.2, 0.006, 20)
    np.testing.assert_allclose(flat, np.pi * 0.006 / PIXEL**2, rtol=0.05)
