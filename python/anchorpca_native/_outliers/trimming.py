"""The removal of rows that lie far from the mean of their domain."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.types import Array, GroupedBlocks, WeightedBlocks
from .._input.groups import Groups
from .._input.parameters import check_nonnegative
from .._moments import DomainMoments, GroupMoments, check_groups_or_moments, merge_moments
from .source import Metric, RowSource

_DEFAULT_CUTOFF = 3.0
_ITERATION_COUNT = 3
# A huge outlier moves the mean so far that all other distances are equal within rounding, or
# inflates a scale so much that smaller outliers are masked. Each further iteration removes the
# outliers of one such magnitude.
_MAX_ITERATION_COUNT = 32
_MAX_SCALE_RATIO = 100


def check_trim_outliers(value: Any) -> float | None:
    """Return the cutoff, or None if no rows are trimmed."""
    if isinstance(value, (bool, np.bool_)):
        return _DEFAULT_CUTOFF if value else None
    if (cutoff := check_nonnegative("trim_outliers", value)) == 0:
        raise ValueError(f"trim_outliers must be True, False or a positive cutoff, got {value!r}.")
    return cutoff


class _RowDistances(NamedTuple):
    """One entry per row, through all tables in order. `weights` is empty if there are none."""

    distances: Array
    domains: Array
    weights: Array


class _TrimRule(NamedTuple):
    """Workers apply this to their own rows, so no pass depends on the row order of another."""

    metric: Metric
    thresholds: Array
    # For in-memory rows, the result of `_measure_rows`.
    rows: _RowDistances | None = None

    def apply(self, groups: Groups) -> tuple[Groups, Array]:
        """Return `groups` with weight 0 for the outliers, and a mask of those."""
        rows = self.rows or _measure_rows(self.metric, groups)
        is_retained = rows.distances <= self.thresholds[rows.domains]
        weights = is_retained * rows.weights if rows.weights.size else is_retained.astype(float)
        parts = np.split(weights, np.cumsum(_core.count_table_rows(groups.blocks))[:-1])
        tables = [
            WeightedBlocks(table.blocks if isinstance(table, WeightedBlocks) else table, part)
            for table, part in zip(groups.blocks.tables, parts, strict=True)
        ]
        is_outlier = ~is_retained & (rows.weights > 0) if rows.weights.size else ~is_retained
        return replace(groups, blocks=groups.blocks._replace(tables=list(tables))), is_outlier

    def select_rows(self, groups: Groups) -> Groups:
        """Return `groups` with weight 0 for the outliers."""
        return self.apply(groups)[0]


def trim_rows(
    source: RowSource, cutoff: float, *, scale: bool
) -> tuple[Groups | GroupMoments, Array]:
    """Return the retained rows, or on Dask their moments, and the indices of the others."""
    rule = _fit_rule(source, cutoff, scale)
    if source.groups is not None:
        groups, is_outlier = rule.apply(source.groups)
        return groups, np.flatnonzero(is_outlier)
    trimmed = source.map_reduce(partial(_compute_trimmed_moments, rule), _merge_trimmed_moments)
    return check_groups_or_moments(trimmed.moments, None), trimmed.outlier_indices


def _fit_rule(source: RowSource, cutoff: float, scale: bool) -> _TrimRule:
    rule: _TrimRule | None = None
    previous_count, previous_scale = None, np.zeros(1)
    for iteration in range(1, _MAX_ITERATION_COUNT + 1):
        metric, _ = source.fit_metric(None if rule is None else rule.select_rows, with_scale=scale)
        if rule is not None:
            # A feature that varies only in the removed rows keeps the scale that removed them.
            metric.scale[np.isinf(metric.scale)] = rule.metric.scale[np.isinf(metric.scale)]
        rows = source.map_reduce(partial(_measure_rows, metric), _concatenate_distances)
        thresholds, is_degenerate = _core.compute_trim_thresholds(
            *rows, group_count=len(metric.centers), cutoff=cutoff
        )
        rule = _TrimRule(metric, thresholds, None if source.groups is None else rows)
        has_shrunk = (_MAX_SCALE_RATIO * metric.scale < previous_scale).any()
        count = None
        if is_degenerate.any():
            count = np.count_nonzero(rows.distances > thresholds[rows.domains])
        if iteration >= _ITERATION_COUNT and count in (None, previous_count) and not has_shrunk:
            break
        previous_count, previous_scale = count, metric.scale
    assert rule is not None
    return rule._replace(thresholds=np.where(is_degenerate, np.inf, thresholds))


def _measure_rows(metric: Metric, groups: Groups) -> _RowDistances:
    blocks, domains = groups.blocks, metric.find_domains(groups)
    with groups.translate_errors():
        distances = _core.compute_transformed_distances(
            blocks, metric.centers[domains], metric.scale
        )
    row_counts = _core.count_table_rows(blocks)
    if blocks.codes is None:
        row_domains = np.repeat(domains, row_counts)
    else:
        row_domains = domains[blocks.group_of_code][blocks.codes]
    return _RowDistances(distances, row_domains, _stack_weights(blocks, row_counts))


def _stack_weights(blocks: GroupedBlocks, row_counts: list[int]) -> Array:
    if not any(isinstance(table, WeightedBlocks) for table in blocks.tables):
        return np.empty(0)
    return np.concatenate(
        [
            table.weights if isinstance(table, WeightedBlocks) else np.ones(row_count)
            for table, row_count in zip(blocks.tables, row_counts, strict=True)
        ]
    )


def _concatenate_distances(parts: Sequence[_RowDistances]) -> _RowDistances:
    if any(part.weights.size for part in parts):
        parts = [
            part if part.weights.size else part._replace(weights=np.ones(len(part.distances)))
            for part in parts
        ]
    return _RowDistances(*map(np.concatenate, zip(*parts, strict=True)))


class _TrimmedMoments(NamedTuple):
    moments: DomainMoments
    row_count: int
    outlier_indices: Array


def _compute_trimmed_moments(rule: _TrimRule, groups: Groups) -> _TrimmedMoments:
    retained, is_outlier = rule.apply(groups)
    moments = DomainMoments._from_groups(retained)
    return _TrimmedMoments(moments, len(is_outlier), np.flatnonzero(is_outlier))


def _merge_trimmed_moments(parts: Sequence[_TrimmedMoments]) -> _TrimmedMoments:
    *first_rows, row_count = np.cumsum([0, *(part.row_count for part in parts)]).tolist()
    indices = [part.outlier_indices + first for part, first in zip(parts, first_rows, strict=True)]
    moments = merge_moments(part.moments for part in parts)
    return _TrimmedMoments(moments, row_count, np.concatenate(indices))
