"""A source's usual level, as a pure function of its blocks.

Three kinds of block are left out: the newest if they are brighter, since a slow flare may be
building up in them; those under a cloud; and flares that no episode has marked.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from csea.arrays import Floats, Integers, Mask
from csea.folding import TINY
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.reference.baseline import ERROR_MARGIN, Baseline, fit_baseline
from flarewatch.engine.reference.blocks import (
    BACKGROUND,
    EXPOSURE,
    ON,
    STANDARD,
    BlockTable,
    bands_of,
    standard_spectrum,
)

FEW_NIGHTS = 3
"""With fewer nights than this, the blocks are compared with each other instead of the nights."""

SHORTEST_NIGHT = 120.0  # live seconds; fewer may be a wrong clock's, and are no second opinion
NEWEST_SHARE, NEWEST_NIGHTS = 0.34, 5  # the part of a history that may hide a slow flare
CLEAR_QUANTILES = 0.75, 0.4  # of the background rate; the second serves where the first is moonlit
CLOUD = 0.85  # of the clear sky's background rate

FLARE_FACTOR = 3.0
"""No ordinary state is this much brighter than the faintest third, and no cloud dims by more."""

LARGEST_SCATTER = 0.5
FEW_OFF_EVENTS = 10
BAND_MARGIN = 1.3  # standard errors on each band, which make over `ERROR_MARGIN` on their sum


@dataclass(frozen=True, eq=False)
class UsualLevel:
    """What the history says of a source.

    Attributes:
        baseline: Its margin holds the counting error alone.
        scatter: Of the source above its level, from night to night, as a share of that level.
        nights: The nights that it rests on.
        background: Of each band, per unit of exposure and at the least; None without OFF events.
    """

    baseline: Baseline
    scatter: float
    nights: Integers
    background: Floats | None


@dataclass(frozen=True, eq=False)
class Excess:
    """The signal of blocks or nights, beside what a spectrum predicts for them."""

    counts: Floats
    expected: Floats
    noise: Floats  # the variance that the background adds

    @classmethod
    def of(cls, blocks: BlockTable, baseline: Baseline, conditions: Conditions) -> Excess:
        flux = baseline.under(conditions)[0] / standard_spectrum(blocks.kind, conditions)
        background = blocks.total(BACKGROUND)
        noise = background + blocks.background_variance
        return cls(blocks.total(ON) - background, blocks.expected(flux) + TINY, noise)

    def summed(self, group: Integers) -> Excess:
        """Over the rows of each group, numbered from 0."""
        return Excess(*(_sums(group, x) for x in (self.counts, self.expected, self.noise)))

    def __getitem__(self, rows: Mask) -> Excess:
        return Excess(self.counts[rows], self.expected[rows], self.noise[rows])

    @property
    def level(self) -> float:
        return float(self.counts.sum() / self.expected.sum())

    @property
    def levels(self) -> Floats:
        return self.counts / self.expected

    def errors(self, level: Floats | float) -> Floats:
        """Of each row's level, were the source at `level`."""
        return np.sqrt(np.maximum(level, 0) * self.expected + self.noise + 1) / self.expected


def usual_level(blocks: BlockTable, night: Integers, conditions: Conditions) -> UsualLevel:
    """`blocks` are in time order, and `night` numbers their nights in that order."""
    baseline = fit_blocks(blocks, conditions)
    excess = Excess.of(blocks, baseline, conditions)
    kept = ~_rising(excess, blocks.livetime, night)
    for quantile in CLEAR_QUANTILES:
        kept[kept] = ~_clouded(excess[kept], blocks[kept], quantile)
    unit = _units(night[kept])
    flares = unmarked_flares(excess[kept].summed(unit), _sums(unit, blocks.livetime[kept]))
    kept[kept] = ~flares[unit]
    if not kept.all():
        blocks, night = blocks[kept], night[kept]
        baseline = fit_blocks(blocks, conditions)
        excess = Excess.of(blocks, baseline, conditions)
    scatter = _scatter(excess.summed(_units(night)))
    nights = np.flatnonzero(_sums(night, blocks.livetime) >= SHORTEST_NIGHT)
    return UsualLevel(baseline, scatter, nights, _least_background(blocks))


def fit_blocks(blocks: BlockTable, conditions: Conditions) -> Baseline:
    """The spectrum of all of these blocks together."""
    livetime = float(blocks.livetime.sum())
    if blocks.kind == "face value":
        baseline = _band_by_band(blocks, conditions)
    else:
        stacked = blocks.stacked(standard_spectrum(blocks.kind, conditions))
        baseline = fit_baseline(*stacked, conditions.nominal)
    log_airmass = float(blocks.airmass_seconds.sum()) / livetime
    return structs.replace(baseline, livetime=livetime, log_airmass=log_airmass)


def unmarked_flares(excess: Excess, livetime: Floats) -> Mask:
    errors = excess.errors(excess.levels)
    faint = _quantile(np.maximum(excess.levels, 0) + errors, livetime, 1 / 3)
    return excess.levels - ERROR_MARGIN * errors > FLARE_FACTOR * faint


def _band_by_band(blocks: BlockTable, conditions: Conditions) -> Baseline:
    """Energies at face value begin at some threshold, which no smooth spectrum follows."""
    on, background = blocks.table[:, [ON, BACKGROUND]].sum(axis=0)
    seen = np.flatnonzero(on + background)
    first, last = (seen[0], seen[-1]) if len(seen) else (0, len(on))
    band = np.arange(len(on))
    # The one event that a band might have had; beyond the data, fewer with each band.
    chance = 0.5 ** np.maximum(np.maximum(first - band, band - last), 0)
    excess = np.maximum(on - background, 0)
    upper = excess + BAND_MARGIN * np.sqrt(on + blocks.alpha * background + chance**2)
    excess *= max((on - background).sum(), 1) / (excess.sum() + TINY)
    cells = bands_of(conditions.response)
    share = STANDARD / np.bincount(cells, STANDARD)[cells] / blocks.livetime.sum()
    return Baseline(blocks.kind, (excess + TINY)[cells] * share, upper[cells] * share)


def _rising(excess: Excess, livetime: Floats, night: Integers) -> Mask:
    newest = np.cumsum(livetime[::-1])[::-1] <= NEWEST_SHARE * livetime.sum()
    newest &= night > night[-1] - NEWEST_NIGHTS
    if not newest.any():
        return newest
    parts = excess.summed(newest.astype(int))
    before, after = parts.levels
    return np.asarray(newest & (after - before > np.hypot(*parts.errors(before))))


def _clouded(excess: Excess, blocks: BlockTable, quantile: float) -> Mask:
    """Blocks with less background than the clear sky's, unless the source stayed as bright."""
    exposure, background = blocks.total(EXPOSURE) + TINY, blocks.total(BACKGROUND)
    clear = exposure * _quantile(background / exposure, blocks.livetime, quantile)
    dim = background + ERROR_MARGIN * np.sqrt(blocks.alpha * clear) < CLOUD * clear
    if not dim.any():
        return dim
    transparency = max(background[dim].sum() / clear[dim].sum(), 1 / FLARE_FACTOR)
    return np.asarray(dim & (excess[dim].level < excess[~dim].level * (1 + transparency) / 2))


def _units(night: Integers) -> Integers:
    """What is compared with its like: each block's night, or the block itself."""
    nights, unit = np.unique(night, return_inverse=True)
    return unit if len(nights) >= FEW_NIGHTS else np.arange(len(night))


def _scatter(excess: Excess) -> float:
    """The excess variance of the rows above the mean, less its own error."""
    level = excess.level
    if level <= 0:
        return 0.0
    errors = excess.errors(level)
    above = excess.levels > level
    pulls = ((excess.levels - level) / errors)[above]
    beyond_chance = (pulls**2 - 1).sum() - ERROR_MARGIN * np.sqrt(2 * len(pulls))
    variance = max(beyond_chance, 0) / ((errors[above] ** -2).sum() + TINY)
    return min(float(np.sqrt(variance)) / level, LARGEST_SCATTER)


def _least_background(blocks: BlockTable) -> Floats | None:
    background, exposure = blocks.table[:, [BACKGROUND, EXPOSURE]].sum(axis=0)
    if not background.any():
        return None
    # The highest bands have too few events each, and are taken together.
    above = np.cumsum(background[::-1])[::-1]
    tail = max(int((above >= FEW_OFF_EVENTS * blocks.alpha).sum()) - 1, int(background.argmax()))
    background[tail:], exposure[tail:] = background[tail:].sum(), exposure[tail:].sum()
    return np.maximum(background - np.sqrt(blocks.alpha * background), 0) / (exposure + TINY)


def _sums(group: Integers, values: Floats) -> Floats:
    return np.bincount(group, values).astype(float)


def _quantile(values: Floats, weights: Floats, share: float) -> float:
    order = np.argsort(values, kind="stable")
    cumulative = np.cumsum(weights[order])
    return float(values[order][np.searchsorted(cumulative, 0.999 * share * cumulative[-1])])
