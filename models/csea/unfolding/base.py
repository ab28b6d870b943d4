"""What the unfolding estimators share: bins, the response from a tree, priors and step sizes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from csea.arrays import Floats, Integers, Mask
from csea.counts import Counts
from csea.unfolding.problem import NoSignal, Problem
from csea.unfolding.result import Unfolding, bin_of, midpoints
from csea.unfolding.steps import StepSize, adaptive_step, scheduled_step
from csea.validation import normalized_weights, per_event

Prior = Literal["uniform", "training"] | Callable[[Floats], ArrayLike]
Step = Literal["adaptive"] | float

_CELLS_PER_BIN = 3
_EVENTS_TO_GROW_THE_TREE = 20_000


class Unfolder(BaseEstimator, ABC):
    """`fit` takes the simulation, and `unfold` the observation.

    Attributes:
        edges_: Of the bins of the true value.
        tree_: A decision tree whose leaves are the cells of the response (section 2.2).
    """

    bins: int | ArrayLike

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        features, true = validate_data(
            self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2
        )
        weights = normalized_weights(sample_weight, len(true))
        self._counted = weights > 0
        self._X, self._y = features[self._counted], true[self._counted].astype(float)
        self._weights = weights[self._counted]
        if not np.ptp(self._y):
            raise ValueError("y is constant (one class of value), so there is nothing to unfold")

        self.edges_ = np.histogram_bin_edges(self._y, self.bins)
        if len(self.edges_) < 3:
            raise ValueError("there must be at least 2 bins")
        self._labels = bin_of(self._y, self.edges_)
        self._training = totals(self._labels, self._weights, len(self.edges_) - 1)
        self._learn_response()
        self._prepare()
        return self

    def unfold(
        self, X: ArrayLike, *, background: ArrayLike | None = None, alpha: float = 1.0
    ) -> Unfolding:
        """The distribution of the true values behind the events `X`.

        Args:
            background: Events from an OFF region, subtracted with the exposure ratio `alpha`.

        Raises:
            NoSignal: If nothing is left after that.
        """
        if not 0 < alpha < np.inf:
            raise ValueError(f"alpha must be positive, not {alpha}")
        on = self._events(X)
        off = self._events(background) if background is not None and np.size(background) else on[:0]
        n_off = self._cell_counts(off)
        counts = Counts(self._cell_counts(on), alpha * n_off, alpha**2 * n_off)
        problem = Problem.from_events(self.edges_, self._simulated[self._leaves], counts)
        return self._unfold(problem, on, off, alpha)

    def _learn_response(self) -> None:
        n_events, n_bins = len(self._y), len(self._training)
        grown = np.arange(n_events) % max(4, n_events // _EVENTS_TO_GROW_THE_TREE) == 0
        # Rare bins count for more, or a steep spectrum would leave them no cell of their own.
        balanced = self._weights / np.sqrt(self._training[self._labels])
        self.tree_ = DecisionTreeRegressor(
            max_leaf_nodes=_CELLS_PER_BIN * n_bins, min_samples_leaf=5, random_state=0
        ).fit(self._X[grown], self._y[grown], balanced[grown])
        nodes = self.tree_.tree_
        leaves = np.flatnonzero(nodes.children_left < 0)
        self._leaves = leaves[nodes.value.ravel()[leaves].argsort()]

        # A tree is sharper on the events that it was grown on, so the others give the response.
        no_others = np.bincount(self._labels[~grown], minlength=n_bins) == 0
        weights = self._weights * (~grown | no_others[self._labels])
        pairs = self.tree_.apply(self._X) * n_bins + self._labels
        self._simulated = totals(pairs, weights, nodes.node_count * n_bins).reshape(-1, n_bins)

    def _prepare(self) -> None:
        """Do whatever does not depend on the observation."""

    @abstractmethod
    def _unfold(self, problem: Problem, on: Floats, off: Floats, alpha: float) -> Unfolding: ...

    def _events(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _cell_counts(self, events: Floats) -> Floats:
        nodes = self.tree_.apply(events) if len(events) else np.zeros(0, dtype=int)
        return np.bincount(nodes, minlength=len(self._simulated))[self._leaves].astype(float)

    def _for_all_events(self, weights: Floats) -> Floats:
        """`weights` with zeros for the training events that were given no weight, and mean 1."""
        everyone = np.zeros(len(self._counted))
        everyone[self._counted] = weights
        return everyone / everyone.mean()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def prior_probabilities(prior: Prior, edges: Floats, training: Floats, allowed: Mask) -> Floats:
    """The prior in each bin. It is zero outside `allowed`, where the simulation says nothing."""
    mass: Floats
    if callable(prior):
        mass = per_event(prior(midpoints(edges)), len(edges) - 1, "prior") * np.diff(edges)
    elif isinstance(prior, str) and prior in ("uniform", "training"):
        mass = np.diff(edges) if prior == "uniform" else training
    else:
        raise ValueError(f"prior must be 'uniform', 'training' or a function, not {prior!r}")
    mass = mass * allowed
    if not mass.any():
        raise ValueError("the prior is zero wherever there are training events")
    return mass / mass.sum()


def step_size(step: Step, decay: float, loss: Callable[[Floats], float]) -> StepSize:
    if step == "adaptive":
        return adaptive_step(loss)
    if isinstance(step, str) or not (0 < step < np.inf and 0 < decay <= 1):
        raise ValueError("step must be 'adaptive' or positive, and decay above 0 and at most 1")
    return scheduled_step(step, decay)


def subtract_background(on: Floats, off: Floats, alpha: float) -> Floats:
    """Probabilities from the ON and OFF events in each bin."""
    excess = np.maximum(on - alpha * off, 0)
    if not excess.any():
        raise NoSignal
    return excess / excess.sum()


def seeded(estimator: Any, random_state: Any) -> Any:
    """An unfitted copy, which takes over `random_state` unless that is None."""
    copy = clone(estimator)
    if random_state is not None:
        seeds = [name for name in copy.get_params() if name.endswith("random_state")]
        copy.set_params(**dict.fromkeys(seeds, random_state))
    return copy


def totals(bins: Integers, weights: Floats, n_bins: int) -> Floats:
    return np.bincount(bins, weights, n_bins).astype(float)
