"""Control limits for the rows that an orthonormal reduction describes."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ._base.errors import prefix_error
from ._base.linear import OrthonormalReduction
from ._base.reduction import require_one_matrix
from ._base.types import Array
from ._control_statistics import (
    ControlStatistics,
    ScoreMetric,
    Subspace,
    compute_control_statistics,
    compute_leave_one_out_t2,
    estimate_min_q_limit,
    fit_score_metric,
    get_subspace,
)
from ._drift_report import DriftReport, count_alarms, make_drift_report, merge_alarm_counts
from ._input.groups import check_groups, contains_dask, is_matrix_collection
from ._input.parameters import check_nonnegative
from ._moments import DomainMoments
from ._monitor_folds import (
    Fold,
    TrainingRows,
    check_fold_count,
    check_training_rows,
    split_by_key,
    split_with_splitter,
)
from ._monitor_refits import fit_clone, fit_fold_subspaces
from ._regression import PCR, PCRCV
lazy from ._io.dask import map_reduce_groups


class DriftMonitor(OutlierMixin, BaseEstimator):
    """Flags the rows that lie far from the training rows, within a subspace or outside it.

    T² is the squared Mahalanobis distance of a row's scores, and Q is its squared distance from
    the subspace. Each limit is the 1 - alpha / 2 quantile of its statistic on held-out training
    rows, so no distribution is assumed.

    Parameters
    ----------
    estimator : PCA, PCR, PCRCV, AnchorPCA, AnchorPCACV or WorstCasePCA
        A clone of it is fitted on all rows, and again in each fold.
    alpha : float
        The approximate upper bound on the rate of false alarms, between 0 and 1. `fit` requires
        at least 2 / alpha - 1 rows.
    cv : int, scikit-learn splitter, or iterable of (train, test) row indices
        An integer gives random folds, each with an equal part of every domain. A splitter gets
        `domains` as its groups.
    random_state : int, Generator, RandomState or None
        Seeds the folds of an integer `cv`.

    Attributes
    ----------
    estimator_ : estimator
        The clone that was fitted on all rows.
    t2_limit_, q_limit_ : float
        A row above either limit raises an alarm.
    offset_ : float
        -1, the value of `score_samples` at a limit.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> X = np.random.default_rng(0).normal(size=(500, 3)) * [10, 1, 1]
    >>> monitor = ap.DriftMonitor(ap.PCA(1)).fit(X)
    >>> monitor.predict([[8, 0, 0], [0, 8, 0], [80, 0, 0]])
    array([ 1, -1, -1])
    """

    __metadata_request__fit: ClassVar = {"domains": True}

    estimator_: OrthonormalReduction
    t2_limit_: float
    q_limit_: float
    offset_: float
    n_features_in_: int
    _alpha: float
    _score_mean: Array
    _score_whitening: Array

    def __init__(
        self, estimator: Any, *, alpha: float = 0.01, cv: Any = 5, random_state: Any = 0
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, domains: Any = None) -> Self:
        """Fit the estimator and the limits on rows without drift.

        Parameters
        ----------
        X : matrix of shape (n_samples, n_features), or list or dict of in-memory matrices
            The rows of all domains.
        y : array-like, optional
            The responses, if the estimator is `PCR` or `PCRCV`. Otherwise it is ignored.
        domains : array-like of shape (n_samples,), optional
            One hashable label per row, if `X` is a single matrix.
        """
        if not isinstance(self.estimator, OrthonormalReduction):
            raise TypeError(
                "estimator must be a PCA, PCR, PCRCV, AnchorPCA, AnchorPCACV or WorstCasePCA of "
                f"anchorpca_native, got {self.estimator!r}."
            )
        alpha = check_nonnegative("alpha", self.alpha)
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, exclusive, got {self.alpha!r}.")
        generator = _check_random_state(self.random_state)
        y = y if get_tags(self.estimator).target_tags.required else None
        domains = list(domains) if isinstance(domains, Iterator) else domains  # It is read twice.
        rows = check_training_rows(X, y, domains)
        _compute_limit_rank(rows.n_samples, alpha)
        fold_count = check_fold_count(self.cv, rows.n_samples)

        estimator = fit_clone(self.estimator, X, y, domains)
        subspace = get_subspace(estimator)
        if len(subspace.components) == 0:
            raise ValueError(f"estimator={self.estimator!r} kept 0 components, so T² is undefined.")
        scores = _drop_rows(rows.X.map_rows(subspace.compute_scores), _get_outliers(estimator))
        metric = fit_score_metric(subspace, scores)
        is_single = getattr(estimator, "precision_", "double") == "single"
        min_q_limit = estimate_min_q_limit(subspace, scores, is_single=is_single)
        del scores

        if fold_count is None:
            folds = split_with_splitter(self.cv, rows)
        else:
            # The keys depend on the values of a row, so the folds do not depend on the row order.
            direction = generator.standard_normal((1, len(subspace.mean)))
            keys = rows.X.map_rows(subspace._replace(components=direction).compute_scores)
            folds = split_by_key(keys[:, 0], rows.group_indices, fold_count)
        t2, q = _cross_fit(estimator, rows, folds, is_exchangeable=fold_count is not None)
        index = _compute_limit_rank(len(t2), alpha) - 1

        state = {name: value for name, value in vars(self).items() if name[-1] != "_"}
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(estimator, name):
                state[name] = getattr(estimator, name)
        self.__dict__ = state | {
            "estimator_": estimator,
            "t2_limit_": max(float(np.partition(t2, index)[index]), math.ulp(1.0)),
            "q_limit_": max(float(np.partition(q, index)[index]), min_q_limit),
            "offset_": -1.0,
            "_alpha": alpha,
            "_score_mean": metric.mean,
            "_score_whitening": metric.whitening,
        }
        return self

    def fit_predict(self, X: Any, y: Any = None, *, domains: Any = None) -> Any:
        """Return `fit(X, y, domains=domains).predict(X)`, for one matrix."""
        return self.fit(X, y, domains=domains).predict(X)

    def compute_statistics(self, X: Any) -> ControlStatistics:
        """Return `t2` and `q` for each row. A Dask array or frame gives lazy Dask arrays."""
        compute_columns = partial(compute_control_statistics, *self._get_model())
        require_one_matrix(X, type(self).__name__)
        statistics = self.estimator_._map_rows(compute_columns, X)
        return ControlStatistics(statistics[:, 0], statistics[:, 1])

    def score_samples(self, X: Any) -> Any:
        """Return -max(T² / `t2_limit_`, Q / `q_limit_`), which is lower for unusual rows."""
        t2, q = self.compute_statistics(X)
        with np.errstate(over="ignore"):
            return -np.maximum(t2 / self.t2_limit_, q / self.q_limit_)

    def decision_function(self, X: Any) -> Any:
        """Return `score_samples(X) - offset_`, which is negative for a row that raises an alarm."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """Return 1 for each row within both limits, and -1 for each other row."""
        t2, q = self.compute_statistics(X)
        return np.where((t2 <= self.t2_limit_) & (q <= self.q_limit_), 1, -1)

    def evaluate(self, X: Any, *, domains: Any = None) -> DriftReport:
        """Report the alarm rates of each domain, and test whether they exceed `alpha`.

        X is one matrix with optional labels, or a list or dict of matrices.
        """
        model, limits = self._get_model(), (self.t2_limit_, self.q_limit_)
        count_group_alarms = partial(count_alarms, *model, limits, self.estimator_._columns)
        if isinstance(X, DomainMoments):
            raise TypeError("Alarms are counted over rows, so X cannot be a DomainMoments.")
        if contains_dask(X):
            counts = map_reduce_groups(X, domains, count_group_alarms, merge_alarm_counts)
            if not counts:
                raise ValueError("X holds no rows.")
        else:
            groups = check_groups(X, domains)
            if not is_matrix_collection(X):
                self.estimator_._check_columns(groups.columns)
            counts = count_group_alarms(groups)
        return make_drift_report(counts, self._alpha)

    def _get_model(self) -> tuple[Subspace, ScoreMetric]:
        if not hasattr(self, "estimator_"):
            check_is_fitted(self, "estimator_")
        return get_subspace(self.estimator_), ScoreMetric(self._score_mean, self._score_whitening)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = isinstance(self.estimator, (PCR, PCRCV))
        return tags


def _check_random_state(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise prefix_error(error, f"random_state={random_state!r} is invalid") from None


def _compute_limit_rank(n_samples: int, alpha: float) -> int:
    """A new value exceeds the r-th smallest of n with probability (n + 1 - r) / (n + 1)."""
    tail_probability = alpha / 2 * (1 + 1e-12)  # A product that is an integer must not round down.
    excess_count = math.floor((n_samples + 1) * tail_probability)
    if excess_count == 0:
        raise ValueError(
            f"alpha={alpha} requires at least {np.ceil(1 / tail_probability) - 1:.0f} held-out "
            f"rows to estimate the limits, got n_samples={n_samples}. Increase alpha."
        )
    return n_samples + 1 - excess_count


def _get_outliers(estimator: OrthonormalReduction) -> Array:
    return np.asarray(getattr(estimator, "outlier_indices_", ()), np.intp)


def _drop_rows(values: Array, rows: Array) -> Array:
    return np.delete(values, rows, axis=0) if len(rows) else values


def _cross_fit(
    fitted: OrthonormalReduction,
    rows: TrainingRows,
    folds: Iterable[Fold],
    *,
    is_exchangeable: bool,
) -> tuple[Array, Array]:
    """Return T² and Q of the held-out rows of all folds, from subspaces fitted without them."""
    outliers = _get_outliers(fitted)
    t2_parts, q_parts = [], []
    for fold, subspace in fit_fold_subspaces(fitted, rows, folds, is_partition=is_exchangeable):
        scores, q = rows.X.map_rows(subspace.compute_scores_and_q)
        held_out = fold.held_out[~np.isin(fold.held_out, outliers)]
        if is_exchangeable:
            # Overfitting inflates the variance of the scores on the training rows, and more so
            # on fewer rows. The covariance of all other rows has the inflation of the final fit.
            retained_scores = _drop_rows(scores, outliers)
            t2 = fit_score_metric(subspace, retained_scores).compute_t2(scores[held_out])
            t2 = compute_leave_one_out_t2(t2, len(retained_scores))
        else:
            retained_rows = fold.training[~np.isin(fold.training, outliers)]
            t2 = fit_score_metric(subspace, scores[retained_rows]).compute_t2(scores[held_out])
        t2_parts.append(t2)
        q_parts.append(q[held_out])
    return np.concatenate(t2_parts), np.concatenate(q_parts)
