"""A fitted network with two hidden layers."""

from typing import NamedTuple

import numpy as np

from csea.arrays import Floats
from csea.compiled import compiled

BLOCK = 128
"""Events evaluated side by side. A last, shorter block is padded, so all meet the same code."""

UNROLL = 4
"""Inputs summed in one pass over a block. Layers are padded with zeros to a multiple of it."""


class Scorer(NamedTuple):
    """Each layer has an even number of rows, one a neuron: its weights, then its bias."""

    origin: Floats
    gain: Floats
    first: Floats
    second: Floats
    last: Floats
    std_unit: Floats

    def predict(self, columns: Floats) -> tuple[Floats, Floats]:
        mean, std = np.empty(columns.shape[1]), np.empty(columns.shape[1])
        _forward(columns, *self, mean, std)
        return mean, std


def layer(weights: Floats, bias: Floats) -> Floats:
    """From weights of shape (inputs, neurons) to the scorer's layout."""
    inputs, neurons = weights.shape
    padded = np.zeros((neurons + neurons % 2, inputs + -inputs % UNROLL + 1), np.float32)
    padded[:neurons, :inputs], padded[:neurons, -1] = weights.T, bias
    return padded


@compiled
def compress(column: Floats, origin: float, gain: float, out: Floats) -> None:
    """Linear near `origin` and nearly logarithmic far from it. Roots, unlike logs, vectorise."""
    one = np.float32(1)
    for i in range(len(column)):
        z = (column[i] - origin) * gain
        out[i] = np.copysign(np.sqrt(np.sqrt(np.sqrt(one + abs(z)))) - one, z)


@compiled
def _dense(inputs: Floats, weights: Floats, out: Floats) -> None:
    """`inputs` and `out` are flat, one block a neuron: known strides make this a quarter faster."""
    for n in range(len(weights)):
        total, bias = out[n * BLOCK :], weights[n, -1]
        for i in range(BLOCK):
            total[i] = bias
    for k in range(0, weights.shape[1] - 1, UNROLL):
        rest = inputs[k * BLOCK :]
        for n in range(0, len(weights), 2):  # two neurons share each load of the inputs
            total, m = out[n * BLOCK :], n + 1
            a, b, c, d = weights[n, k], weights[n, k + 1], weights[n, k + 2], weights[n, k + 3]
            e, f, g, h = weights[m, k], weights[m, k + 1], weights[m, k + 2], weights[m, k + 3]
            for i in range(BLOCK):
                x, y, z, t = rest[i], rest[BLOCK + i], rest[2 * BLOCK + i], rest[3 * BLOCK + i]
                total[i] = total[i] + a * x + b * y + c * z + d * t
                total[BLOCK + i] = total[BLOCK + i] + e * x + f * y + g * z + h * t


@compiled
def _squareplus(values: Floats) -> None:
    """A smooth rectifier (Barron 2021), doubled."""
    for i in range(len(values)):
        values[i] += np.sqrt(values[i] * values[i] + np.float32(1))


@compiled
def _forward(
    columns: Floats,
    origin: Floats,
    gain: Floats,
    first: Floats,
    second: Floats,
    last: Floats,
    std_unit: Floats,
    mean: Floats,
    std: Floats,
) -> None:
    inputs = np.zeros((first.shape[1] - 1) * BLOCK, np.float32)
    hidden = np.zeros((second.shape[1] - 1) * BLOCK, np.float32)
    deeper = np.zeros((last.shape[1] - 1) * BLOCK, np.float32)
    outputs = np.zeros(2 * BLOCK, np.float32)
    for start in range(0, len(mean), BLOCK):
        stop = min(start + BLOCK, len(mean))
        for f in range(len(columns)):
            compress(columns[f, start:stop], origin[f], gain[f], inputs[f * BLOCK :])
        _dense(inputs, first, hidden)
        _squareplus(hidden)
        _dense(hidden, second, deeper)
        _squareplus(deeper)
        _dense(deeper, last, outputs)
        _squareplus(outputs[BLOCK:])
        for i in range(stop - start):
            mean[start + i] = outputs[i]
            std[start + i] = outputs[BLOCK + i] * std_unit[0]
