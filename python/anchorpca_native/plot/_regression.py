"""Plots for choosing the number of components in a regression."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ._axes import get_fitted_attribute, get_or_create_axes, use_integer_ticks


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated error for each number of components, with one standard error.

    Parameters
    ----------
    model : fitted PCRCV
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    rmse = get_fitted_attribute(model, "cv_rmse_", "a PCRCV")
    counts, error, selected_count = np.arange(len(rmse)), model.cv_rmse_se_, model.n_components_

    ax = get_or_create_axes(ax)
    (line,) = ax.plot(counts, rmse, "o-", markersize=3, label="Held-out error")
    band = ax.fill_between(counts, rmse - error, rmse + error, label="One standard error")
    band.set(color=line.get_color(), alpha=0.2, linewidth=0)
    ax.axvline(selected_count, color="C1", linestyle="--", label=f"Chosen: {selected_count}")
    use_integer_ticks(ax.xaxis)
    ax.set(xlabel="Components", ylabel="Root mean squared error")
    ax.legend()
    return ax


def excess_risk(risk: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the excess risk of PCR and of ridge regression, with bias and variance.

    At k components, ridge has the matching penalty tr Σ / k. The scale is logarithmic.

    Parameters
    ----------
    risk : result of `pcr_excess_risk`
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    if not hasattr(risk, "ridge_risk"):
        raise TypeError(f"This plot needs pcr_excess_risk's result, got {type(risk).__name__}.")
    ax = get_or_create_axes(ax)
    parts = [("risk", "-", 2, "risk"), ("bias", "--", 1, "bias²"), ("variance", ":", 1, "variance")]
    for method, prefix, color in [("PCR", "", "C0"), ("Ridge", "ridge_", "C1")]:
        for field, style, width, name in parts:
            values = getattr(risk, prefix + field)
            ax.plot(values, style, color=color, linewidth=width, label=f"{method} {name}")
    ax.plot(risk.bound, color="0.5", linewidth=1, label="Bound on both risks")

    totals = np.concatenate([risk.risk, risk.ridge_risk, risk.bound[1:]])
    if np.any(totals > 0):
        ax.set_yscale("log", nonpositive="mask")
        ax.set_ylim(totals[totals > 0].min() / 30, totals.max() * 20)  # Space for the legend.
    use_integer_ticks(ax.xaxis)
    ax.set(xlabel="Components", ylabel="Excess risk")
    ax.legend(loc="upper right", ncols=2, fontsize="small")
    return ax
