"""Which quiet level is in force: a pure function of the settings, the catalogue and the history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from csea.arrays import Floats, Mask
from flarewatch.config.targets import QuietLevel
from flarewatch.data.catalogue import Source
from flarewatch.data.records.alerts import Origin
from flarewatch.engine import airmass
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.reference import prior
from flarewatch.engine.reference.baseline import Baseline, configured_baseline
from flarewatch.engine.reference.blocks import Block, BlockTable, bands_of, standard_spectrum
from flarewatch.engine.reference.usual import UsualLevel, usual_level

WARM_UP = 900.0  # live seconds before anything is learned

SURE_NIGHTS = 10
"""Until a learned level rests on so many nights, all of them may have been cloudy."""

VARIABLE = 0.2  # the scatter from which a source counts as variable


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What is known of a source from outside its stream.

    Attributes:
        empty_sky: Whether its position is known, no source is listed there, and OFF events can
            show that there is none.
    """

    configured: QuietLevel | None = None
    stored: Baseline | None = None
    source: Source | None = None
    empty_sky: bool = False


@dataclass(frozen=True, eq=False)
class ReferenceLevel:
    """The baseline in force.

    Attributes:
        shape: A learned baseline, where `baseline` is a bare rate that has no spectrum.
        nights: The earlier nights behind a learned level.
        variable: Whether the source is known to come and go.
        background: Where the level might stem from a cloudy sky, the least background rate of
            each cell that goes with it.
    """

    baseline: Baseline
    origin: Origin
    shape: Baseline | None = None
    nights: int | None = None
    variable: bool = False
    background: Floats | None = None

    @property
    def established(self) -> bool:
        """A source's own first night cannot show that it is quiet."""
        return self.origin != "learned" or bool(self.nights)

    @property
    def empty_sky(self) -> bool:
        return self.origin == "catalogue" and not self.baseline.spectrum.any()


@dataclass(frozen=True, eq=False)
class Learned:
    """The usual level, and how many of its nights came before the present one."""

    usual: UsualLevel
    earlier_nights: int

    def baseline(self, least_scatter: float = 0.0) -> Baseline:
        return prior.with_scatter(self.usual.baseline, max(self.usual.scatter, least_scatter))


def reference_level(
    known: Knowledge,
    conditions: Conditions,
    learn: Callable[[bool], Learned | None],
    inherited: Baseline | None,
    measured: bool,
) -> ReferenceLevel | None:
    """The first that there is: configured, stored, the catalogue with the history, the history.

    Args:
        learn: Gives the history's level, with tonight's blocks if asked for and needed.
        inherited: A baseline that release 0.1.0 learned.
        measured: Whether the source's own level has replaced the catalogue's.
    """
    source = known.source
    variable = source is not None and source.listed and source.variable
    scatter = prior.VARIABLE_SCATTER * variable
    if inherited is not None and not inherited.suits(conditions):
        inherited = None
    measured = measured or inherited is not None
    if known.configured and (baseline := configured_baseline(known.configured, conditions)):
        learned = learn(True) if baseline.kind == "face value" else None
        return ReferenceLevel(baseline, "configured", learned.baseline() if learned else inherited)
    if known.stored is not None and known.stored.suits(conditions):
        return ReferenceLevel(prior.of_whole_source(known.stored, source), "stored")

    if known.empty_sky and not measured:
        nothing = configured_baseline(QuietLevel(flux=0), conditions)
        assert nothing is not None
        return ReferenceLevel(nothing, "catalogue")
    if source and source.spectrum and conditions.response.kind == "area" and not measured:
        published = prior.catalogue_baseline(source.spectrum)
        if (learned := learn(False)) is None:
            return ReferenceLevel(published, "catalogue", variable=variable)
        nights = learned.earlier_nights
        baseline = prior.combined(published, learned.usual.baseline, nights)
        own_share = nights / (nights + prior.PRIOR_NIGHTS)
        baseline = prior.with_scatter(baseline, own_share * max(learned.usual.scatter, scatter))
        level = _learned_level(baseline, learned, conditions, variable, nights)
        return level if nights > prior.PRIOR_NIGHTS else replace(level, origin="catalogue")

    if (learned := learn(True)) is not None:
        nights = max(learned.earlier_nights, inherited is not None)
        # A class's scatter is from night to night. Within the first one it would only blind.
        baseline = learned.baseline(scatter if learned.earlier_nights else 0.0)
        return _learned_level(baseline, learned, conditions, variable, nights)
    if inherited is None:
        return None
    return ReferenceLevel(prior.of_whole_source(inherited, source), "learned", nights=1)


def learn_from(
    nights: Sequence[Sequence[Block]], earlier: int, conditions: Conditions, log_airmass: float
) -> Learned | None:
    """From the blocks outside episodes that suit these conditions; None if they are too few.

    The first `earlier` of the nights came before the present one.
    """
    kinds = [conditions.response.kind, *(["relative"] if conditions.model else [])]
    for kind in kinds:
        rows = [(n, b) for n, blocks in enumerate(nights) for b in blocks if b.kind == kind]
        quiet = [(n, block) for n, block in rows if not block.flaring]
        if quiet and sum(block.livetime for _, block in rows) >= 0.99 * WARM_UP:
            quiet.sort(key=lambda row: (row[0], row[1].start))
            blocks = BlockTable.of([block for _, block in quiet])
            near = _near_airmass(blocks, log_airmass)
            usual = usual_level(blocks[near], np.array([n for n, _ in quiet])[near], conditions)
            return Learned(usual, int((usual.nights < earlier).sum()))
    return None


def _near_airmass(blocks: BlockTable, log_airmass: float) -> Mask:
    """Where no response follows the zenith angle, only blocks from about the same one compare."""
    distance = np.abs(blocks.airmass_seconds / blocks.livetime - log_airmass)
    order = np.argsort(distance, kind="stable")
    enough = int(np.searchsorted(np.cumsum(blocks.livetime[order]), 0.99 * WARM_UP))
    reach = float(distance[order[: enough + 1]].max())
    return np.asarray(distance <= max(reach, airmass.SAME_AIRMASS))


def _learned_level(
    baseline: Baseline, learned: Learned, conditions: Conditions, variable: bool, nights: int
) -> ReferenceLevel:
    usual, background = learned.usual, None
    if usual.background is not None and nights < SURE_NIGHTS:
        response = conditions.response
        standard = response.matrix @ standard_spectrum(usual.baseline.kind, conditions)
        background = standard * usual.background[bands_of(response)]
    variable = variable or usual.scatter > VARIABLE
    return ReferenceLevel(baseline, "learned", None, nights, variable, background)
