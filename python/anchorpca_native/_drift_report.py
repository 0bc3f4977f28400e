"""The table that `DriftMonitor.evaluate` returns, and the counting of its alarms."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
lazy from scipy.special import bdtrc

from . import _core
from ._base.errors import prefix_error
from ._base.types import Array
from ._control_statistics import ScoreMetric, Subspace, compute_control_statistics
from ._input.columns import Columns, merge_columns
from ._input.groups import Groups
from ._input.label_values import make_label_array, match_label, sort_labels
from ._input.matrix import MatrixView
from ._report import DomainTable

# For each label: the row count, and the counts of rows above the T², the Q and either limit.
type AlarmCounts = dict[Hashable, Array]


@dataclass(frozen=True, repr=False, eq=False)
class DriftReport(DomainTable):
    """The alarms in each domain: one array per column, one entry per domain.

    Attributes
    ----------
    domain : ndarray
        The labels.
    rows : ndarray
        The counts.
    t2_alarm_rate, q_alarm_rate : ndarray
        The fraction of the domain's rows above `t2_limit_`, and above `q_limit_`.
    alarm_rate : ndarray
        The fraction above either limit, for which `predict` returns -1.
    p_value : ndarray
        The binomial probability of at least that many alarms, if each row independently raises
        one with probability `alpha`.
    """

    _formats: ClassVar = {
        "t2_alarm_rate": ".4f",
        "q_alarm_rate": ".4f",
        "alarm_rate": ".4f",
        "p_value": ".3g",
    }

    domain: Array
    rows: Array
    t2_alarm_rate: Array
    q_alarm_rate: Array
    alarm_rate: Array
    p_value: Array


def count_alarms(
    subspace: Subspace,
    metric: ScoreMetric,
    limits: tuple[float, float],
    columns: Columns,
    groups: Groups,
) -> AlarmCounts:
    """Count the rows of each domain above `limits`. `columns` are those of the fit."""
    merge_columns(columns, groups.columns, "X")
    tables, codes, group_of_code = groups.blocks
    counts = np.zeros((len(groups.labels), 4), np.int64)
    for index, blocks in enumerate(tables):
        assert isinstance(blocks, list)  # The monitor takes no weights.
        try:
            is_float32 = _core.get_column_epsilons(blocks).min() > 1e-10
            # The core takes the row count from the blocks.
            matrix = MatrixView(blocks, -1, groups.columns, is_float32)
            is_above = compute_control_statistics(subspace, metric, matrix) > limits
        except ValueError as error:
            if len(tables) == 1:
                raise
            raise prefix_error(error, f"Domain {groups.labels[index]!r}") from None
        selections = [slice(None), *is_above.T, is_above[:, 0] | is_above[:, 1]]
        if codes is None:
            counts[index] = [len(is_above[selection]) for selection in selections]
        else:
            group_indices = np.array(group_of_code, np.intp)[codes]
            for column, selection in enumerate(selections):
                counts[:, column] = np.bincount(group_indices[selection], minlength=len(counts))
    return {label: row for label, row in zip(groups.labels, counts, strict=True) if row[0]}


def merge_alarm_counts(results: Iterable[AlarmCounts]) -> AlarmCounts:
    """Return the sums by label."""
    total: AlarmCounts = {}
    for result in results:
        for label, counts in result.items():
            label = match_label(label, total)
            total[label] = total.get(label, 0) + counts
    return total


def make_drift_report(counts: AlarmCounts, alpha: float) -> DriftReport:
    """Convert the counts to rates, and test them against `alpha`."""
    labels = sort_labels(counts)
    row_counts, *alarm_counts = np.array([counts[label] for label in labels]).T
    t2_rates, q_rates, rates = alarm_counts / row_counts
    p_values = bdtrc(alarm_counts[-1] - 1, row_counts, alpha)
    return DriftReport(make_label_array(labels), row_counts, t2_rates, q_rates, rates, p_values)
