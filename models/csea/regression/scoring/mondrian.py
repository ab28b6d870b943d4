"""Fitted Mondrian trees. A prediction is a mixture of the nodes on its path (thesis 3.6.1)."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.compiled import compiled
from csea.regression.scoring.forest import BLOCK, descend, mean_and_std


class Scorer(NamedTuple):
    """The nodes of all trees, one after the other.

    Attributes:
        origin, gain: The trees see `(feature - origin) * gain`.
        roots, nodes, moments: As for decision trees.
        links: Rows of the node's parent, which for a root is itself, and its row in the next two.
        wait: For each split, the time since its parent's: the thesis's Delta.
        boxes: Shape (splits, 2, features): the lower and upper corner of the events that it split.
    """

    origin: Floats
    gain: Floats
    roots: Integers
    nodes: Integers
    moments: Floats
    links: Integers
    wait: Floats
    boxes: Floats

    def predict(self, columns: Floats) -> tuple[Floats, Floats]:
        """Equations 3.10 and 3.11, over all trees."""
        sums = np.zeros((2, columns.shape[1]))
        points = scaled(columns, self.origin, self.gain)
        _add_mixtures(points, *self[2:], self.nodes.view(np.float32), sums)
        return mean_and_std(sums / len(self.roots))

    def mixture(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """Weights (eq. 3.12), means and standard deviations, each of shape (events, components)."""
        points = scaled(columns, self.origin, self.gain)
        node = np.empty((len(self.roots), points.shape[1]), np.uint32)
        for root, leaves in zip(self.roots, node, strict=True):
            descend(points, 0, root, self.nodes, self.nodes.view(np.float32), leaves)
        path, separation = [node], [np.ones(node.shape)]
        while separation[-1].any():
            path.append(self.links[path[-1], 0])
            split, climbed = self.links[path[-1], 1], path[-1] != path[-2]
            beyond = np.maximum(self.boxes[split, 0] - points.T, points.T - self.boxes[split, 1])
            distance = climbed * beyond.clip(0).sum(axis=-1, dtype=float)
            separation.append(-np.expm1(-self.wait[split] * distance))
        reached = np.cumprod(1 - np.array(separation[:0:-1]), axis=0)[::-1]
        weights = np.concatenate(separation[:-1] * reached).T / len(self.roots)
        mean, std = mean_and_std(self.moments[np.concatenate(path[:-1])].T)
        return weights, mean, std


def scaled(columns: Floats, origin: Floats, gain: Floats) -> Floats:
    return ((columns - origin[:, None]) * gain[:, None]).astype(np.float32)


@compiled
def _add_mixtures(
    points: Floats,
    roots: Integers,
    nodes: Integers,
    moments: Floats,
    links: Integers,
    wait: Floats,
    boxes: Floats,
    thresholds: Floats,
    sums: Floats,
) -> None:
    """From each event's leaf upward, mix in every node with its chance of separating the event.

    Boxes nest, so the climb ends at the first one that holds the event.
    """
    at, climbing = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    mean, square, hazard = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    for root in roots:
        for start in range(0, points.shape[1], BLOCK):
            size = min(BLOCK, points.shape[1] - start)
            descend(points, start, root, nodes, thresholds, at[:size])
            for i in range(size):
                mean[i], square[i], climbing[i] = moments[at[i], 0], moments[at[i], 1], i
            remaining = size if at[0] != root else 0
            while remaining:
                for slot in range(remaining):
                    event = climbing[slot]
                    at[event] = links[at[event], 0]
                    split, distance = links[at[event], 1], np.float32(0)
                    for f in range(len(points)):
                        x = points[f, np.uint64(start) + event]
                        distance += abs(x - min(max(x, boxes[split, 0, f]), boxes[split, 1, f]))
                    hazard[slot] = wait[split] * distance
                kept = np.uint64(0)
                for slot in range(remaining):
                    event = climbing[slot]
                    node, separation = at[event], 1 - np.exp(-hazard[slot])
                    mean[event] += separation * (moments[node, 0] - mean[event])
                    square[event] += separation * (moments[node, 1] - square[event])
                    climbing[kept] = event
                    kept += np.uint64((hazard[slot] > 0) & (node != root))
                remaining = int(kept)
            for i in range(size):
                sums[0, start + i] += mean[i]
                sums[1, start + i] += square[i]
