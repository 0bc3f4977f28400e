"""The row count and mean of each domain, without the scatter that `DomainMoments` holds."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from . import _core
from ._base.types import Array
from ._input.columns import Columns, merge_columns
from ._input.groups import Groups, check_groups, contains_dask
from ._input.label_values import match_label
from ._moments import DomainMoments, check_groups_or_moments
lazy from ._io.dask import map_reduce_groups


class GroupMean(NamedTuple):
    """Plain arrays, which Dask can send between processes."""

    # The weight sum, if the rows have weights.
    row_count: float
    # Row 0 is the mean and row 1 its rounding error, which keeps merges exact.
    storage: Array


class DomainMeans(NamedTuple):
    """The means of the domains that have rows, by label."""

    means: dict[Hashable, GroupMean]
    columns: Columns


def compute_domain_means(
    X: Any, domains: Any, check_columns: Callable[[Columns], object] = lambda _: None
) -> DomainMeans:
    """Read the rows once. X and `domains` take any form that `DomainMoments.from_data` takes."""
    if isinstance(X, DomainMoments):
        data: Any = check_groups_or_moments(X, domains)
        if data.counts is None:
            raise ValueError("X must hold the row count of each domain, but its counts are None.")
        check_columns(data.columns)
        return _collect_means(data.labels, data.moments, data.columns)
    if not contains_dask(X):
        groups = check_groups(X, domains)
        check_columns(groups.columns)
        return accumulate_means(groups)
    result = map_reduce_groups(X, domains, accumulate_means, merge_domain_means)
    if not result.means:
        raise ValueError("X holds no rows.")
    check_columns(result.columns)
    return result


def merge_domain_means(results: Iterable[DomainMeans]) -> DomainMeans:
    """Return the mean of each domain over all `results`, of which there is at least one."""
    parts: dict[Hashable, list[GroupMean]] = {}
    columns = None
    for result in results:
        columns = merge_columns(columns or result.columns, result.columns, "X")
        for label, mean in result.means.items():
            parts.setdefault(match_label(label, parts), []).append(mean)
    assert columns is not None
    return DomainMeans({label: combine_means(means) for label, means in parts.items()}, columns)


def combine_means(means: list[GroupMean]) -> GroupMean:
    """Return the mean of the rows of all `means`."""
    if len(means) == 1:
        return means[0]
    parts = [
        _core.restore_moments(1, storage, False, row_count, n_features=storage.shape[1])
        for row_count, storage in means
    ]
    return GroupMean(sum(mean.row_count for mean in means), _core.combine_each([parts])[0].storage)


def accumulate_means(groups: Groups) -> DomainMeans:
    """Return the means of in-memory rows."""
    with groups.translate_errors():
        return _collect_means(groups.labels, _core.accumulate_means(groups.blocks), groups.columns)


def _collect_means(
    labels: list[Hashable], moments: list[_core.Moments], columns: Columns
) -> DomainMeans:
    parts = zip(labels, moments, strict=True)
    return DomainMeans({label: _extract_mean(part) for label, part in parts if part.count}, columns)


def _extract_mean(moments: _core.Moments) -> GroupMean:
    return GroupMean(moments.weight_sum or moments.count or 0, moments.storage[:2])
