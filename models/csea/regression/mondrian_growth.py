"""Growing Mondrian trees.

A node's cut is uniform within the box of its events, after an exponential wait whose rate is the
sum of the box's sides. Cutting any larger box, and waiting on until a cut separates two events,
gives the same distribution. So a split reads one feature of its events instead of all, and the
exact boxes are put together afterwards from the leaves up.
"""

from typing import Any

import numpy as np

from csea.arrays import Floats, Integers
from csea.compiled import compiled


def grow_forest(
    points: Floats, y: Floats, weights: Floats, n_trees: int, min_split: int, seed: int
) -> list[Any]:
    """The arrays of `scoring.mondrian.Scorer` from `roots` on. `points` has a row a feature."""
    rng, most = np.random.default_rng(seed), 2 * len(y)
    nodes, parents = np.empty((most, 4), np.uint32), np.empty(most, np.uint32)
    spans, sums = np.empty((most, 2), np.int64), np.empty((most, 3))
    wait, boxes = np.empty(most, np.float32), np.empty((most, 2, len(points)), np.float32)
    extent = points.min(axis=1), points.max(axis=1)
    order, thresholds = np.arange(len(y), dtype=np.uint32), nodes.view(np.float32)
    trees, root, first_split = [], 0, 0
    for _ in range(n_trees):
        boxes[0] = extent
        size = _split_down(
            points, min_split, rng, order, spans, nodes, thresholds, parents, wait, boxes
        )
        _sum_up(points, y, weights, order, spans, nodes[:size], sums, boxes)
        # The root has a box even if it is a leaf, so that no tree is without one.
        has_box = (nodes[:size, 0] != nodes[:size, 1]) | (np.arange(size) == 0)
        splits = np.flatnonzero(has_box)
        nodes[:size, :2] += root
        links = np.column_stack([parents[:size] + root, first_split + np.cumsum(has_box) - 1])
        moments = sums[:size, 1:] / sums[:size, :1]
        fields = nodes[:size].copy(), moments, links.astype(np.uint32), wait[splits], boxes[splits]
        trees.append((np.array([root], np.uint32), *fields))
        root, first_split = root + size, first_split + len(splits)
    return [np.concatenate(field) for field in zip(*trees, strict=True)]


@compiled
def _split_down(
    points: Floats,
    min_split: int,
    rng: np.random.Generator,
    order: Integers,
    spans: Integers,
    nodes: Integers,
    thresholds: Floats,
    parents: Integers,
    wait: Floats,
    boxes: Floats,
) -> int:
    """Fill the nodes level by level, and return their number.

    A node's row of `spans` holds the start and stop of its events in `order`.
    """
    spans[0, 0], spans[0, 1], parents[0] = 0, len(order), 0
    node, size = 0, 1
    while node < size:
        start, stop = spans[node, 0], spans[node, 1]
        nodes[node, 0], nodes[node, 1], nodes[node, 2], nodes[node, 3] = node, node, 0, 0
        wait[node] = 0
        while stop - start >= min_split:
            sides = 0.0
            for f in range(len(points)):
                sides += np.float64(boxes[node, 1, f]) - boxes[node, 0, f]
            if sides == 0:
                break
            wait[node] += rng.standard_exponential() / sides
            feature, cut = _place_cut(boxes, node, rng.random() * sides)
            middle, low, high = _partition(points, feature, cut, order, start, stop)
            boxes[node, 0, feature], boxes[node, 1, feature] = low, high
            if start < middle < stop:
                left, right = size, size + 1
                nodes[node, 0], nodes[node, 1], nodes[node, 2] = left, right, feature
                thresholds[node, 3], parents[left], parents[right] = cut, node, node
                spans[left, 0], spans[left, 1] = start, middle
                spans[right, 0], spans[right, 1] = middle, stop
                for f in range(len(points)):
                    boxes[left, 0, f] = boxes[right, 0, f] = boxes[node, 0, f]
                    boxes[left, 1, f] = boxes[right, 1, f] = boxes[node, 1, f]
                boxes[left, 1, feature] = boxes[right, 0, feature] = cut
                size += 2
                break
        node += 1
    return size


@compiled
def _place_cut(boxes: Floats, node: int, along: float) -> tuple[int, np.float32]:
    """The feature and the threshold at a distance `along` the box's sides, laid end to end."""
    feature, rest = 0, along
    for f in range(boxes.shape[2] - 1):
        along -= np.float64(boxes[node, 1, f]) - boxes[node, 0, f]
        feature, rest = (f + 1, along) if along >= 0 else (feature, rest)
    return feature, np.float32(boxes[node, 0, feature] + rest)


@compiled
def _partition(
    points: Floats, feature: int, cut: float, order: Integers, start: int, stop: int
) -> tuple[int, float, float]:
    """Move the events at or below the cut to the front. Returns their end, and the range of all."""
    middle = np.uint64(start)
    low = high = points[feature, order[start]]
    for i in range(np.uint64(start), np.uint64(stop)):
        event = order[i]
        value = points[feature, event]
        order[i], order[middle] = order[middle], event
        middle += np.uint64(value <= cut)
        low, high = min(low, value), max(high, value)
    return np.int64(middle), low, high  # type: ignore[return-value]


@compiled
def _sum_up(
    points: Floats,
    y: Floats,
    weights: Floats,
    order: Integers,
    spans: Integers,
    nodes: Integers,
    sums: Floats,
    boxes: Floats,
) -> None:
    """Give each node its events' box, and their weighted sums of 1, y and y squared."""
    for node in range(len(nodes) - 1, -1, -1):
        left, right = nodes[node, 0], nodes[node, 1]
        if left != right:
            for k in range(3):
                sums[node, k] = sums[left, k] + sums[right, k]
            for f in range(len(points)):
                boxes[node, 0, f] = min(boxes[left, 0, f], boxes[right, 0, f])
                boxes[node, 1, f] = max(boxes[left, 1, f], boxes[right, 1, f])
            continue
        sums[node, 0] = sums[node, 1] = sums[node, 2] = 0
        for f in range(len(points)):
            boxes[node, 0, f], boxes[node, 1, f] = np.inf, -np.inf
        for i in range(spans[node, 0], spans[node, 1]):
            event = order[i]
            sums[node, 0] += weights[event]
            sums[node, 1] += weights[event] * y[event]
            sums[node, 2] += weights[event] * y[event] ** 2
            for f in range(len(points)):
                boxes[node, 0, f] = min(boxes[node, 0, f], points[f, event])
                boxes[node, 1, f] = max(boxes[node, 1, f], points[f, event])
