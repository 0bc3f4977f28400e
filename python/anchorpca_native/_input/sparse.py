"""Validation of SciPy sparse matrices and arrays."""

from typing import Any

import numpy as np

from .. import _core
from .._base.errors import InputErrorTranslator, NonNumericError
from .columns import Columns
from .containers.model import Column
from .numbers import MAX_EXACT_INTEGER, check_integer_precision, convert_to_numbers


def convert_sparse(X: Any, name: str) -> _core.SparseBlock:
    """Return a view for the core, which validates the indices and the stored values."""
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array for {name}, got a sparse array of shape {X.shape}.")
    if X.format not in ("csr", "csc"):
        X = X.tocsr()
    if not all(np.asarray(array).dtype.kind in "iu" for array in (X.indices, X.indptr)):
        raise ValueError(
            f"{name} has malformed indices or indptr: they must be integers, got "
            f"{np.asarray(X.indices).dtype} and {np.asarray(X.indptr).dtype}."
        )
    try:
        data = convert_to_numbers(Column(np.asarray(X.data)))
    except NonNumericError as error:
        raise NonNumericError(f"{name} is not numeric: {error}.") from None
    is_int32 = X.indices.dtype == X.indptr.dtype == np.int32
    indices, indptr = (
        np.require(array, np.int32 if is_int32 else np.int64, ("C", "A"))
        for array in (X.indices, X.indptr)
    )
    values = np.require(data, np.float32 if data.dtype == np.float32 else np.float64, ("C", "A"))
    with InputErrorTranslator(None, None, name):
        block = _core.SparseBlock(
            values, indices, indptr, rows=X.shape[0], cols=X.shape[1], is_csr=X.format == "csr"
        )
    if data.dtype.kind in "iu" and data.itemsize == 8:
        _check_large_integers(X, name)
    return block


def _check_large_integers(X: Any, name: str) -> None:
    if X.nnz == 0 or max(int(X.data.max()), -int(X.data.min())) < MAX_EXACT_INTEGER:
        return
    first_row = np.abs(X[[0]].toarray()[0].astype(np.float64))
    indices = np.flatnonzero(first_row >= MAX_EXACT_INTEGER)
    describe_column = Columns(X.shape[1]).describe_column
    check_integer_precision(
        [X[:, indices].toarray()], lambda index: describe_column(int(indices[index]), name)
    )
