"""FindS⋆: sequential Wald tests for the dimension that all top-k subspaces share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.special

from .linalg import Array, DimensionTest, compute_top_eigenpairs, fix_signs
from .moments import (
    Domains,
    Moments,
    PreprocessedDomains,
    WeightedRows,
    preprocess_domains,
    remove_zero_weights,
    split_weights,
)


@dataclass(frozen=True)
class InvariantSubspace:
    """The estimate, and the tests that led to it. `kurtosis` is None without rows."""

    dim: int
    components: Array
    tests: list[DimensionTest]
    kurtosis: Array | None


@dataclass(frozen=True)
class _Spectra:
    """Each domain's eigenpairs, descending, and the eigenvectors of the mean projector."""

    values: Array
    vectors: Array
    n_components: int
    agreement_basis: Array


def find_invariant_subspace(
    domains: Domains,
    n_components: int,
    *,
    alpha: float = 0.05,
    scale: bool = False,
    n_draws: int = 19,
    random_state: int = 0,
) -> InvariantSubspace:
    """Test d = k, k - 1, … until one is not rejected. Domains need full rank and no tie at k."""
    data = preprocess_domains(domains, scale=scale)
    if data.counts is None:
        raise ValueError("The test requires each domain's row count, got counts=None.")
    spectra = _compute_spectra(data.covariances, n_components)
    kurtosis = None if isinstance(domains, Moments) else _estimate_kurtosis(domains, data, spectra)
    n_domains, n_features = spectra.values.shape
    n_constraints = n_domains * (n_features - n_components)
    rng = np.random.default_rng(random_state)

    tests, dim = [], n_components
    while dim > max(0, n_features - n_constraints):
        df = (n_constraints - (n_features - dim)) * dim
        statistic = _compute_wald_statistic(
            spectra, dim, (1 if kurtosis is None else kurtosis) / (data.counts - 1)
        )
        is_clear_rejection = statistic * (1 - n_features / data.counts.min()) > 10 * df
        if n_draws == 0 or is_clear_rejection or statistic == 0:
            p_value = float(scipy.special.chdtrc(df, statistic))
        else:
            p_value = _compute_bootstrap_p_value(statistic, spectra, dim, data.counts, n_draws, rng)
        tests.append(DimensionTest(dim, statistic, df, p_value))
        if p_value >= alpha:
            break
        dim -= 1
    return InvariantSubspace(dim, fix_signs(spectra.agreement_basis[:, :dim].T), tests, kurtosis)


def invariance_statistic(covariances: Array, counts: Array, n_components: int, dim: int) -> float:
    """Return the Wald statistic of dimension `dim`, for Gaussian data."""
    return _compute_wald_statistic(
        _compute_spectra(covariances, n_components), dim, 1 / (np.asarray(counts) - 1)
    )


def _compute_spectra(covariances: Array, n_components: int) -> _Spectra:
    values, vectors = np.linalg.eigh(covariances)
    values, vectors = values[:, ::-1], np.ascontiguousarray(vectors[:, :, ::-1])
    top_vectors = np.hstack(list(vectors[:, :, :n_components]))
    agreement_basis = np.ascontiguousarray(
        compute_top_eigenpairs(top_vectors @ top_vectors.T, len(top_vectors))[1]
    )
    return _Spectra(values, vectors, n_components, agreement_basis)


def _estimate_kurtosis(
    domains: Sequence[Array | WeightedRows], data: PreprocessedDomains, spectra: _Spectra
) -> Array:
    kurtosis = np.ones(len(domains))
    if spectra.n_components == len(data.scale):
        return kurtosis
    for e, domain in enumerate(domains):
        X, weights = remove_zero_weights(*split_weights(domain))
        whitening_matrix = spectra.vectors[e] / np.sqrt(spectra.values[e]) / data.scale[:, None]
        top, bottom = np.hsplit(
            ((X - data.means[e]) @ whitening_matrix) ** 2, [spectra.n_components]
        )
        kurtosis[e] = np.average(top.mean(axis=1) * bottom.mean(axis=1), weights=weights)
    return kurtosis


def _compute_wald_statistic(spectra: _Spectra, dim: int, variance_factors: Array) -> float:
    """Return min over Θ of Σ (v - Θa)' Y⁻¹ (v - Θa), with one term per bottom eigenvector."""
    n_components, n_features = spectra.n_components, len(spectra.agreement_basis)
    rotated = spectra.agreement_basis.T @ spectra.vectors
    overlap = rotated[:, :dim, :n_components]
    if np.linalg.svd(overlap, compute_uv=False).min() < 1e-7:  # Y is singular.
        return np.inf
    top, bottom = spectra.values[:, None, :n_components], spectra.values[:, n_components:, None]
    variances = variance_factors[:, None, None] * top * bottom / (top - bottom) ** 2
    Y = (overlap[:, None] * variances[:, :, None]) @ overlap.mT[:, None]
    precision = np.linalg.inv(Y.reshape(-1, dim, dim))
    v, a = np.hsplit(rotated[:, :, n_components:].mT.reshape(-1, n_features), [dim])

    # The normal matrix is Σ Y⁻¹ ⊗ aa'. Cholesky reads only its lower triangle.
    normal_matrix = np.zeros((dim, n_features - dim, dim, n_features - dim))
    for i in range(dim):
        weighted = precision[:, i, : i + 1, None] * a[:, None, :]
        normal_matrix[i, :, : i + 1] = (a.T @ weighted.reshape(len(a), -1)).reshape(
            n_features - dim, i + 1, n_features - dim
        )
    right_hand_side = np.einsum("nij,nj->in", precision, v) @ a
    theta = _solve_lower(
        normal_matrix.reshape(right_hand_side.size, right_hand_side.size), right_hand_side.ravel()
    )
    residual = v - a @ theta.reshape(dim, n_features - dim).T
    return float(np.einsum("ni,nij,nj->", residual, precision, residual))


def _solve_lower(lower: Array, right_hand_side: Array) -> Array:
    """Solve a semidefinite system given by its lower triangle."""
    try:
        factor = np.linalg.cholesky(lower)
    except np.linalg.LinAlgError:  # More than `dim` directions are shared exactly.
        return np.asarray(np.linalg.pinv(lower, hermitian=True) @ right_hand_side)
    return np.asarray(
        scipy.linalg.cho_solve((factor.T, False), right_hand_side, check_finite=False)
    )


def _compute_bootstrap_p_value(
    statistic: float,
    spectra: _Spectra,
    dim: int,
    counts: Array,
    n_draws: int,
    rng: np.random.Generator,
) -> float:
    """Compare log T with its values on Wishart draws from the nearest null model."""
    top, bottom = np.split(spectra.vectors, [spectra.n_components], axis=2)
    bottom = _compute_projected_polar_factor(bottom, spectra.agreement_basis[:, :dim])
    top = _compute_projected_polar_factor(top, bottom)
    covariance_factors = np.concatenate([top, bottom], axis=2) * np.sqrt(spectra.values)[:, None, :]
    log_statistics = np.log(
        [
            invariance_statistic(
                _draw_wishart(covariance_factors, counts - 1, rng),
                counts,
                spectra.n_components,
                dim,
            )
            for _ in range(n_draws)
        ]
    )
    score = (np.log(statistic) - log_statistics.mean()) / (
        log_statistics.std(ddof=1) * np.sqrt(1 + 1 / n_draws)
    )
    return float(scipy.special.stdtr(n_draws - 1, -score))


def _compute_projected_polar_factor(vectors: Array, span: Array) -> Array:
    """Return the polar factor of `vectors` after projecting out `span`."""
    left, _, right = np.linalg.svd(vectors - span @ (span.mT @ vectors), full_matrices=False)
    return np.asarray(left @ right)


def _draw_wishart(
    covariance_factors: Array, degrees_of_freedom: Array, rng: np.random.Generator
) -> Array:
    """Draw a sample covariance with mean FF' for each factor F, by Bartlett's decomposition."""
    diagonal = np.arange(covariance_factors.shape[1])
    bartlett_factor = np.tril(rng.standard_normal(covariance_factors.shape), -1)
    bartlett_factor[:, diagonal, diagonal] = np.sqrt(
        rng.chisquare(degrees_of_freedom[:, None] - diagonal)
    )
    factor = covariance_factors @ bartlett_factor
    return np.asarray(factor @ factor.mT / degrees_of_freedom[:, None, None])
