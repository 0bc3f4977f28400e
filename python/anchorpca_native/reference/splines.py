"""Cubic B-splines with linear extrapolation beyond the end knots, in plain NumPy.

`knots` is always strictly increasing, and K knots define K + 2 basis functions.
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

MIN_RELATIVE_KNOT_GAP = 1e-3


def select_distinct_knots(candidates: Array, scale: float) -> Array:
    """Drop sorted candidates within `MIN_RELATIVE_KNOT_GAP * scale` of the previous knot."""
    knots = [candidates[0]]
    for candidate in candidates[1:]:
        if candidate - knots[-1] > MIN_RELATIVE_KNOT_GAP * scale:
            knots.append(candidate)
    if len(knots) == 1:
        knots.append(knots[0] + (scale or 1.0))
    return np.array(knots)


def compute_quantiles(values: Array, count: int) -> Array:
    """Evenly spaced quantiles, from the minimum to the maximum."""
    return np.asarray(np.quantile(values, np.linspace(0, 1, count)))


def _clamp_knots(knots: Array) -> Array:
    return np.pad(knots, 3, mode="edge")


def _evaluate_basis_within_knots(knots: Array, points: Array, derivative: int) -> Array:
    """The Cox–de Boor recurrence on the four functions that are not zero at each point."""
    t = _clamp_knots(knots)
    first = np.clip(np.searchsorted(knots, points, side="right") - 1, 0, len(knots) - 2)
    local = np.ones((1, len(points)))
    for degree in (1, 2, 3):
        index = first + np.arange(4 - degree, 4)[:, None]
        left, right = t[index], t[index + degree]
        ratio = local / (right - left)
        local = np.zeros((degree + 1, len(points)))
        if degree > 3 - derivative:
            local[:-1] -= degree * ratio
            local[1:] += degree * ratio
        else:
            local[:-1] += (right - points) * ratio
            local[1:] += (points - left) * ratio
    design = np.zeros((len(points), len(knots) + 2))
    design[np.arange(len(points)), first + np.arange(4)[:, None]] = local
    return design


def basis(knots: Array, points: Array, derivative: int = 0) -> Array:
    """Values or first derivatives of every basis function, one row per point."""
    inside = np.clip(points, knots[0], knots[-1])
    design = _evaluate_basis_within_knots(knots, inside, derivative)
    beyond = np.flatnonzero(points != inside)
    if derivative == 0 and beyond.size:
        design[beyond] += (points - inside)[beyond, None] * _evaluate_basis_within_knots(
            knots, inside[beyond], 1
        )
    return design


def compute_roughness_matrix(knots: Array) -> Array:
    """Integrals of products of second derivatives; two Gauss points per interval are exact."""
    nodes, weights = np.polynomial.legendre.leggauss(2)
    half_widths = np.diff(knots)[:, None] / 2
    second = _evaluate_basis_within_knots(
        knots, (knots[:-1, None] + half_widths * (1 + nodes)).ravel(), 2
    )
    return np.asarray(second.T * (half_widths * weights).ravel() @ second)


def compute_greville_abscissae(knots: Array) -> Array:
    """The Greville abscissae: as coefficients they represent f(w) = w."""
    t = _clamp_knots(knots)
    return (t[1:-3] + t[2:-2] + t[3:-1]) / 3


def transfer_to_knots(knots: Array, coefficients: Array, new_knots: Array) -> Array:
    """Coefficients on new knots, by Schoenberg's variation-diminishing rule."""
    old, new = compute_greville_abscissae(knots), compute_greville_abscissae(new_knots)
    segment = np.clip(np.searchsorted(old, new, side="right") - 1, 0, len(old) - 2)
    fraction = ((new - old[segment]) / (old[segment + 1] - old[segment]))[:, None]
    return np.asarray((1 - fraction) * coefficients[segment] + fraction * coefficients[segment + 1])
