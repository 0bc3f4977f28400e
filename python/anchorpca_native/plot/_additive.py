"""Plots of a fitted `ACA`: its curves, and the surface that they generate."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from ._axes import PLAIN_TEXT, add_legend, get_fitted_attribute, get_or_create_axes

_MAX_CURVES = 6
_MAX_POINTS = 2000
_GRID_LINES = 33


def curves(
    model: Any,
    latent: int = 0,
    *,
    features: Sequence[int] | None = None,
    layer: int = -1,
    ax: Axes | None = None,
) -> Axes:
    """Plot one curve of an `ACA`: what its latent adds to each feature, with a tick at each knot.

    Parameters
    ----------
    model : fitted ACA
    latent : int, default=0
        The index of the curve. The axis label counts from 1.
    features : sequence of int, default=None
        The columns to draw. By default, the six with the largest range.
    layer : int, default=-1
        In a stack, the layer that holds the curve. Only the last one's outputs are features.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    layers = get_fitted_attribute(model, "layers_", "an ACA")
    points, values = model.curves(200, layer=layer)
    _check_indices([latent], "latent", len(points))
    points, values = points[latent], values[latent]
    if features is None:
        features = np.sort(np.argsort(-np.ptp(values, axis=0))[:_MAX_CURVES]).tolist()
    _check_indices(features, "features", values.shape[1])
    is_last = layers[layer] is layers[-1]
    names = (
        _get_feature_names(model) if is_last else _make_numbered_labels("Latent", values.shape[1])
    )
    ends = np.cumsum(layers[layer]["knot_counts"])
    knots = np.split(layers[layer]["knots"], ends)[latent]

    ax = get_or_create_axes(ax)
    lines = ax.plot(points, values[:, list(features)])
    ax.plot(knots, np.full(len(knots), 0.015), "k|", transform=ax.get_xaxis_transform())
    add_legend(ax, lines, [names[feature] for feature in features])
    ax.set(xlabel=f"Latent {latent + 1}", ylabel="Contribution")
    return ax


def surface(
    model: Any,
    X: Any = None,
    *,
    latents: tuple[int, int] = (0, 1),
    features: tuple[int, int, int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot in three dimensions the surface that two latents of an `ACA` generate.

    The other latents stay at zero. A bold line follows each of the two through the origin.

    Parameters
    ----------
    model : fitted ACA
    X : array-like of shape (n_rows, n_features), default=None
        Rows to draw around the surface, subsampled evenly to at most 2,000.
    latents : pair of int, default=(0, 1)
    features : three ints, default=None
        The columns on the axes. By default, all three if there are three, or else the principal
        axes of the surface.
    ax : matplotlib Axes with ``projection="3d"``, default=None

    Returns
    -------
    matplotlib Axes
    """
    get_fitted_attribute(model, "layers_", "an ACA")
    if model.n_components_ < 2 or model.n_features_in_ < 3:
        raise ValueError(
            "plot.surface requires at least 2 components and 3 features, got "
            f"n_components={model.n_components_} and n_features={model.n_features_in_}."
        )
    if ax is not None and ax.name != "3d":
        raise ValueError(f"ax must have projection='3d', got {ax.name!r}.")
    _check_indices(latents, "latents", model.n_components_, count=2)
    latent_grids = model.curves(_GRID_LINES, layer=0)[0][list(latents)]
    # The last row and column of the grid are the two lines through the origin.
    grid = np.zeros((_GRID_LINES + 1, _GRID_LINES + 1, model.n_components_))
    grid[:-1, :, latents[0]], grid[:, :-1, latents[1]] = latent_grids[0][:, None], latent_grids[1]
    points = np.asarray(model.inverse_transform(grid.reshape(-1, model.n_components_)))
    view, names = _compute_view_directions(model, points, features)
    surface_grid = (points @ view).T.reshape(3, *grid.shape[:2])
    rows = None if X is None else _subsample_rows(model, X) @ view

    axes: Any = ax or plt.figure(layout="constrained").add_subplot(projection="3d")
    if rows is not None:
        axes.scatter(*rows.T, s=5, color="k", alpha=0.5, lw=0, rasterized=True)
    axes.plot_wireframe(*surface_grid[:, :-1, :-1], color="C0", lw=0.5, alpha=0.6)
    for line, latent, color in zip(
        (surface_grid[:, :-1, -1], surface_grid[:, -1, :-1]), latents, ("C1", "C3"), strict=True
    ):
        axes.plot(*line, color=color, lw=2.5, zorder=10, label=f"Latent {latent + 1}")
    axes.legend()
    for axis, name in zip((axes.xaxis, axes.yaxis, axes.zaxis), names, strict=True):
        axis.set_label_text(name, **PLAIN_TEXT)
    axes.locator_params(nbins=4)
    axes.set_box_aspect(None, zoom=0.88)  # Leaves space for the label of the vertical axis.
    result_axes: Axes = axes
    return result_axes


def _check_indices(indices: Sequence[int], name: str, size: int, count: int | None = None) -> None:
    if np.ndim(indices) != 1 or (count is not None and len(set(indices)) != count):
        raise ValueError(
            f"{name} must be {count or 'a list of'} distinct indices, got {indices!r}."
        )
    for index in indices:
        check_scalar(index, name, Integral, min_val=0, max_val=size - 1)


def _make_numbered_labels(prefix: str, count: int, start: int = 1) -> list[str]:
    return [f"{prefix} {number}" for number in range(start, start + count)]


def _get_feature_names(model: Any) -> list[str]:
    return list(
        getattr(
            model, "feature_names_in_", _make_numbered_labels("Feature", model.n_features_in_, 0)
        )
    )


def _compute_view_directions(
    model: Any, points: NDArray[Any], features: Sequence[int] | None
) -> tuple[NDArray[Any], list[str]]:
    """Return three directions to plot along, as columns, and their names."""
    if features is None and points.shape[1] > 3:
        directions = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2]
        return directions[:3].T, _make_numbered_labels("Principal axis", 3)
    features = (0, 1, 2) if features is None else features
    _check_indices(features, "features", points.shape[1], count=3)
    names = _get_feature_names(model)
    return np.equal.outer(range(len(names)), features), [names[feature] for feature in features]


def _subsample_rows(model: Any, X: Any) -> NDArray[Any]:
    rows = model._check_new_matrix(X).to_numpy()
    return np.asarray(rows[:: -(-len(rows) // _MAX_POINTS)])
