"""The number of components of a multi-domain fit, chosen by a fraction of the pooled variance."""

from collections.abc import Callable

import numpy as np

from .moments import DomainFit, PreprocessedDomains

FRACTION_TOLERANCE = 1e-12


def fit_count_or_fraction[Fit: DomainFit](
    fit_count: Callable[[int], Fit], n_components: float, data: PreprocessedDomains
) -> Fit:
    """Return the fit with `n_components`, or with the smallest count that explains a fraction."""
    if n_components >= 1:
        return fit_count(int(n_components))
    pooled = data.compute_pooled_covariance()
    min_variance = (n_components - FRACTION_TOLERANCE) * np.trace(pooled)
    # No subspace explains more than pooled PCA's, so smaller counts cannot reach the fraction.
    first_count = 1 + np.count_nonzero(np.cumsum(np.linalg.eigvalsh(pooled)[::-1]) < min_variance)
    for count in range(first_count, len(pooled)):
        fit = fit_count(count)
        if fit.explained_variance.sum() >= min_variance:
            return fit
    return fit_count(len(pooled))
