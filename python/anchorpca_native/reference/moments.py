"""Means, covariances and scales of domains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .linalg import EPS, Array, compute_quadratic_forms


@dataclass(frozen=True)
class Moments:
    """Covariances (E, p, p) with divisor n - 1, and where known counts (E,) and means (E, p).

    With weights, n and the counts are their sums.
    """

    covariances: Array
    counts: Array | None = None
    means: Array | None = None


class WeightedRows(NamedTuple):
    """A domain's rows with the frequency of each, which may stand in for its matrix."""

    rows: Array
    weights: Array


type Domains = Sequence[Array | WeightedRows] | Moments


@dataclass(frozen=True)
class PreprocessedDomains:
    """Preprocessed domains: `covariances` are scaled, `mean` and `means` are not."""

    covariances: Array
    counts: Array | None
    means: Array
    weights: Array
    mean: Array
    scale: Array

    def compute_pooled_covariance(self) -> Array:
        """The weighted mean of the covariances."""
        flat = self.covariances.reshape(len(self.weights), -1)
        return np.reshape(self.weights @ flat, self.covariances.shape[1:])


@dataclass(frozen=True)
class DomainFit:
    """The results of every multi-domain method. Components are rows, in the scaled space."""

    components: Array
    mean: Array
    scale: Array
    domain_means: Array
    explained_variance: Array
    explained_variance_ratio: Array


def split_domains(X: ArrayLike, labels: ArrayLike) -> list[Array]:
    """The rows of each label, in sorted label order."""
    X, labels = np.asarray(X), np.asarray(labels)
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    return [X[rows] for rows in np.split(order, starts)]


def split_weights(domain: Array | WeightedRows) -> tuple[Array, Array | None]:
    """A domain's matrix, and its weights if it has any."""
    return domain if isinstance(domain, WeightedRows) else (domain, None)


def remove_zero_weights(X: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array | None]:
    """The rows of positive weight and their weights, in float64."""
    X = np.asarray(X, dtype=np.float64)
    if weights is None:
        return X, None
    weights = np.asarray(weights, dtype=np.float64)
    return X[weights > 0], weights[weights > 0]


def sum_weights(X: Array, weights: Array | None) -> float:
    """The n of every formula."""
    return len(X) if weights is None else float(weights.sum())


def apply_root_weights(X: Array, weights: Array | None) -> Array:
    """Multiply each row by the square root of its weight."""
    return X if weights is None else (X.T * np.sqrt(weights)).T


def compute_column_means(X: Array, weights: Array | None = None) -> Array:
    """Column means that leave a constant column at exactly zero when subtracted."""
    mean: Array = np.average(X, axis=0, weights=weights)
    candidate_columns = np.flatnonzero(np.abs(mean - X[0]) <= len(X) * EPS * np.abs(mean))
    constant_columns = candidate_columns[
        (X[:, candidate_columns] == X[0, candidate_columns]).all(axis=0)
    ]
    mean[constant_columns] = X[0, constant_columns]
    return mean


def compute_feature_scales(variance: Array) -> Array:
    """Standard deviations, with 1 for a constant column."""
    return np.where(variance > 0, np.sqrt(variance), 1.0)


def domain_moments(
    domains: Sequence[Array | WeightedRows], *, detect_constants: bool = True
) -> Moments:
    """Compute the covariance, row count or weight sum, and mean of each domain."""
    p = np.shape(split_weights(domains[0])[0])[1]
    covariances, means, counts = np.empty((len(domains), p, p)), np.empty((len(domains), p)), []
    for e, domain in enumerate(domains):
        X, weights = remove_zero_weights(*split_weights(domain))
        counts.append(sum_weights(X, weights))
        means[e] = (
            compute_column_means(X, weights) if detect_constants else np.average(X, 0, weights)
        )
        centred = apply_root_weights(X - means[e], weights)
        np.divide(centred.T @ centred, counts[e] - 1, out=covariances[e])
    return Moments(covariances, np.array(counts), means)


def preprocess_domains(
    domains: Domains, *, weighting: str = "uniform", center: bool = True, scale: bool = False
) -> PreprocessedDomains:
    """Apply the options that all multi-domain methods share."""
    if not isinstance(domains, Moments):
        domains = domain_moments(domains, detect_constants=scale)
    covariances, counts = np.asarray(domains.covariances, dtype=np.float64), domains.counts
    n_domains, p = covariances.shape[:2]
    means = np.zeros((n_domains, p)) if domains.means is None else np.asarray(domains.means)
    counts = None if counts is None else np.asarray(counts)

    weights = np.full(n_domains, 1 / n_domains)
    if weighting == "observations" and counts is not None:
        weights = counts / counts.sum()
    feature_scale = (
        compute_feature_scales(_compute_total_variance(covariances, counts, means))
        if scale
        else np.ones(p)
    )
    if not center:
        bessel_factors = np.ones(n_domains) if counts is None else counts / (counts - 1)
        covariances = covariances + np.einsum("e,ei,ej->eij", bessel_factors, means, means)
    if scale:
        covariances = covariances / np.outer(feature_scale, feature_scale)
    mean = weights @ means if center else np.zeros(p)
    return PreprocessedDomains(covariances, counts, means, weights, mean, feature_scale)


def _compute_total_variance(covariances: Array, counts: Array | None, means: Array) -> Array:
    """Each feature's variance over all rows. Missing counts are treated as equal and infinite."""
    within = np.diagonal(covariances, axis1=1, axis2=2)
    offsets = means - means[0]  # Exactly zero in a constant column.
    between = (offsets - np.average(offsets, axis=0, weights=counts)) ** 2
    if counts is None:
        return np.asarray((within + between).mean(axis=0))
    return np.asarray(((counts - 1) @ within + counts @ between) / (counts.sum() - 1))


def make_domain_fit(components: Array, data: PreprocessedDomains) -> DomainFit:
    """Compute the results that depend only on `components` and `data`."""
    pooled = data.compute_pooled_covariance()
    variance = compute_quadratic_forms(components, pooled)
    ratio = variance / (np.trace(pooled) or 1.0)
    return DomainFit(components, data.mean, data.scale, data.means, variance, ratio)
