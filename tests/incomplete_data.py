"""Simulated rows with missing values, and the error of their imputation."""

import numpy as np


def make_factor_rows(rng, counts, n_features, *, offset=1.0, noise=0.2, specificity=0.0):
    """Rows of four factors plus noise, and their labels. Domains have their own means."""
    shared = rng.normal(size=(4, n_features)) / 2
    parts = [
        rng.normal(size=(count, 4)) @ (shared + specificity * rng.normal(size=shared.shape))
        + noise * rng.normal(size=(count, n_features))
        + offset * rng.normal(size=n_features)
        for count in counts
    ]
    return np.vstack(parts), np.repeat(np.arange(len(counts)), counts)


def remove_values(rng, X, fraction=0.1):
    return np.where(rng.random(X.shape) < fraction, np.nan, X)


def compute_rmse(imputed, expected, incomplete):
    return np.sqrt(np.mean((imputed - expected)[np.isnan(incomplete)] ** 2))
