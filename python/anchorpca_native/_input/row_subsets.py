"""Copies of selected rows of a matrix, for estimators that are refitted on folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from .._base.types import Array
from .containers import is_sparse
from .matrix import check_matrix


def take_rows(X: Any, rows: Array | slice) -> Any:
    """Return these rows of a validated matrix, as an array or as a CSR matrix if X is sparse."""
    if is_sparse(X):
        return X.tocsr()[rows]
    blocks = [block[rows] for block in check_matrix(X, min_samples=0).blocks]
    return blocks[0] if len(blocks) == 1 and blocks[0].ndim == 2 else np.column_stack(blocks)


def stack_rows(matrices: Sequence[Any]) -> Any:
    """Return the rows of validated matrices as one array, or as CSR if any matrix is sparse."""
    parts = [take_rows(X, slice(None)) for X in matrices]
    if any(map(is_sparse, parts)):
        return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, parts)), format="csr")
    return np.concatenate(parts)
