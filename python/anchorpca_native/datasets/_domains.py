"""Domains whose top principal subspaces share a known part."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar

# Ranges of the eigenvalues: shared directions, a domain's other top directions, the rest.
_REGIMES = {
    "easy": ((5.0, 8.0), (5.0, 8.0), (0.5, 3.0)),
    "hard": ((3.2, 4.2), (6.0, 9.0), (0.5, 2.5)),
}
_DISTRIBUTIONS = ("gaussian", "mixture")
_BETWEEN_CLUSTER_FRACTION = 0.75  # Of the variance along a mixture's top eigenvector.


class DomainSample(NamedTuple):
    """Rows with their domain labels, and the population that they were drawn from.

    Attributes
    ----------
    X : ndarray of shape (n_rows, n_features)
        The rows, one domain after another. Every domain has population mean zero.
    domains : ndarray of shape (n_rows,)
        Each row's domain, numbered from 0.
    covariances : ndarray of shape (n_domains, n_features, n_features)
    invariant_components : ndarray of shape (n_shared, n_features)
        Orthonormal rows that lie in every domain's top subspace.
    """

    X: NDArray[np.float64]
    domains: NDArray[np.intp]
    covariances: NDArray[np.float64]
    invariant_components: NDArray[np.float64]


def make_domains(
    n_samples: int | Sequence[int] = 500,
    *,
    n_domains: int = 5,
    n_features: int = 10,
    n_components: int = 5,
    n_shared: int = 2,
    regime: Literal["easy", "hard"] = "easy",
    distribution: Literal["gaussian", "mixture"] = "gaussian",
    random_state: int | np.random.Generator | None = None,
) -> DomainSample:
    """Draw domains that share `n_shared` of their top `n_components` principal directions.

    The shared subspace is random, and each domain completes it with a random orthonormal basis of
    its own. The defaults are the recovery simulation of Seiter, Fries, von Kügelgen and Peters
    (arXiv 2606.06233). Any E subspaces of dimension k share p − E(p − k) dimensions, so with few
    domains the invariant subspace can be larger than the planted one.

    Parameters
    ----------
    n_samples : int or sequence of int, default=500
        Rows in each domain.
    n_domains : int, default=5
    n_features : int, default=10
    n_components : int, default=5
        Dimension of each domain's top subspace.
    n_shared : int, default=2
    regime : {"easy", "hard"}, default="easy"
        Eigenvalues are uniform. "easy" draws the top ones from (5, 8) and the rest from (0.5, 3).
        "hard" draws the shared ones from (3.2, 4.2), the other top ones from (6, 9), and the
        rest from (0.5, 2.5).
    distribution : {"gaussian", "mixture"}, default="gaussian"
        "mixture" has the same covariances and two equal Gaussian clusters per domain. They
        lie along its top eigenvector and account for three quarters of the variance there.
    random_state : int, Generator or None, default=None
        The covariances depend on the seed, but not on `n_samples` or `distribution`.

    Returns
    -------
    DomainSample

    Examples
    --------
    >>> from anchorpca_native.datasets import make_domains
    >>> data = make_domains(100, n_domains=3, random_state=0)
    >>> data.X.shape, data.invariant_components.shape
    ((300, 10), (2, 10))
    """
    check_scalar(n_domains, "n_domains", Integral, min_val=1)
    check_scalar(n_features, "n_features", Integral, min_val=1)
    check_scalar(n_components, "n_components", Integral, min_val=1, max_val=n_features)
    check_scalar(n_shared, "n_shared", Integral, min_val=0, max_val=n_components)
    _check_option(regime, "regime", _REGIMES)
    _check_option(distribution, "distribution", _DISTRIBUTIONS)
    counts = _check_row_counts(n_samples, n_domains)

    rng = np.random.default_rng(random_state)
    shared, complement = np.vsplit(_make_random_rotation(n_features, rng), [n_shared])
    bases = [
        np.vstack([shared, _make_random_rotation(len(complement), rng) @ complement])
        for _ in counts
    ]
    sizes = [n_shared, n_components - n_shared, n_features - n_components]
    low, high = np.repeat(_REGIMES[regime], sizes, axis=0).T
    variances = rng.uniform(low, high, (n_domains, n_features))
    return _draw_sample(np.array(bases), variances, n_shared, counts, distribution, rng)


def make_motivating_example(
    n_samples: int | Sequence[int] = 1000,
    *,
    random_state: int | np.random.Generator | None = None,
) -> DomainSample:
    """Three Gaussian domains in four dimensions, on which pooled PCA drops a shared direction.

    With three components, every domain keeps the first two axes. Its third direction rotates in
    the plane of the other two, by 0°, 50° and 100°, and has enough variance for pooled PCA to
    prefer that whole plane to the second axis. The example is from Seiter, Fries, von Kügelgen
    and Peters (arXiv 2606.06233).

    Parameters
    ----------
    n_samples : int or sequence of 3 int, default=1000
        Rows in each domain. The returned `covariances` are exact for any `n_samples`.
    random_state : int, Generator or None, default=None

    Returns
    -------
    DomainSample

    Examples
    --------
    >>> from anchorpca_native.datasets import make_motivating_example
    >>> make_motivating_example().covariances[0].diagonal().round()
    array([140.,  90., 220.,  25.])
    """
    variances = np.array([[140.0, 90, 220, 25], [120, 70, 90, 10], [80, 120, 320, 10]])
    bases = np.tile(np.eye(4), (3, 1, 1))
    for basis, angle in zip(bases, np.radians([0, 50, 100]), strict=True):
        basis[2:, 2:] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    rng = np.random.default_rng(random_state)
    return _draw_sample(bases, variances, 2, _check_row_counts(n_samples, 3), "gaussian", rng)


def _check_option(value: str, name: str, options: Collection[str]) -> None:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, got {value!r}.")


def _check_row_counts(n_samples: int | Sequence[int], n_domains: int) -> list[int]:
    counts = np.full(n_domains, n_samples) if np.ndim(n_samples) == 0 else np.asarray(n_samples)
    if len(counts) != n_domains:
        raise ValueError(f"n_samples must have n_domains={n_domains} entries, got {len(counts)}.")
    return [check_scalar(count, "n_samples", Integral, min_val=1) for count in counts.tolist()]


def _make_random_rotation(size: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Uniform on the orthogonal group, up to the signs of its rows."""
    return np.linalg.qr(rng.standard_normal((size, size)))[0].T


def _draw_sample(
    bases: NDArray[np.float64],
    variances: NDArray[np.float64],
    n_shared: int,
    counts: list[int],
    distribution: str,
    rng: np.random.Generator,
) -> DomainSample:
    """Draw rows with the given variances along the rows of each domain's basis."""
    covariance_factors = np.sqrt(variances)[:, :, None] * bases
    X = np.empty((sum(counts), bases.shape[-1]))
    blocks = np.split(X, np.cumsum(counts)[:-1])
    for rows, factor, top_index in zip(
        blocks, covariance_factors, variances.argmax(axis=1), strict=True
    ):
        scores = rng.standard_normal(rows.shape)
        if distribution == "mixture":
            scores[:, top_index] *= np.sqrt(1 - _BETWEEN_CLUSTER_FRACTION)
            scores[:, top_index] += np.sqrt(_BETWEEN_CLUSTER_FRACTION) * rng.choice(
                [-1, 1], len(rows)
            )
        np.matmul(scores, factor, out=rows)
    labels = np.repeat(np.arange(len(counts)), counts)
    return DomainSample(
        X, labels, covariance_factors.mT @ covariance_factors, bases[0, :n_shared].copy()
    )
