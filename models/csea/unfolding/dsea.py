"""The Dortmund Spectrum Estimation Algorithm (Schmidt 2019, section 2.3 and Algorithm 1)."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import RandomForestClassifier

from csea.arrays import Floats
from csea.unfolding.base import (
    Prior,
    Step,
    Unfolder,
    prior_probabilities,
    seeded,
    step_size,
    subtract_background,
)
from csea.unfolding.problem import Problem
from csea.unfolding.result import Affinity, Unfolding, bin_of, midpoints
from csea.unfolding.steps import Stopping, iterate


class DSEA(Unfolder):
    """Sums a classifier's confidences in each bin, and retrains it on re-weighted events.

    The defaults make DSEA+; `DSEA(plus=False, step=1)` is the original. Arguments not listed here
    are those of `CSEA`.

    Args:
        classifier: Takes `sample_weight` and has `predict_proba`. By default a random forest of
            30 trees with at least 10 events in a leaf.
        plus: Whether to divide the weights by the training's own distribution (eq. 2.3).

    Attributes:
        classifier_: Trained under the prior.
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        bins: int | ArrayLike = 20,
        plus: bool = True,
        prior: Prior = "uniform",
        step: Step = "adaptive",
        decay: float = 1.0,
        tau: float = 0.0,
        max_iter: int = 10,
        tol: float = 1e-6,
        random_state: Any = None,
    ) -> None:
        self.classifier = classifier
        self.bins = bins
        self.plus = plus
        self.prior = prior
        self.step = step
        self.decay = decay
        self.tau = tau
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def predict(self, X: ArrayLike) -> Floats:
        """Each event's expected value under the prior. For their distribution, use `unfold`."""
        events = self._events(X)
        return self._confidences(self.classifier_, events) @ midpoints(self.edges_)

    def _prepare(self) -> None:
        self._prior = prior_probabilities(
            self.prior, self.edges_, self._training, self._training > 0
        )
        self.classifier_ = self._train(self._prior)

    def _unfold(self, problem: Problem, on: Floats, off: Floats, alpha: float) -> Unfolding:
        affinities: list[Affinity] = []
        edges = self.edges_

        def propose(estimate: Floats) -> Floats:
            classifier = self._train(estimate) if affinities else self.classifier_
            confidences = self._confidences(classifier, on)
            affinities.append(partial(_confidences_at, confidences.astype(np.float32), edges))
            background = self._confidences(classifier, off).sum(axis=0)
            return subtract_background(confidences.sum(axis=0), background, alpha)

        size = step_size(self.step, self.decay, lambda f: problem.loss(f, self.tau))
        history = iterate(propose, self._prior, size, Stopping(self.max_iter, self.tol))
        weights = self._for_all_events(self._reweighted(history[-1].probabilities))
        return Unfolding(edges, self._prior, history, False, weights, affinities)

    def _reweighted(self, estimate: Floats) -> Floats:
        return self._weights * estimate[self._labels] / self._training[self._labels]

    def _train(self, estimate: Floats) -> Any:
        classifier = self.classifier
        if classifier is None:
            classifier = RandomForestClassifier(30, min_samples_leaf=10)
        weights = (
            self._reweighted(estimate) if self.plus else self._weights * estimate[self._labels]
        )
        classifier = seeded(classifier, self.random_state)
        return classifier.fit(self._X, self._labels, sample_weight=weights / weights.mean())

    def _confidences(self, classifier: Any, events: Floats) -> Floats:
        confidences = np.zeros((len(events), len(self._training)))
        if len(events):
            confidences[:, classifier.classes_] = classifier.predict_proba(events)
        return confidences


def _confidences_at(confidences: Floats, edges: Floats, x: Floats) -> Floats:
    return confidences[:, bin_of(x, edges)].astype(float)
