"""Evaluation of a fitted subspace on given domains."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .anchor import compute_projector_factor
from .linalg import Array, compute_quadratic_forms
from .moments import DomainFit, Domains, Moments, WeightedRows, preprocess_domains, split_weights


@dataclass(frozen=True)
class Report:
    """One entry per domain. Shifts are lengths in the scaled space.

    `agreement` is tr(W'ΠW)/k, Π the domain's own top-k projector. `largest_row` is an index into
    the domain's own matrix. Columns that cannot be computed from the input are None.
    """

    rows: Array | None
    explained_variance_ratio: Array
    best_ratio: Array
    agreement: Array
    shift_inside: Array
    shift_outside: Array
    largest_row_share: Array | None
    largest_row: Array | None


def explained_variance_ratio(components: Array, covariances: Array) -> Array:
    """tr(W'ΣW) / tr Σ for each covariance."""
    explained_variance = compute_quadratic_forms(components, covariances).sum(axis=-1)
    return np.asarray(explained_variance / np.trace(covariances, axis1=-2, axis2=-1))


def evaluate(fit: DomainFit, domains: Domains, *, center: bool = True) -> Report:
    """Evaluate `fit` on training or new domains. `center` must equal the value used in the fit."""
    data = preprocess_domains(domains, center=center)
    covariances = data.covariances / np.outer(fit.scale, fit.scale)
    W, k = fit.components, len(fit.components)
    spectra = np.linalg.eigvalsh(covariances)
    shifts = (data.means - fit.mean) / fit.scale
    inside = shifts @ W.T
    variance_fractions, row_indices = None, None
    if not isinstance(domains, Moments):
        variance_fractions, row_indices = _find_largest_rows(
            domains, data.means * center, fit.scale
        )
    return Report(
        rows=data.counts,
        explained_variance_ratio=explained_variance_ratio(W, covariances),
        best_ratio=spectra[:, -k:].sum(axis=1) / spectra.sum(axis=1),
        agreement=np.array(
            [np.sum((W @ compute_projector_factor(S, k)) ** 2) / k for S in covariances]
        ),
        shift_inside=np.linalg.norm(inside, axis=1),
        shift_outside=np.linalg.norm(shifts - inside @ W, axis=1),
        largest_row_share=variance_fractions,
        largest_row=row_indices,
    )


def _find_largest_rows(
    domains: Sequence[Array | WeightedRows], centers: Array, scale: Array
) -> tuple[Array, Array]:
    fractions = []
    for (X, weights), center in zip(map(split_weights, domains), centers, strict=True):
        squared_norms = (X - center) ** 2 @ scale**-2.0
        weights = np.ones(len(X)) if weights is None else weights
        # A weight above 1 stands for several rows.
        fractions.append(np.minimum(weights, 1) * squared_norms / (weights @ squared_norms))
    return np.array([f.max() for f in fractions]), np.array([f.argmax() for f in fractions])
