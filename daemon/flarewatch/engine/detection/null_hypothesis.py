"""What a quiet source may do under one response, and the flares to hold against it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from csea import grid, sequential
from csea.arrays import Floats
from csea.response import FACE_VALUE, Response
from flarewatch.data.records import BaselineRecord
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.reference import ReferenceLevel, bands_of
from flarewatch.engine.spectra import ReferenceSpectrum

BAND_SIGNIFICANCE = 3.5
"""A change of shape opens an episode only if some energy band is this far above the tolerance."""

# Multiples of a source that is lost in the background would be too faint to look for, so the
# templates multiply the tolerated signal plus this share of the background, plus this rate.
FAINT_SHARE, FAINT_RATE = 0.1, 1e-4

_SAME_SHAPE = sequential.HARDENING == 0
_RISES = sequential.BRIGHTNESS[_SAME_SHAPE, None] - 1
_SAME_BAND = bands_of(FACE_VALUE)[:, None] == bands_of(FACE_VALUE)
_BAND_MEAN: Floats = _SAME_BAND / _SAME_BAND.sum(axis=1)


class Weights(NamedTuple):
    """The weights of the flare templates, as `csea.sequential.log_likelihoods` takes them."""

    factors: Floats
    costs: Floats


class NullHypothesis:
    """The baseline plus its margin of error, times the tolerance.

    Attributes:
        flux, tolerated: Per true bin, in the units that the response takes.
        bare_rate: Whether the baseline is a rate of events that are taken at face value, whose
            spectrum only the history can tell.
        quiet, signal: The tolerated events a second, in each cell and in all.
    """

    def __init__(self, level: ReferenceLevel, conditions: Conditions, tolerance: float) -> None:
        self.level, self.conditions, self.tolerance = level, conditions, tolerance
        baseline, shape, response = level.baseline, level.shape, conditions.response
        self.flux, upper = baseline.under(conditions)
        self.tolerated = tolerance * upper
        self.rate = float(response.acceptance @ self.flux)
        self.record = BaselineRecord(
            origin=level.origin,
            flux=baseline.flux,
            index=baseline.index if baseline.kind == "area" else None,
            rate=self.rate,
            nights=level.nights,
        )
        self.bare_rate = level.origin == "configured" and response.kind == "face value"
        self.shape_known = not self.bare_rate or shape is not None
        usual = self.flux
        if self.bare_rate and shape is not None:
            scale = self.rate / float(shape.spectrum.sum())
            usual, self.tolerated = scale * shape.spectrum, tolerance * max(scale, 1) * shape.upper
        self.quiet, self._surplus_flux, self._surplus = self._templates_under(response)
        self._usual = self._pooled(response.matrix @ usual)
        self.signal = tolerance * self.rate if self.bare_rate else float(self.quiet.sum())

    @cached_property
    def spectrum(self) -> ReferenceSpectrum | None:
        """For the tests of shape."""
        baseline = self.level.baseline
        if not self.shape_known:
            return None
        index = None if baseline.kind == "face value" else baseline.index
        return ReferenceSpectrum(self.flux, self.tolerated, index, baseline.index_error)

    def weights(self, background: Floats, alpha: float) -> Weights:
        """Those that suit this background rate."""
        return self._weights(self.quiet, self._surplus, self._pooled(background), alpha, 1.0)

    def flare_rates(self, background: Floats) -> Floats:
        """(templates, cells): the signal in each flare."""
        return self.quiet + _strength(self.quiet, background, 1.0) * self._surplus

    def flare_fluxes(self, background: Floats) -> Floats:
        """(templates, true bins): the same as fluxes."""
        return self.tolerated + _strength(self.quiet, background, 1.0) * self._surplus_flux

    def significance(self, dataset: OnOffDataset, alpha: float) -> float:
        """sqrt(2 log L) of the flare template that fits best, over the tolerated baseline."""
        sample = dataset.sample()
        background = self._pooled(sample.counts.noise / (1 + alpha))
        quiet, _, surplus = self._templates_under(sample.response)
        best = 0.0
        for share in (1, 0.3, 0.1, 0.03):  # The flare may fill only part of the dataset.
            weights = self._weights(quiet, share * surplus, background, alpha, dataset.livetime)
            gains = sequential.log_likelihoods(dataset.counts, *weights, alpha, 1.0, 1.0)
            best = max(best, float(gains[0].max()))
        return float(np.sqrt(2 * best))

    def band_in_excess(self, dataset: OnOffDataset, sky_allowance: float) -> bool:
        """Is any of a few energy bands clearly brighter than the tolerance allows?"""
        if not self.shape_known:
            return False
        on, background = self._pooled(dataset.counts)
        signal = sky_allowance * self._pooled(dataset.expected(self.tolerated))
        quiet = signal + sequential.ALPHA_MARGIN * background
        alpha = dataset.background_variance / dataset.background if dataset.n_off else 0.0
        running = np.cumsum([on - quiet, quiet + alpha * background, on + quiet], axis=1)
        quantiles = np.array([0.25, 0.5, 0.75, 0.9, 0.97, 1]) * running[2, -1]
        edges = np.column_stack([np.zeros(3), running[:, np.searchsorted(running[2], quantiles)]])
        surplus, variance, _ = edges[:, None, :] - edges[:, :, None]
        return bool(np.triu(surplus > BAND_SIGNIFICANCE * np.sqrt(np.abs(variance) + 1)).any())

    def _pooled(self, per_cell: Floats) -> Floats:
        """At face value the history knows a spectrum by bands, so their cells are alike."""
        return per_cell @ _BAND_MEAN if self.conditions.response.kind == "face value" else per_cell

    def _templates_under(self, response: Response) -> tuple[Floats, Floats, Floats]:
        """The tolerated signal per cell, and each flare's surplus per event of the source.

        The surplus comes as a flux, and per cell.
        """
        quiet = response.matrix @ self.tolerated
        shape = self.tolerated if quiet.any() else grid.power_law(response.index)
        flares = sequential.flare_fluxes(response.acceptance, shape)
        surplus = (flares - shape) / (response.acceptance @ shape)
        return self._pooled(quiet), surplus, self._pooled(surplus @ response.matrix.T)

    def _weights(
        self, quiet: Floats, surplus: Floats, background: Floats, alpha: float, seconds: float
    ) -> Weights:
        """For the signal and the background of so many seconds."""
        flares = quiet + _strength(quiet, background, seconds) * surplus
        weights = sequential.best_weights(flares, quiet, background, alpha)
        rates = np.array([quiet, self._usual * seconds, background])
        if not self.bare_rate:
            return Weights(sequential.log_factors(weights, alpha), rates.dot(weights.T))
        # Only the sum of the cells is known, so the templates of the same shape take them as one.
        total = np.array([self.signal * seconds])
        flares = total + _strength(total, background, seconds) * _RISES
        flat = sequential.best_weights(flares, total, background.sum(keepdims=True), alpha)
        weights[_SAME_SHAPE] = flat
        weights[~_SAME_SHAPE] *= self.shape_known
        costs = rates.dot(weights.T)
        costs[0, _SAME_SHAPE] = total * flat[:, 0]
        return Weights(sequential.log_factors(weights, alpha), costs)


def _strength(signal: Floats, background: Floats, seconds: float) -> float:
    """The events that the templates multiply."""
    return float(signal.sum() + FAINT_SHARE * background.sum() + FAINT_RATE * seconds)
