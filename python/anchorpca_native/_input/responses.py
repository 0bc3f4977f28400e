"""Validation of y, for regression and for the sliced methods."""

import datetime
from numbers import Number
from typing import Any

import numpy as np

from .. import _core
from .._base.errors import NonNumericError
from .._base.types import Array
from .containers import check_row_alignment, get_dimension_count, read_column, read_frame
from .containers.model import Column, Frame
from .label_values import is_missing, normalize_label
from .matrix import convert_frame
from .numbers import TIME_TYPES, check_integer_precision, convert_to_numbers


def require_responses(y: Any, estimator: object) -> None:
    """Raise `ValueError` if y is None."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def check_responses(y: Any, n_samples: int, row_index: Any = None) -> Array:
    """Return finite float64 responses: a vector, or a matrix with one column per response."""
    check_row_alignment(row_index, y, "y")
    if type(y) is np.ndarray and y.dtype == np.float64 and y.flags.aligned and y.ndim in (1, 2):
        return _check_values(y, n_samples)
    if get_dimension_count(y) > 1:
        matrix = convert_frame(read_frame(y, "y"), "y")
    else:
        column = read_column(y, "y")
        try:
            block = convert_to_numbers(column)
        except NonNumericError as error:
            raise NonNumericError(f"y is not numeric: {error}.") from None
        if block.ndim == 1:
            check_integer_precision([block], lambda _: "y")
            return _check_values(np.asarray(block, np.float64), n_samples)
        matrix = convert_frame(Frame(None, block), "y")
    check_integer_precision(matrix.blocks, lambda i: matrix.columns.describe_column(i, "y"))
    return _check_values(matrix.to_numpy(), n_samples)


def _check_values(y: Array, n_samples: int) -> Array:
    if len(y) != n_samples:
        raise ValueError(f"y has {len(y)} rows, but X has {n_samples}.")
    if n_samples and not y.size:
        raise ValueError(f"y must have at least one column, got shape {y.shape}.")
    limit = _core.MAX_ABS_VALUE
    if y.size and not (y.min() >= -limit and y.max() <= limit):
        index = tuple(np.argwhere(~(np.abs(y) <= limit))[0])
        cause = "NaN" if np.isnan(y[index]) else f"infinity or a value above {limit:g}"
        raise ValueError(f"Input y contains {cause} (row {index[0]}).")
    return y


def check_response_variance(y: Array, weights: Array | None = None) -> None:
    """Raise `ValueError` unless some response varies enough for float64 arithmetic."""
    if weights is not None:
        first_values = y[:64][weights[:64] > 0]
        if len(first_values) and np.ptp(first_values, axis=0).max() ** 2 >= _core.MIN_VARIANCE:
            return
        y = y[weights > 0]
    if len(y) == 1:
        raise ValueError("X has only 1 sample, and a covariance needs 2.")
    # Nearly always two rows settle the question, without a pass over y.
    if float(np.max(np.abs(y[-1] - y[0]))) ** 2 >= _core.MIN_VARIANCE:
        return
    value_range = float(np.max(np.ptp(y, axis=0)))
    if value_range == 0:
        raise ValueError("y is constant, so there is nothing to explain.")
    if value_range**2 < _core.MIN_VARIANCE:
        raise ValueError(
            f"y has range {value_range:g}, so its variance is below the minimum "
            f"{_core.MIN_VARIANCE:g} for float64 arithmetic; rescale y."
        )


def convert_ordinal_responses(column: Column) -> Array | None:
    """Return numeric or time responses as numbers, and None for class labels."""
    values = column.values
    if values.ndim != 1:
        raise ValueError(f"y must hold one value per row, got shape {values.shape}.")
    if column.decode is not None:
        return None
    if values.dtype.kind == "O":
        present = [value for value in values if not is_missing(value)]
        if present and all(isinstance(value, TIME_TYPES) for value in present):
            values = _convert_time_objects(values, present[0])
        elif not all(isinstance(value, Number) for value in present):
            return None
    elif values.dtype.kind not in "iufcmM":
        return None
    missing = column.missing
    if values.dtype.kind in "mM":
        is_nat = np.isnat(values)
        values, missing = values.view(np.int64), is_nat if is_nat.any() else missing
    return convert_to_numbers(Column(values, missing))


def check_slicing_responses(numbers: Array, n_samples: int, weights: Array | None) -> Array:
    """Return finite float64 values in the same order as `numbers`."""
    if numbers.dtype.kind in "iu" and numbers.itemsize == 8 and len(numbers):
        if weights is not None and len(weights) == len(numbers):
            numbers = np.where(weights > 0, numbers, numbers[weights.argmax()])
        # Differences of large integers survive rounding to float64 where the integers do not.
        numbers = (numbers - numbers.min()).view(np.uint64)
    y = check_responses(np.asarray(numbers, np.float64), n_samples)
    check_response_variance(y, weights)
    return y


def _convert_time_objects(values: Array, example: Any) -> Array:
    def remove_zone(time: Any) -> Any:
        return time.replace(tzinfo=None) if isinstance(time, datetime.datetime) else time

    is_duration = isinstance(example, (datetime.timedelta, np.timedelta64))
    times = [None if is_missing(time) else remove_zone(normalize_label(time)) for time in values]
    return np.array(times, dtype="m8[us]" if is_duration else "M8[us]")
