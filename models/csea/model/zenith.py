"""The response as a function of the zenith angle.

Toward the horizon a telescope sees much the same events, but at higher energies. So the events
near a node are moved in energy to where they would lie at the node itself. Each node can then draw
on a wide range of angles without smearing its threshold.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from csea.arrays import Floats
from csea.model.cells import Cells
from csea.model.migration import Predictions, migration, smooth_counts
from csea.model.smoothing import smooth_rate

ZenithDistribution = Literal["angle", "cosine"]
"""What the showers were thrown evenly in."""

MIN_SPREAD = 3.0
"""Degrees. Within less, the simulation stands for one pointing."""
NODE_SPACING = 0.01
"""In log10 of the air mass; the threshold moves by about one true bin from node to node."""
MAX_NODES = 40
MAX_AIR_MASS_STEP = 0.003
"""In log10. Across this much, a tree's energies jump by under 0.01 in log10 E."""
REACH = 0.03
"""A node takes the events this close in log10 of the air mass, and more if they are too few."""
MIN_EVENTS_PER_NODE = 3000
MAX_POINTINGS = 7
MIN_EVENTS_PER_ANGLE = 5
AREA_MARGIN = 1.5


class Nodes(NamedTuple):
    """One entry a node.

    Attributes:
        detected: The summed weights in each true bin.
        simulated: The unweighted events that would measure them as precisely.
        migration: P(cell | true bin).
    """

    zenith: Floats
    detected: Floats
    simulated: Floats
    migration: Floats

    @property
    def spectra(self) -> Floats:
        return self.detected / self.detected.sum(axis=1, keepdims=True)


def log_air_mass(zenith: Floats) -> Floats:
    return -np.log10(np.cos(np.radians(zenith)))


def unsimulated_ranges(zenith: Floats) -> Floats:
    """The (low, high) ends of each range between fixed pointings, in which no event lies."""
    angles = np.unique(zenith.astype(np.float32)).astype(float)
    ranges = np.column_stack([angles[:-1], angles[1:]])
    return ranges[np.diff(log_air_mass(angles)) > MAX_AIR_MASS_STEP]


def responses_at_nodes(
    events: Predictions, zenith: Floats, cells: Cells, bounds: tuple[float, float]
) -> Nodes:
    depth = log_air_mass(zenith)
    count = int(np.clip(np.ptp(depth) / NODE_SPACING + 2, 2, MAX_NODES))
    node_depth = np.linspace(depth.min(), depth.max(), count)
    share = min(MIN_EVENTS_PER_NODE / len(depth), 1)
    degree = 2 if len(np.unique(zenith.round())) > 2 and share < 1 else 1
    values = np.array([events.true, events.energy, np.log(events.spread + 1e-9)])
    trends = polynomial.polyfit(depth, values.T, degree, w=np.sqrt(events.weight))
    counts, migrations = [], []
    for node in node_depth:
        distance = np.abs(depth - node)
        rows = distance <= max(np.quantile(distance, share), REACH)
        moves = polynomial.polyval([node], trends) - polynomial.polyval(depth[rows], trends)
        true, energy, log_spread = values[:, rows] + moves
        moved = Predictions(true, energy, np.exp(log_spread), events.weight[rows])
        counts.append(smooth_counts(true, moved.weight, bounds, moves[0]))
        migrations.append(migration(moved, cells, counts[-1][0] > 0))
    nodes = np.degrees(np.arccos(10**-node_depth))
    nodes[[0, -1]] = zenith.min(), zenith.max()
    detected, simulated = np.swapaxes(counts, 0, 1)
    return Nodes(nodes, detected, simulated, np.array(migrations))


def detection_rate(
    zenith: Floats, weight: Floats, nodes: Floats, thrown_in: ZenithDistribution
) -> Floats:
    """The share of showers detected at each node, over that share in the whole simulation."""
    weight = weight / np.average(weight, weights=weight)  # so that sums scatter as counts do
    pointings, pointing = np.unique(zenith.round(1), return_inverse=True)
    if len(pointings) <= MAX_POINTINGS:
        at_each = np.bincount(pointing, weight)
        log_rate = np.log(at_each / at_each.mean())
        return np.exp(np.interp(log_air_mass(nodes), log_air_mass(pointings), log_rate))

    edges = np.linspace(zenith.min(), zenith.max(), 61)
    centers = (edges[1:] + edges[:-1]) / 2
    counts, exposure = _counts_and_exposure(zenith, weight, edges)
    if thrown_in == "cosine":
        exposure *= np.sin(np.radians(centers))
    # Most of the fall toward the horizon is a power of the cosine; only the rest is smoothed.
    powers = np.linspace(-3, 10, 131)
    trends = np.cos(np.radians(centers)) ** powers[:, None]
    best = np.argmax(np.log(trends) @ counts - counts.sum() * np.log(trends @ exposure))
    rest = smooth_rate(counts, trends[best] * exposure / exposure.sum()) / counts.sum()
    return np.cos(np.radians(nodes)) ** powers[best] * np.interp(nodes, centers, rest)


def _counts_and_exposure(zenith: Floats, weight: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """The events in each bin, and the relative number of showers thrown there."""
    angles = np.unique(zenith)
    if len(zenith) > MIN_EVENTS_PER_ANGLE * len(angles):
        # The angles were rounded, so the outermost two may stand for only half a step.
        inner = (zenith > angles[0]) & (zenith < angles[-1])
        counts = np.histogram(zenith, edges, weights=weight * inner)[0]
        return counts, 1.0 * np.histogram(angles[1:-1], edges)[0]
    counts = np.histogram(zenith, edges, weights=weight)[0]
    # Where events are plenty, a stretch without any was not simulated.
    return counts, 1.0 * ((counts > 0) | (np.median(counts[counts > 0]) < 10))


def geometric_rate(nodes: Nodes, rate: Floats) -> Floats | None:
    """None if `rate` is physically possible; else the rate for an area that grows as 1 / cos.

    Well above all thresholds the effective area grows with the zenith angle, but no faster than
    1 / cos**2. A rate that clearly implies anything else comes from uneven throwing. The
    middle of the possible range then errs the least.
    """
    above = np.cumsum(nodes.spectra[:, ::-1], axis=1)[:, ::-1]
    high = np.argmax(above.max(axis=0) < 0.3)
    area = rate * above[:, high]
    limit = 10 ** (2 * (log_air_mass(nodes.zenith) - log_air_mass(nodes.zenith[0])))
    events = np.maximum(nodes.simulated[:, high:].sum(axis=1), 1)
    margin = AREA_MARGIN * np.exp(2 * np.sqrt(1 / events + 1 / events[0]))
    growth = area / area[0]
    if np.all((growth > 1 / margin) & (growth < limit * margin)):
        return None
    geometric = np.sqrt(limit) / above[:, high]
    return geometric * np.mean(1 / geometric)
