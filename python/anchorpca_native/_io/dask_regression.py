"""Principal component regression on Dask, from the joint moments of X and y."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from typing import Any

import numpy as np

from .. import _core
from .._base.types import Array
from .._input.folds import Folds, RowSet, sum_weights
from .._input.matrix import MatrixView
from .._input.responses import check_response_variance, check_responses
from .._input.weights import make_zero_weight_error
from .dask_matrix import DaskMatrix
from .dask_moments import PartialMoments, merge_partial_moments

# Bounds the number of fold models that are in memory, and that are sent to a worker, at once.
_MAX_FOLDS_PER_PASS = 64
# The fields of a model that `_core.compute_held_out_errors` takes.
_MODEL_FIELDS = ("components", "mean", "scale", "gains", "response_mean")


class DaskRegression:
    """Fits on a `DaskMatrix` that has the input "y". The constructor reads the rows once.

    With `folds`, `weights` must be `X.load_weights()`.
    """

    def __init__(
        self,
        X: DaskMatrix,
        options: dict[str, Any],
        folds: Folds | None = None,
        weights: Array | None = None,
    ) -> None:
        self._X, self._options, self._weights = X, options, weights
        self._y = X.split_input("y", check_responses)
        self._folds = folds or Folds([], [])
        row_sets = self._folds.training or self._folds.held_out
        # Without a partition, the moments of all rows are one more group, after the folds.
        is_partition = bool(row_sets) and not self._folds.training
        result, y_extremes = X.map_reduce(
            partial(_accumulate_block, not is_partition),
            _merge_block_results,
            self._y,
            *([X.split_row_sets(row_sets)] if row_sets else []),
        )
        if not result.moments:
            raise make_zero_weight_error()
        self._epsilons = result.column_epsilons
        self._fold_moments = [result.moments[fold] for fold in range(len(row_sets))]
        self._total = (
            _combine(self._fold_moments) if is_partition else result.moments[len(row_sets)]
        )
        check_response_variance(y_extremes[: self._total.count])
        self.response_ndim = y_extremes.ndim

    def fit(self, n_components: int) -> dict[str, Any]:
        """Return the fields of `_core.fit_pcr`."""
        return self._fit_model(self._total, None, n_components).get_fields()

    def cross_validate(self, n_components: int) -> Array:
        """Return the errors of `_core.cross_validate_pcr`."""
        full_model = self._fit_model(self._total, None, n_components)
        errors = []
        for batch in batched(self._fit_folds(full_model), _MAX_FOLDS_PER_PASS, strict=False):
            held_out, models, counts = zip(*batch, strict=True)
            sums = self._X.map_reduce(
                partial(_sum_held_out_errors, models),
                _sum_arrays,
                self._y,
                self._X.split_row_sets(held_out),
            )
            for fold_sums, fold_counts, rows in zip(sums, counts, held_out, strict=True):
                errors.append(fold_sums[fold_counts] / sum_weights(rows, self._weights))
        return np.array(errors)

    def _fit_folds(self, full_model: _core.PcrModel) -> Iterator[tuple[RowSet, list[Array], Array]]:
        """Yield each fold's held-out rows, its model, and its matching component counts."""
        held_out, training = self._folds
        n_components = len(full_model.get_fields()["gains"])
        all_moments = self._fold_moments if training else _combine_others(self._fold_moments, [])
        for fold, moments in enumerate(all_moments):
            rows = [training[fold]] if training else [*held_out[:fold], *held_out[fold + 1 :]]
            model = self._fit_model(moments, rows, n_components)
            sum_products = partial(self._sum_products, rows)
            counts = _core.match_component_counts(
                full_model,
                model,
                moments,
                rows,
                sum_products,
                center=self._options["center"],
                weights=self._weights,
            )
            fields = model.get_fields()
            yield held_out[fold], [fields[name] for name in _MODEL_FIELDS], counts

    def _fit_model(
        self, moments: _core.Moments, row_sets: list[RowSet] | None, n_components: int
    ) -> _core.PcrModel:
        sum_products = partial(self._sum_products, row_sets)
        return _core.fit_pcr_moments(
            moments, self._epsilons, sum_products, n_components=n_components, **self._options
        )

    def _sum_products(self, row_sets: list[RowSet] | None, *arrays: Array) -> tuple[Array, Array]:
        """Make the pass over `row_sets`, or all rows, that resolves small eigenvalues."""
        cross_products, score_gram = self._X.map_reduce(
            partial(_compute_block_products, arrays),
            _sum_arrays,
            self._y,
            *([self._X.split_row_sets(row_sets)] if row_sets else []),
        )
        return cross_products, score_gram


def _combine(parts: list[_core.Moments]) -> _core.Moments:
    return _core.combine_each([parts])[0]


def _combine_others(
    parts: list[_core.Moments], outside: list[_core.Moments]
) -> Iterator[_core.Moments]:
    """Yield for each part the moments of the others and `outside`, in O(n log n) merges."""
    if len(parts) == 1:
        yield outside[0]
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    yield from _combine_others(left, [_combine(outside + right)])
    yield from _combine_others(right, [_combine(outside + left)])


def _accumulate_block(
    includes_total: bool, X: MatrixView, y: Any, row_sets: Sequence[RowSet] = ()
) -> tuple[PartialMoments, Array]:
    y = check_responses(y, X.n_samples)
    row_sets = [*row_sets, range(X.n_samples)] if includes_total else row_sets
    nonempty = {group: rows for group, rows in enumerate(row_sets) if len(rows)}
    moments = _core.accumulate_row_sets(
        X.make_table(y), list(nonempty.values()), n_features=X.columns.n_features
    )
    epsilons = _core.get_column_epsilons(X.blocks)
    extremes = _find_extremes(y if X.weights is None else y[X.weights > 0])
    return PartialMoments(dict(zip(nonempty, moments, strict=True)), epsilons), extremes


def _find_extremes(y: Array) -> Array:
    return np.array([y.min(axis=0), y.max(axis=0)]) if len(y) else y


def _merge_block_results(
    results: list[tuple[PartialMoments, Array]],
) -> tuple[PartialMoments, Array]:
    moments, extremes = zip(*results, strict=True)
    return merge_partial_moments(moments), _find_extremes(np.concatenate(extremes))


def _compute_block_products(
    arrays: tuple[Array, ...], X: MatrixView, y: Any, row_sets: list[RowSet] | None = None
) -> list[Array]:
    table = X.make_table(check_responses(y, X.n_samples))
    return list(_core.compute_block_products(table, row_sets or [range(X.n_samples)], *arrays))


def _sum_held_out_errors(
    models: Sequence[list[Array]], X: MatrixView, y: Any, held_out: list[RowSet]
) -> list[Any]:
    table = X.make_table(check_responses(y, X.n_samples))
    sums = [sum_weights(rows, X.weights) for rows in held_out]
    return [
        weight * _core.compute_held_out_errors(table, rows, *model) if weight else 0.0
        for model, rows, weight in zip(models, held_out, sums, strict=True)
    ]


def _sum_arrays(results: list[list[Any]]) -> list[Any]:
    return [sum(terms) for terms in zip(*results, strict=True)]
