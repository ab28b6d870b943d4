"""The scale on which a series of records is drawn: a flux above one energy, or an event rate."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from flarewatch.data.crab import CRAB_FLUX
from flarewatch.data.records import Alert, Window
from flarewatch.notices.wording import energy_text

Quantity = Callable[[Window], float | None]

NEAR_ONE_TEV = (0.2, 1.0)
"""Data that start between these energies, in TeV, measure the flux above 1 TeV well."""


class Scale(NamedTuple):
    """How to read brightness from a record. Values are divided by `unit` to match `label`."""

    label: str
    unit: float
    value: Quantity
    error: Quantity
    limit: Quantity
    baseline: Quantity
    extrapolated: Callable[[Window], bool]
    of_alert: Callable[[Alert], tuple[float | None, float | None]]  # value and error


RATE = Scale(
    "Excess events a minute",
    1 / 60,
    lambda r: r.excess / r.livetime if r.livetime else None,
    lambda r: max(r.n_on + r.alpha**2 * r.n_off, 1) ** 0.5 / r.livetime if r.livetime else None,
    lambda _: None,
    lambda r: r.baseline.rate if r.baseline else None,
    lambda _: False,
    lambda a: (a.excess / a.livetime, a.n_on**0.5 / a.livetime) if a.livetime else (None, None),
)


def common_scale(records: Sequence[Window]) -> Scale:
    """The flux above `threshold_energy`, or above 1 TeV where the records differ in that.

    Where none was set, and 1 TeV suits none of the records, it is the energy that they all cover.
    """
    measured = [r for r in records if r.flux is not None or r.flux_upper_limit is not None]
    if not measured:
        return RATE
    covered, *others = {record.covered_energy for record in measured}
    if covered and not others and not NEAR_ONE_TEV[0] <= covered <= NEAR_ONE_TEV[1]:
        return _flux_scale("covered_flux", covered)
    threshold, *other_thresholds = {record.threshold_energy for record in measured}
    if threshold != 1 and not other_thresholds:
        return _flux_scale("integral_flux", threshold)
    return _flux_scale("flux", 1.0)


def _flux_scale(field: str, energy: float) -> Scale:
    def baseline(record: Window) -> float | None:
        quiet = record.baseline
        if quiet is None or not quiet.flux:
            return None
        if energy == 1:
            return quiet.flux
        return None if quiet.index is None else quiet.flux * energy ** (1 - quiet.index)

    def extrapolated(record: Window) -> bool:
        if energy == record.threshold_energy:
            return record.extrapolated
        return energy < (record.safe_energy or 0)

    unit, name = (CRAB_FLUX, "Crab") if energy == 1 else (1e-11, "10⁻¹¹ cm⁻² s⁻¹")
    value, error, limit = (attrgetter(field + end) for end in ("", "_error", "_upper_limit"))
    label = f"Flux > {energy_text(energy)} ({name})"
    of_alert = attrgetter(field, f"{field}_error")
    return Scale(label, unit, value, error, limit, baseline, extrapolated, of_alert)
