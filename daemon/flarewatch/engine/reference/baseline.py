"""A source's quiet spectrum in true energy, and what it predicts under a response."""

import numpy as np
from msgspec import Struct, structs

from csea import grid
from csea.arrays import Floats
from csea.counts import Counts
from csea.folding import TINY, limited_to_events
from csea.likelihood import fit_smooth
from csea.powerlaw import fit_power_law
from csea.response import Response, ResponseKind
from flarewatch.config.targets import QuietLevel
from flarewatch.data.crab import CRAB_FLUX, CRAB_INDEX
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset

ERROR_MARGIN = 2.0
"""Standard errors by which a measured baseline may be too low without causing false alarms."""

INDEX_SPREAD = 0.7
"""Of the known sources' spectral indices; all that is known of a source too faint to measure."""


class Baseline(Struct, frozen=True, eq=False):
    """A quiet spectrum, with the most that it might really be.

    Attributes:
        kind: Of the response that it was measured with. For "area" the spectra are fluxes in
            cm-2 s-1 per bin of `csea.grid`; otherwise detected events/s at typical conditions.
        upper: The spectrum plus its margin of error.
        flux: Above 1 TeV, from a power law; None without an effective area.
        index: Of that power law, or on the response's nominal scale if that has no area.
        log_airmass: At which it holds, as far as the response does not follow that.
        as_point: Measured by release 0.1.0, which took every source for a point.
    """

    kind: ResponseKind
    spectrum: Floats
    upper: Floats
    flux: float | None = None
    index: float | None = None
    index_error: float = 0.0
    livetime: float | None = None
    log_airmass: float | None = None
    as_point: bool = False

    def suits(self, conditions: Conditions) -> bool:
        kind = conditions.response.kind
        return self.kind == kind or (self.kind == "relative" and conditions.model is not None)

    def under(self, conditions: Conditions) -> Floats:
        """`spectrum` and `upper`, as two rows in the units that the response takes."""
        spectra = np.array([self.spectrum, self.upper])
        if self.kind == "area":
            return spectra
        acceptance = conditions.nominal.acceptance
        return np.divide(spectra, acceptance, out=np.zeros_like(spectra), where=acceptance > 0)


def configured_baseline(level: QuietLevel, conditions: Conditions) -> Baseline | None:
    """None if the level is a flux, but the response has no effective area."""
    response, nominal = conditions.response, conditions.nominal
    has_area = response.kind == "area"
    default = CRAB_INDEX if level.crab is not None else response.index
    index = level.index or default
    shape = grid.power_law(index)
    if level.rate is not None:
        # The rate is as given, or more where the source stands higher than in the training.
        amplitude = level.rate / min(float(r.acceptance @ shape) for r in (response, nominal))
    else:
        flux = level.flux if level.flux is not None else (level.crab or 0) * CRAB_FLUX
        if flux and not has_area:
            return None
        amplitude = flux / grid.integral_above(index)
    spectrum = amplitude * shape * (1 if has_area else nominal.acceptance)
    above_1_tev = amplitude * grid.integral_above(index) if has_area else None
    known = amplitude > 0 and response.kind != "face value"
    follows_zenith = conditions.model is not None and conditions.model.zenith_range is not None
    return Baseline(
        response.kind,
        spectrum,
        spectrum,
        above_1_tev,
        index if known else None,
        log_airmass=0.0 if follows_zenith else None,
    )


def measure_baseline(dataset: OnOffDataset) -> Baseline:
    sample = dataset.sample()
    baseline = fit_baseline(sample.response, sample.counts, dataset.conditions.nominal)
    return structs.replace(baseline, livetime=dataset.livetime, log_airmass=dataset.log_airmass)


def fit_baseline(response: Response, counts: Counts, nominal: Response) -> Baseline:
    """Fit the spectrum of quiet data, even of none at all, and extend it to all energies."""
    # A few made-up events keep the fit defined, and stand for the skew of small Poisson counts.
    typical = limited_to_events(response, counts).matrix @ grid.power_law(response.index)
    padding = 2 + max(counts.excess_error - counts.total_excess, 0)
    padded = counts + Counts(typical * padding / typical.sum())
    fit = fit_smooth(response, padded, INDEX_SPREAD)

    known = fit.folding.log10_energy
    nearest = np.clip(grid.CENTERS, known[0], known[-1])
    ln_beyond = (grid.CENTERS - nearest) * np.log(10)
    slope = 1 - response.index + fit.theta[1]
    flux = np.exp(np.interp(nearest, known, np.log(fit.flux + TINY**2)) + slope * ln_beyond)
    error = np.hypot(np.interp(nearest, known, fit.log_error()), INDEX_SPREAD * ln_beyond)
    # Where events would have shown, the data bound the flux itself. Below the threshold they bound
    # only its logarithm, and a rising source brings those energies into view.
    peak = known[fit.detected.argmax()]
    unseen = np.where(
        peak > grid.CENTERS, np.maximum(error - np.interp(peak, grid.CENTERS, error), 0), 0
    )
    margin = (1 + ERROR_MARGIN * (error - unseen)) * np.exp(np.minimum(ERROR_MARGIN * unseen, 5))
    if response.kind == "face value":
        flux[ln_beyond < 0] = 0
    if response.kind != "area":
        flux *= nominal.acceptance

    power_law = fit_power_law(response, counts, response.index)
    index_error = power_law.index_error
    return Baseline(
        response.kind,
        flux,
        flux * margin,
        power_law.flux() if response.kind == "area" else None,
        None if index_error is None else power_law.index,
        index_error or 0.0,
    )
