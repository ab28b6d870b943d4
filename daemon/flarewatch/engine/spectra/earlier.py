"""A stream's earlier data, whose spectrum the later data borrow from and are compared with."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct

from csea.arrays import Floats
from csea.likelihood import fit_smooth
from csea.shape import Shape
from csea.spectrum import MIN_SIGNAL_TO_NOISE
from flarewatch.data.nights import NIGHT_GAP
from flarewatch.engine.dataset import OnOffDataset, extended

MEMORY = 3 * 3600.0  # live seconds; older data fade
LONGEST_PERIOD = 300.0  # live seconds between fits; at first they come sooner
LONGEST_WAIT = 1800.0  # live seconds
MOST_SHAPES = 16

SAME_NIGHT = (0.2, 0.05)
OTHER_NIGHT = (0.3, 0.1)
"""By how much the index and the curvature of a variable source typically change."""


@dataclass(frozen=True, eq=False)
class EarlierSpectrum:
    """The fit to a dataset, without the fit's large arrays.

    Attributes:
        flux: Per true bin.
        basis, covariance: The change of its logarithm with each parameter, and their errors.
    """

    dataset: OnOffDataset
    flux: Floats
    basis: Floats
    covariance: Floats
    shape: Shape

    @classmethod
    def of(cls, dataset: OnOffDataset) -> EarlierSpectrum:
        sample = dataset.sample()
        fit = fit_smooth(sample.per_second, sample.counts, livetime=sample.livetime)
        flux, basis = fit.everywhere
        if sample.per_second.kind == "face value":  # Only the fit knows where its threshold lies.
            flux = fit.detected_everywhere() / dataset.livetime
        return cls(dataset, flux, basis, fit.covariance, fit.shape)

    @cached_property
    def errors(self) -> Floats:
        """(bins, modes): the flux's independent errors, at one standard deviation."""
        variances, modes = np.linalg.eigh(self.covariance)
        return self.flux[:, None] * (self.basis @ (modes * np.sqrt(np.maximum(variances, 0))))


class EarlierData(Struct, dict=True):
    """Data settle a period or two after they came, so that a change is not compared with itself.

    Attributes:
        settling, newest: The last whole period, and the one that is filling.
        shapes: Those of `settled`, each with the time at which its data ended. The latest
            join them only when they are needed, since each takes a fit.
    """

    settled: OnOffDataset | None = None
    settling: OnOffDataset | None = None
    newest: OnOffDataset | None = None
    shapes: list[tuple[float, Shape]] = []

    def __post_init__(self) -> None:
        self._unfitted: list[tuple[float, OnOffDataset]] = []
        self._fitted: OnOffDataset | None = None
        self._spectrum: EarlierSpectrum | None = None

    def update(self, dataset: OnOffDataset, changing: bool = False) -> None:
        """While the spectrum may be `changing`, nothing settles for up to `LONGEST_WAIT`."""
        self.newest = extended(self.newest, dataset)
        known = 0.0 if self.settled is None else self.settled.livetime
        if self.newest.livetime < (LONGEST_WAIT if changing else min(known, LONGEST_PERIOD)):
            return
        older, self.settling, self.newest = self.settling, self.newest, None
        if older is None or not older.livetime:
            return
        if self.settled is not None and known > MEMORY:
            self.settled = self.settled.faded(MEMORY / known)
        self.settled = extended(self.settled, older).compacted(1)
        self._unfitted.append((older.stop, self.settled))
        if len(self.shapes) + len(self._unfitted) > MOST_SHAPES:
            self.fit_shapes()
        if len(self.shapes) > MOST_SHAPES:  # Long stretches need an early shape, but few do.
            del self.shapes[1 : MOST_SHAPES // 2 : 2]

    def fit_shapes(self, until: float = math.inf) -> None:
        """Complete `shapes` up to the last whose data ended by this time."""
        while self._unfitted and min(stop for stop, _ in self._unfitted) <= until:
            stop, dataset = self._unfitted.pop(0)
            if (spectrum := self._spectrum_of(dataset)) is not None:
                self.shapes.append((stop, spectrum.shape))

    @property
    def spectrum(self) -> EarlierSpectrum | None:
        """Of the settled data, if they show the source."""
        self.fit_shapes()
        return self._spectrum_of(self.settled)

    def shape_before(self, time: float) -> Shape | None:
        """The latest that rests on no later data, with errors that allow for a change since."""
        self.fit_shapes(time)
        for stop, shape in reversed(self.shapes):
            if stop <= time:
                return shape.widened(*(SAME_NIGHT if time - stop < NIGHT_GAP else OTHER_NIGHT))
        return None

    def disown(self, start: float, stop: float) -> None:
        self.fit_shapes()
        self.settled, self.settling, self.newest = (
            None if data is None or data.overlaps(start, stop) else data
            for data in (self.settled, self.settling, self.newest)
        )
        if self.settled is None:
            self.shapes = [(end, shape) for end, shape in self.shapes if end <= start]

    def _spectrum_of(self, dataset: OnOffDataset | None) -> EarlierSpectrum | None:
        if self._fitted is not dataset:
            self._fitted, self._spectrum = dataset, None
            if dataset is not None and dataset.signal_to_noise >= MIN_SIGNAL_TO_NOISE:
                self._spectrum = EarlierSpectrum.of(dataset)
        return self._spectrum
