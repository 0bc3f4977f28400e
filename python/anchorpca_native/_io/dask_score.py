"""The coefficient of determination on Dask, from sums that the workers reduce."""

import warnings
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from .._base.types import Array
from .._input.matrix import MatrixView
from .._input.responses import check_responses
from .._input.weights import make_zero_weight_error
from .dask_matrix import DaskMatrix


class _ScoreSums(NamedTuple):
    """Weighted sums over some rows, with one entry per response."""

    row_count: int
    weight: float
    # The mean of y is origin + mean_offset. The origin is a row of y, so large offsets cancel.
    origin: Array
    mean_offset: Array
    total_squares: Array
    residual_squares: Array


def compute_r2_on_dask(X: DaskMatrix, predict: Callable[[MatrixView], Array]) -> float:
    """Return scikit-learn's `r2_score` for the inputs "y" and "sample_weight"."""
    y = X.split_input("y", check_responses)
    sums = X.map_reduce(partial(_sum_block, predict), partial(reduce, _merge_sums), y)
    if sums.weight == 0:
        raise make_zero_weight_error()
    if sums.row_count < 2:
        message = "R^2 score is not well-defined with less than two samples."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
        return np.nan
    ratios = (sums.residual_squares != 0).astype(np.float64)  # The value for a constant response.
    np.divide(sums.residual_squares, sums.total_squares, out=ratios, where=sums.total_squares != 0)
    return float(1 - ratios.mean())


def _sum_block(predict: Callable[[MatrixView], Array], X: MatrixView, y: Any) -> _ScoreSums:
    row_count = X.n_samples
    y = check_responses(y, row_count).reshape(row_count, -1)
    weights = np.ones(row_count) if X.weights is None else X.weights
    predictions = predict(X).reshape(row_count, -1)
    if predictions.shape != y.shape:
        raise ValueError(
            f"y has {y.shape[1]} columns, but the model has {predictions.shape[1]} responses."
        )
    weight, origin = float(weights.sum()), y[weights.argmax()].copy()
    if not weights.all():
        y, predictions, weights = (values[weights > 0] for values in (y, predictions, weights))
    offsets = y - origin
    mean_offset = weights @ offsets / (weight or 1)
    squares = (weights @ np.square(terms) for terms in (offsets - mean_offset, y - predictions))
    return _ScoreSums(len(y), weight, origin, mean_offset, *squares)


def _merge_sums(first: _ScoreSums, second: _ScoreSums) -> _ScoreSums:
    if first.weight < second.weight:  # The origin must be a row with nonzero weight.
        first, second = second, first
    weight = first.weight + second.weight
    fraction = second.weight / (weight or 1)
    difference = (second.origin - first.origin) + (second.mean_offset - first.mean_offset)
    return _ScoreSums(
        first.row_count + second.row_count,
        weight,
        first.origin,
        first.mean_offset + fraction * difference,
        first.total_squares + second.total_squares + first.weight * fraction * difference**2,
        first.residual_squares + second.residual_squares,
    )
