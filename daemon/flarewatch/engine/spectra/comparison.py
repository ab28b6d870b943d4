"""A measurement held against earlier ones, by EMD and KS."""

from functools import cached_property
from typing import Any, Literal

from csea import drift
from csea.arrays import Floats
from csea.hardening import strongest_surplus
from csea.sample import Sample
from flarewatch.data.records import ChangedEnergies, Drift, Trigger
from flarewatch.engine.spectra.assumptions import WINDOW_SHARE, Assumptions
from flarewatch.engine.spectra.measurement import Measurement

Length = Literal["window", "run", "night"]

NO_COMPARISON: dict[str, Any] = dict.fromkeys(("emd", "ks", "emd_p", "ks_p"))

TESTS = 10
"""EMD and KS: of each length against the last, and of runs and nights against the reference."""

REFERENCE_INDEX_ERROR = 0.1
"""The least that is assumed of a reference, which another instrument may have measured."""


class Comparison:
    """A window, run or night against the previous one, and against the reference spectrum.

    Args:
        other_fields: Of the record, beside those that are measured here.
    """

    def __init__(
        self,
        measurement: Measurement,
        previous: Measurement | None,
        length: Length,
        given: Assumptions,
        **other_fields: Any,
    ) -> None:
        self.measurement, self.previous, self.length = measurement, previous, length
        self.given, self.other_fields = given, other_fields

    @cached_property
    def _with_previous(self) -> Drift | None:
        now, then = self.measurement, self.previous
        if now.curve is None or then is None or then.curve is None:
            return None
        emd, ks = drift.distances(now.sample, then.sample, (now.curve, then.curve))
        emd_p, ks_p = drift.p_values(now.sample, then.sample, (now.detected, then.detected))
        return Drift(against=self.length, emd=emd, ks=ks, emd_p=emd_p, ks_p=ks_p)

    @cached_property
    def _with_reference(self) -> Drift | None:
        """Windows leave this to the sequential tests, which cost less and answer sooner."""
        now, reference = self.measurement, self.given.reference
        if self.length == "window" or reference is None or reference.index is None:
            return None
        if now.curve is None or not (now.sample.per_second.acceptance @ reference.flux) > 0:
            return None
        index_error = max(reference.index_error, REFERENCE_INDEX_ERROR)
        quiet, curve = drift.expected_sample(now.sample, reference.flux, index_error)
        emd, ks = drift.distances(now.sample, quiet, (now.curve, curve))
        emd_p, ks_p = drift.p_values(now.sample, quiet, (now.detected, curve[1]))
        return Drift(against="reference", emd=emd, ks=ks, emd_p=emd_p, ks_p=ks_p)

    @property
    def fields(self) -> dict[str, Any]:
        """The distances to the previous one. All is None where either has no spectrum."""
        found = self._with_previous
        return {key: getattr(found, key) for key in NO_COMPARISON} if found else NO_COMPARISON

    @property
    def p_threshold(self) -> float:
        """Each test may fire by chance in proportion to the live time that it adds."""
        windows, dataset = self.given.settings, self.measurement.dataset
        seconds = windows.step if self.length == "window" else dataset.livetime
        return WINDOW_SHARE / TESTS * seconds / self.given.seconds_per_false_alarm

    @property
    def fired(self) -> dict[Trigger, float]:
        """The evidence, in live seconds between such false alarms, of each test that has enough."""
        found, threshold = self._with_previous, self.p_threshold
        p: dict[Trigger, float] = {"emd": found.emd_p, "ks": found.ks_p} if found else {}
        scale = threshold * self.given.seconds_per_false_alarm
        return {test: min(scale / p[test], 1e300) for test in p if p[test] <= threshold}

    @property
    def changed_energies(self) -> ChangedEnergies | None:
        """Against the first spectrum from which this one differs significantly."""
        sample, reference = self.measurement.sample, self.given.reference
        if self.previous is not None and self._significant(self._with_previous):
            return changed_energies(sample, self.previous.fit.everywhere[0])
        if reference is not None and self._significant(self._with_reference):
            return changed_energies(sample, reference.flux)
        return None

    def record_fields(self) -> dict[str, Any]:
        """All that is measured in a window's, a run's or a night's record."""
        measurement = self.measurement
        drifts = [found for found in (self._with_previous, self._with_reference) if found]
        return {
            **measurement.count_fields(),
            **measurement.flux_fields(with_points=self.length != "window"),
            **measurement.spectrum_fields(),
            **self.fields,
            "livetime_estimated": measurement.dataset.estimated,
            "zenith": measurement.dataset.zenith,
            "drift": any(map(self._significant, drifts)),
            "drifts": drifts,
            "drift_p_threshold": self.p_threshold,
            "changed_energies": self.changed_energies,
            **self.other_fields,
        }

    def _significant(self, found: Drift | None) -> bool:
        return found is not None and min(found.emd_p, found.ks_p) <= self.p_threshold


def changed_energies(sample: Sample, flux: Floats) -> ChangedEnergies | None:
    """The reconstructed energies at which the sample has gained most on a spectrum."""
    response, counts = sample.per_second, sample.counts
    expected = response.matrix @ flux
    if response.kind == "face value":
        expected[: (counts.on > 0).argmax()] = 0
    if not expected.any() or counts.total_excess <= 0:
        return None
    if (found := strongest_surplus(counts.excess, counts.noise, expected)) is None:
        return None
    first, end, factor = found
    lowest = max(first, int(response.usable.argmax()), int((counts.on > 0).argmax()))
    e_min, e_max = response.cell_start(lowest), response.cell_start(min(end, len(expected) - 1))
    return ChangedEnergies(
        e_min=float(f"{e_min:.2g}"),
        e_max=None if end == len(expected) else float(f"{e_max:.2g}"),
        factor=factor,
    )
