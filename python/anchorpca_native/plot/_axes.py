"""Common code of the plots: axes, model checks, and literal rendering of user labels."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_MARKERS = "osD^vPX"
_MAX_TICKS = 20
_MAX_HORIZONTAL_CHARACTERS = 50  # The approximate width of a default figure's x axis.


def get_or_create_axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def get_fitted_attribute(model: Any, attributes: str | Sequence[str], expected: str) -> Any:
    """Return the first of `attributes` that `model` has. `expected` names the valid models."""
    check_is_fitted(model)
    for name in [attributes] if isinstance(attributes, str) else attributes:
        if hasattr(model, name):
            return getattr(model, name)
    raise TypeError(f"This plot needs {expected}, got {type(model).__name__}.")


def get_marker(index: int) -> str:
    """Return a marker. Markers and colours have coprime periods, so their pairs stay distinct."""
    return _MARKERS[index % len(_MARKERS)]


def add_legend(
    ax: Axes,
    handles: Sequence[Artist],
    labels: Sequence[object],
    title: str | None = None,
    **options: Any,
) -> None:
    # Set afterwards, since matplotlib drops a label that starts with an underscore.
    legend = ax.legend(handles, [" "] * len(handles), title=title, **options)
    legend.get_title().set(**PLAIN_TEXT)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN_TEXT)


def set_tick_labels(axis: Axis, labels: Sequence[object], positions: Any = None) -> None:
    """Label `positions`, by default 0, 1, …, subsampling and rotating the labels until they fit."""
    indices = range(0, len(labels), -(-len(labels) // _MAX_TICKS))
    names = [str(labels[index]) for index in indices]
    width = len(names) * (max(map(len, names)) + 1)
    needs_rotation = axis.axis_name == "x" and width > _MAX_HORIZONTAL_CHARACTERS  # type: ignore[attr-defined]
    rotated: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ticks = indices if positions is None else [positions[index] for index in indices]
    axis.set_ticks(ticks, names, **PLAIN_TEXT, **(rotated if needs_rotation else {}))


def use_integer_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
