"""One flare, from the first test that fires until the source is shown quiet again."""

import math

import numpy as np
from msgspec import Struct

from csea.arrays import Floats
from csea.grid import power_law
from csea.sequential import BRIGHTNESS, HARDENING
from flarewatch.data.records import Trigger
from flarewatch.engine.dataset import OnOffDataset, extended
from flarewatch.engine.detection.sequential_test import SequentialTest
from flarewatch.engine.reference import INDEX_SPREAD
from flarewatch.engine.spectra import Measurement

QUIET_SPELL = 1200.0
"""Live seconds in which no test may fire before an episode ends."""

QUIET_EVIDENCE = 7.0
"""Nats by which the data must prefer the baseline to the flare as it was last seen."""

ESCALATION = 2.0
"""An update needs this many times the brightness last announced, beyond both their errors."""


class Announced(Struct):
    """The brightness last published, as upper amplitudes for the indices that it allowed."""

    indices: list[float]
    amplitudes: list[float]

    @classmethod
    def of(cls, measurement: Measurement) -> "Announced":
        fit, sample = measurement.power_law, measurement.sample
        spread = fit.index_error or INDEX_SPREAD
        indices = [fit.index - spread, fit.index + spread]
        most = max(sample.counts.excess.sum(), 0) + sample.counts.excess_error
        acceptance = sample.response.acceptance
        return cls(indices, [float(most / (acceptance @ power_law(i))) for i in indices])

    def exceeded_by(self, window: Measurement) -> bool:
        """Compares counts, since a flux above 1 TeV can swing with the fitted index alone."""
        counts, acceptance = window.sample.counts, window.sample.response.acceptance
        foreseen = max(
            amplitude * float(acceptance @ power_law(index))
            for index, amplitude in zip(self.indices, self.amplitudes, strict=True)
        )
        return bool(counts.excess.sum() - 3 * counts.excess_error > ESCALATION * foreseen)


class Episode(Struct):
    """One flare, and what has been told of it.

    Attributes:
        opened: When the first test fired.
        dataset: All data since the onset; None if a new model has just taken over.
        log_evidence: The strongest so far, as ln of the live seconds between such false alarms.
        log_statistic: Of each template, had the test not restarted each time that it fired.
        template: The flare template that led when the sequential test last fired.
        calm_since, calm_seconds: When a test last fired, and the live time since then.
        confirmed_from: Where the data began that made a test fire the last time.
        announced: None while nothing has been published.
    """

    id: str
    onset: float
    opened: float
    dataset: OnOffDataset | None
    triggers: list[Trigger] = []
    log_evidence: float = 0.0
    log_statistic: Floats | None = None
    template: int | None = None
    calm_since: float = 0.0
    calm_seconds: float = 0.0
    calm_evidence: float = 0.0
    confirmed_from: float = 0.0
    announced: Announced | None = None
    alerts: int = 0

    @property
    def cause(self) -> str:
        if self.template is None:
            return "its spectrum has changed, and part of it is too bright"
        if BRIGHTNESS[self.template] < 1.5 and HARDENING[self.template] > 0:
            return "its high energies are brighter than its quiet level allows"
        return "it is brighter than its quiet level allows"

    def add(self, piece: OnOffDataset, test: SequentialTest) -> None:
        self.dataset = extended(self.dataset, piece).compacted()
        self.calm_seconds += piece.livetime
        if self.log_statistic is not None:
            self.log_statistic = self.log_statistic + test.gain
            self.calm_evidence = max(self.calm_evidence - float(test.gain[self.template]), 0)

    def fire(self, triggers: list[Trigger], evidence: float, time: float) -> list[Trigger]:
        """Note that these tests fired, and return those that had not before."""
        new = [trigger for trigger in triggers if trigger not in self.triggers]
        self.triggers = sorted(self.triggers + new)
        self.log_evidence = max(self.log_evidence, math.log(evidence))
        self.confirmed_from = self.calm_since or self.onset
        self.calm_since, self.calm_seconds, self.calm_evidence = time, 0.0, 0.0
        return new

    def collect(self, statistic: Floats) -> None:
        """Add the evidence with which the sequential test has fired."""
        self.template = int(statistic.argmax())
        won = np.log(statistic + 1e-300)
        self.log_statistic = (
            won if self.log_statistic is None else np.logaddexp(self.log_statistic, won)
        )
        self.log_evidence = max(self.log_evidence, float(np.logaddexp.reduce(self.log_statistic)))

    def shown_quiet(self, test: SequentialTest) -> bool:
        return (
            self.calm_seconds >= QUIET_SPELL
            and (self.template is None or self.calm_evidence >= QUIET_EVIDENCE)
            and test.evidence < self.calm_seconds  # nothing fainter is building up
        )

    def rests_on(self, start: float, stop: float) -> bool:
        """Did these data open the episode, with none since that would have done so alone?"""
        return start < self.opened and stop > max(self.onset, self.confirmed_from)
