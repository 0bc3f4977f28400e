"""Validation of `sample_weight`. A weight is a frequency: 2 repeats a row and 0 removes it."""

from numbers import Real
from typing import Any

import numpy as np

from .. import _core
from .._base.errors import NonNumericError
from .._base.types import Array, Blocks, Table, WeightedBlocks
from .containers import check_row_alignment, read_column
from .numbers import convert_to_numbers


def check_weights(values: Any, n_samples: int, row_index: Any = None) -> Array | None:
    """Return None, or one float64 weight per row. A single number is the weight of every row."""
    if values is None:
        return None
    if isinstance(values, Real) or (type(values) is np.ndarray and values.ndim == 0):
        values = np.full(n_samples, values)
    check_row_alignment(row_index, values, "sample_weight")
    try:
        numbers = convert_to_numbers(read_column(values, "sample_weight"))
    except NonNumericError as error:
        raise NonNumericError(f"sample_weight is not numeric: {error}.") from None
    if numbers.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(
            f"sample_weight must have shape ({n_samples},), one weight per row of X, got "
            f"{numbers.shape}."
        )
    weights = np.require(numbers.reshape(-1), np.float64, ("C", "A"))
    limit = _core.MAX_ABS_VALUE
    # As unsigned integers, negative numbers and NaN exceed every valid weight, which saves a pass.
    if weights.view(np.uint64).max(initial=0) > np.float64(limit).view(np.uint64):
        for row in np.flatnonzero(~((weights >= 0) & (weights <= limit)))[:1]:
            raise ValueError(
                f"sample_weight must be finite, from 0 to {limit:g}, got {weights[row]} "
                f"(row {row})."
            )
    return weights


def require_positive_weight(weights: Array | None) -> None:
    """Raise `ValueError` if every row has weight 0."""
    if weights is not None and not (weights[:64].any() or weights.any()):
        raise make_zero_weight_error()


def make_zero_weight_error() -> ValueError:
    """Return the error for input without a row of positive weight."""
    return ValueError("sample_weight is zero for every row, so no rows remain.")


def attach_weights(blocks: Blocks, weights: Array | None) -> Table:
    """Return the table that the core takes."""
    return blocks if weights is None else WeightedBlocks(blocks, weights)


def count_expanded_rows(n_samples: int, weights: Array | None) -> float:
    """Return the sum of the weights, or the number of positive ones if that is larger."""
    if weights is None:
        return n_samples
    return max(float(weights.sum()), int(np.count_nonzero(weights)))
