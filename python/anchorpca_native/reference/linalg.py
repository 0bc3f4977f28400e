"""Eigenpairs, sign conventions, tolerances and result types common to several methods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

type Array = NDArray[Any]

EPS = float(np.finfo(np.float64).eps)

# NumPy and SciPy each load a BLAS thread pool, and the pools contend for cores. Below this size
# the contention costs more than a partial solve saves.
MIN_PARTIAL_SOLVER_SIZE = 500


@dataclass(frozen=True)
class DimensionTest:
    """One test of the hypothesis that a subspace has dimension `dim`."""

    dim: int
    statistic: float
    df: int
    p_value: float


def compute_top_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The `count` largest eigenvalues, descending, and their eigenvectors as columns."""
    p = len(matrix)
    if p >= MIN_PARTIAL_SOLVER_SIZE and 0 < count <= p // 6:
        subset = (p - count, p - 1)
        values, vectors = scipy.linalg.eigh(matrix, subset_by_index=subset, check_finite=False)
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def compute_eigenvalue_tolerance(largest: float, p: int) -> float:
    """Return the tolerance within which eigenvalues count as equal, or as zero."""
    return 4 * p * EPS * largest


def fix_signs(components: Array) -> Array:
    """Make positive the first entry of each row that is within 1e-8 of its largest magnitude."""
    magnitudes = np.abs(components)
    pivot_indices = np.argmax(magnitudes >= magnitudes.max(axis=1, keepdims=True) - 1e-8, axis=1)
    signs: Array = np.sign(components[np.arange(len(components)), pivot_indices])
    return components * signs[:, None]


def compute_quadratic_forms(components: Array, matrix: Array) -> Array:
    """v'Mv for each row v."""
    return np.asarray(((components @ matrix) * components).sum(axis=-1))
