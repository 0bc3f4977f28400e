"""Anchor PCA (Seiter, Fries, von Kügelgen and Peters, arXiv 2606.06233)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from .fraction import fit_count_or_fraction
from .linalg import (
    Array,
    compute_eigenvalue_tolerance,
    compute_quadratic_forms,
    compute_top_eigenpairs,
    fix_signs,
)
from .moments import DomainFit, Domains, PreprocessedDomains, make_domain_fit, preprocess_domains

EXACT_TOLERANCE = 1e-8


@dataclass(frozen=True)
class AnchorFit(DomainFit):
    """An Anchor PCA fit. `agreement_spectrum` holds all p eigenvalues of the mean projector."""

    n_components: int
    agreement: Array
    agreement_spectrum: Array
    block_sizes: Array
    block_tol: float
    invariant_components: Array
    invariant_dim: int


def anchor_components(
    domains: Domains,
    n_components: int = 2,
    *,
    penalty: float = np.inf,
    softness: float = 0.0,
    block_tol: float | str = "auto",
    weighting: str = "uniform",
    center: bool = True,
    scale: bool = False,
) -> tuple[Array, Array]:
    """Return only the components (k, p) and the scale (p,), without diagnostics."""
    data = preprocess_domains(domains, weighting=weighting, center=center, scale=scale)
    if penalty == 0:
        return fix_signs(
            compute_top_eigenpairs(data.compute_pooled_covariance(), n_components)[1].T
        ), data.scale
    agreement = _compute_agreement_matrix(data, n_components, softness)
    tolerance = resolve_block_tolerance(block_tol, data.counts, softness)
    return _compute_components(data, agreement, n_components, penalty, tolerance), data.scale


def anchor_pca(
    domains: Domains,
    n_components: float = 2,
    *,
    penalty: float = np.inf,
    softness: float = 0.0,
    block_tol: float | str = "auto",
    weighting: str = "uniform",
    center: bool = True,
    scale: bool = False,
) -> AnchorFit:
    """Anchor PCA with all its diagnostics, for a count or a fraction of the pooled variance."""
    data = preprocess_domains(domains, weighting=weighting, center=center, scale=scale)
    return fit_count_or_fraction(
        lambda k: _fit_anchor_pca(data, k, penalty, softness, block_tol), n_components, data
    )


def _fit_anchor_pca(
    data: PreprocessedDomains, k: int, penalty: float, softness: float, block_tol: float | str
) -> AnchorFit:
    factors = [compute_projector_factor(covariance, k) for covariance in data.covariances]
    agreement = _compute_mean_projector(factors, data.weights)
    spectrum, vectors = compute_top_eigenpairs(agreement, len(agreement))
    sizes = compute_block_sizes(spectrum, k, resolve_block_tolerance(block_tol, data.counts))
    sampling_tolerance = EXACT_TOLERANCE if data.counts is None else data.counts.min() ** -0.4
    candidates = vectors[:, : min(sizes[0], np.count_nonzero(spectrum >= 1 - sampling_tolerance))]
    invariant = _filter_invariant_directions(candidates, factors)
    invariant = _select_by_variance(invariant, data.compute_pooled_covariance(), invariant.shape[1])

    if softness > 0:
        agreement = _compute_agreement_matrix(data, k, softness)
        spectrum = np.linalg.eigvalsh(agreement)[::-1]
    tolerance = resolve_block_tolerance(block_tol, data.counts, softness)
    components = _compute_components(data, agreement, k, penalty, tolerance)
    return AnchorFit(
        **vars(make_domain_fit(components, data)),
        n_components=k,
        agreement=compute_quadratic_forms(components, agreement),
        agreement_spectrum=spectrum,
        block_sizes=np.array(compute_block_sizes(spectrum, k, tolerance)),
        block_tol=tolerance,
        invariant_components=fix_signs(invariant.T),
        invariant_dim=invariant.shape[1],
    )


def compute_projector_factor(covariance: Array, k: int) -> Array:
    """Return F such that FF' is the mean of all valid projectors on the top k eigenvectors."""
    p = len(covariance)
    values, vectors = compute_top_eigenpairs(covariance, min(k + 1, p))
    eigenvalue_tolerance = compute_eigenvalue_tolerance(values[0], p)
    if values[k - 1] <= eigenvalue_tolerance:
        return vectors[:, values > eigenvalue_tolerance]
    if k == p or values[k - 1] - values[k] > eigenvalue_tolerance:
        return vectors[:, :k]

    values, vectors = compute_top_eigenpairs(covariance, p)
    is_above = values > values[k - 1] + eigenvalue_tolerance
    is_tied = (
        ~is_above
        & (values >= values[k - 1] - eigenvalue_tolerance)
        & (values > eigenvalue_tolerance)
    )
    tied_weight = (k - is_above.sum()) / is_tied.sum()
    return np.hstack([vectors[:, is_above], np.sqrt(tied_weight) * vectors[:, is_tied]])


def compute_soft_projector_factor(covariance: Array, k: int, softness: float) -> Array:
    """Return F such that FF' weights eigenvalue v by 1 / (1 + (threshold / v)^(1 / softness)).

    The threshold makes the weights sum to k.
    """
    values, vectors = compute_top_eigenpairs(covariance, len(covariance))
    eigenvalue_tolerance = compute_eigenvalue_tolerance(values[0], len(values))
    rank = np.count_nonzero(values > eigenvalue_tolerance)
    values, vectors = values[:rank], vectors[:, :rank]
    if rank <= k:
        return vectors
    is_tied = np.abs(values - values[k - 1]) <= eigenvalue_tolerance
    logits = np.where(is_tied, 0, np.log(values / values[k - 1])) / max(softness, 1e-300)
    # Below -100, the weights of the first k eigenvalues are 1 and the others 0 within rounding.
    bracket = (max(logits[k], -100) - np.log(2 * rank), np.log(2 * rank))
    offset = brentq(lambda t: expit(logits - t).sum() - k, *bracket, xtol=1e-14)
    return np.asarray(vectors * np.sqrt(expit(logits - offset)))


def _compute_agreement_matrix(data: PreprocessedDomains, k: int, softness: float) -> Array:
    factors = [
        compute_soft_projector_factor(covariance, k, softness)
        if softness > 0
        else compute_projector_factor(covariance, k)
        for covariance in data.covariances
    ]
    return _compute_mean_projector(factors, data.weights)


def _compute_mean_projector(factors: list[Array], weights: Array) -> Array:
    stacked = np.hstack([F * np.sqrt(w) for F, w in zip(factors, weights, strict=True)])
    return np.asarray(stacked @ stacked.T)


def resolve_block_tolerance(
    block_tol: float | str, counts: Array | None, softness: float = 0.0
) -> float:
    """Return the maximum difference between a block's first eigenvalue and its others."""
    if block_tol != "auto":
        return float(block_tol)
    if counts is None or softness > 0:
        return EXACT_TOLERANCE
    return min(0.05, 0.5 * float(counts.min()) ** -0.4)


def _compute_components(
    data: PreprocessedDomains, agreement: Array, k: int, penalty: float, tolerance: float
) -> Array:
    pooled = data.compute_pooled_covariance()
    penalty_weight = 2 * len(data.weights) * penalty
    if np.isinf(penalty):
        basis = _compute_agreement_basis(pooled, agreement, k, tolerance)
    elif _penalty_exceeds_precision(penalty_weight, pooled):
        basis = _compute_agreement_basis(pooled, agreement, k, EXACT_TOLERANCE)
    else:
        basis = compute_top_eigenpairs(pooled + penalty_weight * agreement, k)[1]
    return fix_signs(basis.T)


def _penalty_exceeds_precision(penalty_weight: float, pooled: Array) -> bool:
    """Return whether `pooled` would be lost to rounding when the penalty term is added."""
    # No diagonal entry exceeds the top eigenvalue, so most fits skip the eigensolver.
    if penalty_weight <= 1e8 * pooled.diagonal().max():
        return False
    return bool(penalty_weight > 1e8 * compute_top_eigenpairs(pooled, 1)[0][0])


def _compute_agreement_basis(pooled: Array, agreement: Array, k: int, tolerance: float) -> Array:
    p = len(pooled)
    for count in (min(3 * k, p), p):
        spectrum, vectors = compute_top_eigenpairs(agreement, count)
        sizes = compute_block_sizes(spectrum, k, tolerance)
        if sum(sizes) < count or count == p:  # Otherwise the last block may be truncated.
            break
    blocks, start = [], 0
    for size in sizes:
        blocks.append(
            _select_by_variance(vectors[:, start : start + size], pooled, min(size, k - start))
        )
        start += size
    return np.hstack(blocks)


def compute_block_sizes(spectrum: Array, k: int, tolerance: float) -> list[int]:
    """Return the full sizes of the leading eigenvalue blocks that cover `k` directions."""
    tolerance = max(tolerance, compute_eigenvalue_tolerance(spectrum[0], len(spectrum)))
    sizes: list[int] = []
    while (start := sum(sizes)) < k:
        sizes.append(int(np.count_nonzero(spectrum[start:] >= spectrum[start] - tolerance)))
    return sizes


def _select_by_variance(basis: Array, pooled: Array, count: int) -> Array:
    """Return the `count` directions of largest pooled variance in the span of `basis`."""
    if basis.shape[1] <= 1:
        return basis
    return np.asarray(basis @ compute_top_eigenpairs(basis.T @ pooled @ basis, count)[1])


def _filter_invariant_directions(basis: Array, factors: list[Array]) -> Array:
    """Remove directions whose overlap with a domain's top subspace is below 0.5, lowest first."""
    while basis.shape[1] > 0:
        overlaps = [basis.T @ F for F in factors]
        values, vectors = np.linalg.eigh(np.array([M @ M.T for M in overlaps]))
        worst_index = np.argmin(values[:, 0])
        if values[worst_index, 0] >= 0.5 - EXACT_TOLERANCE:
            break
        basis = basis @ vectors[worst_index][:, 1:]
    return basis
