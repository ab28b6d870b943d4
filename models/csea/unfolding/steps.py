"""The loop that all methods share: propose, step toward the proposal, stop when little changes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from csea.arrays import Floats
from csea.unfolding.result import Iteration

StepSize = Callable[[int, Floats, Floats], float]
"""From the number of steps taken, the estimate and the direction."""

_LONGEST_STEP = 100.0


class Stopping(NamedTuple):
    max_iter: int
    tol: float


def chi2_distance(f: Floats, g: Floats) -> float:
    """Between two vectors of probabilities (section 5.3). Bins empty in both add nothing."""
    return float(np.sum((f - g) ** 2 / np.where(f + g > 0, f + g, 1)))


def longest_step(estimate: Floats, direction: Floats) -> float:
    """The longest step that leaves no probability negative."""
    falling = direction < -estimate / _LONGEST_STEP
    return float(np.min(estimate[falling] / -direction[falling], initial=_LONGEST_STEP))


def scheduled_step(first: float, decay: float = 1.0) -> StepSize:
    return lambda taken, _estimate, _direction: first * decay**taken


def adaptive_step(loss: Callable[[Floats], float]) -> StepSize:
    """The step that minimises a convex `loss`; exactly zero where the direction leads uphill."""

    def size(_taken: int, estimate: Floats, direction: Floats) -> float:
        def along(step: float) -> float:
            return loss(estimate + step * direction)

        longest = longest_step(estimate, direction)
        inside = minimize_scalar(along, bounds=(0, longest), method="bounded").x
        return float(min(0.0, longest, inside, key=along))

    return size


def iterate(
    propose: Callable[[Floats], Floats], prior: Floats, step_size: StepSize, stopping: Stopping
) -> list[Iteration]:
    """`propose` maps an estimate, as probabilities, to a better one."""
    if stopping.max_iter < 1:
        raise ValueError(f"max_iter must be at least 1, not {stopping.max_iter}")
    history: list[Iteration] = []
    estimate = prior
    for taken in range(stopping.max_iter):
        proposal = propose(estimate)
        direction = proposal - estimate
        step = min(step_size(taken, estimate, direction), longest_step(estimate, direction))
        previous, estimate = estimate, np.maximum(estimate + step * direction, 0)
        history.append(Iteration(step, chi2_distance(estimate, previous), estimate, proposal))
        if history[-1].chi2 < stopping.tol:
            break
    return history
