"""The loops over a slice's events. This module loads numba."""

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.regression.scoring import compiled
from flarewatch.engine.field.regions import OFF, ON, OUTSIDE, UNSAFE, Places


@compiled
def in_regions(
    places: Places,
    cell: Integers,
    cut_bin: Integers,
    centers: Places,
    radii: Floats,
    rings: Floats,
    sources: Places,
    exclusions: Floats,
    usable: Mask,
    alpha: Floats,
) -> tuple[Integers, Floats, Integers]:
    """The fields of `Counted`. The arguments after the third are the arrays of `Apertures`."""
    classes = np.full((len(centers), len(places)), OUTSIDE, np.int8)
    counts = np.zeros((len(centers), 2, usable.shape[1]))
    totals = np.zeros((len(centers), 4), np.int64)
    offsets = np.abs(places)
    for a in range(len(centers)):
        offset, (inner, area_ratio) = abs(centers[a, 0]), rings[a]
        for i in range(len(places)):
            radius, found = radii[a, cut_bin[i]], OUTSIDE
            distance = _squared(places[i] - centers[a, 0])
            if distance < radius**2:
                found = ON
            elif area_ratio > 0:
                if 0 <= distance - inner**2 < area_ratio * radius**2:
                    found = OUTSIDE if _within(places[i], sources, exclusions[a]) else OFF
            elif abs(offsets[i] - offset) < radius:
                for center in centers[a, 1:]:
                    if _squared(places[i] - center) < radius**2:
                        found = OFF
            if found != OUTSIDE and not usable[a, cell[i]]:
                found = UNSAFE
            elif found != OUTSIDE:
                counts[a, found, cell[i]] += 1
            classes[a, i] = found
            totals[a, found] += 1
        for k in range(usable.shape[1]):
            counts[a, OFF, k] *= alpha[a]
    return classes, counts, totals


@compiled
def in_rings(
    places: Places, counted: Mask, sources: Places, exclusions: Floats, width: float, rings: int
) -> Floats:
    """The `counted` events outside the sources' circles, in rings about the pointing."""
    counts = np.zeros(rings)
    for i in range(len(places)):
        ring = abs(places[i]) / width
        if counted[i] and ring < rings and not _within(places[i], sources, exclusions):
            counts[int(ring)] += 1
    return counts


@compiled
def _within(place: complex, centers: Places, radii: Floats) -> bool:
    for k in range(len(centers)):  # noqa: SIM110  # numba has no generator expressions
        if _squared(place - centers[k]) < radii[k] ** 2:
            return True
    return False


@compiled
def _squared(z: complex) -> float:
    return z.real**2 + z.imag**2
