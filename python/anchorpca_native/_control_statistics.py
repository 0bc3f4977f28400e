"""Hotelling's T² and the squared prediction error Q of a fitted orthonormal reduction."""

import sys
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._base.errors import InputErrorTranslator
from ._base.linear import OrthonormalReduction
from ._base.types import Array
from ._input.matrix import MatrixView

# Upper bounds on the typical sine of the angle by which rounding rotates a fitted subspace.
_DOUBLE_SUBSPACE_ERROR = 1e-12
_SINGLE_SUBSPACE_ERROR = 1e-5
_FLOAT32_EPSILON = 2.0**-23


class ControlStatistics(NamedTuple):
    """Two measures of how far each row lies from the training rows.

    Attributes
    ----------
    t2 : ndarray of shape (n_samples,)
        The squared Mahalanobis distance of the row's scores from those of the training rows.
    q : ndarray of shape (n_samples,)
        The row's squared distance from the subspace, in scaled units if `scale=True`.
    """

    t2: Any
    q: Any


class Subspace(NamedTuple):
    """The map from rows to scores, without any whitening that the estimator applies."""

    components: Array
    mean: Array
    scale: Array

    def compute_scores(self, X: MatrixView) -> Array:
        """Return float64 scores for any input dtype."""
        with X.translate_errors():
            return _core.project(X.blocks, *self, False)

    def compute_scores_and_q(self, X: MatrixView) -> tuple[Array, Array]:
        """Also return the estimator's `reconstruction_error`."""
        with X.translate_errors():
            return _core.project_with_errors(X.blocks, *self)

    def estimate_rounding_noise(
        self, score_squares: Array, sine: float, epsilon: float = sys.float_info.epsilon
    ) -> tuple[Array, float]:
        """Return what rounding alone can add to each squared score, and to Q.

        `score_squares` are the mean squared scores, `sine` the relative error of the centred
        features, and `epsilon` that of their means. Errors are per feature, so that one feature in
        large units does not mask the others.
        """
        loadings = np.square(self.components)
        inside = loadings.sum(axis=0)
        mean_noise = np.square(4 * epsilon * self.mean / self.scale)
        feature_noise = sine**2 * (score_squares @ loadings)
        outside = np.maximum(1 - inside - 8 * len(loadings) * sys.float_info.epsilon, 0)
        if len(loadings) == len(inside):
            outside[:] = 1
        # A feature without loadings is constant, or its rounding shows in the held-out rows.
        q_noise = (feature_noise + 4 * inside * mean_noise) @ outside
        score_noise = loadings @ (feature_noise + mean_noise)
        return score_noise + _core.MIN_VARIANCE, float(q_noise) + _core.MIN_VARIANCE


class ScoreMetric(NamedTuple):
    """The mean of some scores, and the inverse Cholesky factor of their covariance."""

    mean: Array
    whitening: Array

    def compute_t2(self, scores: Array) -> Array:
        """Return the squared Mahalanobis distance of each row of `scores`."""
        with InputErrorTranslator(None, None, "scores"):
            return _core.compute_squared_mahalanobis_distances([scores], *self)


def get_subspace(estimator: OrthonormalReduction) -> Subspace:
    """Return the subspace of a fitted estimator."""
    return Subspace(estimator.components_, estimator.mean_, estimator.scale_)


def fit_score_metric(subspace: Subspace, scores: Array) -> ScoreMetric:
    """Use the full covariance, since the scores of multi-domain estimators are correlated."""
    noise, _ = subspace.estimate_rounding_noise(_average_squares(scores), _DOUBLE_SUBSPACE_ERROR)
    with InputErrorTranslator(None, None, "scores"):
        return ScoreMetric(*_core.fit_mahalanobis_metric([scores], noise_variances=noise))


def estimate_min_q_limit(subspace: Subspace, scores: Array, *, is_single: bool) -> float:
    """Return the Q that rounding errors alone can cause."""
    sine = _SINGLE_SUBSPACE_ERROR if is_single else _DOUBLE_SUBSPACE_ERROR
    return subspace.estimate_rounding_noise(_average_squares(scores), sine)[1]


def _average_squares(scores: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", scores, scores) / len(scores))


def compute_leave_one_out_t2(t2: Array, n_samples: int) -> Array:
    """Convert the T² of rows within a sample to their T² from its other rows (Sherman-Morrison)."""
    leverage = t2 * (n_samples / (n_samples - 1) ** 2)
    factor = n_samples * (n_samples - 2) / (n_samples - 1)
    result: Array = factor * leverage / np.maximum(1 - leverage, sys.float_info.epsilon)
    return result


def compute_control_statistics(subspace: Subspace, metric: ScoreMetric, X: MatrixView) -> Array:
    """Return T² and Q as the columns of one matrix."""
    scores, q = subspace.compute_scores_and_q(X)
    if X.is_float32:
        # The limits may come from float64 rows, so what float32 rounding can explain counts as 0.
        variances = metric.whitening.diagonal() ** -2.0
        score_noise, q_noise = subspace.estimate_rounding_noise(
            variances, 8 * _FLOAT32_EPSILON, _FLOAT32_EPSILON / 4
        )
        q[q <= q_noise] = 0
        for column in np.flatnonzero(score_noise > variances):
            is_noise = np.abs(scores[:, column] - metric.mean[column]) <= np.sqrt(
                score_noise[column]
            )
            scores[is_noise, column] = metric.mean[column]
    return np.stack([metric.compute_t2(scores), q]).T
