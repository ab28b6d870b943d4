"""Select and score: which events count, and in which cell."""

from functools import cached_property, reduce
from operator import or_

import numpy as np

from csea import grid
from csea.arrays import Floats, Integers, Mask
from csea.response import CELL_EDGES
from flarewatch.data.errors import InputError
from flarewatch.data.messages import IMPLAUSIBLE_MEDIAN_ENERGY, Events
from flarewatch.engine.conditions import AT_FACE_VALUE, Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.intake.observation import Observation

CUTS = (
    "unusable run",
    "outside the good times",
    "gamma cut",
    "unusable feature",
    "unusable energy",
    "outside the safe energy range",
)
"""Why an event can be left out. It is counted under the first reason that applies."""

REPEATED = -1  # the bin of an event that has been counted before

_NONE = np.zeros(0, dtype=bool)


def conditions_for(events: Events, context: Context, of_run: Conditions | None) -> Conditions:
    """How these events can be analysed: by their run's response, by the model, or at face value."""
    model, has_energy = context.model, events.energy is not None
    if of_run is not None and has_energy:
        return of_run
    missing = [] if model is None else [f for f in model.features if f not in events.features]
    if model is not None and not missing:
        return context.usual_conditions
    name = " / ".join(context.stream)
    if model is not None and (len(missing) < len(model.features) or not has_energy):
        raise InputError(
            f"the events of {name} lack the model's features {', '.join(missing)}. "
            "Add these columns, or train a model without them."
        )
    if not has_energy:
        raise InputError(
            f"the events of {name} have no energy. Add an `energy` column, or give a model."
        )
    return AT_FACE_VALUE


class Scored:
    """A batch of events, each with the bin in which it is counted.

    Attributes:
        bin: The cell, plus the number of cells and cuts for an event that is not ON. After the
            conditions' own cells come the `CUTS`. Events with directions count as OFF.
        zenith: Empty if the events have none.
        outside: The events beyond the training's feature ranges; empty unless a model scored them.
        implausible: Those whose energy looks like GeV; empty if a model scored them.
        columns: What is kept of single events, as in `SkyEvents` or else in `EventsCounted`.
        passed: Room for the rows of one slice.
    """

    def __init__(
        self,
        events: Events,
        conditions: Conditions,
        observation: Observation,
        min_gammaness: float,
        keep_events: bool,
    ) -> None:
        self.events, self.conditions, self.n_cells = events, conditions, len(conditions.usable)
        self.zenith = np.array(() if events.zenith is None else events.zenith, float)
        self.passed = np.empty(len(events.time), np.int64)
        self.outside: Mask = _NONE
        self.implausible: Mask = _NONE
        self.has_images = events.zenith is not None or conditions.model is not None

        failed: dict[str, Mask] = {}
        if observation.unusable is not None:
            failed["unusable run"] = np.ones(len(events), dtype=bool)
        if observation.gaps:
            failed["outside the good times"] = observation.in_gap(events.time)
        if events.gammaness is not None:
            failed["gamma cut"] = events.gammaness < min_gammaness
        cell = self._by_energy() if conditions.model is None else self._by_model(failed)
        for reason, rows in reversed(failed.items()):
            cell[rows] = self._cut(reason)
        as_off = cell + (self.n_cells + len(CUTS))
        self.bin = np.where(events.on, cell, as_off) if events.ra is None else as_off

        self.columns = self._columns(cell) if keep_events or events.ra is not None else None

    @cached_property
    def features(self) -> Floats:
        """One row for each of the model's, in its order."""
        assert self.conditions.model is not None
        return np.array([self.events.features[name] for name in self.conditions.model.features])

    def _columns(self, cell: Integers) -> Floats:
        events, energy = self.events, self.events.energy
        if events.ra is None or events.dec is None:
            return np.array([events.time, events.on, cell], float)
        if self.conditions.model is not None or energy is None:
            energy = 10 ** self.conditions.response.cell_energy.take(cell, mode="clip")
        return np.array([events.time, events.ra, events.dec, energy, cell], float)

    def _cut(self, reason: str) -> int:
        return self.n_cells + CUTS.index(reason)

    def _by_model(self, failed: dict[str, Mask]) -> Integers:
        events, model = self.events, self.conditions.model
        assert model is not None
        chosen = ~reduce(or_, failed.values()) if failed else None
        cell, self.outside, _, _ = model.score(events.features, events.zenith, chosen)
        cell[cell < 0] = self._cut("unusable feature")
        return cell

    def _by_energy(self) -> Integers:
        energy = self.events.energy
        assert energy is not None
        self.implausible = energy > IMPLAUSIBLE_MEDIAN_ENERGY
        edges = grid.EDGES if self.conditions == AT_FACE_VALUE else CELL_EDGES
        with np.errstate(all="ignore"):
            position = (np.log10(energy, dtype=float) - edges[0]) / (edges[1] - edges[0])
        on_grid = (position >= 0) & (position < len(edges) - 1)
        cell = np.where(on_grid, position, 0).astype(np.intp)
        if self.events.ra is None:  # The field search uses events below the safe threshold too.
            cell[~self.conditions.usable[cell]] = self._cut("outside the safe energy range")
        cell[~on_grid] = self._cut("unusable energy")
        return cell
