"""Validation of input that may have missing values, all of which become NaN."""

from typing import Any

import numpy as np

from .containers import is_mapping, is_sparse
from .groups import Groups, check_groups, is_matrix_collection
from .matrix import MatrixView, check_matrix


def check_incomplete_matrix(X: Any, *, min_samples: int = 1, min_features: int = 1) -> MatrixView:
    """`check_matrix` for a dense matrix that may have masked values."""
    return check_matrix(_replace_masked(X), min_samples=min_samples, min_features=min_features)


def check_incomplete_groups(X: Any, domains: Any) -> Groups:
    """`check_groups` for dense matrices that may have masked values."""
    if not is_matrix_collection(X):
        return check_groups(_replace_masked(X), domains)
    if is_mapping(X):
        return check_groups({key: _replace_masked(matrix) for key, matrix in X.items()}, domains)
    return check_groups(list(map(_replace_masked, X)), domains)


def _replace_masked(X: Any) -> Any:
    """Return X with NaN for masked values. `check_matrix` converts nulls itself."""
    if is_sparse(X):
        raise TypeError(
            "Sparse data was passed for X, but imputation requires dense data; use X.toarray()."
        )
    if isinstance(X, (list, tuple)) and any(map(np.ma.is_masked, X)):
        X = np.ma.stack(X)
    if not isinstance(X, np.ma.MaskedArray) or not np.ma.is_masked(X):
        return X
    values = X.data if X.dtype.kind in "biufc" else X.data.astype(object)
    return np.where(X.mask, np.nan, values)
