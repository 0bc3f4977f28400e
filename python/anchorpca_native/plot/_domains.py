"""Plots that compare domains and penalties."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .._input.label_values import match_label
from ._axes import (
    add_legend,
    get_fitted_attribute,
    get_marker,
    get_or_create_axes,
    set_tick_labels,
    use_integer_ticks,
)

_TARGET_COLOR = "0.92"


def explained_variance(models: Any, X: Any, *, domains: Any = None, ax: Axes | None = None) -> Axes:
    """Plot the fraction of each domain's variance that each model explains.

    Targets, the domains whose label was not passed to any model's `fit`, are shaded.

    Parameters
    ----------
    models : dict from name to fitted multi-domain estimator, or one such estimator
    X : matrix, list or dict of matrices, or DomainMoments
        Sources and targets together. A list is labelled by position, so keep the sources first.
    domains : array-like of shape (n_rows,), default=None
        One label per row, when `X` is a matrix.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(models, Mapping):
        models = {type(models).__name__: models}
    if not models:
        raise ValueError("models is empty.")
    sources = {
        label
        for model in models.values()
        for label in get_fitted_attribute(model, "domains_", "a multi-domain estimator")
    }
    reports = [model.evaluate(X, domains=domains) for model in models.values()]
    labels = list(reports[0].domain)

    ax = get_or_create_axes(ax)
    handles: list[Artist] = []
    for index, report in enumerate(reports):
        handles += ax.plot(report.explained_variance_ratio, marker=get_marker(index), linewidth=1)
    target_spans = []
    for is_source, run in groupby(
        range(len(labels)), lambda e: match_label(labels[e], sources) in sources
    ):
        if not is_source:
            span = list(run)
            target_spans.append(
                ax.axvspan(span[0] - 0.5, span[-1] + 0.5, color=_TARGET_COLOR, zorder=0)
            )
    add_legend(
        ax, [*handles, *target_spans[:1]], [*models, *["Unseen domains"][: len(target_spans)]]
    )
    set_tick_labels(ax.xaxis, labels)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Domain", ylabel="Explained variance", xlim=(-0.5, len(labels) - 0.5))
    return ax


def agreement_spectrum(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the eigenvalues of the domains' mean projector, with the blocks that they form.

    A direction with eigenvalue 1 lies in every domain's top subspace. Each box is a block: it
    starts at its first eigenvalue and has height `block_tol_`.

    Parameters
    ----------
    model : fitted AnchorPCA or AnchorPCACV
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    spectrum = get_fitted_attribute(model, "agreement_spectrum_", "an AnchorPCA or AnchorPCACV")
    k, sizes = len(model.components_), np.asarray(model.block_sizes_)
    starts = np.cumsum(sizes) - sizes
    spectrum = spectrum[: max(3 * k, starts[-1] + 1)]

    ax = get_or_create_axes(ax)
    ax.plot(np.arange(1, len(spectrum) + 1), spectrum, "o", markersize=4, label="Eigenvalues")
    block_maxima = spectrum[starts]
    style: dict[str, Any] = {"align": "edge", "color": "navajowhite", "edgecolor": "C1"}
    ax.bar(starts + 0.5, -model.block_tol_, sizes, block_maxima, label="Blocks", **style)
    ax.axvline(k + 0.5, color="0.4", linestyle="--", linewidth=1, label=f"Components: {k}")
    use_integer_ticks(ax.xaxis)
    ax.set(xlabel="Direction", ylabel="Agreement")
    ax.set(xlim=(0.25, len(spectrum) + 0.75), ylim=(-0.05, 1.05))
    ax.legend()
    return ax


def penalty_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the held-out explained variance at each penalty, for each fold and on average.

    The penalties are spaced evenly in ascending order, so that 0 and ∞ can be shown.

    Parameters
    ----------
    model : fitted AnchorPCACV
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    penalties = np.asarray(get_fitted_attribute(model, "penalties_", "an AnchorPCACV"))
    order = np.argsort(penalties)
    penalties, scores = penalties[order], model.cv_scores_[order]

    ax = get_or_create_axes(ax)
    ax.plot(scores, color="0.75", linewidth=1)[0].set_label("Each held-out domain")
    ax.plot(scores.mean(axis=1), "o-", label="Mean")
    selected_index = float(np.searchsorted(penalties, model.penalty_))
    ax.axvline(
        selected_index,
        color="C1",
        linestyle="--",
        label=f"Chosen: {_format_penalty(model.penalty_)}",
    )
    set_tick_labels(ax.xaxis, [_format_penalty(penalty) for penalty in penalties])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="Penalty", ylabel="Held-out explained variance")
    ax.legend()
    return ax


def _format_penalty(penalty: float) -> str:
    return "∞" if np.isinf(penalty) else f"{float(f'{penalty:.2g}'):g}"
