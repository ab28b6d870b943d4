"""Select and score: which events count, and in which cell."""

from dataclasses import dataclass

import numpy as np

from csea import grid
from csea.arrays import Integers, Mask
from csea.response import CELL_EDGES
from flarewatch.data.errors import InputError
from flarewatch.data.messages import IMPLAUSIBLE_MEDIAN_ENERGY, Events
from flarewatch.engine.conditions import AT_FACE_VALUE, Conditions
from flarewatch.engine.context import Context
from flarewatch.engine.intake.dropped import Dropped


@dataclass(frozen=True, eq=False)
class Scored:
    """`cell` is -1 for an event that is left out; `outside` marks one beyond the training."""

    cell: Integers
    outside: Mask | None = None


def conditions_for(events: Events, context: Context, of_run: Conditions | None) -> Conditions:
    """How these events can be analysed: by their run's response, by the model, or at face value."""
    model, name = context.model, " / ".join(context.stream)
    missing = [] if model is None else [f for f in model.features if f not in events.features]
    has_energy = events.energy is not None
    if of_run is not None and has_energy:
        conditions = of_run
    elif model is not None and not missing:
        return context.usual_conditions
    elif model is not None and (len(missing) < len(model.features) or not has_energy):
        raise InputError(
            f"the events of {name} lack the model's features {', '.join(missing)}. "
            "Add these columns, or train a model without them."
        )
    elif has_energy:
        conditions = AT_FACE_VALUE
    else:
        raise InputError(
            f"the events of {name} have no energy. Add an `energy` column, or give a model."
        )
    return conditions


def check_energies(events: Events) -> None:
    energy = events.energy
    if energy is not None and (energy > IMPLAUSIBLE_MEDIAN_ENERGY).sum() > len(energy) / 2 + 10:
        raise InputError(
            f"most events of {events.stream.target} are above {IMPLAUSIBLE_MEDIAN_ENERGY:.0f} TeV. "
            "Their energies are probably in GeV: give them in TeV, or state the unit."
        )


def score(
    events: Events,
    wanted: Mask,
    conditions: Conditions,
    min_gammaness: float,
    dropped: Dropped,
) -> Scored:
    """Find the cell of each wanted event, and count those left out by reason."""

    if events.gammaness is not None:
        wanted = dropped.cut(wanted, ~(events.gammaness < min_gammaness), "gamma cut")
    if conditions.model is not None:
        rows = slice(None) if wanted.all() else np.flatnonzero(wanted)
        chosen = events[rows]
        scores = conditions.model.score(chosen.features, chosen.zenith)
        cell, outside = np.full(len(events), -1), np.zeros(len(events), dtype=bool)
        cell[rows], outside[rows] = scores.cell, scores.outside
        return Scored(cell, outside & dropped.cut(wanted, cell >= 0, "unusable feature"))

    assert events.energy is not None
    edges = grid.EDGES if conditions == AT_FACE_VALUE else CELL_EDGES
    with np.errstate(all="ignore"):
        position = (np.log10(events.energy, dtype=float) - edges[0]) / (edges[1] - edges[0])
    wanted = dropped.cut(wanted, (position >= 0) & (position < len(edges) - 1), "unusable energy")
    cell = np.where(wanted, position, 0).astype(np.intp)
    wanted = dropped.cut(wanted, conditions.usable[cell], "outside the safe energy range")
    return Scored(np.where(wanted, cell, -1))
