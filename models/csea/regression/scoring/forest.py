"""Fitted decision trees."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats, Integers
from csea.compiled import compiled

BLOCK = 256
"""Events that descend a tree together. Their steps are independent, so the CPU overlaps them."""
LEVELS = 6
"""Steps between checks for events that have arrived. On some CPUs a check ends the overlap."""


class Scorer(NamedTuple):
    """The nodes of all trees, one after the other.

    Attributes:
        roots: Each tree's first node.
        nodes: Rows of left child, right child, feature and the bits of the float32 threshold.
            A leaf is its own child.
        moments: Rows of the mean target and the mean squared target.
    """

    roots: Integers
    nodes: Integers
    moments: Floats

    def predict(self, columns: Floats) -> tuple[Floats, Floats]:
        sums = np.zeros((2, columns.shape[1]))
        _add_leaves(columns, *self, self.nodes.view(np.float32), sums)
        return mean_and_std(sums / len(self.roots))


def mean_and_std(moments: Floats) -> tuple[Floats, Floats]:
    mean, square = moments
    return mean, np.sqrt(np.maximum(square - mean**2, 0))


@compiled
def descend(
    columns: Floats, start: int, root: int, nodes: Integers, thresholds: Floats, at: Integers
) -> None:
    """Fill `at` with the leaves of the events from `start` on."""
    # Unsigned indices spare numba's test for counting from the end.
    moving, node = np.arange(len(at)).astype(np.uint32), np.full(len(at), root, np.uint32)
    remaining = len(at)
    while remaining:
        for _ in range(LEVELS):
            for slot in range(np.uint64(remaining)):
                value = columns[nodes[node[slot], 2], np.uint64(start) + moving[slot]]
                node[slot] = nodes[node[slot], np.uint64(value > thresholds[node[slot], 3])]
        kept = np.uint64(0)
        for slot in range(np.uint64(remaining)):
            event, reached = moving[slot], node[slot]
            at[event], moving[kept], node[kept] = reached, event, reached
            kept += np.uint64(nodes[reached, 0] != reached)
        remaining = int(kept)


@compiled
def _add_leaves(
    columns: Floats,
    roots: Integers,
    nodes: Integers,
    moments: Floats,
    thresholds: Floats,
    sums: Floats,
) -> None:
    at = np.empty(BLOCK, np.uint32)
    for root in roots:
        for start in range(0, columns.shape[1], BLOCK):
            size = min(BLOCK, columns.shape[1] - start)
            descend(columns, start, root, nodes, thresholds, at[:size])
            for i in range(size):
                sums[0, start + i] += moments[at[i], 0]
                sums[1, start + i] += moments[at[i], 1]
