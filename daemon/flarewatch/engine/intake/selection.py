"""Select and score: which events count, and in which cell."""

from functools import cached_property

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
        on: False for all events with directions, whose regions are cut later.
        cell: After the conditions' own cells come the `CUTS`.
        bin: The cell, plus the number of cells and cuts for an event that is not ON.
        outside: The events beyond the training's feature ranges, if a model scored them.
        implausible: Those whose energy looks like GeV; None if there are none.
        millidegrees: The zenith angle plus one, or 0 where that is unknown or the event is cut.
    """

    def __init__(
        self, events: Events, conditions: Conditions, observation: Observation, min_gammaness: float
    ) -> None:
        self.events, self.conditions = events, conditions
        self.n_cells = len(conditions.usable)
        self.outside: Mask | None = None
        self.implausible: Mask | None = None
        failed: dict[str, Mask] = {}
        if observation.unusable is not None:
            failed["unusable run"] = np.ones(len(events), dtype=bool)
        if observation.gaps:
            failed["outside the good times"] = observation.in_gap(events.time)
        if events.gammaness is not None:
            failed["gamma cut"] = events.gammaness < min_gammaness
        self.cell = self._by_energy() if conditions.model is None else self._by_model(failed)
        for reason, rows in reversed(failed.items()):
            self.cell[rows] = self._cut(reason)
        self.on = events.on if events.ra is None else np.zeros(len(events), dtype=bool)
        self.bin = np.where(self.on, self.cell, self.cell + self.n_cells + len(CUTS))
        self.counted = self.cell < self.n_cells
        self.millidegrees: Integers | None = None
        if (zenith := events.zenith) is not None:
            known = self.counted & (zenith >= 0) & (zenith < 90)
            self.millidegrees = (np.where(known, zenith, 0) * 1000.0).astype(np.int64) + known

    @cached_property
    def all_counted(self) -> bool:
        return bool(self.counted.all())

    @cached_property
    def background(self) -> Mask:
        return self.counted & ~self.on

    @cached_property
    def features(self) -> list[Floats]:
        """The model's, in its order."""
        model = self.conditions.model
        return [] if model is None else [self.events.features[name] for name in model.features]

    @cached_property
    def columns(self) -> Floats:
        """What is kept of single events, as in `SkyEvents` or else in `EventsCounted`."""
        events, energy = self.events, self.events.energy
        if events.ra is None or events.dec is None:
            return np.array([events.time, self.on, self.cell], float)
        if self.conditions.model is not None or energy is None:
            energy = 10 ** self.conditions.response.cell_energy.take(self.cell, mode="clip")
        return np.array([events.time, events.ra, events.dec, energy, self.cell], float)

    def _cut(self, reason: str) -> int:
        return self.n_cells + CUTS.index(reason)

    def _by_model(self, failed: dict[str, Mask]) -> Integers:
        events, model = self.events, self.conditions.model
        assert model is not None
        left_out = np.any(list(failed.values()), axis=0)
        rows = np.flatnonzero(~left_out) if left_out.any() else slice(None)
        chosen = events[rows]
        scores = model.score(chosen.features, chosen.zenith)
        cell, self.outside = np.zeros(len(events), np.intp), np.zeros(len(events), dtype=bool)
        cell[rows] = np.where(scores.cell < 0, self._cut("unusable feature"), scores.cell)
        self.outside[rows] = scores.outside & (scores.cell >= 0)
        return cell

    def _by_energy(self) -> Integers:
        energy = self.events.energy
        assert energy is not None
        if (implausible := energy > IMPLAUSIBLE_MEDIAN_ENERGY).any():
            self.implausible = implausible
        edges = grid.EDGES if self.conditions == AT_FACE_VALUE else CELL_EDGES
        with np.errstate(all="ignore"):
            position = (np.log10(energy, dtype=float) - edges[0]) / (edges[1] - edges[0])
        on_grid = (position >= 0) & (position < len(edges) - 1)
        cell = np.where(on_grid, position, 0).astype(np.intp)
        if self.events.ra is None:  # The field search uses events below the safe threshold too.
            cell[~self.conditions.usable[cell]] = self._cut("outside the safe energy range")
        cell[~on_grid] = self._cut("unusable energy")
        return cell
