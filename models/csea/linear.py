"""Linear algebra for small positive definite matrices, where numpy's calls cost the most."""

import math

import numpy as np

from csea.arrays import Floats
from csea.compiled import compiled

SPANNED = 1e-24  # the share of a squared length that is only rounding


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
def orthonormal(vectors: Floats) -> tuple[Floats, Floats]:
    """Gram-Schmidt on the rows: unit vectors, and the triangle for which they are `it @ vectors`.

    A row that the earlier ones already span gives zeros.
    """
    count, length = vectors.shape
    both = np.zeros((count, length + count))
    for i in range(count):
        both[i, length + i], size = 1.0, 0.0
        for j in range(length):
            both[i, j] = vectors[i, j]
            size += vectors[i, j] ** 2
        for k in range(i + 1):
            overlap = 0.0
            for j in range(length):
                overlap += both[i, j] * both[k, j]
            if k == i:  # Taking away this share of itself leaves a length of 1.
                overlap = 1 - 1 / math.sqrt(overlap) if overlap > SPANNED * size else 1.0
            for j in range(length + count):
                both[i, j] -= overlap * both[k, j]
    return both[:, :length], both[:, length:]
