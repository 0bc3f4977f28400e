"""The rows that `trim_outliers` removes."""

import numpy as np
from numpy.typing import ArrayLike

from .linalg import Array


def find_outliers(
    X: ArrayLike, domains: ArrayLike | None = None, cutoff: float = 3.0, *, scale: bool = False
) -> Array:
    """Return the rows whose distance to the power 2/3 exceeds a robust limit in their domain."""
    X = np.asarray(X, dtype=np.float64)
    labels = np.zeros(len(X)) if domains is None else np.asarray(domains)
    is_retained = np.ones(len(X), bool)
    scales = np.ones(X.shape[1])
    for _ in range(3):
        if scale:
            scales = np.where(
                np.ptp(X[is_retained], axis=0) > 0, X[is_retained].std(axis=0), scales
            )
        Z = X / scales
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            center = Z[rows[is_retained[rows]]].mean(axis=0)
            distances = np.linalg.norm(Z[rows] - center, axis=1) ** (2 / 3)
            median = np.median(distances)
            deviation = 1.4826 * np.median(np.abs(distances - median))
            is_retained[rows] = (distances <= median + cutoff * deviation) | (deviation == 0)
    return np.flatnonzero(~is_retained)
