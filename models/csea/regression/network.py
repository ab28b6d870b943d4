"""A small neural network with two outputs, mean and spread (thesis section 3.7).

scikit-learn's network knows only the squared error, so this one is trained here.
"""

from itertools import pairwise

import numpy as np
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from csea.arrays import Floats
from csea.compiled import compiled
from csea.regression.base import (
    UncertainRegressor,
    draw_by_weight,
    effective_size,
    require_at_least,
)
from csea.regression.normal import Normaliser
from csea.regression.scoring import as_columns, mlp

BATCH = 256
FEW_FEATURES = 8
"""With more, the first layer's prior tightens in proportion, or it would learn their noise."""
STD_UNIT = 0.25
"""The spread at which training starts, in standard deviations of the target."""


class MLPRegressor(UncertainRegressor):
    """Two hidden layers, fitted by Adam to the Gaussian likelihood of mean and spread.

    Each feature is first made roughly normal, so image sizes need no logarithm beforehand.

    Args:
        width: Neurons in each hidden layer.
        alpha: Precision of a Gaussian prior on the weights. Its pull fades as the events grow.
        max_steps: Of 256 events each. A small table stops earlier, after `max_epochs`.
    """

    def __init__(
        self,
        width: int = 32,
        alpha: float = 10.0,
        learning_rate: float = 0.01,
        max_steps: int = 8000,
        max_epochs: int = 150,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.width = width
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.max_steps = max_steps
        self.max_epochs = max_epochs
        self.random_state = random_state

    def _fit(self, X: Floats, y: Floats, weights: Floats) -> None:
        require_at_least(1, width=self.width, max_steps=self.max_steps, max_epochs=self.max_epochs)
        require_at_least(0, alpha=self.alpha, learning_rate=self.learning_rate)
        normal = Normaliser.of(X)
        inputs = normal(X).astype(np.float32, order="C")
        with threadpool_limits(1):  # faster at this size, and the same sums on every host
            first, second, last = self._descend(inputs, (y - y.mean()) / y.std(), weights)
        # The scorer takes and gives unstandardised values.
        first_weights = first[:-1] / normal.scale[:, None]
        units, offsets = np.array([y.std(), 1]), np.array([y.mean(), 0])
        self.scorer_ = mlp.Scorer(
            normal.origin,
            normal.gain,
            mlp.layer(first_weights, first[-1] - normal.center @ first_weights),
            mlp.layer(second[:-1], second[-1]),
            mlp.layer(last[:-1] * units, last[-1] * units + offsets),
            np.array([STD_UNIT * y.std()]),
        )

    def _predict(self, X: Floats) -> tuple[Floats, Floats]:
        return self.scorer_.predict(as_columns(X))

    def _descend(self, inputs: Floats, target: Floats, weights: Floats) -> list[Floats]:
        """Adam, with a rate that warms up and then falls to zero. Returns the three layers."""
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        sizes = [inputs.shape[1], self.width, self.width, 2]
        parameters, layers = _flat_layers(sizes)
        gradient, layer_gradients = _flat_layers(sizes)
        prior, layer_priors = _flat_layers(sizes)
        for layer, layer_prior in zip(layers, layer_priors, strict=True):
            layer[:-1] = rng.normal(0, 0.5 / np.sqrt(len(layer)), layer[:-1].shape)
            layer_prior[:-1] = self.alpha / effective_size(weights)
        layer_priors[0] *= max(1, sizes[0] / FEW_FEATURES)
        layers[-1] *= 0.1

        steps = min(self.max_steps, self.max_epochs * -(-len(target) // BATCH))
        # Drawing by weight, unlike weighting the loss, spends no step on negligible events.
        batches = rng.permutation(draw_by_weight(weights, steps * BATCH)).reshape(steps, BATCH)
        target = target.astype(np.float32)
        momentum, power = np.zeros((2, len(parameters)), np.float32)
        for step, batch in enumerate(batches, 1):
            _backpropagate(layers, inputs.take(batch, axis=0), target[batch], layer_gradients)
            rate = self.learning_rate * min(20 * step / steps, 1, 1.5 * (1 - step / steps))
            _adam(parameters, gradient, prior, momentum, power, float(rate), max(0.01, 1 / step))
        return layers


def _flat_layers(sizes: list[int]) -> tuple[Floats, list[Floats]]:
    """One vector of zeros, and views of it with a row an input and a last row of biases."""
    lengths = [(inputs + 1) * neurons for inputs, neurons in pairwise(sizes)]
    flat = np.zeros(sum(lengths), np.float32)
    parts = np.split(flat, np.cumsum(lengths)[:-1])
    return flat, [part.reshape(-1, neurons) for part, neurons in zip(parts, sizes[1:], strict=True)]


def _backpropagate(layers: list[Floats], x: Floats, y: Floats, gradients: list[Floats]) -> None:
    """Write into `gradients` those of the mean negative log-likelihood."""
    activations, slopes = [x], []
    for layer in layers[:-1]:
        activations.append(activations[-1] @ layer[:-1])
        slopes.append(np.empty_like(activations[-1]))
        _activate(activations[-1], layer[-1], slopes[-1])
    delta = activations[-1] @ layers[-1][:-1]
    _differentiate_loss(delta, layers[-1][-1], y)
    ones = np.ones_like(y)
    for depth in reversed(range(len(layers))):
        np.dot(activations[depth].T, delta, out=gradients[depth][:-1])
        np.dot(ones, delta, out=gradients[depth][-1])
        if depth:
            delta = delta @ layers[depth][:-1].T
            delta *= slopes[depth - 1]


@compiled
def _activate(sums: Floats, bias: Floats, slopes: Floats) -> None:
    """Replace a layer's sums by their squareplus, as in the scorer, and keep its slopes."""
    for event in range(len(sums)):
        row, slope = sums[event], slopes[event]
        for neuron in range(len(bias)):
            z = row[neuron] + bias[neuron]
            root = np.sqrt(z * z + np.float32(1))
            row[neuron], slope[neuron] = z + root, (z + root) / root


@compiled
def _differentiate_loss(sums: Floats, bias: Floats, y: Floats) -> None:
    """Replace the two outputs' sums by the loss's derivatives with respect to them."""
    for event in range(len(y)):
        z = sums[event, 1] + bias[1]
        root = np.sqrt(z * z + 1)
        # The floor keeps a target without noise from driving the gradients to infinity.
        std = STD_UNIT * (z + root) + 1e-3
        pull = (sums[event, 0] + bias[0] - y[event]) / std
        sums[event, 0] = pull / (len(y) * std)
        sums[event, 1] = (1 - pull**2) * STD_UNIT * (z + root) / (root * len(y) * std)


@compiled
def _adam(
    parameters: Floats,
    gradient: Floats,
    prior: Floats,
    momentum: Floats,
    power: Floats,
    rate: float,
    forgetting: float,
) -> None:
    for i in range(len(parameters)):
        slope = gradient[i] + prior[i] * parameters[i]
        momentum[i] += 0.1 * (slope - momentum[i])
        power[i] += forgetting * (slope * slope - power[i])
        parameters[i] -= rate * momentum[i] / (np.sqrt(power[i]) + 1e-8)
