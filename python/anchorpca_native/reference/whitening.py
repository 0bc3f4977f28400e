"""Whitening of scores."""

import numpy as np

from .linalg import Array


def whiten_scores(scores: Array, *, center: bool = True) -> Array:
    """Standardise the training scores, then multiply by the inverse root of their correlation."""
    deviations = scores - center * scores.mean(axis=0)
    covariance = deviations.T @ deviations / (len(scores) - 1)
    scales = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(scales, scales))
    whitened: Array = (scores / scales) @ (vectors / np.sqrt(values)) @ vectors.T
    return whitened
