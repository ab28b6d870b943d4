"""What a quiet source may do under one response, and the flares to hold against it."""

import numpy as np

from csea import grid, sequential
from csea.arrays import Floats
from csea.response import Response
from flarewatch.data.records import BaselineRecord
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset
from flarewatch.engine.reference import Baseline, Origin

BAND_SIGNIFICANCE = 3.5
"""A change of shape opens an episode only if some energy band is this far above the tolerance."""


class NullHypothesis:
    """The null hypothesis: the baseline plus its margin of error, times the tolerance.

    Args:
        shape: A learned baseline. It serves where `baseline` is a bare rate of events that are
            taken at face value, whose spectrum no training and no response can tell.
    """

    def __init__(
        self,
        baseline: Baseline,
        origin: Origin,
        conditions: Conditions,
        tolerance: float,
        shape: Baseline | None = None,
    ) -> None:
        self.baseline, self.conditions = baseline, conditions
        response = conditions.response
        self.flux, upper = baseline.under(conditions)
        self.tolerated = tolerance * upper
        self.rate = float(response.acceptance @ self.flux)
        index = baseline.index if baseline.kind == "area" else None
        self.record = BaselineRecord(origin=origin, flux=baseline.flux, index=index, rate=self.rate)

        self.bare_rate = origin == "configured" and response.kind == "face value"
        self.still_learning = origin == "learned" or self.bare_rate
        self.shape_known = not self.bare_rate or shape is not None
        if self.bare_rate and shape is not None:
            self.tolerated = tolerance * shape.upper * max(self.rate / shape.spectrum.sum(), 1)
        self._tolerated_rate = tolerance * self.rate
        self._templates = self._templates_under(response)

    def stakes(self, background: Floats, alpha: float) -> tuple[Floats, Floats]:
        """The test's payoffs per event, and its cost per live second, for a background rate."""
        return self._stakes(self._templates, background, alpha, 1.0)

    def significance(self, dataset: OnOffDataset, alpha: float) -> float:
        """sqrt(2 log L) of the flare template that fits best, over the tolerated baseline."""
        sample = dataset.sample()
        background = sample.counts.noise / (1 + alpha)
        quiet, surplus, signal = self._templates_under(sample.response)
        best = 0.0
        for strength in (1, 0.3, 0.1, 0.03):  # The flare may fill only part of the dataset.
            templates = quiet, strength * surplus, signal
            payoffs, cost = self._stakes(templates, background, alpha, dataset.livetime)
            best = max(best, float((payoffs @ dataset.counts.ravel() - cost).max()))
        return float(np.sqrt(2 * best))

    def band_in_excess(self, dataset: OnOffDataset, sky_allowance: float) -> bool:
        """Is any of a few energy bands clearly brighter than the tolerance allows?"""
        if not self.shape_known:
            return False
        on, background = dataset.counts
        quiet = (
            sky_allowance * dataset.expected(self.tolerated) + sequential.ALPHA_MARGIN * background
        )
        alpha = dataset.background_variance / dataset.background if dataset.n_off else 0.0
        running = np.cumsum([on - quiet, quiet + alpha * background, on + quiet], axis=1)
        quantiles = np.array([0.25, 0.5, 0.75, 0.9, 0.97, 1]) * running[2, -1]
        edges = np.column_stack([np.zeros(3), running[:, np.searchsorted(running[2], quantiles)]])
        surplus, variance, _ = edges[:, None, :] - edges[:, :, None]
        return bool(np.triu(surplus > BAND_SIGNIFICANCE * np.sqrt(np.abs(variance) + 1)).any())

    def _templates_under(self, response: Response) -> tuple[Floats, Floats, Floats]:
        """Per cell: the quiet signal, each flare's surplus, and that per unit of a faint source."""
        quiet = response.matrix @ self.tolerated
        shape = self.tolerated if quiet.any() else grid.power_law(response.index)
        base = response.matrix @ shape
        surplus = (sequential.flare_templates(response.matrix, shape) - base) / base.sum()
        return quiet, surplus, quiet.sum()

    def _stakes(
        self,
        templates: tuple[Floats, Floats, Floats],
        background: Floats,
        alpha: float,
        time: float,
    ) -> tuple[Floats, Floats]:
        quiet, surplus, signal = templates
        # Multiples of a source that is lost in the background would be too faint to look for.
        faint = 0.1 * background.sum() + 1e-4 * time
        stakes = sequential.best_stakes(
            quiet + (signal + faint) * surplus, quiet, background, alpha
        )
        cost = stakes @ quiet
        if self.bare_rate:
            brighter, total = sequential.HARDENING == 0, self._tolerated_rate * time
            flare = total + (total + faint) * (sequential.BRIGHTNESS[brighter] - 1)
            flat = sequential.best_stakes(flare, np.array(total), background.sum(), alpha)
            stakes[brighter], cost[brighter] = flat[:, None], flat * total
            if not self.shape_known:
                stakes[~brighter] = cost[~brighter] = 0
        payoffs = sequential.payoffs(stakes, alpha)
        # A dataset's second row counts each OFF event as alpha.
        payoffs[:, len(quiet) :] /= alpha or 1
        return payoffs, cost
