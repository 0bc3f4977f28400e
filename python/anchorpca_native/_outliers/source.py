"""Rows that are read several times, in memory or on Dask workers."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.linear import NO_SCALE
from .._base.types import Array
from .._domain_means import accumulate_means, combine_means, merge_domain_means
from .._input.groups import Groups
from .._input.label_values import match_label, sort_labels
from .._input.weights import make_zero_weight_error
lazy from .._io.dask import map_reduce_groups


class Metric(NamedTuple):
    """The center of each domain, and the scale of each feature, which may be empty."""

    index_of_label: dict[Hashable, int]
    centers: Array
    scale: Array

    def find_domains(self, groups: Groups) -> Array:
        """Return each group's index into `centers`. A group without weight gets any index."""
        indices = self.index_of_label
        return np.array(
            [indices.get(match_label(label, indices), 0) for label in groups.labels], np.intp
        )


class RowSource(NamedTuple):
    """The arguments of a `fit`. `groups` holds them after validation, unless X is on Dask."""

    X: Any
    domains: Any
    sample_weight: Any
    groups: Groups | None
    # Whether all rows count as one domain, however they are grouped.
    is_pooled: bool

    def map_reduce[Result](
        self,
        map_groups: Callable[[Groups], Result],
        reduce_results: Callable[[Sequence[Result]], Result],
    ) -> Result:
        """Apply `map_groups` to each block of rows, and reduce the results in order."""
        if self.groups is not None:
            return map_groups(self.groups)
        return map_reduce_groups(
            self.X, self.domains, map_groups, reduce_results, self.sample_weight
        )

    def fit_metric(
        self, select_rows: Callable[[Groups], Groups] | None = None, *, with_scale: bool = False
    ) -> tuple[Metric, Array]:
        """Return the metric of the selected rows, and each domain's weight sum."""
        means = self.map_reduce(
            partial(_map_selected, accumulate_means, select_rows), merge_domain_means
        ).means
        if not means:
            raise (
                ValueError("X holds no rows.")
                if self.sample_weight is None
                else make_zero_weight_error()
            )
        labels = sort_labels(means)
        parts = [means[label] for label in labels]
        pooled = combine_means(parts)
        scale = NO_SCALE
        if with_scale:
            sum_squares = partial(_sum_squared_deviations, pooled.storage[0])
            squares = self.map_reduce(partial(_map_selected, sum_squares, select_rows), add_arrays)
            scale = _core.compute_scales(pooled.storage[0], squares, divisor=pooled.row_count)
        indices = {label: 0 if self.is_pooled else index for index, label in enumerate(labels)}
        parts = [pooled] if self.is_pooled else parts
        centers = np.array([part.storage[0] for part in parts])
        return Metric(indices, centers, scale), np.array([part.row_count for part in parts])


def add_arrays(arrays: Sequence[Array]) -> Array:
    """Reduce the results of several blocks to their sum."""
    return np.asarray(np.sum(arrays, axis=0))


def _map_selected[Result](
    map_groups: Callable[[Groups], Result],
    select_rows: Callable[[Groups], Groups] | None,
    groups: Groups,
) -> Result:
    return map_groups(groups if select_rows is None else select_rows(groups))


def _sum_squared_deviations(center: Array, groups: Groups) -> Array:
    with groups.translate_errors():
        return _core.sum_squared_deviations(groups.blocks, center)
