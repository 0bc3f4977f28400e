"""Dispatch from a container to the adapter of its library."""

import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse
lazy import narwhals

from . import arrow, pandas, polars
from .model import Column, Frame, make_object_column

_ADAPTERS: dict[str, ModuleType] = {"pandas": pandas, "polars": polars, "pyarrow": arrow}

# What to pass instead of an object that is not a matrix, by the end of its class name.
_ALTERNATIVES = {
    "AnnData": "Pass its X attribute, or one of its layers.",
    "LazyFrame": "Call its collect method first.",
    "GroupBy": "Pass the ungrouped feature columns, and the grouping column as domains.",
    "Dataset": "Pass one of its variables as a 2D array, or a data frame of them.",
    "generator": "To stream chunks of rows, use DomainMoments.from_chunks.",
}


def _get_library(value: Any) -> str:
    """The name of the known library that defines the class of `value` or one of its bases."""
    return _find_defining_library(value.__class__)


@cache
def _find_defining_library(kind: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((name for name in packages if name in (*_ADAPTERS, "xarray")), "")


def _is_data_array(value: Any) -> bool:
    return _get_library(value) == "xarray" and isinstance(value, sys.modules["xarray"].DataArray)


def _has_array_interface(value: Any) -> bool:
    # Without one, NumPy indexes the object recursively, which never ends for an AnnData.
    is_convertible = hasattr(type(value), "__array__") or hasattr(value, "__array_interface__")
    return is_convertible and not isinstance(value, Mapping)


def is_dask(value: Any) -> bool:
    """Whether `value` is a Dask collection, or an xarray array that wraps one."""
    if not hasattr(type(value), "__dask_graph__"):
        return False
    return _get_library(value) != "xarray" or (_is_data_array(value) and is_dask(value.data))


def is_sparse(value: Any) -> bool:
    """Whether `value` is a SciPy sparse matrix or array."""
    return bool(scipy.sparse.issparse(value))


def is_mapping(value: Any) -> bool:
    """Whether `value` is a mapping, other than a DOK sparse matrix or an xarray Dataset."""
    return isinstance(value, Mapping) and not is_sparse(value) and _get_library(value) != "xarray"


def unwrap_array(value: Any) -> tuple[Any, list[Any] | None]:
    """Return the array inside an xarray array and its column labels, or `value` and None."""
    if not _is_data_array(value):
        return value, None
    index = value.indexes.get(value.dims[1]) if value.ndim == 2 else None
    return value.data, None if index is None else index.tolist()


def _read_native_frame(X: Any) -> Frame | None:
    adapter = _ADAPTERS.get(_get_library(X))
    frame: Frame | None = adapter.read_frame(X) if adapter else None
    return frame


def _read_native_column(values: Any) -> Column | None:
    adapter = _ADAPTERS.get(_get_library(values))
    column: Column | None = adapter.read_column(values) if adapter else None
    return column


def read_frame(X: Any, name: str) -> Frame:
    """Convert an dense in-memory matrix of any library. The result may have any dimension count."""
    if isinstance(X, np.ndarray):
        return Frame(None, X)
    if (frame := _read_native_frame(X)) is not None:
        return frame
    if is_dask(X):
        raise TypeError(f"{name} is a Dask collection, which this call would have to load whole.")
    if is_sparse(X):
        raise TypeError(f"Sparse data was passed for {name}, but dense data is required.")
    if _is_data_array(X):
        array, labels = unwrap_array(X)
        return Frame(labels, read_frame(array, name).content)
    if (column := _read_native_column(X)) is not None:
        first = column.values[0] if len(column.values) else None
        holds_rows = isinstance(first, (list, np.ndarray))
        return Frame(None, [column] if holds_rows else column.values)
    if isinstance(X, Sequence) and not isinstance(X, (str, bytes)):
        return Frame(None, _read_sequence(X))
    if narwhals.dependencies.is_into_dataframe(X):  # Modin, cuDF and others.
        return read_frame(narwhals.from_native(X, eager_only=True).to_arrow(), name)
    if _has_array_interface(X):
        return Frame(None, np.asarray(X))
    kind = type(X).__name__
    advice = next((f" {text}" for end, text in _ALTERNATIVES.items() if kind.endswith(end)), "")
    raise TypeError(f"{name} must be a 2D array or a data frame, got {kind}.{advice}")


def _read_sequence(rows: Sequence[Any]) -> Any:
    if np.ma.MaskedArray in set(map(type, rows)):  # `np.asarray` would drop the masks.
        return np.ma.stack(rows)
    array = np.asarray(rows)
    # Beside floats, NumPy rounds large integers.
    may_be_rounded = array.dtype == np.float64 and np.abs(array).max(initial=0) >= 2**53
    return np.array(rows, dtype=object) if may_be_rounded else array


def read_column(values: Any, name: str) -> Column:
    """Convert one value per row. An (n, 1) matrix or a one-column frame counts as a column."""
    column = _read_native_column(values) or _read_other_column(values, name)
    if column.values.shape[1:] == (1,):
        column.values = column.values[:, 0]
        column.missing = None if column.missing is None else column.missing.reshape(-1)
    return column


def _read_other_column(values: Any, name: str) -> Column:
    if isinstance(values, np.ndarray):
        missing = np.ma.getmaskarray(values) if np.ma.is_masked(values) else None
        return Column(np.asarray(values), missing)
    if (frame := _read_native_frame(values)) is not None:
        if not isinstance(frame.content, list):
            return Column(frame.content)
        if len(frame.content) != 1:
            raise ValueError(f"{name} must hold one value per row, got shape {values.shape}.")
        return frame.content[0]
    if is_dask(values):
        raise TypeError(f"{name} is a Dask collection, but X is in memory. Compute {name} first.")
    if _has_array_interface(values) and not np.isscalar(values):
        return Column(np.asarray(values))
    if isinstance(values, (str, bytes, Mapping, Set)) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must hold one value per row, got {type(values).__name__!r}.")
    return make_object_column(values)


def get_dimension_count(values: Any) -> int:
    """Return the number of dimensions of an array-like object, without converting a frame."""
    return len(values.shape) if hasattr(values, "shape") else np.asarray(values).ndim


def get_row_index(values: Any) -> Any:
    """Return the pandas index of the rows of a pandas or xarray object, and otherwise None."""
    if _is_data_array(values):
        return values.indexes.get(values.dims[0]) if values.ndim else None
    return pandas.get_row_index(values) if _get_library(values) == "pandas" else None


def get_ordered_categories(values: Any) -> Column | None:
    """Return the categories of an ordered categorical, also if it is a Dask series."""
    if is_dask(values):
        values = getattr(values, "_meta", None)
    column = _read_native_column(values)
    if column is None and _read_native_frame(values) is not None:
        column = read_column(values, "domains")
    return None if column is None else column.ordered_categories


def check_row_alignment(row_index: Any, values: Any, name: str) -> None:
    """Raise `ValueError` if matching `values` to rows by position and by index would differ."""
    other = None if row_index is None else get_row_index(values)
    if other is not None and pandas.is_reordering(row_index, other):
        raise ValueError(
            f"The index of {name} is a permutation of the index of X, so matching rows by position "
            f"and by index would differ. Pass {name}.loc[X.index] to match by index, or "
            f"{name}.to_numpy() to match by position."
        )
