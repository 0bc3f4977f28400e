"""Anchor PCA's penalty, chosen by refitting on the rows of every fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .anchor import AnchorFit, anchor_components, anchor_pca
from .evaluate import explained_variance_ratio
from .linalg import Array, compute_top_eigenpairs
from .moments import preprocess_domains


@dataclass(frozen=True)
class AnchorCVFit(AnchorFit):
    """The fit on all domains at the chosen penalty. `cv_scores` is penalties × folds."""

    penalty: float
    penalties: Array
    cv_scores: Array


def anchor_pca_cv(
    domains: Sequence[Array],
    n_components: int = 2,
    *,
    penalties: ArrayLike | None = None,
    cv: str = "leave-one-out",
    selection: str = "best",
    softness: float = 0.0,
    block_tol: float | str = "auto",
    **options: Any,
) -> AnchorCVFit:
    """Hold out whole domains, three or more. `options` are `weighting`, `center` and `scale`."""
    n_domains = len(domains)
    if penalties is None:
        top_eigenvalue = compute_top_eigenpairs(
            preprocess_domains(domains, **options).compute_pooled_covariance(), 1
        )[0][0]
        penalties = [0, *(top_eigenvalue * np.logspace(-2, 2, 9) / (2 * n_domains)), np.inf]
    grid = np.asarray(penalties, dtype=np.float64)

    options.update(softness=softness, block_tol=block_tol)
    is_forward = {"leave-one-out": False, "forward": True}[cv]
    folds = range(2 if is_forward else 0, n_domains)
    scores = np.empty((len(grid), len(folds)))
    for fold, e in enumerate(folds):
        training = [*domains[:e], *([] if is_forward else domains[e + 1 :])]
        held_out = preprocess_domains([domains[e]], center=options.get("center", True)).covariances[
            0
        ]
        for i, penalty in enumerate(grid):
            W, scale = anchor_components(training, n_components, penalty=penalty, **options)
            scores[i, fold] = explained_variance_ratio(W, held_out / np.outer(scale, scale))

    penalty = select_penalty(grid, scores, selection)
    fit = anchor_pca(domains, n_components, penalty=penalty, **options)
    return AnchorCVFit(**vars(fit), penalty=penalty, penalties=grid, cv_scores=scores)


def select_penalty(penalties: Array, scores: Array, selection: str) -> float:
    """Return the largest penalty whose mean score is the best, or within one standard error."""
    mean_scores = scores.mean(axis=1)
    best_penalty = penalties[mean_scores >= mean_scores.max() - 1e-12].max()
    if {"best": True, "one-se": False}[selection] or scores.shape[1] == 1:
        return float(best_penalty)
    differences = scores[np.argmax(penalties == best_penalty)] - scores
    standard_errors = differences.std(axis=1, ddof=1) / np.sqrt(scores.shape[1])
    return float(penalties[differences.mean(axis=1) <= standard_errors + 1e-12].max())
