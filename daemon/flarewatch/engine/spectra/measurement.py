"""What a dataset says: counts, significance, spectrum and fluxes, each worked out when asked."""

import math
from bisect import bisect_left
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from csea import drift, grid
from csea.amplitude import Amplitude, fit_amplitude
from csea.arrays import Floats
from csea.counts import li_ma_significance
from csea.likelihood import fit_smooth
from csea.powerlaw import MIN_SIGNAL_TO_NOISE as MIN_FOR_AN_INDEX
from csea.powerlaw import PowerLaw, fit_power_law
from csea.sample import Sample
from csea.shape import Shape
from csea.smooth import SmoothFit
from csea.spectrum import MIN_SIGNAL_TO_NOISE, Spectrum, unfold_contributions
from flarewatch.config.windows import Windows
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.spectra.assumed import AssumedSpectrum, assumed_spectrum
from flarewatch.engine.spectra.bands import DETECTION, RangeFluxes, hardness_ratios

ROUND_ENERGIES = [round(x * 10.0**n, 3) for n in range(-2, 4) for x in (1, 1.5, 2, 3, 4, 5, 6, 8)]

_DECADES, _SCALES = 10.0 ** np.arange(-199, 100), 10.0 ** (6 - np.arange(-200, 100))


class Flux(NamedTuple):
    """An integral flux in cm-2 s-1. It has an upper limit only where nothing is detected."""

    value: float
    error: float
    upper_limit: float | None


class Measurement:
    """The spectrum of one dataset, and all that follows from it.

    Args:
        alpha: Reported where the dataset has no OFF events to weigh; None if the stream has none.
        assumed_index: For the power law, where the events are too few to fit one.
        prior: The shape that the source's earlier data or its reference suggest.
    """

    def __init__(
        self,
        dataset: OnOffDataset,
        settings: Windows,
        alpha: float | None,
        assumed_index: float | None,
        prior: Shape | None = None,
    ) -> None:
        self.dataset, self.settings, self.prior = dataset, settings, prior
        self.n_on, background = dataset.n_on, dataset.background
        self.excess = self.n_on - background
        self.alpha = background / dataset.n_off if dataset.n_off else alpha
        self.assumed_index = assumed_index or dataset.conditions.response.index
        self.has_area = dataset.conditions.response.kind == "area"
        self.signal_to_noise = dataset.signal_to_noise
        self.has_spectrum = self.signal_to_noise >= MIN_SIGNAL_TO_NOISE
        self._fluxes: dict[float, Flux] = {}

    @cached_property
    def sample(self) -> Sample:
        return self.dataset.sample()

    @cached_property
    def fit(self) -> SmoothFit:
        sample = self.sample
        return fit_smooth(sample.per_second, sample.counts, None, self.prior, sample.livetime)

    @cached_property
    def spectrum(self) -> Spectrum | None:
        if not self.has_spectrum:
            return None
        if self.settings.method == "contributions":
            return unfold_contributions(self.sample.per_second, self.sample.counts)
        return self.fit.spectrum(self.sample.counts, self.has_area)

    @cached_property
    def curve(self) -> drift.Curve | None:
        return None if self.spectrum is None else self.spectrum.curve()

    @cached_property
    def detected(self) -> Floats:
        """The gamma rays in each true bin of the grid."""
        return self.fit.detected_everywhere()

    def release_arrays(self) -> None:
        """Keep only what a later comparison needs: the rest takes a third of a megabyte."""
        if "fit" in self.__dict__:
            _ = self.detected
        for name in ("sample", "spectrum", "fit"):
            self.__dict__.pop(name, None)

    @cached_property
    def power_law(self) -> PowerLaw:
        sample = self.sample
        if self.signal_to_noise >= MIN_FOR_AN_INDEX:
            near = self.fit.shape.index if self.has_spectrum else self.assumed_index
            return fit_power_law(sample.per_second, sample.counts, near, sample.livetime)
        events = self._assumed.power_law_rate * sample.livetime
        return PowerLaw.scaled(self._amplitude, events, self.assumed_index)

    @cached_property
    def significance(self) -> float | None:
        if self.alpha is None:
            return None
        return li_ma_significance(self.n_on, self.dataset.n_off, self.alpha)

    @cached_property
    def safe_energy(self) -> float:
        """The lowest of any of its responses, in TeV."""
        lowest = min(conditions.response.safe_energy for conditions in self.dataset.livetimes)
        return float(f"{lowest:.4g}")

    @property
    def flux(self) -> float | None:
        return self.flux_above(1.0).value if self.has_area else None

    def flux_above(self, energy: float) -> Flux:
        """The response must have an area."""
        if energy not in self._fluxes:
            self._fluxes[energy] = (
                Flux(*self.fit.integral(grid.share_between(energy)), None)
                if self.has_spectrum
                else self._faint(energy)
            )
        return self._fluxes[energy]

    def count_fields(self) -> dict[str, Any]:
        """Those that windows, runs and alerts share."""
        threshold = self.settings.threshold_energy
        fields: dict[str, Any] = {
            "livetime": round(self.dataset.livetime, 6),
            "n_on": round(self.n_on),
            "n_off": round(self.dataset.n_off),
            "excess": round(self.excess, 6),
            "significance": self.significance,
            "threshold_energy": threshold or 1.0,
        }
        if not self.has_area:
            return fields | dict.fromkeys(("flux", "flux_error", "flux_crab", "index"))
        for name, energy in self._quoted_energies.items():
            fields[name], fields[f"{name}_error"], _ = self.flux_above(energy)
        return fields | {
            "flux_upper_limit": self.flux_above(1.0).upper_limit,
            "covered_energy": self._quoted_energies.get("covered_flux"),
            "flux_crab": fields["flux"] / CRAB_FLUX,
            "power_law_flux": self.power_law.flux(),
            "index": None if self.power_law.index_error is None else self.power_law.index,
            "safe_energy": self.safe_energy,
            "extrapolated": (threshold or 1.0) < self.safe_energy,
        }

    def flux_fields(self, with_points: bool = False) -> dict[str, Any]:
        """Those of windows and runs alone. Without a spectrum, points are given only if asked."""
        if not self.has_area:
            return {}
        flux = self.fit.everywhere[0] if self.has_spectrum else self._assumed.flux
        ranges = RangeFluxes(self.sample, flux, self.alpha)
        bands = ranges.bands(self.settings.bands, self.safe_energy)
        return {
            **{
                f"{name}_upper_limit": self.flux_above(energy).upper_limit
                for name, energy in self._quoted_energies.items()
            },
            "index_error": self.power_law.index_error,
            "power_law_flux_error": self.power_law.flux_error(),
            "bands": bands,
            "hardness": hardness_ratios(bands),
            "points": ranges.points(self.safe_energy) if with_points or self.has_spectrum else [],
        }

    def spectrum_fields(self) -> dict[str, Any]:
        conditions, method, spectrum = self.dataset.conditions, self.settings.method, self.spectrum
        # Kernels at reconstructed energies unfold nothing unless a model stands behind them.
        unfolded = conditions.model is not None or (self.has_area and method == "likelihood")
        fields: dict[str, Any] = {"method": method, "unfolded": unfolded}
        if spectrum is None:
            return fields | {"note": "too few events above the background for a spectrum"}
        curves = _seven_digits(np.array([spectrum.density, spectrum.low, spectrum.high]))
        fields |= dict(
            zip(("density", "density_low", "density_high"), curves.tolist(), strict=True)
        )
        fields["log10_energy"] = spectrum.log10_energy.round(9).tolist()
        if spectrum.dnde is not None:
            # Where less than one event speaks for it, the curve is only the fit's extrapolation.
            excess, shares = self.excess, spectrum.density.cumsum()
            events = shares * (excess / shares[-1])
            safe = int(spectrum.log10_energy.searchsorted(math.log10(self.safe_energy)))
            first = max(int(events.searchsorted(1, "right")), safe)
            stop = max(int(events.searchsorted(excess - 1)), first)
            before, after = [None] * first, [None] * (len(events) - stop)
            rows = _seven_digits(spectrum.dnde[:, first:stop]).tolist()
            for name, row in zip(("dnde", "dnde_low", "dnde_high"), rows, strict=True):
                fields[name] = before + row + after
        return fields

    @cached_property
    def _quoted_energies(self) -> dict[str, float]:
        """The lower end of each integral flux in a record."""
        if (threshold := self.settings.threshold_energy) is not None:
            return {"flux": 1.0, "integral_flux": threshold}
        covered = ROUND_ENERGIES[bisect_left(ROUND_ENERGIES, self.safe_energy)]
        return {"flux": 1.0, "integral_flux": 1.0, "covered_flux": covered}

    @cached_property
    def _assumed(self) -> AssumedSpectrum:
        return assumed_spectrum(self.sample.per_second, self.prior, self.assumed_index)

    @cached_property
    def _amplitude(self) -> Amplitude:
        return fit_amplitude(self.sample.counts, self._assumed.signal)

    def _faint(self, energy: float) -> Flux:
        """Too few events for a spectrum: the assumed shape, scaled to them."""
        amplitude, (per_rate, log_error) = self._amplitude, self._assumed.above(energy)
        per_event = per_rate / self.dataset.livetime
        error = math.hypot(amplitude.error, amplitude.best * log_error)
        detected = (self.significance or 0) >= DETECTION
        limit = None if detected else per_event * amplitude.upper_limit(log_error)
        return Flux(per_event * amplitude.best, per_event * error, limit)


def _seven_digits(values: Floats) -> Floats:
    """Halves the size of a record, and loses nothing that was measured."""
    scale = _SCALES[_DECADES.searchsorted(values, "right")]
    return np.rint(values * scale) / scale
