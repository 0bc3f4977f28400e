"""Offset removal and drift monitoring."""

from functools import partial
from types import SimpleNamespace

import numpy as np
from sklearn.decomposition import PCA

import anchorpca_native as ap

from ..case import Baseline, Case, make_relative_difference
from ..inputs import Data, Shape

SHAPE = Shape.from_equal_domains(8, 50_000, 128, 20)
MONITOR_SHAPE = Shape.from_equal_domains(8, 10_000, 128, 20)
FOLD_COUNT, ALPHA = 5, 0.01


def _make_centering_inputs(dtype: str) -> Data:
    data = SHAPE()
    return Data(data.X.astype(dtype, copy=False), data.labels, data.k)


def _center_with_numpy(data: Data) -> np.ndarray:
    """Uses the contiguity of the labels, which saves NumPy a gather."""
    views, result = data.get_domain_views(), np.empty_like(data.X)
    means = np.array([np.ones(len(rows), rows.dtype) @ rows / len(rows) for rows in views])
    mean = np.average(means, axis=0, weights=list(map(len, views))).astype(result.dtype)
    outputs = Data(result, data.labels, data.k).get_domain_views()
    for rows, domain_mean, output in zip(views, means, outputs, strict=True):
        np.subtract(rows, domain_mean - mean, out=output)
    return result


def _compute_statistics(pca: PCA | ap.PCA, X: np.ndarray) -> np.ndarray:
    """Q is a difference of squared norms, which is faster but less accurate than the residual."""
    centered = X - pca.mean_
    squared_scores = np.square(centered @ pca.components_.T)
    q = np.einsum("ij,ij->i", centered, centered) - squared_scores.sum(axis=1)
    return np.array([squared_scores @ (1 / pca.explained_variance_), q])


def _fit_limits_with_sklearn(data: Data) -> SimpleNamespace:
    folds = np.arange(len(data.X)) % FOLD_COUNT
    statistics = [
        _compute_statistics(PCA(data.k).fit(data.X[folds != fold]), data.X[folds == fold])
        for fold in range(FOLD_COUNT)
    ]
    t2_limit, q_limit = np.quantile(np.hstack(statistics), 1 - ALPHA / 2, axis=1)
    return SimpleNamespace(pca=PCA(data.k).fit(data.X), t2_limit=t2_limit, q_limit=q_limit)


def _fit_monitor(data: Data) -> ap.DriftMonitor:
    return ap.DriftMonitor(ap.PCA(data.k), alpha=ALPHA, cv=FOLD_COUNT).fit(data.X)


def _make_monitor_inputs() -> SimpleNamespace:
    data = MONITOR_SHAPE()
    return SimpleNamespace(X=data.X, monitor=_fit_monitor(data))


CASES = [
    *(
        Case(
            f"other/center-domains/{SHAPE}/{dtype}",
            partial(_make_centering_inputs, dtype),
            lambda d: ap.DomainCenterer().fit_transform(d.X, domains=d.labels),
            [Baseline("NumPy", [_center_with_numpy], make_relative_difference(), tolerance)],
        )
        for dtype, tolerance in [("float64", 1e-12), ("float32", 1e-5)]
    ),
    Case(
        f"other/monitor-fit/{MONITOR_SHAPE}",
        MONITOR_SHAPE,
        _fit_monitor,
        # The two sides draw different folds.
        [
            Baseline(
                "scikit-learn",
                [_fit_limits_with_sklearn],
                make_relative_difference("q_limit"),
                tolerance=0.02,
            )
        ],
    ),
    Case(
        f"other/monitor-statistics/{MONITOR_SHAPE}",
        _make_monitor_inputs,
        lambda d: d.monitor.compute_statistics(d.X),
        [
            Baseline(
                "NumPy",
                [lambda d: _compute_statistics(d.monitor.estimator_, d.X)],
                make_relative_difference(),
            )
        ],
    ),
]
