"""Removal of each domain's offset."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .linalg import Array


@dataclass(frozen=True)
class CenteringFit:
    """The labels are sorted."""

    domains: Array
    domain_means: Array
    mean: Array


def fit_domain_means(X: ArrayLike, domains: ArrayLike) -> CenteringFit:
    """The mean of each domain, and that of all rows."""
    X, labels = np.asarray(X, dtype=np.float64), np.unique(domains)
    means = np.array([X[np.asarray(domains) == label].mean(axis=0) for label in labels])
    return CenteringFit(labels, means, X.mean(axis=0))


def center_domains(fit: CenteringFit, X: ArrayLike, domains: ArrayLike) -> Array:
    """x - μₑ + μ. A domain that `fit` lacks gets the mean of its rows in X."""
    result = np.array(X, dtype=np.float64)
    for label in np.unique(domains):
        rows = np.asarray(domains) == label
        means = fit.domain_means[fit.domains == label]
        result[rows] += fit.mean - (means[0] if len(means) else result[rows].mean(axis=0))
    return result
