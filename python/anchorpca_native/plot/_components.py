"""Plots of any linear model's components, eigenvalues and scores."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_scalar

from .._input.containers import check_row_alignment, get_row_index, read_column
from .._input.labels import EncodedLabels, encode_column, encode_labels
from .._input.responses import check_responses, convert_ordinal_responses
from ._axes import (
    PLAIN_TEXT,
    add_legend,
    get_fitted_attribute,
    get_marker,
    get_or_create_axes,
    set_tick_labels,
    use_integer_ticks,
)

_MAX_LEGEND_ENTRIES = 20
_MIN_RASTERIZED_ROWS = 2000  # From this row count, vector formats store the points as an image.


def loadings(
    model: Any, *, feature_names: Sequence[object] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the components as a heat map, one row per component.

    Parameters
    ----------
    model : fitted linear estimator
    feature_names : sequence of length n_features, default=None
        The column names seen in `fit` by default, or else the column numbers.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    components = get_fitted_attribute(model, "components_", "a linear estimator")
    k, p = components.shape
    names = _get_column_labels(model) if feature_names is None else feature_names
    if names is not None and len(names) != p:
        raise ValueError(f"feature_names has {len(names)} entries for {p} features.")

    ax = get_or_create_axes(ax)
    limit, extent = np.abs(components).max(), (-0.5, p - 0.5, k + 0.5, 0.5)
    image = ax.imshow(components, "RdBu_r", aspect="auto", vmin=-limit, vmax=limit, extent=extent)
    image.set_interpolation("nearest")
    ax.figure.colorbar(image, ax=ax, label="Loading")
    use_integer_ticks(ax.yaxis)
    if names is None:
        use_integer_ticks(ax.xaxis)
    else:
        set_tick_labels(ax.xaxis, list(names))
    ax.set(xlabel="Feature", ylabel="Component")
    return ax


def _get_column_labels(model: Any) -> Any:
    labels = getattr(model, "_column_labels", getattr(model, "feature_names_in_", None))
    return None if labels is None or list(labels) == list(range(len(labels))) else labels


def scree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the eigenvalues of a sliced method, or the variance along each component of another.

    Parameters
    ----------
    model : fitted linear estimator
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    expected = "a model with eigenvalues_ or explained_variance_"
    values = get_fitted_attribute(model, ["eigenvalues_", "explained_variance_"], expected)
    n_components = len(model.components_)

    ax = get_or_create_axes(ax)
    positions = np.arange(1, len(values) + 1)
    (line,) = ax.plot(positions, values, "o-", markerfacecolor="white", label="Left out")
    (markers,) = ax.plot(
        positions[:n_components], values[:n_components], "o", color=line.get_color(), label="Kept"
    )
    if n_components < len(values):
        ax.legend(handles=[markers, line])
    use_integer_ticks(ax.xaxis)
    ax.set_xlabel("Component")
    ax.set_ylabel("Eigenvalue" if hasattr(model, "eigenvalues_") else "Variance")
    ax.update_datalim([(1, 0)])
    return ax


def scores(
    model: Any,
    X: Any,
    *,
    domains: ArrayLike | None = None,
    components: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Plot two scores against each other, with a colour for each domain.

    Parameters
    ----------
    model : fitted estimator
    X : array-like of shape (n_rows, n_features)
    domains : array-like of shape (n_rows,), default=None
        One label per row. More than 20 domains get no legend.
    components : pair of int, default=(0, 1)
        Columns of ``model.transform(X)``. The axes count them from 1.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    if np.shape(components) != (2,):
        raise ValueError(f"components must be a pair of columns, got {components!r}.")
    Z = _compute_scores(model, X, components)
    ax = get_or_create_axes(ax)
    if domains is None:
        _scatter(ax, Z[:, 0], Z[:, 1], len(Z))
    else:
        _scatter_by_label(
            ax, Z, encode_labels(domains, len(Z), "domains", get_row_index(X)), "Domain"
        )
    ax.set(xlabel=f"Score {components[0] + 1}", ylabel=f"Score {components[1] + 1}")
    return ax


def response(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    components: int | tuple[int, int] = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the response against one score, or as the colour of the points on two.

    Parameters
    ----------
    model : fitted estimator
    X : array-like of shape (n_rows, n_features)
    y : array-like of shape (n_rows,)
        Numbers, or class labels as strings or categoricals.
    components : int or pair of int, default=0
        Columns of ``model.transform(X)``. The axes count them from 1.
    ax : matplotlib Axes, default=None

    Returns
    -------
    matplotlib Axes
    """
    if np.shape(components) not in [(), (2,)]:
        raise ValueError(f"components must be one column or a pair, got {components!r}.")
    columns = np.atleast_1d(components).tolist()
    Z = _compute_scores(model, X, columns)
    check_row_alignment(get_row_index(X), y, "y")
    column = read_column(y, "y")
    numbers = convert_ordinal_responses(column)
    name = str(getattr(y, "name", None) or "y")
    if numbers is None:
        classes = encode_column(column, len(Z), "y")
    else:
        numbers = check_responses(numbers, len(Z))

    ax = get_or_create_axes(ax)
    ax.set_xlabel(f"Score {columns[0] + 1}")
    ax.set_ylabel(f"Score {columns[1] + 1}" if len(columns) == 2 else name, **PLAIN_TEXT)
    if len(columns) == 2 and numbers is not None:
        points = _scatter(ax, Z[:, 0], Z[:, 1], len(Z), c=numbers)
        ax.figure.colorbar(points, ax=ax).set_label(name, **PLAIN_TEXT)
    elif len(columns) == 2:
        _scatter_by_label(ax, Z, classes, name)
    elif numbers is not None:
        _scatter(ax, Z[:, 0], numbers, len(Z))
    else:
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(Z))
        _scatter(ax, Z[:, 0], classes.get_group_indices() + jitter, len(Z))
        set_tick_labels(ax.yaxis, classes.labels)
    return ax


def _compute_scores(model: Any, X: Any, columns: Sequence[int]) -> NDArray[Any]:
    Z = np.asarray(model.transform(X))
    for column in columns:
        if check_scalar(column, "components", Integral, min_val=0) >= Z.shape[1]:
            raise ValueError(f"components has index {column}, but the model has {Z.shape[1]}.")
    return Z[:, list(columns)]


def _scatter(ax: Axes, x: ArrayLike, y: ArrayLike, n_rows: int, **style: Any) -> Any:
    size = float(np.clip(6000 / n_rows, 4, 25))
    return ax.scatter(
        x, y, size, alpha=0.7, lw=0, rasterized=n_rows >= _MIN_RASTERIZED_ROWS, **style
    )


def _scatter_by_label(ax: Axes, Z: NDArray[Any], labels: EncodedLabels, title: str) -> None:
    distinct, codes = labels.labels, labels.get_group_indices()
    if len(distinct) > _MAX_LEGEND_ENTRIES:
        _scatter(ax, Z[:, 0], Z[:, 1], len(Z), c=codes, cmap="turbo")
        return
    groups = [
        _scatter(ax, Z[codes == code, 0], Z[codes == code, 1], len(Z), marker=get_marker(code))
        for code in range(len(distinct))
    ]
    for group, count in zip(groups, np.bincount(codes), strict=True):
        group.set_zorder(2 - count / len(Z))  # Large groups would hide small ones.
    marker_scale = float(np.sqrt(36 / groups[0].get_sizes()[0]))
    add_legend(ax, groups, distinct, title, markerscale=marker_scale, ncols=1 + len(distinct) // 11)
