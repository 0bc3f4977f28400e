"""Principal component regression: the fit, its cross-validation and its exact risk."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .linalg import Array, fix_signs
from .moments import apply_root_weights, remove_zero_weights, sum_weights
from .pca import compute_truncated_svd, standardize


@dataclass(frozen=True)
class PCRFit:
    """Coefficients are in the original units. Entry j of a path uses j + 1 components."""

    coef: Array
    intercept: Array
    coef_path: Array
    intercept_path: Array
    components: Array
    mean: Array
    scale: Array
    n_components: int


@dataclass(frozen=True)
class PCRCVFit(PCRFit):
    """The fit on all rows at the selected count. Entry j of the errors uses j components.

    `cv_rmse` pools all held-out rows and responses. `cv_rmse_se` is the standard error of the
    folds' mean squared errors, converted to that of the root by the delta method.
    """

    cv_rmse: Array
    cv_rmse_se: Array


@dataclass(frozen=True)
class ExcessRisk:
    """Fixed-design excess risks, indexed by the number of components from 0 to p."""

    risk: Array
    bias: Array
    variance: Array
    bound: Array
    ridge_penalty: Array
    ridge_risk: Array
    ridge_bias: Array
    ridge_variance: Array
    best_bound_k: int


def pcr(
    X: ArrayLike,
    y: ArrayLike,
    n_components: int | None = None,
    *,
    alpha: float = 0.0,
    center: bool = True,
    scale: bool = False,
    sample_weight: ArrayLike | None = None,
) -> PCRFit:
    """Least squares on the top scores. Directions without variance are dropped."""
    X, weights = remove_zero_weights(X, sample_weight)
    y, _ = remove_zero_weights(y, sample_weight)
    Z, mean, scales = standardize(X, center=center, scale=scale, weights=weights)
    y_mean = np.average(y, axis=0, weights=weights) * center
    left, singular_values, directions = compute_truncated_svd(
        Z, mean / scales, center=center, weights=weights
    )
    rank = len(singular_values)
    k = rank if n_components is None else min(n_components, rank)

    gains = (left[:, :k] * (singular_values[:k] / (singular_values[:k] ** 2 + alpha))).T @ (
        apply_root_weights(y - y_mean, weights)
    )
    steps = np.einsum("k...,kp->k...p", gains, directions[:k] / scales)
    coef, path = steps.sum(axis=0), steps.cumsum(axis=0)
    return PCRFit(
        coef=coef,
        intercept=y_mean - coef @ mean,
        coef_path=path,
        intercept_path=y_mean - path @ mean,
        components=fix_signs(directions[:k]),
        mean=mean,
        scale=scales,
        n_components=k,
    )


def pcr_cv(
    X: ArrayLike,
    y: ArrayLike,
    max_components: int | None = None,
    *,
    cv: int | Iterable[tuple[Array, Array]] = 5,
    selection: str = "min",
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> PCRCVFit:
    """Refit on each of `cv` consecutive folds, or (train, test) pairs. `options` go to `pcr`."""
    X, y = np.asarray(X, dtype=np.float64), np.asarray(y, dtype=np.float64)
    weights = None if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    rows = np.arange(len(X))
    if isinstance(cv, int):
        folds = np.array_split(rows, cv) if weights is None else _split_by_weight(weights, cv)
        cv = [(np.delete(rows, test), test) for test in folds]

    def select_positive(indices: Array) -> tuple[Array, Array | None]:
        if weights is None:
            return rows[indices], None
        positive = rows[indices][weights[indices] > 0]
        return positive, weights[positive]

    center = options.get("center", True)
    full_fit = pcr(X, y, max_components, sample_weight=weights, **options)
    curves, sizes = [], []
    for split in cv:
        (train, train_weights), (test, test_weights) = map(select_positive, split)
        if len(test) == 0:
            continue
        fit = pcr(X[train], y[train], full_fit.n_components, sample_weight=train_weights, **options)
        constant = np.average(y[train], axis=0, weights=train_weights) * center
        centred = X[test] - fit.mean
        predictions = [constant, *(constant + centred @ coef.T for coef in fit.coef_path)]
        curve = np.array(
            [np.average((y[test] - item) ** 2, 0, test_weights).mean() for item in predictions]
        )
        curves.append(
            curve[_match_component_counts(X, weights, train, full_fit, fit, center=center)]
        )
        sizes.append(sum_weights(test, test_weights))

    errors = np.array(curves)
    rmse = np.sqrt(np.average(errors, axis=0, weights=sizes))
    deviation = errors.std(axis=0, ddof=1) if len(errors) > 1 else np.zeros_like(rmse)
    se = deviation / np.sqrt(len(errors)) / np.where(rmse > 0, 2 * rmse, 1.0)
    best = int(np.argmin(rmse))
    tolerance = {"min": 0.0, "one-se": se[best]}[selection]
    selected_count = int(np.argmax(rmse <= rmse[best] + tolerance))
    fit = pcr(X, y, selected_count, sample_weight=weights, **options)
    return PCRCVFit(**vars(fit), cv_rmse=rmse, cv_rmse_se=se)


def _split_by_weight(weights: Array, fold_count: int) -> list[Array]:
    """Consecutive folds of the repeated rows. A row goes whole to the fold of its midpoint."""
    rows = np.flatnonzero(weights)
    count = round(max(weights.sum(), len(rows)))
    sizes = count // fold_count + (np.arange(fold_count - 1) < count % fold_count)
    midpoints = (weights.cumsum() - weights / 2)[rows]
    edges = midpoints.searchsorted(sizes.cumsum() * (weights.sum() / count), "right")
    # Every fold needs a row.
    min_edges = np.arange(1, fold_count)
    excess = np.maximum.accumulate(np.clip(edges - min_edges, 0, len(rows) - fold_count))
    return np.split(rows, min_edges + excess)


def _match_component_counts(
    X: Array,
    weights: Array | None,
    train: Array,
    full_fit: PCRFit,
    fold_fit: PCRFit,
    *,
    center: bool,
) -> Array:
    """For each count k of `full_fit`, the count of `fold_fit` that has the same directions."""
    full_count, fold_count = full_fit.n_components, fold_fit.n_components
    weights = np.ones(len(X)) if weights is None else weights
    full_centred = apply_root_weights(X - full_fit.mean, weights)
    fold_centred = apply_root_weights(X[train] - fold_fit.mean, weights[train])
    distinct = np.unique(train)
    row_count = max(len(distinct), int(weights[distinct].sum()))
    is_deficient = fold_count < min(full_count, row_count - center) or np.any(
        full_centred.any(axis=0) & ~fold_centred.any(axis=0)
    )
    threshold = 0.25 if is_deficient else 0.05
    tested_count = full_count if is_deficient else min(full_count, row_count // 4)

    loadings = (full_fit.components[:tested_count] / full_fit.scale).T
    deviations = np.linalg.norm(full_centred @ loadings, axis=0) / np.sqrt(weights.sum() - 1)
    scores = fold_centred @ loadings / deviations
    covariance = scores.T @ scores / (weights[train].sum() - 1)
    squared_cosines = (fold_fit.components @ full_fit.components.T) ** 2
    counts = np.minimum(np.arange(full_count + 1), fold_count)
    for k in range(1, full_count + 1):
        min_count = k - np.sum(np.linalg.eigvalsh(covariance[:k, :k]) < threshold)
        while counts[k] > min_count and squared_cosines[: counts[k], :k].sum() < counts[k] - 0.5:
            counts[k] -= 1
    return counts


def pcr_excess_risk(X: ArrayLike, coef: ArrayLike, noise_variance: float) -> ExcessRisk:
    """PCR and ridge on uncentred X (Bach, Learning Theory from First Principles, §3.9)."""
    X, coef = np.asarray(X, dtype=np.float64), np.asarray(coef, dtype=np.float64)
    n, p = X.shape
    _, singular_values, directions = compute_truncated_svd(X, np.zeros(p), center=False)
    padding = (0, p - len(singular_values))
    values = np.pad(singular_values**2 / n, padding)
    signal = values * np.pad(directions @ coef, padding) ** 2
    counts = np.arange(p + 1)

    bias = np.append(np.cumsum(signal[::-1])[::-1], 0.0)
    variance = noise_variance * np.minimum(counts, np.count_nonzero(values)) / n
    penalty = np.append(np.inf, values.sum() / counts[1:])
    bound = np.append(np.inf, noise_variance * counts[1:] / n + coef @ coef * penalty[1:])
    shrinkage = values / (values + penalty[:, None])
    ridge_bias = (1 - shrinkage) ** 2 @ signal
    ridge_variance = noise_variance * np.sum(shrinkage**2, axis=1) / n
    return ExcessRisk(
        risk=bias + variance,
        bias=bias,
        variance=variance,
        bound=bound,
        ridge_penalty=penalty,
        ridge_risk=ridge_bias + ridge_variance,
        ridge_bias=ridge_bias,
        ridge_variance=ridge_variance,
        best_bound_k=int(np.argmin(bound)),
    )
