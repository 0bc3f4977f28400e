"""Control limits for Hotelling's T² and the squared prediction error Q."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .linalg import Array


@dataclass(frozen=True)
class ControlLimits:
    """A row above either limit raises an alarm."""

    t2_limit: float
    q_limit: float


def compute_control_statistics(fit: Any, training_rows: Array, X: Array) -> tuple[Array, Array]:
    """T² and Q of X. `fit` has `components`, `mean` and `scale`."""
    scores = _compute_scores(fit, X)
    residuals = (X - fit.mean) / fit.scale - scores @ fit.components
    return _compute_t2(scores, _compute_scores(fit, training_rows)), (residuals**2).sum(axis=1)


def fit_control_limits(
    fit_subspace: Callable[[Array, Array], Any],
    X: Array,
    domains: ArrayLike | None = None,
    *,
    alpha: float = 0.01,
    cv: int = 5,
    random_state: int = 0,
) -> ControlLimits:
    """Quantiles of cross-fitted statistics. `fit_subspace` takes rows and their labels.

    A held-out row's subspace is fitted without its fold, and the mean and covariance of its T² are
    those of all other rows. Rows go to the folds in turn, ordered by domain and then by a random
    projection.
    """
    labels = np.zeros(len(X)) if domains is None else np.asarray(domains)
    direction = np.random.default_rng(random_state).standard_normal(X.shape[1])
    fit = fit_subspace(X, labels)
    order = np.lexsort([(X - fit.mean) / fit.scale @ direction, labels])
    t2, q = np.empty((2, len(X)))
    for fold in range(cv):
        held_out = order[fold::cv]
        fit = fit_subspace(np.delete(X, held_out, axis=0), np.delete(labels, held_out))
        q[held_out] = compute_control_statistics(fit, X, X[held_out])[1]
        scores = _compute_scores(fit, X)
        for row in held_out:
            t2[row] = _compute_t2(scores[[row]], np.delete(scores, row, axis=0))[0]
    rank = int(np.ceil(round((len(X) + 1) * (1 - alpha / 2), 9)))
    return ControlLimits(np.sort(t2)[rank - 1], np.sort(q)[rank - 1])


def _compute_scores(fit: Any, X: Array) -> Array:
    return np.asarray((X - fit.mean) / fit.scale @ fit.components.T)


def _compute_t2(scores: Array, training_scores: Array) -> Array:
    differences = scores - training_scores.mean(axis=0)
    precision = np.linalg.inv(np.atleast_2d(np.cov(training_scores, rowvar=False)))
    return np.asarray((differences @ precision * differences).sum(axis=1))
