"""The loops over a slice's events."""

import numpy as np

from csea.arrays import Floats, Integers, Mask
from csea.compiled import compiled
from csea.sky.events import project
from flarewatch.engine.field.acceptance import RING_WIDTH, RINGS
from flarewatch.engine.field.regions import OFF, ON, OUTSIDE, UNSAFE, Places
from flarewatch.engine.field.view import LARGEST_FIELD


@compiled
def about_pointing(
    ra: Floats, dec: Floats, pointing_ra: float, pointing_dec: float
) -> tuple[Places, int]:
    """The events' places, and how many of them lie beyond any camera's field."""
    places, beyond = np.empty(len(ra), np.complex128), 0
    for i in range(len(ra)):
        x, y = project(ra[i], dec[i], pointing_ra, pointing_dec)
        places[i] = complex(x, y)
        beyond += x**2 + y**2 > LARGEST_FIELD**2
    return places, beyond


@compiled
def in_regions(
    places: Places,
    cell: Integers,
    energy: Floats,
    cut_edges: Floats,
    centers: Places,
    radii: Floats,
    spans: Floats,
    rings: Floats,
    sources: Places,
    exclusions: Floats,
    usable: Mask,
    alpha: Floats,
) -> tuple[Integers, Floats, Integers]:
    """The fields of `Counted`. The arguments after the third are the arrays of `Apertures`."""
    classes = np.empty((len(centers), len(places)), np.int8)
    counts = np.zeros((len(centers), 2, usable.shape[1]))
    totals = np.zeros((len(centers), 4), np.int64)
    for i in range(len(places)):
        offset, cut_bin = _squared(places[i]) ** 0.5, 0
        while cut_bin < len(cut_edges) and cut_edges[cut_bin] <= energy[i]:
            cut_bin += 1
        for a in range(len(centers)):
            radius, inner, area_ratio, found = radii[a, cut_bin], rings[a, 0], rings[a, 1], OUTSIDE
            distance = _squared(places[i] - centers[a, 0])
            if distance < radius**2:
                found = ON
            elif area_ratio > 0:
                if 0 <= distance - inner**2 < area_ratio * radius**2:
                    found = OUTSIDE if _within(places[i], sources, exclusions[a]) else OFF
            elif spans[a, 0] - radius < offset < spans[a, 1] + radius:
                for k in range(1, centers.shape[1]):
                    if _squared(places[i] - centers[a, k]) < radius**2:
                        found = OFF
            if found != OUTSIDE and not usable[a, cell[i]]:
                found = UNSAFE
            elif found != OUTSIDE:
                counts[a, found, cell[i]] += 1
            classes[a, i] = found
            totals[a, found] += 1
    for a in range(len(centers)):
        for k in range(usable.shape[1]):
            counts[a, OFF, k] *= alpha[a]
    return classes, counts, totals


@compiled
def in_rings(
    places: Places,
    cell: Integers,
    trusted: Mask,
    sources: Places,
    exclusions: Floats,
    areas: Floats,
    livetime: float,
    rings: Floats,
) -> float:
    """Adds a slice to `RadialAcceptance.running`, and returns the events that this then holds.

    Only the events in `trusted` cells count, outside the sources' circles. Those leave `areas`.
    """
    for i in range(len(places)):
        ring = _squared(places[i]) ** 0.5 / RING_WIDTH
        if trusted[cell[i]] and ring < RINGS and not _within(places[i], sources, exclusions):
            rings[0, int(ring)] += 1
    events = 0.0
    for k in range(RINGS):
        rings[1, k] += areas[k] * livetime
        events += rings[0, k]
    return events


@compiled
def _within(place: complex, centers: Places, radii: Floats) -> bool:
    for k in range(len(centers)):  # noqa: SIM110  # numba has no generator expressions
        if _squared(place - centers[k]) < radii[k] ** 2:
            return True
    return False


@compiled
def _squared(z: complex) -> float:
    return z.real**2 + z.imag**2
