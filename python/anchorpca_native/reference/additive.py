"""Additive component analysis (Murdock and De la Torre, CVPR 2017) in plain NumPy.

A model is a list of layers, the innermost first. Every latent must have positive variance.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import splines
from .splines import Array

TRANSFORM_STEPS = 50
STEP_TOL = 1e-6
MAX_HALVINGS = 10
N_LANDMARKS = 256
PROXIMAL_WEIGHT = 1.0
MAX_MEAN_SQUARE_RATIO = 4.0
FORGETTING_FACTOR = 24
OUTLIER_THRESHOLD = 4.0
MIN_REPLAY_POINTS = 512
REPLAY_DISCOUNT = 2
REPLAY_SMOOTHING_FACTOR = 10
REPLAY_ITERATIONS = 3


class Layer(NamedTuple):
    """x = mean + Σⱼ basis(knots[j], wⱼ) @ coefficients[j], where std(wⱼ) = scales[j]."""

    mean: Array
    knots: list[Array]
    coefficients: list[Array]
    scales: Array
    principal_axes: Array | None = None


class Settings(NamedTuple):
    smoothing: float = 1e-4
    n_knots: int = 20
    latent_penalty: float = 0.01
    max_iter: int = 200
    tol: float = 1e-3


def from_arrays(layers: Sequence[Mapping[str, Any]]) -> list[Layer]:
    """The model that a fitted `ACA` holds in `layers_`."""
    return [
        Layer(
            layer["mean"],
            np.split(layer["knots"], np.cumsum(layer["knot_counts"])[:-1]),
            np.split(layer["coefficients"], np.cumsum(layer["knot_counts"] + 2)[:-1]),
            layer["scales"],
            layer.get("principal_axes"),
        )
        for layer in layers
    ]


def _build_design_matrices(
    knots: Sequence[Array], latents: Array, derivative: int = 0
) -> list[Array]:
    return [splines.basis(t, w, derivative) for t, w in zip(knots, latents.T, strict=True)]


def _compute_squared_norms(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def decode(layers: Sequence[Layer], latents: Array) -> Array:
    """The points of the manifold at the given latents."""
    for layer in layers:
        latents = np.hstack(_build_design_matrices(layer.knots, latents)) @ np.vstack(
            layer.coefficients
        )
        latents += layer.mean
    return latents


def tangents(layers: Sequence[Layer], latents: Array) -> Array:
    """Derivatives of `decode` by the chain rule, of shape (rows, latents, features)."""
    first, *rest = layers
    slopes = np.empty((len(first.knots), len(latents), len(first.mean)))
    for j, design in enumerate(_build_design_matrices(first.knots, latents, 1)):
        np.matmul(design, first.coefficients[j], out=slopes[j])
    slopes = slopes.transpose(1, 0, 2)
    return slopes @ tangents(rest, decode([first], latents)) if rest else slopes


def compute_roughness(layers: Sequence[Layer]) -> float:
    """Σⱼ σⱼ³ ∫‖fⱼ''‖² over every layer."""
    return sum(
        float(scale**3 * np.vdot(c, splines.compute_roughness_matrix(t) @ c))
        for layer in layers
        for t, c, scale in zip(layer.knots, layer.coefficients, layer.scales, strict=True)
    )


def compute_loss(layers: Sequence[Layer], X: Array, latents: Array, settings: Settings) -> float:
    """The objective, divided by the number of rows."""
    row_losses = _compute_row_losses(layers, X, latents, settings.latent_penalty)[1]
    return float(row_losses.mean()) + settings.smoothing * compute_roughness(layers)


def _compute_row_losses(
    layers: Sequence[Layer], X: Array, latents: Array, penalty: float
) -> tuple[Array, Array]:
    residuals = decode(layers, latents)
    np.subtract(X, residuals, out=residuals)
    return residuals, _compute_squared_norms(residuals) + penalty * _compute_squared_norms(latents)


def _solve_gauss_newton_systems(D: Array, right_hand_sides: Array, penalty: float) -> Array:
    hessian = D @ D.transpose(0, 2, 1) + penalty * np.eye(D.shape[1])
    return np.asarray(np.linalg.solve(hessian, right_hand_sides[..., None])[..., 0])


def run_gauss_newton(
    layers: Sequence[Layer], X: Array, start: Array, penalty: float, n_steps: int
) -> tuple[Array, Array]:
    """Gauss–Newton with step halving. Returns the latents and the loss of each row."""
    latents = start.copy()
    residuals, losses = _compute_row_losses(layers, X, latents, penalty)
    active = np.arange(len(X))
    for _ in range(n_steps):
        D = tangents(layers, latents[active])
        r = residuals if len(active) == len(X) else residuals[active]
        negative_gradient = (D @ r[..., None])[..., 0] - penalty * latents[active]
        steps = _solve_gauss_newton_systems(D, negative_gradient, penalty)
        is_significant = np.einsum("ij,ij->i", steps, negative_gradient) > STEP_TOL * losses[active]
        active = pending = active[is_significant]
        steps = steps[is_significant]
        for _ in range(MAX_HALVINGS):
            if not pending.size:
                break
            trial = latents[pending] + steps
            trial_residuals, trial_losses = _compute_row_losses(layers, X[pending], trial, penalty)
            is_accepted = trial_losses < losses[pending]
            latents[pending[is_accepted]] = trial[is_accepted]
            losses[pending[is_accepted]] = trial_losses[is_accepted]
            if n_steps > 1:
                residuals[pending[is_accepted]] = trial_residuals[is_accepted]
            pending, steps = pending[~is_accepted], steps[~is_accepted] / 2
        active = np.setdiff1d(active, pending, assume_unique=True)
        if not active.size:
            break
    return latents, losses


def _compute_initial_latents(layer: Layer, X: Array, penalty: float) -> Array:
    """Project onto linear fits of the curves, which are sampled at quantiles of the latents."""
    origin, slopes = layer.mean, np.empty((len(layer.knots), len(layer.mean)))
    for j, (knots, coefficients) in enumerate(zip(layer.knots, layer.coefficients, strict=True)):
        points = np.interp(np.arange(2 * len(knots) - 2) / 2 + 0.25, np.arange(len(knots)), knots)
        slopes[j], intercept = np.polyfit(points, splines.basis(knots, points) @ coefficients, 1)
        origin = origin + intercept
    encoder = np.linalg.solve(slopes @ slopes.T + penalty * np.eye(len(slopes)), slopes)
    return np.asarray((X - origin) @ encoder.T)


def _generate_landmark_latents(layer: Layer, count: int = N_LANDMARKS) -> Array:
    """A Kronecker sequence in the unit cube, mapped to the latents' quantiles by the knots."""
    m = len(layer.knots)
    root = np.roots([1, *[0] * (m - 1), -1, -1]).real.max()
    levels = (0.5 + np.outer(root ** -np.arange(1, m + 1), np.arange(count))) % 1
    pairs = zip(levels, layer.knots, strict=True)
    return np.column_stack([np.interp(u, np.linspace(0, 1, len(t)), t) for u, t in pairs])


def transform(layers: Sequence[Layer], X: Array, penalty: float = 0.01) -> Array:
    """Latents of new rows: through one layer at a time, then through all of them together.

    A row restarts from the best landmark if that has a lower loss, and an outlier also from its
    principal scores. Each row keeps the latents with the lowest loss.
    """
    latents = X
    for layer in reversed(layers):
        start = _compute_initial_latents(layer, latents, penalty)
        latents, losses = run_gauss_newton([layer], latents, start, penalty, TRANSFORM_STEPS)
    if len(layers) > 1:
        latents, losses = run_gauss_newton(layers, X, latents, penalty, TRANSFORM_STEPS)

    landmarks = _generate_landmark_latents(layers[0])
    points, rows = decode(layers, landmarks) - layers[-1].mean, X - layers[-1].mean
    landmark_losses = (
        _compute_squared_norms(points)
        + penalty * _compute_squared_norms(landmarks)
        - rows @ (2 * points.T)
    )
    needs_restart = _compute_squared_norms(rows) + landmark_losses.min(axis=1) < losses
    start = landmarks[landmark_losses[needs_restart].argmin(axis=1)]
    restarts = [(np.flatnonzero(needs_restart), start)]
    if (axes := layers[-1].principal_axes) is not None:
        scores = rows @ axes[: latents.shape[1]].T
        is_outlier = (np.abs(scores) > OUTLIER_THRESHOLD * layers[0].scales).any(axis=1)
        restarts.append((np.flatnonzero(is_outlier), scores[is_outlier]))
    for indices, start in restarts:
        trial, trial_losses = run_gauss_newton(layers, X[indices], start, penalty, TRANSFORM_STEPS)
        is_better = trial_losses < losses[indices]
        latents[indices[is_better]] = trial[is_better]
        losses[indices[is_better]] = trial_losses[is_better]
    return latents


def solve_all_curves(
    X: Array,
    latents: Array,
    knots: list[Array],
    scales: Array,
    smoothing: float,
    weights: Array | None = None,
) -> Layer:
    """The optimal curves for fixed latents, each with mean zero over the weighted rows."""
    design = np.hstack(_build_design_matrices(knots, latents))
    weighted = design if weights is None else design * weights[:, None]
    n = len(X) if weights is None else weights.sum()
    mean = np.average(X, axis=0, weights=weights)
    system = weighted.T @ design
    totals = weighted.sum(axis=0)
    ends = np.cumsum([len(t) + 2 for t in knots])
    for t, scale, end in zip(knots, scales, ends, strict=True):
        block = slice(end - len(t) - 2, end)
        system[block, block] += n * smoothing * scale**3 * splines.compute_roughness_matrix(t)
        system[block, block] += (
            np.outer(totals[block], totals[block]) / n
        )  # Fixes the constant term.
    coefficients = np.linalg.solve(system, weighted.T @ X - np.outer(totals, mean))
    return Layer(mean, knots, np.split(coefficients, ends[:-1]), scales)


def run_backfitting_step(
    layer: Layer, X: Array, latents: Array, smoothing: float, proximal_weight: float = 0.0
) -> Layer:
    """The paper's update: each curve is fitted to itself plus residual / n_latents.

    `proximal_weight`, in rows, penalizes each coefficient's distance from its current value.
    """
    n, m = latents.shape
    residuals = X - decode([layer], latents)
    coefficients = []
    for j, design in enumerate(_build_design_matrices(layer.knots, latents)):
        old = layer.coefficients[j]
        targets = design @ old + residuals / m
        penalty = (
            n
            * smoothing
            * layer.scales[j] ** 3
            / m
            * splines.compute_roughness_matrix(layer.knots[j])
        )
        system = design.T @ design + penalty + proximal_weight * np.eye(len(old))
        coefficients.append(np.linalg.solve(system, design.T @ targets + proximal_weight * old))
    return layer._replace(coefficients=coefficients)


def _standardize_latents(latents: Array, scales: Array) -> Array:
    return np.asarray((latents - latents.mean(axis=0)) * (scales / latents.std(axis=0)))


def _refit_layer(X: Array, latents: Array, scales: Array, settings: Settings) -> Layer:
    knots = [
        splines.select_distinct_knots(splines.compute_quantiles(w, settings.n_knots), scale)
        for w, scale in zip(latents.T, scales, strict=True)
    ]
    return solve_all_curves(X, latents, knots, scales, settings.smoothing)


def _has_converged(losses: list[float], tol: float) -> bool:
    return tol > 0 and len(losses) > 1 and losses[-2] - losses[-1] <= tol * losses[-1]


def _fit_layer(X: Array, width: int, settings: Settings) -> tuple[Layer, Array, list[float]]:
    centered = X - X.mean(axis=0)
    directions = np.linalg.eigh(centered.T @ centered)[1][:, ::-1][:, :width]
    signs = np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(width)])
    latents = centered @ (directions * signs)
    scales = latents.std(axis=0)
    losses: list[float] = []
    while len(losses) < settings.max_iter and not _has_converged(losses, settings.tol):
        latents = _standardize_latents(latents, scales)
        layer = _refit_layer(X, latents, scales, settings)
        latents, row_losses = run_gauss_newton([layer], X, latents, settings.latent_penalty, 1)
        losses.append(float(row_losses.mean()) + settings.smoothing * compute_roughness([layer]))
    return layer._replace(principal_axes=(directions * signs).T), latents, losses


def _compute_hidden_updates(
    layers: list[Layer], X: Array, latents: Array, penalty: float
) -> list[Array]:
    """Updates of the inner layers' outputs: the gradient preconditioned by the mean Hessian."""
    residuals = X - decode(layers, latents)
    hidden_updates = []
    for depth in range(1, len(layers)):
        D = tangents(layers[depth:], decode(layers[:depth], latents))
        hessian = (D @ D.transpose(0, 2, 1)).mean(axis=0) + penalty * np.eye(D.shape[1])
        hidden_updates.append(np.linalg.solve(hessian, (D @ residuals[..., None])[..., 0].T).T)
    return hidden_updates


def _refit_stack(
    layers: list[Layer], X: Array, latents: Array, hidden_updates: list[Array], settings: Settings
) -> tuple[list[Layer], Array]:
    targets = [
        decode(layers[: depth + 1], latents) + update for depth, update in enumerate(hidden_updates)
    ]
    inputs = latents = _standardize_latents(latents, layers[0].scales)
    refitted = []
    for depth, target in enumerate(targets):
        layer = _refit_layer(target, inputs, layers[depth].scales, settings)
        outputs = decode([layer], inputs)
        scale_factors = layers[depth + 1].scales / outputs.std(axis=0)
        coefficients = [c * scale_factors for c in layer.coefficients]
        refitted.append(layer._replace(mean=0 * layer.mean, coefficients=coefficients))
        inputs = (outputs - layer.mean) * scale_factors
    return [*refitted, _refit_layer(X, inputs, layers[-1].scales, settings)], latents


def _refine_stack(
    layers: list[Layer], X: Array, latents: Array, settings: Settings
) -> tuple[list[Layer], list[float]]:
    latents = run_gauss_newton(layers, X, latents, settings.latent_penalty, 1)[0]
    losses = [compute_loss(layers, X, latents, settings)]
    while len(losses) <= settings.max_iter and not _has_converged(losses, settings.tol):
        hidden_updates = _compute_hidden_updates(layers, X, latents, settings.latent_penalty)
        for step_size in (1, 0.5, 0.25, 0.125):
            trial, trial_latents = _refit_stack(
                layers, X, latents, [step_size * s for s in hidden_updates], settings
            )
            trial_latents = run_gauss_newton(trial, X, trial_latents, settings.latent_penalty, 1)[0]
            if (trial_loss := compute_loss(trial, X, trial_latents, settings)) < losses[-1]:
                break
        else:
            return layers, [*losses[1:], losses[-1]]
        layers, latents = trial, trial_latents
        losses.append(trial_loss)
    return layers, losses[1:]


def scale_latent_penalty(X: Array, width: int, penalty: float) -> float:
    """The effective latent penalty, reduced if PCA's residual is under 1% of the variance."""
    squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    residual_ratio = squares[width:].sum() / squares.sum() if len(X) > width + 1 else 1
    return penalty * float(np.clip(100 * residual_ratio, 1e-10, 1))


def scale_smoothing(settings: Settings, n_samples: int, n_latents: int) -> Settings:
    """Increase `smoothing` if there are too few rows per latent to determine flexible curves."""
    deficit = max(min(13 * n_latents, 128) * n_latents / n_samples, 1)
    return settings._replace(smoothing=settings.smoothing * deficit**4)


def fit(X: Array, widths: Sequence[int], settings: Settings) -> tuple[list[Layer], list[float]]:
    """Fit layers from the outermost inward, and refine a stack. Returns them and the loss curve.

    This is one attempt of `ACA.fit`, which repeats it if the error is above PCA's.
    """
    settings = scale_smoothing(settings, len(X), widths[-1])
    layer, latents, losses = _fit_layer(X, widths[-1], settings)
    layers, axes = [layer], layer.principal_axes
    for width in reversed(widths[:-1]):
        layer, latents, _ = _fit_layer(latents, width, settings._replace(max_iter=1))
        layers.insert(0, layer._replace(principal_axes=None))
    if len(layers) > 1:
        layers, losses = _refine_stack(layers, X, latents, settings)
    return [*layers[:-1], layers[-1]._replace(principal_axes=axes)], losses


def _update_knots(layer: Layer, latents: Array, step: float, n_knots: int) -> Layer:
    knots, coefficients = [], []
    for j, old in enumerate(layer.knots):
        current, target = (
            splines.compute_quantiles(values, n_knots) for values in (old, latents[:, j])
        )
        target[0], target[-1] = min(target[0], current[0]), max(target[-1], current[-1])
        knots.append(
            splines.select_distinct_knots(current + step * (target - current), layer.scales[j])
        )
        coefficients.append(splines.transfer_to_knots(old, layer.coefficients[j], knots[j]))
    return layer._replace(knots=knots, coefficients=coefficients)


def _update_curves(layer: Layer, X: Array, latents: Array, step: float, smoothing: float) -> Layer:
    fitted = run_backfitting_step(layer, X, latents, smoothing, PROXIMAL_WEIGHT)
    mean, coefficients = layer.mean, []
    for j, design in enumerate(_build_design_matrices(layer.knots, latents)):
        curve = (1 - step) * layer.coefficients[j] + step * fitted.coefficients[j]
        constant = step * design.mean(axis=0) @ curve
        coefficients.append(curve - constant)
        mean = mean + constant
    return layer._replace(mean=mean, coefficients=coefficients)


def detect_drift(latents: Array, scales: Array) -> bool:
    """Whether the means or variances of a batch's latents differ from those of earlier rows."""
    n = len(latents)
    if np.any((latents.mean(axis=0) / scales) ** 2 > 0.02 + 30 / n):
        return True
    return n > 10 and bool(np.any(np.log(latents.var(axis=0) / scales**2) ** 2 > 0.5 + 100 / n))


def _compute_mixture_quantiles(knots: Array, values: Array, fraction: float, count: int) -> Array:
    old_points = splines.compute_quantiles(knots, 2 + int((1 - fraction) * 1024))
    new_points = splines.compute_quantiles(values, 2 + int(fraction * 1024))
    return splines.compute_quantiles(np.concatenate([old_points, new_points]), count)


def _refit_with_replay(
    layers: list[Layer], X: Array, latents: Array, n_samples_seen: int, settings: Settings
) -> list[Layer]:
    """Refit to the batch and to points of the manifold, which represent the earlier rows."""
    n, penalty = len(X), settings.latent_penalty
    fraction = n / n_samples_seen
    hidden_updates = _compute_hidden_updates(layers, X, latents, penalty)
    replay_count = max(MIN_REPLAY_POINTS, 4 * sum(map(len, layers[-1].coefficients)))
    replay_latents = _generate_landmark_latents(layers[0], replay_count)
    earlier_weight = np.ceil((n_samples_seen - n) / REPLAY_DISCOUNT)
    weights = np.repeat([1, earlier_weight / replay_count], [n, replay_count])
    smoothing = REPLAY_SMOOTHING_FACTOR * settings.smoothing * n / (n + earlier_weight)
    updated = []
    for depth, old in enumerate(layers):
        targets = (
            decode([old], latents) + hidden_updates[depth] if depth < len(hidden_updates) else X
        )
        all_targets = np.vstack([targets, decode([old], replay_latents)])
        mean = old.mean + fraction * (targets.mean(axis=0) - old.mean)
        center = fraction * latents.mean(axis=0) * (depth == 0)
        mean_squares = (1 - fraction) * old.scales**2 + fraction * np.mean(latents**2, axis=0)
        scales = np.sqrt(mean_squares - center**2)
        knots = [
            splines.select_distinct_knots(
                _compute_mixture_quantiles(t, w, fraction, settings.n_knots) - center[j], scales[j]
            )
            for j, (t, w) in enumerate(zip(old.knots, latents.T, strict=True))
        ]
        latents, replay_latents, layer = latents - center, replay_latents - center, old
        for iteration in range(REPLAY_ITERATIONS if len(layers) == 1 else 1):
            if iteration > 0:
                latents = run_gauss_newton([layer], X, latents, penalty, 1)[0]
            all_latents = np.vstack([latents, replay_latents])
            layer = solve_all_curves(all_targets, all_latents, knots, scales, smoothing, weights)
        layer.coefficients[0] += layer.mean - mean
        layer = layer._replace(mean=mean, principal_axes=old.principal_axes)
        updated.append(layer)
        latents, replay_latents = decode([layer], latents), decode([layer], replay_latents)
    return updated


def batch_step(
    layers: list[Layer], X: Array, batch_fraction: float, settings: Settings
) -> list[Layer]:
    """Move knots, curves and scale toward a batch that is `batch_fraction` of all rows."""
    step = FORGETTING_FACTOR * batch_fraction / (1 + FORGETTING_FACTOR * batch_fraction)
    n_samples_seen = round(len(X) / batch_fraction)
    settings = scale_smoothing(settings, n_samples_seen, len(layers[-1].knots))
    latents = transform(layers, X, settings.latent_penalty)
    if detect_drift(latents, layers[0].scales):
        return _refit_with_replay(layers, X, latents, n_samples_seen, settings)
    hidden_updates = _compute_hidden_updates(layers, X, latents, settings.latent_penalty)
    updated: list[Layer] = []
    for depth, layer in enumerate(layers):
        inputs = decode(layers[:depth], latents)
        targets = (
            decode([layer], inputs) + hidden_updates[depth] if depth < len(hidden_updates) else X
        )
        if len(X) >= settings.n_knots:
            layer = _update_knots(layer, inputs, batch_fraction, settings.n_knots)
        layer = _update_curves(layer, targets, inputs, step, settings.smoothing)

        center = step * np.clip(inputs.mean(axis=0), -layer.scales, layer.scales)
        squares = np.minimum(np.mean((inputs / layer.scales) ** 2, axis=0), MAX_MEAN_SQUARE_RATIO)
        scale_factors = (1 - step + step * squares) ** -0.5
        knots = [(t - center[j]) * scale_factors[j] for j, t in enumerate(layer.knots)]
        if updated:
            inner = updated[-1]
            updated[-1] = inner._replace(
                mean=(inner.mean - center) * scale_factors,
                coefficients=[c * scale_factors for c in inner.coefficients],
            )
        updated.append(layer._replace(knots=knots))
    return updated
