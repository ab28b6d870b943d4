"""The running test for a hardening. The mathematics is `csea.hardening`."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, field

from csea import hardening
from csea.arrays import Floats
from csea.counts import borrow_from_neighbours
from flarewatch.config.windows import LONGEST_SLICE
from flarewatch.data.records import ChangedEnergies, Trigger
from flarewatch.engine.conditions import Conditions
from flarewatch.engine.dataset import OnOffDataset, extended
from flarewatch.engine.spectra.assumptions import SEQUENTIAL_SHARE, Assumptions, ReferenceSpectrum
from flarewatch.engine.spectra.comparison import changed_energies
from flarewatch.engine.spectra.earlier import EarlierSpectrum

MIN_EARLIER_EVENTS = 50.0
"""Or their equal under background. Fewer do not fix a shape that could be seen to change."""

HEAD_STARTS = np.array([(1.0, 15.0, 3000.0), (1.0, 1.0, 3000.0)])[..., None]
"""On the evidence against each explanation, under a clear and under a dimmed sky. A cloud is an
unlikely explanation unless events are missing, and the tolerance decides only whether a real change
is worth an alert."""

HEADROOMS, SHARES = (1.04, 1.15), np.array([SEQUENTIAL_SHARE, 0.75])
"""This test's share of the false alarms, by the tolerated level over the source's own. The test of
brightness spends its share only at the tolerated level, and leaves it over further down."""

SLACKS = 2.5, 4.0
"""By which the bound is loose at those headrooms: it ignores that the evidence overshoots, and that
all three explanations must fail at once. scripts/benchmarks/false_hardenings.py checks them."""

PROVEN_AT, MEASURED_AT = 3600.0, 3.6e6
"""Seconds between false alarms. The head starts and slacks were measured at the default. Towards
looser settings they fade out, since there one explanation's failure may be all that it takes."""

POSSIBLE_ONSET = 1000.0  # live seconds of evidence from which a change may have begun


class ShapeChange(NamedTuple):
    """A hardening, with the evidence of the test that found it, in live seconds between such."""

    fired: dict[Trigger, float]
    onset: float
    time: float
    changed_energies: ChangedEnergies | None


class ShapeWeights(NamedTuple):
    """A slice's gains for `hardening.advance` are `of_events @ counts - costs * livetime`.

    Attributes:
        sky_costs: The part of the costs that grows if the sky may be clearer than it was.
    """

    of_events: Floats
    costs: Floats
    sky_costs: Floats
    allowances: Floats


def _no_evidence() -> Floats:
    return np.zeros((hardening.EXPLANATIONS, hardening.HARDENINGS))


class ShapeTest(Struct, dict=True):
    """A Shiryaev-Roberts statistic for each hardening, against each other explanation.

    It sums over all possible onsets, and so compares stretches of every length with the earlier
    data, across windows, runs and nights.

    Attributes:
        since: The data since the evidence was last negligible.
        found: The last hardening.
        dimming: The evidence, in nats, that fewer events come than the earlier data foresee.
    """

    statistic: Floats = field(default_factory=_no_evidence)
    since: OnOffDataset | None = None
    found: ShapeChange | None = None
    dimming: float = 0.0

    def __post_init__(self) -> None:
        # A compiled loop writes into it unchecked, and a stored one is read-only.
        self.statistic = _no_evidence() + self.statistic.reshape(_no_evidence().shape)
        self._chosen_for: tuple[object, ...] = ()

    def fields(self, dataset: OnOffDataset, given: Assumptions) -> dict[str, Any]:
        """For the record of these data. Evidence is in nats above one slice's allowance."""
        evidence = float(self.statistic.min(axis=0).sum())
        fields: dict[str, Any] = {}
        if (found := self.found) is not None and dataset.start < found.time <= dataset.stop:
            evidence = max(found.fired.values())
            fields = {"drift": True, "changed_energies": found.changed_energies}
        return fields | {
            "drift_evidence": math.log(max(evidence / LONGEST_SLICE, 1)),
            "drift_evidence_threshold": math.log(given.seconds_per_false_alarm / LONGEST_SLICE),
        }

    def restart(self) -> None:
        self.statistic, self.since = _no_evidence(), None

    def update(
        self,
        piece: OnOffDataset,
        earlier: EarlierSpectrum,
        reference: ReferenceSpectrum,
        given: Assumptions,
        sky_allowance: float,
    ) -> ShapeChange | None:
        terms = (
            earlier,
            piece.conditions,
            reference,
            given.alpha or 0.0,
            given.seconds_per_false_alarm,
        )
        if terms != self._chosen_for:
            self._chosen_for = terms
            self._weights = shape_weights(*terms)
        if self._weights is None:
            return None
        of_events, costs, sky_costs, allowances = self._weights
        if sky_allowance != 1:
            costs = costs + sky_costs * (sky_allowance - 1)
        livetime, threshold = float(piece.livetime), float(given.seconds_per_false_alarm)
        gains = of_events.dot(piece.counts.ravel()) - costs * livetime
        self.dimming, evidence, likeliest = hardening.advance(
            self.statistic, self.dimming, gains, allowances, livetime, threshold
        )
        self.since = extended(self.since, piece).compacted() if evidence > POSSIBLE_ONSET else None
        if evidence < threshold:
            return None
        since = self.since or piece
        self.restart()
        trigger: Trigger = "emd" if hardening.DISTANCES[likeliest] == "emd" else "ks"
        energies = changed_energies(since.sample(), earlier.flux)
        self.found = ShapeChange({trigger: evidence}, since.start, piece.stop, energies)
        return self.found


def shape_weights(
    earlier: EarlierSpectrum,
    conditions: Conditions,
    reference: ReferenceSpectrum,
    alpha: float,
    seconds_per_false_alarm: float,
) -> ShapeWeights | None:
    """None if there can be no test."""
    settled, flux, matrix = earlier.dataset, earlier.flux, conditions.response.matrix
    signal = matrix @ flux
    if settled.signal_to_noise**2 < MIN_EARLIER_EVENTS or not signal.any():
        return None
    backgrounds = _clear_backgrounds(settled, conditions, alpha)
    source = hardening.SteadySource(
        flux,
        earlier.errors,
        settled.expected(flux),
        np.maximum(*backgrounds),
        np.maximum(signal, matrix @ reference.flux),
        matrix @ reference.tolerated,
    )
    of_events, costs = hardening.weights(matrix, source, alpha)
    usual = signal.sum() + (backgrounds.sum(axis=1).min() * (1 + 1 / alpha) if alpha else 0)
    of_dimming = np.tile(conditions.usable, 2) * math.log(hardening.DIMMED)
    of_events = np.vstack([*of_events, of_dimming])
    of_events[:, len(signal) :] /= alpha or 1  # A dataset counts each OFF event as alpha.
    headroom = source.tolerated.sum() / signal.sum()
    trust = np.interp(math.log(seconds_per_false_alarm), np.log([PROVEN_AT, MEASURED_AT]), [0, 1])
    allowance = np.exp(np.interp(headroom, HEADROOMS, np.log(SHARES) + trust * np.log(SLACKS)))
    return ShapeWeights(
        of_events,
        np.append(costs, (hardening.DIMMED - 1) * usual),
        np.append(costs * [[0], [1], [1]], 0),  # The same shape may have any brightness.
        allowance * hardening.PRIOR * HEAD_STARTS**trust,
    )


def _clear_backgrounds(settled: OnOffDataset, conditions: Conditions, alpha: float) -> Floats:
    """Two rates between which it lies: the earlier one, and one that follows the response."""
    if not alpha:
        return np.zeros((2, len(conditions.usable)))
    rate = borrow_from_neighbours(settled.counts[1], alpha) / settled.livetime
    then = sum(c.cosmic_rays * seconds for c, seconds in settled.livetimes.items())
    following = conditions.cosmic_rays * settled.background / np.sum(then)
    same = conditions.response.kind == "face value" or [conditions] == [*settled.livetimes]
    return np.array([rate, rate if same else following]) * conditions.usable
