"""Fitted Mondrian trees. A prediction is a mixture of the nodes on its path (thesis 3.6.1)."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.regression.scoring import compiled


class Scorer(NamedTuple):
    """The nodes of all trees, one after the other.

    Attributes:
        origin, gain: The trees see `(feature - origin) * gain`.
        depth: Of the deepest node, plus one.
        roots: Each tree's first node.
        links: Rows of the split's feature and the left child, counted from the tree's root. The
            right child follows the left. Leaves have zeros.
        threshold: Events above it go right.
        wait: Time from the parent's split to the node's own, the thesis's Delta.
        boxes: Shape (nodes, 2, features): the lower and upper corner of the node's events.
        moments: Rows of the mean and the variance of the node's targets.
    """

    origin: Floats
    gain: Floats
    depth: Integers
    roots: Integers
    links: Integers
    threshold: Floats
    wait: Floats
    boxes: Floats
    moments: Floats

    def predict(self, columns: Floats) -> tuple[Floats, Floats]:
        """Equations 3.10 and 3.11, over all trees."""
        points = self._points(columns)
        sums = np.zeros((2, len(points)))
        for root in self.roots:
            _add_moments(points, self.depth[0], *self._tree(root), self.moments[root:], sums)
        mean, square = sums / len(self.roots)
        return mean, np.sqrt(np.maximum(square - mean**2, 0))

    def mixture(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """Weights, means and standard deviations, each of shape (events, components)."""
        points = self._points(columns)
        nodes = np.zeros((len(self.roots), len(points), self.depth[0]), np.int64)
        weights = np.zeros(nodes.shape)
        for root, tree_nodes, tree_weights in zip(self.roots, nodes, weights, strict=True):
            _weigh_paths(points, *self._tree(root), tree_nodes, tree_weights)
            tree_nodes += root
        moments = self.moments[np.hstack(tuple(nodes))]
        return np.hstack(tuple(weights)) / len(self.roots), moments[..., 0], moments[..., 1] ** 0.5

    def _points(self, columns: Floats) -> Floats:
        return scaled(columns, self.origin, self.gain)

    def _tree(self, root: int) -> tuple[Integers, Floats, Floats, Floats]:
        return self.links[root:], self.threshold[root:], self.wait[root:], self.boxes[root:]


def scaled(columns: Floats, origin: Floats, gain: Floats) -> Floats:
    """One float32 row an event, in the trees' units."""
    return ((columns.T - origin) * gain).astype(np.float32, order="C")


@compiled
def _weigh_paths(
    points: Floats,
    links: Integers,
    threshold: Floats,
    wait: Floats,
    boxes: Floats,
    nodes: Integers,
    weights: Floats,
) -> None:
    """Equation 3.12: fill in each point's path from the root, and the weights along it."""
    for i in range(len(points)):
        node = leaf = 0
        while links[node, 1]:
            nodes[i, leaf] = node
            node = links[node, 1] + (points[i, links[node, 0]] > threshold[node])
            leaf += 1
        nodes[i, leaf] = node
        # Boxes nest, so above the first one that holds the point nothing can separate it.
        top = leaf
        while top > 0:
            node = nodes[i, top - 1]
            distance = np.float32(0)
            for f in range(points.shape[1]):
                beyond = max(boxes[node, 0, f] - points[i, f], points[i, f] - boxes[node, 1, f])
                distance += max(beyond, np.float32(0))
            if distance == 0:
                break
            top -= 1
            weights[i, top] = -np.expm1(-np.float64(wait[node]) * distance)
        remaining = 1.0
        for level in range(top, leaf):
            weights[i, level] *= remaining
            remaining -= weights[i, level]
        weights[i, leaf] = remaining


@compiled
def _add_moments(
    points: Floats,
    depth: int,
    links: Integers,
    threshold: Floats,
    wait: Floats,
    boxes: Floats,
    moments: Floats,
    sums: Floats,
) -> None:
    nodes = np.zeros((64, depth), np.int64)
    weights = np.zeros((64, depth))
    for start in range(0, len(points), 64):
        block = points[start : start + 64]
        _weigh_paths(block, links, threshold, wait, boxes, nodes, weights)
        for i in range(len(block)):
            for level in range(depth):
                if weights[i, level]:
                    mean, variance = moments[nodes[i, level], 0], moments[nodes[i, level], 1]
                    sums[0, start + i] += weights[i, level] * mean
                    sums[1, start + i] += weights[i, level] * (variance + mean * mean)
                    weights[i, level] = 0
