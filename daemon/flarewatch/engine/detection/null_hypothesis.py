"""What a quiet source may do under one response, and the flares to hold against it."""

from functools import cached_property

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

_SAME_BAND = bands_of(FACE_VALUE)[:, None] == bands_of(FACE_VALUE)
_BAND_MEAN: Floats = _SAME_BAND / _SAME_BAND.sum(axis=1)


class NullHypothesis:
    """The baseline plus its margin of error, times the tolerance.

    Attributes:
        flux, tolerated: Per true bin, in the units that the response takes.
        bare_rate: Whether the baseline is a rate of events that are taken at face value, whose
            spectrum only the history can tell.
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
        if self.bare_rate and shape is not None:
            self.tolerated = (
                tolerance * shape.upper * np.maximum(self.rate / shape.spectrum.sum(), 1)
            )
        self.quiet, self._surplus_flux, self._surplus = self._templates_under(response)

    @cached_property
    def spectrum(self) -> ReferenceSpectrum | None:
        """For the tests of shape."""
        baseline = self.level.baseline
        if not self.shape_known:
            return None
        index = None if baseline.kind == "face value" else baseline.index
        return ReferenceSpectrum(self.flux, self.tolerated, index, baseline.index_error)

    def stakes(self, background: Floats, alpha: float) -> tuple[Floats, Floats]:
        """The test's payoffs per event, and its cost per live second, for a background rate."""
        return self._stakes(self.quiet, self._surplus, background, alpha, 1.0)

    def flare_rates(self, background: Floats) -> Floats:
        """(templates, cells): the signal in each flare."""
        return self.quiet + _strength(self.quiet, background, 1.0) * self._surplus

    def flare_fluxes(self, background: Floats) -> Floats:
        """(templates, true bins): the same as fluxes."""
        return self.tolerated + _strength(self.quiet, background, 1.0) * self._surplus_flux

    def significance(self, dataset: OnOffDataset, alpha: float) -> float:
        """sqrt(2 log L) of the flare template that fits best, over the tolerated baseline."""
        sample = dataset.sample()
        background = sample.counts.noise / (1 + alpha)
        quiet, _, surplus = self._templates_under(sample.response)
        best = 0.0
        for share in (1, 0.3, 0.1, 0.03):  # The flare may fill only part of the dataset.
            payoffs, cost = self._stakes(
                quiet, share * surplus, background, alpha, dataset.livetime
            )
            best = max(best, float((payoffs @ dataset.counts.ravel() - cost).max()))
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

    def _stakes(
        self, quiet: Floats, surplus: Floats, background: Floats, alpha: float, seconds: float
    ) -> tuple[Floats, Floats]:
        background = self._pooled(background)
        flares = quiet + _strength(quiet, background, seconds) * surplus
        stakes = sequential.best_stakes(flares, quiet, background, alpha)
        cost = stakes @ quiet
        if self.bare_rate:
            brighter = sequential.HARDENING == 0
            total = np.array(self.tolerance * self.rate * seconds)
            rise = _strength(total, background, seconds) * (sequential.BRIGHTNESS[brighter] - 1)
            flat = sequential.best_stakes(total + rise, total, background.sum(keepdims=True), alpha)
            stakes[brighter], cost[brighter] = flat[:, None], flat * total
            if not self.shape_known:
                stakes[~brighter] = cost[~brighter] = 0
        payoffs = sequential.payoffs(stakes, alpha)
        # A dataset's second row counts each OFF event as alpha.
        payoffs[:, len(quiet) :] /= alpha or 1
        return payoffs, cost


def _strength(quiet: Floats, background: Floats, seconds: float) -> float:
    return float(quiet.sum() + FAINT_SHARE * background.sum() + FAINT_RATE * seconds)
