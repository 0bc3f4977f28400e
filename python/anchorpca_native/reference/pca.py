"""Principal component analysis, by the SVD and by alternating least squares."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from .linalg import EPS, Array, fix_signs
from .moments import (
    apply_root_weights,
    compute_column_means,
    compute_feature_scales,
    remove_zero_weights,
    sum_weights,
)

RANK_TOLERANCE = 1024 * EPS
VARIANCE_FRACTION_TOLERANCE = 1e-12


@dataclass(frozen=True)
class PCAFit:
    """Components are rows, in the scaled space. Variances have divisor n - 1."""

    components: Array
    mean: Array
    scale: Array
    explained_variance: Array
    explained_variance_ratio: Array
    singular_values: Array
    n_components: int


def pca(
    X: ArrayLike,
    n_components: float | None = None,
    *,
    center: bool = True,
    scale: bool = False,
    sample_weight: ArrayLike | None = None,
) -> PCAFit:
    """Keep a count of components, all min(n, p), or the fewest that reach a variance fraction."""
    X, weights = remove_zero_weights(X, sample_weight)
    n = sum_weights(X, weights)
    Z, mean, scales = standardize(X, center=center, scale=scale, weights=weights)
    _, singular_values, directions = compute_truncated_svd(
        Z, mean / scales, center=center, weights=weights
    )
    if n_components is None:
        n_components = min(max(len(Z), int(n)), Z.shape[1])
    elif n_components < 1:
        ratios = np.cumsum(singular_values**2) / np.sum(singular_values**2)
        n_components = int(np.searchsorted(ratios, n_components - VARIANCE_FRACTION_TOLERANCE)) + 1
    count = int(n_components)
    if (null_count := count - len(directions)) > 0:
        padded = np.vstack([directions, np.eye(null_count, Z.shape[1])])
        directions = np.vstack([directions, np.linalg.qr(padded.T)[0].T[-null_count:]])
        singular_values = np.append(singular_values, np.zeros(null_count))
    return _make_pca_fit(Z, n, directions[:count], singular_values[:count], mean, scales)


def alternating_pca(
    X: ArrayLike,
    n_components: int,
    *,
    center: bool = True,
    scale: bool = False,
    tol: float = 1e-10,
    max_iter: int = 1000,
    sample_weight: ArrayLike | None = None,
) -> PCAFit:
    """Minimise ‖X - AD‖ over A and D in turn, until the row space of D moves less than `tol`."""
    X, weights = remove_zero_weights(X, sample_weight)
    n = sum_weights(X, weights)
    Z, mean, scales = standardize(X, center=center, scale=scale, weights=weights)
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((Z.shape[1], n_components)))[0]
    for _ in range(max_iter):
        previous, basis = basis, np.linalg.qr(Z.T @ (Z @ basis))[0]
        if np.linalg.norm(basis - previous @ (previous.T @ basis)) < tol:
            break
    _, singular_values, rotation = np.linalg.svd(Z @ basis, full_matrices=False)
    return _make_pca_fit(Z, n, rotation @ basis.T, singular_values, mean, scales)


def standardize(
    X: ArrayLike, *, center: bool, scale: bool, weights: Array | None = None
) -> tuple[Array, Array, Array]:
    """(X - mean) / scale, with the mean and scale used. The scale is always about the mean.

    Each row is then multiplied by the square root of its weight, which must be positive.
    """
    X = np.asarray(X, dtype=np.float64)
    n, p = sum_weights(X, weights), X.shape[1]
    mean = compute_column_means(X, weights)
    Z = apply_root_weights(X - mean, weights)
    scales = compute_feature_scales(np.einsum("ij,ij->j", Z, Z) / (n - 1)) if scale else np.ones(p)
    if not center:
        Z, mean = apply_root_weights(X, weights), np.zeros(p)
    return Z / scales if scale else Z, mean, scales


def compute_truncated_svd(
    Z: Array, offset: Array, *, center: bool, weights: Array | None = None
) -> tuple[Array, Array, Array]:
    """The SVD of Z without the directions that are rounding noise on their own columns' scale.

    `offset` is what was subtracted from each column, and bounds the rounding of the input.
    `weights` are those that `standardize` applied.
    """
    n, p = Z.shape
    squares = np.einsum("ij,ij->j", Z, Z)
    weight_sum = sum_weights(Z, weights)
    input_noise = np.minimum((2 * EPS) ** 2 * (squares + weight_sum * offset**2), 4 * squares)
    noise_floors = max(1, p / n) * (input_noise + RANK_TOLERANCE**2 * squares)
    rank = min(n - center, p)
    left, singular_values, right = np.linalg.svd(Z, full_matrices=False)
    if singular_values[rank - 1] ** 2 > max(1e-12 * singular_values[0] ** 2, noise_floors.max()):
        return left[:, :rank], singular_values[:rank], right[:rank]

    # A pivoted QR factorisation followed by a Jacobi SVD is accurate under any column scaling.
    roots = apply_root_weights(np.ones((n, 1)), weights)
    residual_mean = (roots * Z).sum(axis=0) / weight_sum * center
    Q, R = _compute_truncated_qr(Z - roots * residual_mean, noise_floors, rank)
    if len(R) == 0:
        return Q, np.empty(0), R
    values, right, left, scaling, _, info = lapack.dgejsv(R.T, joba=2, jobr=0, jobp=0)
    if info != 0:
        raise np.linalg.LinAlgError(f"dgejsv failed with info={info}.")
    return Q @ left, values * (scaling[0] / scaling[1]), right.T


def _compute_truncated_qr(Z: Array, noise_floors: Array, max_rank: int) -> tuple[Array, Array]:
    """Gram-Schmidt with column pivoting, which zeroes each residual that is at its noise floor."""
    residuals, noise_floors = Z.copy(), noise_floors.copy()
    Q, R = np.zeros((len(Z), max_rank)), np.zeros((max_rank, Z.shape[1]))
    for k in range(max_rank):
        squares = np.einsum("ij,ij->j", residuals, residuals)
        is_noise = squares <= noise_floors
        if is_noise.all():
            return Q[:, :k], R[:k]
        pivot = np.argmax(np.where(is_noise, 0, squares))
        residuals[:, is_noise & (noise_floors > 1e-6 * squares[pivot])] = 0
        column = residuals[:, pivot] - Q @ (Q.T @ residuals[:, pivot])
        Q[:, k] = column / np.linalg.norm(column)
        R[k] = Q[:, k] @ residuals
        residuals -= np.outer(Q[:, k], R[k])
        residuals[:, pivot] = 0
        noise_floors += noise_floors[pivot] * (R[k] / R[k, pivot]) ** 2
    return Q, R


def _make_pca_fit(
    Z: Array, n: float, directions: Array, singular_values: Array, mean: Array, scale: Array
) -> PCAFit:
    return PCAFit(
        components=fix_signs(directions),
        mean=mean,
        scale=scale,
        explained_variance=singular_values**2 / (n - 1),
        explained_variance_ratio=singular_values**2 / (np.vdot(Z, Z) or 1.0),
        singular_values=singular_values,
        n_components=len(singular_values),
    )
