"""One high state, from the first test that fires until the source is shown quiet again."""

import math

import numpy as np
from msgspec import Struct

from csea.arrays import Floats
from csea.sequential import BRIGHTNESS, HARDENING
from flarewatch.data.nights import DAY
from flarewatch.data.records import ChangedEnergies, Trigger
from flarewatch.data.records.alerts import News
from flarewatch.engine.detection.brightness import ToldLevel

QUIET_SPELL = 1200.0
"""Live seconds in which no test may fire before an episode ends."""

QUIET_EVIDENCE = 7.0
"""Nats by which the data must prefer the baseline to the flare as it was last seen."""

QUIET_NIGHTS = 3
"""A variable source's high state that outlasted a night ends only after so many quiet ones."""

UNOBSERVED = 21 * DAY
NEW_LEVEL_NIGHTS = 30  # observed ones, after which a high state is the usual one
NEW_SOURCE_NIGHTS = 5  # the same where no source was known


class Episode(Struct):
    """One flare or high state, and what has been told of it.

    Attributes:
        opened: When the first test fired.
        log_evidence: The strongest so far, as ln of the live seconds between such false alarms.
        log_statistic: Of each template, had the test not restarted each time that it fired.
        template: The flare template that led when the sequential test last fired.
        calm_since, calm_seconds, calm_nights: When a test last fired, and what was observed since.
        confirmed_from: Where the data began that made a test fire the last time.
        alerts, told_at: How many have been sent, and the time of the last.
        told: The news that is not to be repeated.
        level: The brightness last told; None while it is not known in the present cells.
        nights: The observed nights that have ended since it opened.
        summarised: When the last of them began, and its live time then.
        ending: Why it ended.
    """

    id: str
    onset: float
    opened: float
    triggers: list[Trigger] = []
    log_evidence: float = 0.0
    log_statistic: Floats | None = None
    template: int | None = None
    calm_since: float = 0.0
    calm_seconds: float = 0.0
    calm_nights: int = 0
    calm_evidence: float = 0.0
    confirmed_from: float = 0.0
    alerts: int = 0
    told_at: float = 0.0
    told: list[News] = []
    level: ToldLevel | None = None
    nights: int = 0
    summarised: tuple[float, float] | None = None
    position_error: float | None = None
    counterpart: str | None = None
    changed_energies: ChangedEnergies | None = None
    ending: News | None = None

    @property
    def cause(self) -> str:
        if self.triggers == ["field"]:
            return "the search of the field has found it"
        if self.template is None:
            return "its spectrum has changed, and part of it is too bright"
        if HARDENING[self.template] > 0 and BRIGHTNESS[self.template] < 3:
            return "its high energies are brighter than its quiet level allows"
        return "it is brighter than its quiet level allows"

    def update(self, gain: Floats, livetime: float) -> None:
        """Take a slice's log-likelihoods."""
        self.calm_seconds += livetime
        if self.log_statistic is not None:
            self.log_statistic = self.log_statistic + gain
            self.calm_evidence = max(self.calm_evidence - float(gain[self.template]), 0)

    def fire(self, evidence: dict[Trigger, float], time: float) -> None:
        """Note that these tests fired."""
        self.triggers = sorted({*self.triggers, *evidence})
        self.log_evidence = max(self.log_evidence, math.log(max(evidence.values())))
        self.confirmed_from = self.calm_since or self.onset
        self.calm_since, self.calm_seconds, self.calm_evidence = time, 0.0, 0.0
        self.calm_nights = -1  # Tonight is not one.

    def add_statistic(self, statistic: Floats) -> None:
        """Add the evidence with which the sequential test has fired."""
        self.template = int(statistic.argmax())
        logs = np.log(statistic + 1e-300)
        self.log_statistic = (
            logs if self.log_statistic is None else np.logaddexp(self.log_statistic, logs)
        )
        self.log_evidence = max(self.log_evidence, float(np.logaddexp.reduce(self.log_statistic)))

    def shown_quiet(self, evidence: float, variable: bool) -> bool:
        """`evidence` is the sequential test's, which shows whether a fainter flare builds up."""
        return (
            self.calm_seconds >= QUIET_SPELL
            and (self.template is None or self.calm_evidence >= QUIET_EVIDENCE)
            and evidence < self.calm_seconds
            and not (variable and self.nights and self.calm_nights < QUIET_NIGHTS)
        )

    def rests_on(self, start: float, stop: float) -> bool:
        """Did these data open the episode, with none since that would have done so alone?"""
        return start < self.opened and stop > max(self.onset, self.confirmed_from)
