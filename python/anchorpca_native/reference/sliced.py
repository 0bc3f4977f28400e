"""SIR (Li 1991), SAVE (Cook and Weisberg 1991) and directional regression (Li and Wang 2007)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from .linalg import (
    Array,
    DimensionTest,
    compute_eigenvalue_tolerance,
    compute_top_eigenpairs,
    fix_signs,
)
from .moments import (
    apply_root_weights,
    compute_column_means,
    compute_feature_scales,
    remove_zero_weights,
    sum_weights,
)

# The assumed error of the whitened moments, relative to the whitened total covariance.
WHITENED_MOMENT_TOLERANCE = 1e-7
# Cumulative weights that differ by less than this fraction of the total are equal.
CUMULATIVE_WEIGHT_TOLERANCE = 1e-10


@dataclass(frozen=True)
class SlicedFit:
    """Unit components in the original coordinates, and one eigenvalue per dimension of X.

    Collinear and constant directions do not count as dimensions. Only SIR has
    `dimension_tests`, and only if n_samples > 2 * n_features.
    """

    components: Array
    mean: Array
    eigenvalues: Array
    slice_counts: Array
    ridge: float
    n_components: int
    dimension_tests: list[DimensionTest] = field(default_factory=list)


class _Slices:
    """Centred rows times their root weights, their slices, and their whitening matrix."""

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        n_slices: int | None,
        ridge: float | str,
        sample_weight: ArrayLike | None,
    ):
        X, row_weights = remove_zero_weights(X, sample_weight)
        if sample_weight is not None:
            y = np.asarray(y)[np.asarray(sample_weight) > 0]
        n_samples, n_features = sum_weights(X, row_weights), X.shape[1]
        self.n_samples = n_samples
        self.labels = slice_labels(y, n_slices, row_weights)
        self.counts = np.bincount(self.labels, row_weights)
        self.weights = self.counts / n_samples
        self.mean = compute_column_means(X, row_weights)
        self.centred = apply_root_weights(X - self.mean, row_weights)

        covariance = self.centred.T @ self.centred / n_samples
        scale = compute_feature_scales(covariance.diagonal())
        correlation = covariance / np.outer(scale, scale)
        self.ridge = (
            _compute_automatic_ridge(correlation, n_samples) if ridge == "auto" else float(ridge)
        )
        values, vectors = compute_top_eigenpairs(correlation, n_features)
        is_retained = values > compute_eigenvalue_tolerance(values[0], n_features)
        values, vectors = values[is_retained], vectors[:, is_retained]
        self.eigenvectors = vectors
        self.whitening_matrix = vectors / np.sqrt(values + self.ridge) / scale[:, None]
        self.total_covariance = np.diag(values / (values + self.ridge))

        membership = self.labels == np.arange(len(self.counts))[:, None]
        sums = membership @ apply_root_weights(self.centred, row_weights)
        self.means = (sums / self.counts[:, None]) @ self.whitening_matrix
        self.between_covariance = (self.means.T * self.weights) @ self.means

    def iterate_second_moments(self) -> Iterator[Array]:
        """Yield C + mm' of each whitened slice."""
        for label, count in enumerate(self.counts):
            rows = self.centred[self.labels == label]
            if len(rows) < len(self.whitening_matrix):
                whitened = rows @ self.whitening_matrix
                yield whitened.T @ whitened / count
            else:
                yield self.whitening_matrix.T @ (rows.T @ rows / count) @ self.whitening_matrix

    def compute_mean_squared_deviation(self, matrices: Iterable[Array]) -> Array:
        """Return Σ f (M - I)² over the slices, where I is the whitened total covariance."""
        result = np.zeros_like(self.total_covariance)
        for weight, matrix in zip(self.weights, matrices, strict=True):
            deviation = matrix - self.total_covariance
            result += weight * (deviation @ deviation.T)
        return result

    def fit(self, kernel: Array, n_components: int, moment_order: int = 2) -> SlicedFit:
        """Solve a kernel that is quadratic in the whitened moments of order `moment_order`."""
        values, vectors = compute_top_eigenpairs(kernel, len(kernel))
        tolerance = WHITENED_MOMENT_TOLERANCE * self.total_covariance[0, 0] ** (moment_order / 2)
        solver_error = compute_eigenvalue_tolerance(values[0], len(values))
        values[values <= tolerance**2 + solver_error] = 0
        # An error in the moments moves the square roots of the eigenvalues by at most that error.
        roots = np.sqrt(values + (solver_error / (2 * tolerance)) ** 2)
        vectors = self.eigenvectors @ vectors[:, roots >= roots[:n_components][-1] - tolerance]
        vectors = _resolve_ties(roots[: vectors.shape[1]], vectors, n_components, tolerance)
        directions = (self.whitening_matrix @ (self.eigenvectors.T @ vectors)).T
        components = fix_signs(directions / np.linalg.norm(directions, axis=1, keepdims=True))
        return SlicedFit(components, self.mean, values, self.counts, self.ridge, len(components))


def sir(
    X: ArrayLike,
    y: ArrayLike,
    n_components: int | str = 2,
    *,
    n_slices: int | None = 10,
    ridge: float | str = "auto",
    sample_weight: ArrayLike | None = None,
) -> SlicedFit:
    """Directions along which the slice means differ: at most one fewer than the slices."""
    slices = _Slices(X, y, n_slices, ridge, sample_weight)
    n_samples, n_features = slices.n_samples, len(slices.mean)
    tests = _compute_dimension_tests(slices) if n_samples > 2 * n_features else []
    if n_components == "auto":
        if not tests:
            raise ValueError(
                "n_components='auto' requires n_samples > 2 * n_features, "
                f"got n_samples={n_samples} and n_features={n_features}."
            )
        n_components = max(1, next((t.dim for t in tests if t.p_value >= 0.05), len(tests)))
    fit = slices.fit(
        slices.between_covariance, min(int(n_components), len(slices.counts) - 1), moment_order=1
    )
    return replace(fit, dimension_tests=tests)


def save(
    X: ArrayLike,
    y: ArrayLike,
    n_components: int = 2,
    *,
    n_slices: int | None = 10,
    ridge: float | str = "auto",
    sample_weight: ArrayLike | None = None,
) -> SlicedFit:
    """Directions along which the slice covariances differ from the total."""
    slices = _Slices(X, y, n_slices, ridge, sample_weight)
    pairs = zip(slices.iterate_second_moments(), slices.means, strict=True)
    return slices.fit(
        slices.compute_mean_squared_deviation(M - np.outer(m, m) for M, m in pairs), n_components
    )


def directional_regression(
    X: ArrayLike,
    y: ArrayLike,
    n_components: int = 2,
    *,
    n_slices: int | None = 10,
    ridge: float | str = "auto",
    sample_weight: ArrayLike | None = None,
) -> SlicedFit:
    """Directions along which the slices differ in mean or covariance."""
    slices = _Slices(X, y, n_slices, ridge, sample_weight)
    between_covariance = slices.between_covariance
    kernel = (
        slices.compute_mean_squared_deviation(slices.iterate_second_moments())
        + between_covariance @ between_covariance
    )
    return slices.fit(
        2 * (kernel + np.trace(between_covariance) * between_covariance), n_components
    )


def slice_labels(y: ArrayLike, n_slices: int | None = 10, weights: Array | None = None) -> Array:
    """Return each row's slice index, in ascending order of y. Ties are never split.

    `weights` must be positive. Slices then have about equal weight.
    """
    y = np.asarray(y)
    sizes: Array
    if weights is None and n_slices is not None and y.dtype.kind in "iuf":
        values, sizes = np.unique(y, return_counts=True)
    else:
        values, labels = np.unique(y, return_inverse=True)
        if n_slices is None or y.dtype.kind not in "iuf":
            return labels
        sizes = np.bincount(labels, weights)
    if len(values) <= n_slices:
        return np.searchsorted(values, y)

    # Weights below mean 1 are rescaled, so that rounding to whole rows stays a small change.
    sizes = sizes * max(1, len(y) / sizes.sum())
    ends = sizes.cumsum()
    total, tolerance = ends[-1], CUMULATIVE_WEIGHT_TOLERANCE * ends[-1]
    slice_size = (total + tolerance) // n_slices
    is_large = sizes > slice_size + tolerance
    upper_edges, start = [], 0.0
    while start < total - tolerance:
        last = int(ends.searchsorted(min(start + slice_size, total) - tolerance, "right"))
        if is_large[last]:
            last -= bool(ends[last] - sizes[last] > start + tolerance)
        elif total - ends[last] <= 2 + tolerance and not is_large[-1]:
            last = len(values) - 1
        upper_edges.append(values[last])
        start = ends[last]
    return np.searchsorted(np.array(upper_edges[:-1]), y)


def _resolve_ties(values: Array, vectors: Array, n_components: int, tolerance: float) -> Array:
    """Return the leading eigenvectors, with tied ones as close to the feature axes as possible."""
    columns: list[Array] = []
    while (start := len(columns)) < min(n_components, len(values)):
        tied = vectors[:, start:][:, values[start:] >= values[start] - tolerance]
        for _ in range(min(tied.shape[1], n_components - start)):
            squared_norms = (tied**2).sum(axis=1)
            axis = np.argmax(squared_norms >= squared_norms.max() - 1e-8)
            columns.append(tied @ tied[axis] / np.sqrt(squared_norms[axis]))
            tied = tied - np.outer(columns[-1], columns[-1] @ tied)
    return np.column_stack(columns)


def _compute_automatic_ridge(correlation: Array, n_samples: float) -> float:
    """Return a ridge from scikit-learn's oracle-approximating shrinkage (Chen et al. 2010)."""
    n_features = len(correlation)
    sum_of_squares, trace = np.vdot(correlation, correlation), np.trace(correlation)
    excess = (n_samples + 1) * (sum_of_squares - trace**2 / n_features)
    shrinkage = min((sum_of_squares + trace**2) / excess, 0.9) if excess > 0 else 0.9
    return float(shrinkage / (1 - shrinkage) * max(0.0, 1 - n_samples / (10 * n_features)))


def _compute_dimension_tests(slices: _Slices) -> list[DimensionTest]:
    whitened_std = np.sqrt(slices.total_covariance.diagonal())  # Dividing by it removes the ridge.
    values = np.linalg.eigvalsh(slices.between_covariance / np.outer(whitened_std, whitened_std))[
        ::-1
    ]
    n_features, n_slices = len(values), len(slices.counts)
    tests = []
    for d in range(min(n_features, n_slices - 1)):
        statistic = max(float(slices.n_samples * values[d:].sum()), 0.0)
        df = (n_features - d) * (n_slices - d - 1)
        tests.append(DimensionTest(d, statistic, df, float(scipy.special.chdtrc(df, statistic))))
    return tests
