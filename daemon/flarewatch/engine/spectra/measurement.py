"""What a dataset says: counts, significance, spectrum and flux, each worked out when asked."""

from functools import cached_property
from typing import Any

import numpy as np

from csea import drift
from csea.arrays import Floats
from csea.counts import li_ma_significance
from csea.likelihood import unfold_likelihood
from csea.powerlaw import PowerLaw, fit_power_law, upper_limit
from csea.spectrum import MIN_SIGNAL_TO_NOISE, Spectrum, unfold_contributions
from flarewatch.config.windows import Windows
from flarewatch.data.crab import CRAB_FLUX
from flarewatch.engine.dataset import OnOffDataset

METHODS = {"likelihood": unfold_likelihood, "contributions": unfold_contributions}
NO_COMPARISON: dict[str, Any] = dict.fromkeys(("emd", "ks", "emd_p", "ks_p"))


class Measurement:
    """
    Args:
        alpha: Reported where the dataset has no OFF events to weigh; None if the stream has none.
        assumed_index: For the flux, where the events are too few to fit one.
    """

    def __init__(
        self,
        dataset: OnOffDataset,
        settings: Windows,
        alpha: float | None,
        assumed_index: float | None,
    ) -> None:
        self.dataset, self.settings = dataset, settings
        self.alpha = dataset.background / dataset.n_off if dataset.n_off else alpha
        self.assumed_index = assumed_index or dataset.conditions.response.index
        self.has_area = dataset.conditions.response.kind == "area"

    @cached_property
    def sample(self) -> drift.Sample:
        return self.dataset.sample()

    @cached_property
    def spectrum(self) -> Spectrum | None:
        return METHODS[self.settings.method](self.sample.response, self.sample.counts)

    @cached_property
    def curve(self) -> drift.Curve | None:
        return None if self.spectrum is None else self.spectrum.curve()

    def release_arrays(self) -> None:
        """Keep only what a later comparison needs: the rest takes a third of a megabyte."""
        for name in ("sample", "spectrum"):
            self.__dict__.pop(name, None)

    @cached_property
    def power_law(self) -> PowerLaw:
        return fit_power_law(self.sample.response, self.sample.counts, self.assumed_index)

    @property
    def significance(self) -> float | None:
        if self.alpha is None:
            return None
        return li_ma_significance(self.dataset.n_on, self.dataset.n_off, self.alpha)

    @property
    def flux(self) -> float | None:
        return self.power_law.flux() if self.has_area else None

    def count_fields(self) -> dict[str, Any]:
        """Those that windows, runs and alerts share."""
        flux, fitted = self.flux, self.has_area and self.power_law.index_error is not None
        return {
            "livetime": round(self.dataset.livetime, 6),
            "n_on": round(self.dataset.n_on),
            "n_off": round(self.dataset.n_off),
            "excess": round(self.dataset.excess, 6),
            "significance": self.significance,
            "flux": flux,
            "flux_error": None if flux is None else self.power_law.flux_error(),
            "flux_crab": None if flux is None else flux / CRAB_FLUX,
            "index": self.power_law.index if fitted else None,
        }

    def flux_fields(self) -> dict[str, Any]:
        energy = self.settings.threshold_energy
        fields: dict[str, Any] = {"threshold_energy": energy}
        if self.has_area:
            fields["index_error"] = self.power_law.index_error
            fields["integral_flux"] = self.power_law.flux(energy)
            fields["integral_flux_error"] = self.power_law.flux_error(energy)
            if self.sample.counts.signal_to_noise < MIN_SIGNAL_TO_NOISE:
                limit = upper_limit(self.sample.response, self.sample.counts, self.assumed_index)
                fields["flux_upper_limit"] = limit.flux()
                fields["integral_flux_upper_limit"] = limit.flux(energy)
        return fields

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
        fields["log10_energy"] = np.round(spectrum.log10_energy, 9).tolist()
        if spectrum.dnde is not None:
            # Where less than one event speaks for it, the curve is only the fit's extrapolation.
            events = np.cumsum(spectrum.density) / spectrum.density.sum() * self.dataset.excess
            measured = (events > 1) & (events < self.dataset.excess - 1)
            dnde = np.where(measured, _seven_digits(spectrum.dnde), np.array(None))
            fields |= dict(zip(("dnde", "dnde_low", "dnde_high"), dnde.tolist(), strict=True))
        return fields


class Comparison:
    """A window against the previous one. All is None where either has no spectrum."""

    def __init__(self, window: Measurement, previous: Measurement | None) -> None:
        self.window, self.previous = window, previous

    @cached_property
    def fields(self) -> dict[str, Any]:
        window, previous = self.window, self.previous
        if window.curve is None or previous is None or previous.curve is None:
            return NO_COMPARISON
        emd, ks = drift.distances(window.sample, previous.sample, (window.curve, previous.curve))
        emd_p, ks_p = drift.p_values(window.sample, previous.sample)
        return {"emd": emd, "ks": ks, "emd_p": emd_p, "ks_p": ks_p}


def _seven_digits(values: Floats) -> Floats:
    """Halves the size of a record, and loses nothing that was measured."""
    scale = 10.0 ** (6 - np.floor(np.log10(np.maximum(values, 1e-200))))
    return np.round(values * scale) / scale
