"""Linear algebra for small positive definite matrices, where numpy's calls cost the most."""

import math

import numpy as np

from csea.arrays import Floats
from csea.compiled import compiled


@compiled
def sweep(matrix: Floats, ridge: Floats) -> Floats:
    """Gauss-Jordan elimination of the first `len(ridge)` unknowns, as in a regression.

    With `ridge` added to the diagonal of the leading block A,

        [A  B]             [ A^-1      A^-1 B    ]
        [C  D]   becomes   [-C A^-1  D - C A^-1 B]
    """
    rows, columns = matrix.shape
    swept = np.zeros((rows, columns))
    for i in range(rows):
        for j in range(columns):
            swept[i, j] = matrix[i, j]
    for k in range(len(ridge)):
        scale, swept[k, k] = 1 / (swept[k, k] + ridge[k]), 1.0
        for j in range(columns):
            swept[k, j] *= scale
        for i in range(rows):
            if i != k:
                factor, swept[i, k] = swept[i, k], 0.0
                for j in range(columns):
                    swept[i, j] -= factor * swept[k, j]
    return swept


@compiled
def newton_step(normal: Floats, theta: Floats, penalty: Floats) -> tuple[Floats, float]:
    """The step to the peak of a penalised quadratic log-likelihood, and what it gains.

    It solves (information + P) step = score - P theta for a diagonal P, by Cholesky's method.

    Args:
        normal: The information at `theta`, with the score as one more row.
    """
    size = len(theta)
    lower, step, gain = np.zeros((size + 1, size)), np.zeros(size), 0.0
    for j in range(size):
        for i in range(j, size + 1):
            rest = normal[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if i == j:
                lower[j, j] = math.sqrt(max(rest, 0.0) + penalty[j])
            else:
                lower[i, j] = (rest - penalty[j] * theta[j] * (i == size)) / lower[j, j]
    for j in range(size - 1, -1, -1):
        rest = lower[size, j]
        gain += rest**2 / 2
        for i in range(j + 1, size):
            rest -= lower[i, j] * step[i]
        step[j] = rest / lower[j, j]
    return step, gain


@compiled
def ridge_evidence(normal: Floats, penalties: Floats) -> Floats:
    """The log marginal likelihood, up to a constant, under each penalty p on all parameters alike.

    That is (score (information + p)^-1 score - ln det(1 + information / p)) / 2. Householder's
    reflections make the information tridiagonal and turn the score onto its last axis, after
    which both terms follow from the pivots.

    Args:
        normal: The information, with the score at zero as one more row. It is overwritten.
    """
    size = len(normal) - 1
    beside, turned = np.zeros(size + 1), np.zeros(size)  # the squares beside the diagonal
    for i in range(size, 0, -1):
        for j in range(i):
            beside[i] += normal[i, j] ** 2
        length = math.copysign(math.sqrt(beside[i]), normal[i, i - 1])
        scale = 1 / (beside[i] + length * normal[i, i - 1] + 1e-300)
        normal[i, i - 1] += length  # This row is now the normal to the mirror.
        along = 0.0
        for j in range(i):
            product = 0.0
            for k in range(i):
                product += normal[j, k] * normal[i, k]
            turned[j] = scale * product
            along += scale * turned[j] * normal[i, j] / 2
        for j in range(i):
            turned[j] -= along * normal[i, j]
            for k in range(j + 1):
                normal[j, k] -= turned[j] * normal[i, k] + normal[i, j] * turned[k]
                normal[k, j] = normal[j, k]
    evidence = np.zeros(len(penalties))
    for c in range(len(penalties)):
        pivot = 1.0
        for i in range(size):
            pivot = max(normal[i, i] - beside[i] / pivot, 0.0) + penalties[c]
            evidence[c] -= math.log(pivot / penalties[c]) / 2
        evidence[c] += beside[size] / pivot / 2
    return evidence
