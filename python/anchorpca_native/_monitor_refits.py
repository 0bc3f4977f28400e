"""The refits of a `DriftMonitor`'s estimator on the training rows of each fold."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from sklearn.base import clone

from ._anchor import AnchorPCA, AnchorPCACV
from ._base.errors import prefix_error
from ._base.linear import OrthonormalReduction
from ._base.multi_domain import MultiDomainReduction
from ._control_statistics import Subspace, get_subspace
from ._moments import DomainMoments, merge_moments
from ._monitor_folds import Fold, TrainingRows
from ._pca import PCA
from ._regression import PCR, PCRCV

_MAX_MOMENT_VALUES = 2**25
# A scatter matrix resolves a component with this fraction of the variance as accurately as rows do.
_MIN_MOMENT_VARIANCE_RATIO = 1e-6


def fit_clone(estimator: Any, X: Any, y: Any, domains: Any) -> OrthonormalReduction:
    """Fit a clone, with `domains` if it takes them."""
    options = {"domains": domains} if isinstance(estimator, MultiDomainReduction) else {}
    fitted: OrthonormalReduction = clone(estimator).fit(X, y, **options)
    return fitted


def fit_fold_subspaces(
    fitted: OrthonormalReduction, rows: TrainingRows, folds: Iterable[Fold], *, is_partition: bool
) -> Iterator[tuple[Fold, Subspace]]:
    """Set `is_partition` if each fold trains on the held-out rows of all others."""
    template, n_components = _make_fold_estimator(fitted), len(fitted.components_)
    if not isinstance(template, MultiDomainReduction):
        rows = rows._replace(labels=None)
    parts = []
    if is_partition and _should_merge_moments(fitted, rows, len(folds := list(folds))):
        parts = [
            DomainMoments.from_data(rows.X.take_rows(held_out), rows.take_labels(held_out))
            for _, held_out in folds
        ]
    for index, fold in enumerate(folds):
        if len(fold.training) <= n_components:
            raise ValueError(
                f"T² requires more training rows than components, but fold {index} has "
                f"{len(fold.training)} rows for n_components={n_components}. Reduce n_components."
            )
        if parts:
            X, domains = merge_moments(parts[:index] + parts[index + 1 :]), None
        else:
            X, domains = rows.X.take_rows(fold.training), rows.take_labels(fold.training)
        try:
            # The fit on all rows has given the warnings, with the caller's row indices.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                subspace = get_subspace(fit_clone(template, X, None, domains))
        except ValueError as error:
            raise prefix_error(error, f"Fold {index}") from error
        del X
        yield fold, subspace


def _make_fold_estimator(fitted: OrthonormalReduction) -> OrthonormalReduction:
    """Fix what `fitted` selected from the data, on which the distributions of T² and Q depend."""
    parameters = fitted.get_params() | {"n_components": len(fitted.components_)}
    estimator: OrthonormalReduction = clone(fitted)
    if isinstance(fitted, AnchorPCACV):
        estimator = AnchorPCA(penalty=fitted.penalty_)
    elif isinstance(fitted, (PCR, PCRCV)):
        estimator = PCA()
    shared_names = parameters.keys() & estimator.get_params().keys()
    estimator.set_params(**{name: parameters[name] for name in shared_names})
    return estimator


def _should_merge_moments(
    fitted: OrthonormalReduction, rows: TrainingRows, fold_count: int
) -> bool:
    """Whether the moments of each fold give the same fits as its rows, in less memory."""
    parameters, n_features = fitted.get_params(), fitted.n_features_in_
    if parameters.get("trim_outliers") or parameters.get("solver") == "alternating":
        return False
    value_count = fold_count * (1 if rows.labels is None else len(rows.labels)) * n_features**2
    is_resolved = fitted.explained_variance_ratio_.min() >= _MIN_MOMENT_VARIANCE_RATIO
    return is_resolved and value_count <= min(rows.n_samples * n_features, _MAX_MOMENT_VALUES)
