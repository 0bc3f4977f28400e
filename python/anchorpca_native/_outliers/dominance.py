"""The warning about a row that holds over half of the variance of its domain."""

import warnings
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import _core
from .._base.errors import OutlierWarning
from .._base.types import Array
from .._input.groups import Groups, is_matrix_collection
from .source import Metric, RowSource


def warn_about_dominant_row(source: RowSource, scale: Array, *, center: bool) -> None:
    """Search the rows, which takes two passes, and warn the caller of `fit`."""
    metric, counts = source.fit_metric()
    metric = metric._replace(centers=metric.centers * center, scale=scale)
    blocks = source.map_reduce(partial(_find_dominant_rows, metric), _concatenate_lists)
    totals, max_squares = np.zeros(len(counts)), np.zeros(len(counts))
    locations: dict[int, tuple[Hashable, int]] = {}
    row_counts: dict[Hashable, int] = {}
    is_collection = is_matrix_collection(source.X)
    for block in blocks:
        for label, domain, max_square, total, row in block.candidates:
            totals[domain] += total
            if max_square > max_squares[domain]:
                first_row = row_counts.get(label if is_collection else None, 0)
                max_squares[domain], locations[domain] = max_square, (label, first_row + row)
        key = block.candidates[0][0] if is_collection and block.candidates else None
        row_counts[key] = row_counts.get(key, 0) + block.row_count
    is_dominated = (max_squares > _core.DOMINANT_ROW_FRACTION * totals) & (
        counts >= _core.MIN_DOMINANCE_ROW_COUNT
    )
    descriptions = [
        _describe_row(source, *locations[domain], max_squares[domain] / totals[domain])
        for domain in np.flatnonzero(is_dominated).tolist()
    ]
    if descriptions:
        more = f" So do rows of {len(descriptions) - 1} more domain(s)." * (len(descriptions) > 1)
        warnings.warn(
            f"{descriptions[0]}, so it can determine a component alone.{more} Check the data, "
            "or set trim_outliers=True.",
            OutlierWarning,
            stacklevel=4,
        )


def _describe_row(source: RowSource, label: Hashable, row: int, fraction: float) -> str:
    is_collection = is_matrix_collection(source.X)
    subject = f"Row {row} of X[{label!r}]" if is_collection else f"Row {row}"
    is_labelled = not source.is_pooled and (is_collection or source.domains is not None)
    return f"{subject} holds {fraction:.0%} of the variance of " + (
        f"domain {label!r}" if is_labelled else "X"
    )


class _BlockCandidates(NamedTuple):
    row_count: int
    # For each group: its label and domain, the largest and the total square, and the row.
    candidates: list[tuple[Hashable, int, float, float, int]]


def _find_dominant_rows(metric: Metric, groups: Groups) -> list[_BlockCandidates]:
    domains = metric.find_domains(groups)
    columns = _core.find_dominant_rows(groups.blocks, metric.centers[domains], metric.scale)
    candidates = zip(
        groups.labels, *(values.tolist() for values in (domains, *columns)), strict=True
    )
    return [_BlockCandidates(sum(_core.count_table_rows(groups.blocks)), list(candidates))]


def _concatenate_lists[Item](lists: Sequence[list[Item]]) -> list[Item]:
    return [item for items in lists for item in items]
