"""Conversion of columns to the numeric dtypes that the core reads."""

import datetime
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._base.errors import NonNumericError
from .._base.types import Array, Blocks
from .containers.model import Column
from .label_values import is_missing

NATIVE_DTYPES = frozenset(np.dtype(code) for code in "fd?bhilqBHILQ")
TIME_TYPES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)

MAX_EXACT_INTEGER = 2**53
# Integers may be rounded to float64 by at most this fraction of their range.
_MAX_ROUNDING_RATIO = 1e-5


def convert_to_numbers(column: Column) -> Array:
    """Return the values in a dtype of `NATIVE_DTYPES`, with NaN for missing ones.

    Raises `NonNumericError` with the cause alone, which the caller prefixes with the location.
    """
    values, missing = column.values, column.missing
    if column.decode is not None:
        rows = np.arange(len(values)) if missing is None else np.flatnonzero(~missing)
        decoded = convert_to_numbers(column.decode(rows))
        values = np.zeros(len(values), decoded.dtype)
        values[rows] = decoded
    elif values.dtype not in NATIVE_DTYPES or not values.flags.aligned:
        values = _convert_array(values)
    return values if missing is None else np.where(missing, np.nan, values)


def _convert_array(values: Array) -> Array:
    kind = values.dtype.kind
    if kind == "O":
        return _convert_objects(values)
    if kind in "mM":
        raise NonNumericError("it holds times")
    if kind == "c":
        raise NonNumericError("Complex data not supported")
    native = values.dtype if kind in "UST" else values.dtype.newbyteorder("=")
    return _cast(values, native if native in NATIVE_DTYPES else np.float64)


def _cast(values: Array, dtype: Any) -> Array:
    try:
        return values.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise NonNumericError(str(error)) from None


def _convert_objects(values: Array) -> Array:
    types = set(map(type, values.flat))
    if any(issubclass(kind, TIME_TYPES) for kind in types):
        raise NonNumericError("it holds times")
    if any(issubclass(kind, (complex, np.complexfloating)) for kind in types):
        raise NonNumericError("Complex data not supported")
    if any(issubclass(kind, (list, tuple, np.ndarray)) for kind in types):
        return _stack_arrays(values)
    if types and all(issubclass(kind, (int, np.integer)) for kind in types):
        low, high = int(values.min()), int(values.max())
        if low >= -(2**63) and high < 2**63:
            return values.astype(np.int64)
        if _is_lost_to_rounding(low, high):
            raise NonNumericError(_describe_rounding(low, high))
    if not types <= {float, int}:
        values = np.where(np.vectorize(is_missing, otypes=[bool])(values), np.nan, values)
    return _cast(values, np.float32 if types == {np.float32} else np.float64)


def _stack_arrays(values: Array) -> Array:
    """Expand a column that holds an array in each row, such as an embedding."""
    shapes = {np.shape(item) for item in values.flat if item is not None}
    if len(shapes) > 1 or values.ndim > 1:
        raise NonNumericError(f"it holds arrays of different shapes, such as {sorted(shapes)[:2]}")
    placeholder = np.full(shapes.pop(), np.nan, np.float32)
    return convert_to_numbers(
        Column(np.array([placeholder if item is None else item for item in values]))
    )


def _is_lost_to_rounding(low: int, high: int) -> bool:
    magnitude = max(-low, high)
    spacing = float(magnitude) * sys.float_info.epsilon
    return magnitude > MAX_EXACT_INTEGER and 0 < (high - low) * _MAX_ROUNDING_RATIO < spacing


def _describe_rounding(low: int, high: int) -> str:
    return (
        f"it holds integers from {low} to {high}, whose differences are lost when they are "
        "rounded to float64; subtract an offset first"
    )


def find_first_positive_rows(codes: Array | None, weights: Array) -> Array:
    """Return the first row of positive weight of each code that has one."""
    rows = np.flatnonzero(weights)
    return rows[:1] if codes is None or not len(rows) else rows[_core.factorize(codes[rows])[1]]


def check_integer_precision(
    blocks: Blocks,
    describe_column: Callable[[int], str],
    codes: Array | None = None,
    first_rows: Any = (0,),
    weights: Array | None = None,
) -> None:
    """Raise `ValueError` if rounding to float64 would distort the variance of an integer column.

    Each group of `codes` is tested on its own. Such a column is large in every row, so the columns
    that are small in the group's entry of `first_rows` need no pass over the data. Rows of weight 0
    are ignored.
    """
    start = 0
    for block in blocks:
        if not isinstance(block, np.ndarray):  # Sparse blocks are tested when they are converted.
            return
        if block.dtype.kind in "iu" and block.itemsize == 8 and block.size:
            matrix = block.reshape(len(block), -1)
            if weights is not None and not weights[list(first_rows)].all():
                first_rows = find_first_positive_rows(codes, weights)
            is_large = np.abs(matrix[list(first_rows)].astype(np.float64)) >= MAX_EXACT_INTEGER
            for group, index in np.argwhere(is_large):
                rows = slice(None) if codes is None else codes == codes[first_rows[group]]
                values = matrix[rows, index]
                values = values if weights is None else values[weights[rows] > 0]
                low, high = int(values.min()), int(values.max())
                if _is_lost_to_rounding(low, high):
                    subject = describe_column(start + int(index))
                    raise ValueError(f"{subject} is not usable: {_describe_rounding(low, high)}.")
        start += block.shape[1] if block.ndim == 2 else 1
