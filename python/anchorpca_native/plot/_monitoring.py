"""The control chart of a drift monitor."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._input.containers import get_row_index, is_dask
from .._input.labels import encode_labels
from .._input.parameters import check_choice
from ._axes import add_legend, get_fitted_attribute, get_or_create_axes, set_tick_labels

_STATISTICS = {"t2": ("T²", "C0", "o"), "q": ("Q", "C1", "^")}
_MAX_VECTOR_ROWS = 500  # More markers are rasterized, which keeps an SVG or a PDF small.
_MAX_SHADED_DOMAINS = 100
_AXIS_CHARACTERS = 70  # The digits that fit along the x axis of a default figure.
_MIN_VISIBLE_RATIO = 1e-3


def control_chart(
    monitor: Any, X: Any, *, domains: Any = None, statistic: str = "both", ax: Axes | None = None
) -> Axes:
    """Plot each row's T² and Q, divided by their limits, on a logarithmic axis.

    A point above the line at 1 is an alarm. Ratios below 0.001 are drawn at 0.001.

    Parameters
    ----------
    monitor : fitted DriftMonitor
    X : matrix of shape (n_rows, n_features)
        In memory, and in the order in which to draw the rows.
    domains : array-like of shape (n_rows,), default=None
        One label per row. The rows are then grouped by domain, in order of first appearance.
    statistic : {"both", "t2", "q"}, default="both"
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    check_choice("statistic", statistic, ("both", *_STATISTICS))
    limits = {
        name: get_fitted_attribute(monitor, f"{name}_limit_", "a DriftMonitor")
        for name in (_STATISTICS if statistic == "both" else [statistic])
    }
    if is_dask(X):
        raise TypeError("X is a Dask collection. Compute the rows to draw first.")
    statistics = monitor.compute_statistics(X)
    row_count = len(statistics.t2)
    order, labels, counts = np.arange(row_count), [], np.empty(0, np.int64)
    if domains is not None:
        encoded = encode_labels(domains, row_count, "domains", get_row_index(X))
        group_indices = encoded.get_group_indices()
        _, first_rows, counts = np.unique(group_indices, return_index=True, return_counts=True)
        order = np.argsort(first_rows[group_indices], kind="stable")
        groups = np.argsort(first_rows)
        labels, counts = [encoded.labels[group] for group in groups], counts[groups]

    ax = get_or_create_axes(ax)
    is_dense = row_count > _MAX_VECTOR_ROWS
    style: dict[str, Any] = {"markersize": 2.5 if is_dense else 5, "alpha": 0.6, "mew": 0}
    handles, names = [], []
    for name, limit in limits.items():
        title, color, marker = _STATISTICS[name]
        ratios = np.maximum(getattr(statistics, name)[order] / limit, _MIN_VISIBLE_RATIO)
        handles += ax.plot(ratios, marker, color=color, label=title, rasterized=is_dense, **style)
        names.append(f"{title}: {np.mean(ratios > 1):.1%} above")
    ylabel = "Statistic" if statistic == "both" else _STATISTICS[statistic][0]
    ax.set(yscale="log", xlim=(-0.5, row_count - 0.5), xlabel="Row", ylabel=f"{ylabel} / limit")
    handles.append(ax.axhline(1, color="0.15", linestyle="--", linewidth=1, label="Limit"))
    if labels:
        _mark_domains(ax, labels, counts)
    add_legend(
        ax,
        handles,
        [*names, "Limit"],
        ncols=len(handles),
        loc="upper left",
        markerscale=6 / style["markersize"],
    )
    # Leaves space for the legend above the points.
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, top * (top / bottom) ** 0.12)
    return ax


def _mark_domains(ax: Axes, labels: list[Any], counts: Any) -> None:
    ends = np.cumsum(counts) - 0.5
    if len(labels) <= _MAX_SHADED_DOMAINS:
        for end, count in zip(ends[1::2], counts[1::2], strict=True):
            ax.axvspan(end - count, end, color="0.94", linewidth=0, zorder=0)
    # Where two labels would overlap, that of the larger domain is drawn.
    centers = ends - counts / 2
    min_distance = counts.sum() * (max(len(str(label)) for label in labels) + 1) / _AXIS_CHARACTERS
    drawn: list[int] = []
    for index in np.argsort(-counts, kind="stable").tolist():
        if (np.abs(centers[drawn] - centers[index]) >= min_distance).all():
            drawn.append(index)
    drawn.sort()
    set_tick_labels(ax.xaxis, [labels[index] for index in drawn], centers[drawn])
    ax.set_xlabel("Rows by domain")
