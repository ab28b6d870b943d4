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
REACH = 0.03
"""A node takes the events this close in log10 of the air mass, and more if they are too few."""
MIN_EVENTS_PER_NODE = 3000
MAX_POINTINGS = 30
AREA_MARGIN = 1.5


class Nodes(NamedTuple):
    """One entry a node.

    Attributes:
        simulated: The events behind each true bin.
        migration: P(cell | true bin).
    """

    zenith: Floats
    simulated: Floats
    migration: Floats

    @property
    def spectra(self) -> Floats:
        return self.simulated / self.simulated.sum(axis=1, keepdims=True)


def log_air_mass(zenith: Floats) -> Floats:
    return -np.log10(np.cos(np.radians(zenith)))


def responses_at_nodes(
    events: Predictions, zenith: Floats, cells: Cells, bounds: tuple[float, float]
) -> Nodes:
    depth = log_air_mass(zenith)
    count = int(np.clip(np.ptp(depth) / NODE_SPACING + 2, 2, MAX_NODES))
    node_depth = np.linspace(depth.min(), depth.max(), count)
    share = min(MIN_EVENTS_PER_NODE / len(depth), 1)
    degree = 2 if len(np.unique(zenith.round())) > 2 and share < 1 else 1
    values = np.array([events.true, events.energy, np.log(events.spread + 1e-9)])
    trends = polynomial.polyfit(depth, values.T, degree)
    simulated, migrations = [], []
    for node in node_depth:
        distance = np.abs(depth - node)
        rows = distance <= max(np.quantile(distance, share), REACH)
        moves = polynomial.polyval([node], trends) - polynomial.polyval(depth[rows], trends)
        true, energy, log_spread = values[:, rows] + moves
        simulated.append(smooth_counts(true, bounds, moves[0]))
        moved = Predictions(true, energy, np.exp(log_spread))
        migrations.append(migration(moved, cells, simulated[-1] > 0))
    nodes = np.degrees(np.arccos(10**-node_depth))
    nodes[[0, -1]] = zenith.min(), zenith.max()
    return Nodes(nodes, np.array(simulated), np.array(migrations))


def detection_rate(zenith: Floats, nodes: Floats, thrown_in: ZenithDistribution) -> Floats:
    """The share of showers detected at each node, over that share in the whole simulation."""
    edges = np.linspace(zenith.min(), zenith.max(), 61)
    counts = np.histogram(zenith, edges)[0]
    exposure = -np.diff(np.cos(np.radians(edges))) if thrown_in == "cosine" else np.diff(edges)
    pointings = np.unique(zenith.round(1))
    if len(pointings) <= MAX_POINTINGS:
        pointings, counts = np.unique(zenith.round(1), return_counts=True)
        log_rate = np.log(counts / counts.mean())
        return np.exp(np.interp(log_air_mass(nodes), log_air_mass(pointings), log_rate))
    # A stretch without any event, between stretches with many, was not simulated.
    exposure *= (counts > 0) | (np.median(counts[counts > 0]) < 10)
    log_rate = np.log(smooth_rate(counts, exposure / exposure.sum()) / len(zenith))
    # Carried on from the outermost bins' centres to their edges.
    centers = np.pad((edges[1:] + edges[:-1]) / 2, 1, "reflect", reflect_type="odd")
    return np.exp(np.interp(nodes, centers, np.pad(log_rate, 1, "reflect", reflect_type="odd")))


def geometric_rate(nodes: Nodes, rate: Floats) -> Floats | None:
    """None if `rate` is physically possible; else the rate that the light pool's growth gives.

    Well above all thresholds the effective area grows with the zenith angle, but no faster than
    1 / cos**2. A rate that clearly implies anything else comes from uneven throwing.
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
    geometric = limit / above[:, high]
    return geometric * np.mean(1 / geometric)
