"""pandas frames, series, indexes and arrays, with NumPy, nullable and Arrow dtypes."""

from typing import Any

import numpy as np
lazy import pandas as pd

from . import arrow
from .model import Column, Frame, make_object_column

# Below this row count, copying a frame is faster than taking a view of each column.
_MAX_COPIED_ROWS = 10_000


def read_frame(frame: Any) -> Frame | None:
    """Return None unless `frame` is a DataFrame."""
    if not isinstance(frame, pd.DataFrame):
        return None
    labels = frame.columns.tolist()
    is_short = len(frame) < _MAX_COPIED_ROWS
    sample = (frame if is_short else frame.iloc[:1]).to_numpy()
    # Under copy-on-write a read-only result is a view, so all columns have its dtype.
    if not sample.flags.writeable and sample.dtype.kind in "biuf" and len(labels) > 1:
        return Frame(labels, sample if is_short else frame.to_numpy())
    if is_short and sample.dtype.kind in "biuf" and set(frame.dtypes.tolist()) == {sample.dtype}:
        return Frame(labels, sample)
    if is_short and _is_exact_float64_copy(sample, frame):
        return Frame(labels, sample)
    return Frame(labels, [_read_array(series) for _, series in frame.items()])


def _is_exact_float64_copy(matrix: Any, frame: Any) -> bool:
    """Whether converting float64 and int64 columns to `matrix` has rounded no value."""
    return (
        set(frame.dtypes.tolist()) == {np.dtype(np.float64), np.dtype(np.int64)}
        and np.abs(matrix).max(initial=0) < 2**53
    )


def read_column(values: Any) -> Column | None:
    """Return None unless `values` is a Series, an Index or an extension array."""
    is_column = isinstance(values, (pd.Series, pd.Index, pd.api.extensions.ExtensionArray))
    return _read_array(values) if is_column else None


def _read_array(values: Any) -> Column:
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return Column(values.to_numpy())
    array = getattr(values, "array", values)
    if isinstance(dtype, pd.ArrowDtype):
        column = arrow.read_column(array.__arrow_array__())
        assert column is not None
        return column
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Column(array.tz_convert(None).to_numpy(), is_utc=True)
    if isinstance(dtype, pd.SparseDtype):
        return Column(array.to_dense())
    if hasattr(dtype, "numpy_dtype"):  # Nullable numbers and booleans.
        missing = array.isna()
        if not missing.any():
            return Column(array.to_numpy(dtype.numpy_dtype))
        return Column(array.to_numpy(dtype.numpy_dtype, na_value=0), missing)
    if isinstance(dtype, pd.CategoricalDtype):
        codes, categories, is_ordered = array.codes, dtype.categories, dtype.ordered
    else:
        (codes, categories), is_ordered = array.factorize(), False
    return Column(
        codes,
        codes < 0 if codes.min(initial=0) < 0 else None,
        decode=lambda rows: _read_categories(categories.take(codes[rows])),
        ordered_categories=_read_categories(categories) if is_ordered else None,
    )


def _read_categories(categories: Any) -> Column:
    is_text_or_object = categories.dtype.kind in "OU"
    return make_object_column(categories.tolist()) if is_text_or_object else _read_array(categories)


def get_row_index(values: Any) -> Any:
    """Return the index of a DataFrame or a Series, and None for other objects."""
    return values.index if isinstance(values, (pd.DataFrame, pd.Series)) else None


def is_reordering(index: Any, other: Any) -> bool:
    """Whether two indexes hold the same entries in different orders."""
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    codes, entries = index.append(other).factorize(use_na_sentinel=False)
    first, second = (np.bincount(half, minlength=len(entries)) for half in np.split(codes, 2))
    return bool((first == second).all() and (codes[: len(index)] != codes[len(index) :]).any())
