"""The catalogue as a prior: what is assumed of a source until its own history takes over."""

import numpy as np
from msgspec import structs

from csea import grid
from csea.folding import TINY
from flarewatch.data.catalogue import QuietSpectrum, Source
from flarewatch.engine.reference.baseline import ERROR_MARGIN, Baseline

PRIOR_NIGHTS = 3  # what the catalogue is worth
ENERGY_SCALE_ERROR = 0.15  # between instruments; the steeper a spectrum, the more flux that is
INDEX_ERROR = 0.3  # beyond the energies at which a spectrum was measured
USUAL_RANGE = 0.2, 10.0  # TeV, where a paper gives none

POINT_RADIUS, POINT_SPREAD = 0.11, 0.066  # deg: release 0.1.0's ON circle, and a Gaussian PSF
SHAPE_MARGIN = 1.25  # on the emission outside that circle, since no source is a Gaussian

VARIABLE_SCATTER = 0.35
"""The least scatter of a source whose class varies. Its episodes hide the rest from the history."""


def catalogue_baseline(quiet: QuietSpectrum) -> Baseline:
    """A published spectrum, continued as a power law at both ends, with a wide margin."""
    low, high = quiet.e_min or USUAL_RANGE[0], quiet.e_max or USUAL_RANGE[1]
    energy = np.clip(10**grid.CENTERS, low, high)
    ln_beyond = grid.CENTERS * np.log(10) - np.log(energy)
    index = np.log(quiet.dnde(energy) / quiet.dnde(1.001 * energy)) / np.log(1.001)
    flux = quiet.dnde(energy) * energy * grid.STEP * np.log(10) * np.exp((1 - index) * ln_beyond)
    steepness = np.clip(index - grid.TYPICAL_INDEX, 0, 3)
    margin = np.exp(ENERGY_SCALE_ERROR * steepness + INDEX_ERROR * np.abs(ln_beyond))
    upper = flux * quiet.uncertainty * margin
    return Baseline("area", flux, upper, quiet.flux(), quiet.index, INDEX_ERROR)


def of_whole_source(baseline: Baseline, source: Source | None) -> Baseline:
    """Widen the margin of a baseline that saw only the middle of an extended source."""
    if not baseline.as_point or source is None or not source.extent:
        return baseline
    source_variance = source.extent**2 / (-2 * np.log(0.32))
    variances = POINT_SPREAD**2 + np.array([0, source_variance])
    of_point, of_source = -np.expm1(-(POINT_RADIUS**2) / (2 * variances))
    factor = 1 + SHAPE_MARGIN * (of_point / of_source - 1)
    return structs.replace(baseline, upper=baseline.upper * factor)


def with_scatter(baseline: Baseline, scatter: float) -> Baseline:
    """Widen the margin, so that it also holds the source's ordinary ups and downs."""
    spectrum = baseline.spectrum
    margin = np.hypot(baseline.upper - spectrum, ERROR_MARGIN * scatter * spectrum)
    return structs.replace(baseline, upper=spectrum + margin)


def combined(prior: Baseline, measured: Baseline, nights: int) -> Baseline:
    """A weighted mean. The prior also prevails at energies where little has been measured."""
    least = PRIOR_NIGHTS / (PRIOR_NIGHTS + nights)
    doubt, prior_doubt = ((b.upper - b.spectrum) ** 2 for b in (measured, prior))
    weight = np.maximum(doubt / (doubt + prior_doubt + TINY**2), least)
    spectrum = weight * prior.spectrum + (1 - weight) * measured.spectrum
    better = measured if measured.index is not None and least < 0.5 else prior
    return structs.replace(
        better,
        spectrum=spectrum,
        upper=weight * prior.upper + (1 - weight) * measured.upper,
        flux=float(spectrum[grid.CENTERS > 0].sum()),
    )
