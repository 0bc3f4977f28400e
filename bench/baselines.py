"""Efficient NumPy and scikit-learn implementations that serve as baselines."""

import sys
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline
lazy import faiss

from anchorpca_native.reference import linalg
from anchorpca_native.reference.anchor import compute_block_sizes, resolve_block_tolerance

from .case import Call
from .inputs import Data


def make_eigensolver_variants(call: Call, p: int) -> list[Call]:
    """`call` on NumPy's full solver and on SciPy's partial one, where either may be the faster.

    For p outside [32, 1500), the reference's default solver is much faster.
    """
    if not 32 <= p < 1500:
        return [call]
    return [
        partial(_call_with_partial_solver_size, size, call)
        for size in (sys.maxsize, min(p, linalg.MIN_PARTIAL_SOLVER_SIZE))
    ]


def _call_with_partial_solver_size(size: int, call: Call, data: Any) -> Any:
    original_size, linalg.MIN_PARTIAL_SOLVER_SIZE = linalg.MIN_PARTIAL_SOLVER_SIZE, size
    try:
        return call(data)
    finally:
        linalg.MIN_PARTIAL_SOLVER_SIZE = original_size


def compute_anchor_from_gram(domains: list[np.ndarray], k: int, penalty: float) -> np.ndarray:
    """Anchor PCA's components for wide domains, without any p × p matrix."""
    factors = [(X - X.mean(axis=0)) / np.sqrt((len(X) - 1) * len(domains)) for X in domains]
    agreement = np.vstack([_compute_gram_eigenpairs(factor, k)[1] for factor in factors]) / np.sqrt(
        len(domains)
    )
    if np.isfinite(penalty):
        stacked = np.vstack([*factors, np.sqrt(2 * len(domains) * penalty) * agreement])
        return _compute_gram_eigenpairs(stacked, k)[1]

    spectrum, directions = _compute_gram_eigenpairs(agreement, len(agreement))
    tolerance = resolve_block_tolerance("auto", np.array([len(X) for X in domains]))
    blocks = np.split(directions, np.cumsum(compute_block_sizes(spectrum, k, tolerance)))[:-1]
    scores = np.vstack(
        [factor @ blocks[-1].T for factor in factors]
    )  # The last block is truncated.
    blocks[-1] = np.linalg.eigh(scores.T @ scores)[1].T[::-1] @ blocks[-1]
    return np.vstack(blocks)[:k]


def _compute_gram_eigenpairs(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = linalg.compute_top_eigenpairs(rows @ rows.T, count)
    return values, np.ascontiguousarray((vectors / np.sqrt(values)).T) @ rows


def compute_tuned_anchor(data: Data) -> np.ndarray:
    """Anchor PCA's components at infinite penalty, in the dtype of X and with no centered copy."""
    domains, k, p = data.get_domain_views(), data.k, data.X.shape[1]
    pooled, bases = np.zeros((p, p), data.X.dtype), []
    for X in domains:
        mean = np.ones(len(X), X.dtype) @ X / len(X)
        covariance = X.T @ X
        covariance -= np.outer(len(X) * mean, mean)
        covariance /= len(X) - 1
        pooled += covariance
        bases.append(_compute_top_eigenvectors(covariance, k))
    stacked = np.vstack(bases) / len(domains) ** 0.5
    if len(stacked) < p:
        spectrum, directions = _compute_gram_eigenpairs(stacked, len(stacked))
    else:
        spectrum, vectors = np.linalg.eigh(stacked.T @ stacked)
        spectrum, directions = spectrum[::-1], vectors.T[::-1]
    tolerance = resolve_block_tolerance("auto", np.array([len(X) for X in domains]))
    blocks = np.split(directions, np.cumsum(compute_block_sizes(spectrum, k, tolerance)))[:-1]
    return np.vstack([np.linalg.eigh(B @ pooled @ B.T)[1].T[::-1] @ B for B in blocks])[:k]


def _compute_top_eigenvectors(matrix: np.ndarray, count: int) -> np.ndarray:
    # SciPy has its own BLAS threads, which compete with NumPy's after a small product.
    size = len(matrix)
    if size < 256:
        return np.linalg.eigh(matrix)[1].T[-count:]
    subset = (size - count, size - 1)
    return scipy.linalg.eigh(matrix, subset_by_index=subset, check_finite=False)[1].T


def fit_faiss_pca(data: Data) -> Any:
    pca = faiss.PCAMatrix(data.X.shape[1], data.k)
    pca.max_points_per_d = len(data.X)  # Disables subsampling.
    pca.train(data.X)
    return pca


def project_without_centering(X: np.ndarray, model: Any) -> np.ndarray:
    """The scores in the precision of X, with the mean subtracted after the product."""
    scores = X @ model.components_.T.astype(X.dtype, copy=False)
    scores -= (model.components_ @ model.mean_).astype(X.dtype)
    return scores


def fit_scikit_learn_pca(data: Data) -> PCA:
    return PCA(data.k, random_state=0).fit(data.X)


def make_pcr_pipeline(n_components: int | None = None) -> Pipeline:
    return make_pipeline(PCA(n_components, random_state=0), LinearRegression())


def project_rows(X: Any, model: Any) -> np.ndarray:
    """The scores, in the precision of X."""
    X = np.asarray(X)
    mean, W = (a.astype(X.dtype, copy=False) for a in (model.mean_, model.components_))
    return (X - mean) @ W.T
