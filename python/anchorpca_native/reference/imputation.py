"""Gaussian imputation by EM, with explicit covariance matrices and a loop over the rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]

MAX_FULL_COVARIANCE_FEATURES = 256
MAX_RANK = 96
MIN_SHRINKAGE = 1e-10
SHRINKAGE_PATH = [4.0 ** (1 - step) for step in range(15)]


class Gaussian(NamedTuple):
    """The distribution of (x - mean) / scale."""

    mean: Array
    scale: Array
    covariance: Array

    def impute(self, X: ArrayLike) -> Array:
        """Return X with each NaN replaced by its conditional mean."""
        X = np.asarray(X, float)
        rows, _ = complete_rows((X - self.mean) / self.scale, np.isnan(X), self.covariance)
        return np.where(np.isnan(X), self.mean + self.scale * rows, X)


@dataclass
class ImputerFit:
    """`domains` has one Gaussian per input matrix, and `pooled` is that of all rows."""

    shrinkage: float
    n_iter: int
    domains: list[Gaussian]
    pooled: Gaussian


def complete_rows(rows: Array, missing: Array, covariance: Array) -> tuple[Array, Array]:
    """Return centred rows with their conditional means, and the mean conditional covariance."""
    precision = np.linalg.inv(covariance)
    rows, total = np.where(missing, 0, rows), np.zeros_like(covariance)
    for row, m in zip(rows, missing, strict=True):
        conditional_covariance = np.linalg.inv(precision[np.ix_(m, m)])
        row[m] = -conditional_covariance @ (precision[m] @ row)
        total[np.ix_(m, m)] += conditional_covariance
    return rows, total / len(rows)


def draw_uniform(seed: int, shape: tuple[int, ...]) -> Array:
    """Return the SplitMix64 variates on (0, 1) that the core draws."""
    z = np.arange(1, np.prod(shape) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z += np.uint64(seed % 2**64)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    uniform: Array = (((z ^ z >> 31) >> 12) + 0.5) / 2**52
    return uniform.reshape(shape)


class _FullCovariance:
    """The state of EM: each domain's completed rows, mean and covariance."""

    def __init__(self, rows: list[Array], missing: list[Array]) -> None:
        observed = map(np.ma.masked_array, rows, missing, strict=True)
        self.means = np.array([Z.mean(axis=0).filled(0) for Z in observed])
        self.rows = list(map(np.where, missing, self.means, rows, strict=True))
        self.missing = missing
        self.counts = np.array([len(Z) for Z in rows])
        self.identity = np.eye(rows[0].shape[1])
        self.covariances = [np.zeros_like(self.identity) for _ in rows]
        self._initialize()

    def _initialize(self) -> None:
        self.run_iteration(1, np.inf)

    def compute_covariance(self, domain: int, shrinkage: float, prior_row_count: float) -> Array:
        weight = self.counts[domain] / (self.counts[domain] + prior_row_count)
        shared = np.average(self.covariances, 0, self.counts) + shrinkage * self.identity
        mixture: Array = weight * self.covariances[domain] + (1 - weight) * shared
        return mixture + MIN_SHRINKAGE * self.identity

    def run_iteration(self, shrinkage: float, prior_row_count: float) -> float:
        """Return the RMS change of the imputed values."""
        domains = range(len(self.rows))
        covariances = [self.compute_covariance(e, shrinkage, prior_row_count) for e in domains]
        squared_change = 0.0
        for e, covariance in enumerate(covariances):
            mean, missing = self.means[e].copy(), self.missing[e]
            centered, correction = complete_rows(self.rows[e] - mean, missing, covariance)
            squared_change += np.sum((centered + mean - self.rows[e])[missing] ** 2)
            self.rows[e][missing] = (centered + mean)[missing]
            self._update_domain(e, centered.mean(axis=0), covariance, correction)
        return float(np.sqrt(squared_change / max(1, sum(m.sum() for m in self.missing))))

    def _update_domain(
        self, domain: int, offset: Array, covariance: Array, correction: Array
    ) -> None:
        # A damped Newton step on the likelihood.
        self.means[domain] += covariance @ np.linalg.solve(covariance - 0.999 * correction, offset)
        centered = self.rows[domain] - self.rows[domain].mean(axis=0)
        self.covariances[domain] = centered.T @ centered / len(centered) + correction

    def pool_domains(self, factors: Array, offsets: Array, ridge: Array) -> Array:
        terms = [
            S * np.outer(factor, factor) + np.outer(offset, offset)
            for S, factor, offset in zip(self.covariances, factors, offsets, strict=True)
        ]
        return np.asarray(np.average(terms, 0, self.counts) + np.diag(ridge))


class _LowRankCovariance(_FullCovariance):
    """Shared loadings and noise variances, with each domain's own covariance of the scores."""

    def _initialize(self) -> None:
        self._fit_loadings(np.vstack(self._center_rows()), reset=True)

    def _center_rows(self) -> list[Array]:
        return [Z - Z.mean(axis=0) for Z in self.rows]

    def _fit_loadings(self, Z: Array, *, reset: bool) -> None:
        if reset:
            self.loadings = draw_uniform(0, (Z.shape[1], min(MAX_RANK, len(Z)))) - 0.5
        for _ in range(3 if reset else 1):
            self.scores = np.linalg.qr(Z @ self.loadings)[0]
            self.loadings = Z.T @ self.scores
        self.squares = np.sum(Z**2, axis=0)
        self.observed_counts = np.sum(~np.vstack(self.missing), axis=0)

    def _threshold_loadings(self, ridge: Array | float) -> tuple[Array, Array]:
        """Return the loadings above the Marchenko-Pastur edge of `ridge`, and the noise."""
        n_samples, n_features = len(self.scores), len(self.loadings)
        edge = (1 + np.sqrt(n_features / n_samples)) ** 2
        values, axes = np.linalg.eigh(self.loadings.T / ridge @ self.loadings / n_samples)
        loadings = self.loadings @ (axes * np.sqrt(1 - edge / np.maximum(values, edge))) @ axes.T
        residual_squares = np.maximum(self.squares - np.sum(loadings**2, axis=1), 0)
        return loadings, residual_squares / self.observed_counts + ridge

    def compute_covariance(self, domain: int, shrinkage: float, prior_row_count: float) -> Array:
        loadings, self.noise = self._threshold_loadings(shrinkage + MIN_SHRINKAGE)
        weight = self.counts[domain] / (self.counts[domain] + prior_row_count)
        own = np.split(self.scores, np.cumsum(self.counts))[domain]
        mixture = weight * own.T @ own / len(own)
        mixture += (1 - weight) * np.eye(len(mixture)) / len(self.scores)
        return np.asarray(loadings @ mixture @ loadings.T + np.diag(self.noise))

    def run_iteration(self, shrinkage: float, prior_row_count: float) -> float:
        change = super().run_iteration(shrinkage, prior_row_count)
        self._fit_loadings(np.vstack(self._center_rows()), reset=False)
        return change

    def _update_domain(
        self, domain: int, offset: Array, covariance: Array, correction: Array
    ) -> None:
        # Each mean moves by the mean residual of the feature's observed values.
        residual = self.noise * np.linalg.solve(covariance, offset)
        observed_counts = np.sum(~self.missing[domain], axis=0)
        ratios = self.counts[domain] / np.maximum(observed_counts, 1)
        self.means[domain] += offset + np.where(observed_counts > 0, (ratios - 1) * residual, 0)

    def pool_domains(self, factors: Array, offsets: Array, ridge: Array) -> Array:
        parts = zip(self._center_rows(), factors, offsets, strict=True)
        self._fit_loadings(np.vstack([Z * f + offset for Z, f, offset in parts]), reset=True)
        loadings, noise = self._threshold_loadings(ridge)
        return np.asarray(loadings @ loadings.T / len(self.scores) + np.diag(noise))


def _sort_rows(X: Array) -> Array:
    missing = np.isnan(X)
    keys = [missing.sum(axis=1), *missing.T, *np.where(missing, 0, X).T]
    return X[np.lexsort(keys[::-1])]


def _compute_scales(domains: list[Array]) -> tuple[Array, Array, Array]:
    """Return the observed means, the scale of each feature and the scale of each domain."""
    observed = [np.ma.masked_invalid(X) for X in domains]
    means = np.ma.stack([X.min(axis=0) + (X - X.min(axis=0)).mean(axis=0) for X in observed])
    origins = means.filled(0)
    squares = np.array([np.nansum((X - m) ** 2, 0) for X, m in zip(domains, origins, strict=True)])
    varies = squares.sum(axis=0) > 0
    degrees_of_freedom = np.array([np.maximum(X.count(axis=0) - 1, 0) for X in observed]) * varies
    deviations = np.sqrt(squares.sum(axis=0) / np.maximum(degrees_of_freedom.sum(axis=0), 1))
    ranges = np.asarray(means.max(axis=0) - means.min(axis=0))
    scale = np.where(varies, deviations, np.where(ranges > 0, ranges, 1))
    variances = (squares / scale**2).sum(axis=1) / np.maximum(degrees_of_freedom.sum(axis=1), 1)
    return origins, scale, np.where(variances > np.finfo(float).eps ** 2, np.sqrt(variances), 1)


def _select_held_out(rows: list[Array], seed: int) -> list[Array]:
    missing = [np.isnan(Z) for Z in rows]
    ranks = np.lexsort([[np.nansum(Z[0]) for Z in rows], list(map(len, rows))]).argsort().tolist()
    observed_count = sum(np.sum(~m) for m in missing)
    probability = min(0.3, np.clip(0.1 * observed_count, 30, 4000) / observed_count)
    drawn = [
        (draw_uniform(seed + rank, m.shape) < probability) & ~m
        for rank, m in zip(ranks, missing, strict=True)
    ]
    # Each feature keeps one observed value in each domain.
    return [d & (d.cumsum(0) <= (~m).sum(0) - 1) for d, m in zip(drawn, missing, strict=True)]


def _search_path(
    path: Iterable[float], best: float, best_error: float, compute_error: Callable[[float], float]
) -> float:
    steps_without_improvement = 0
    for value in path:
        error = compute_error(value)
        steps_without_improvement += 1
        if error < (1 - 1e-4) * best_error:
            best, best_error, steps_without_improvement = value, error, 0
        if steps_without_improvement == 2:
            break
    return best


def _impute_unobserved_means(
    means: Array, scale: Array, observed_counts: Array, covariance: Array
) -> Array:
    """Treat the means, which are NaN where unknown, as rows with the shared `covariance`."""
    zeros, identity, features = np.zeros_like(scale), np.eye(len(scale)), np.arange(len(scale))
    offsets = means - means[observed_counts.sum(axis=1).argmax()]
    candidates = [covariance + extra * identity for extra in (0, *4.0 ** np.arange(-6, 4), 1e40)]
    errors = np.zeros(len(candidates))
    for index, candidate in enumerate(candidates):
        for fold in range(4):
            hidden = np.where(features % 4 == fold, np.nan, offsets)
            predicted = Gaussian(zeros, scale, candidate).impute(hidden)
            errors[index] += np.nansum(np.log1p(np.abs(predicted - offsets) / scale))
    is_minimal = errors <= (1 + 1e-4) * errors.min()
    best = is_minimal.argmax()
    covariance = candidates[best if is_minimal.all() or errors[best] <= 0.9 * errors[-1] else -1]
    center = means[observed_counts.argmax(axis=0), features]
    for _ in range(50):
        completed = Gaussian(center, scale, covariance).impute(means)
        center = completed.mean(axis=0)
    return completed


def gaussian_imputer(
    domains: Sequence[ArrayLike],
    *,
    shrinkage: float | None = None,
    max_iter: int = 20,
    tol: float = 1e-3,
    seed: int = 0,
) -> ImputerFit:
    """Fit on matrices with NaN, each of which has two or more rows with an observed value.

    `seed` is the core's: the first 8 bytes, little-endian, that `random_state` generates.
    """
    matrices = [np.asarray(X, float) for X in domains]
    matrices = [_sort_rows(X[~np.isnan(X).all(axis=1)]) for X in matrices]
    origins, scale, domain_scales = _compute_scales(matrices)
    factors = np.outer(domain_scales, scale)
    rows = [(X - o) / f for X, o, f in zip(matrices, origins, factors, strict=True)]
    missing = [np.isnan(Z) for Z in rows]
    held_out = _select_held_out(rows, seed)
    is_full = len(scale) <= MAX_FULL_COVARIANCE_FEATURES
    model = (_FullCovariance if is_full else _LowRankCovariance)(
        rows, [m | h for m, h in zip(missing, held_out, strict=True)]
    )

    missing_fraction = max(np.vstack(model.missing).mean(), 1e-9)
    iteration_count = int(np.clip(np.floor(np.log(0.25) / np.log(missing_fraction) + 0.5), 1, 5))

    def compute_error(shrinkage: float, prior_row_count: float = np.inf) -> float:
        for _ in range(iteration_count):
            model.run_iteration(shrinkage, prior_row_count)
        return float(np.abs(np.vstack(model.rows) - np.vstack(rows))[np.vstack(held_out)].sum())

    if shrinkage is None and np.vstack(held_out).any():
        ridge = _search_path(SHRINKAGE_PATH, 4, np.inf, compute_error)
    else:
        ridge = 1e-2 if shrinkage is None else shrinkage
        for value in SHRINKAGE_PATH:
            if value > ridge:
                compute_error(value)
    prior_row_count = np.inf
    if len(rows) > 1:
        path = model.counts.mean() * 4.0 ** np.arange(1, -32, -1)
        prior_row_count = _search_path(
            path[path >= 0.05], np.inf, compute_error(ridge), lambda n: compute_error(ridge, n)
        )

    model.rows = [np.where(m, Y, Z) for m, Y, Z in zip(missing, model.rows, rows, strict=True)]
    model.missing = missing
    for n_iter in range(1, max_iter + 1):
        change = model.run_iteration(ridge, prior_row_count)
        if not np.vstack(missing).any() or (n_iter > 1 and change <= tol):
            break

    means = origins + factors * model.means
    observed_counts = np.array([np.sum(~m, axis=0) for m in missing])
    if not observed_counts.all():
        means[observed_counts == 0] = np.nan
        shared = model.compute_covariance(0, ridge, np.inf)
        means = _impute_unobserved_means(means, scale, observed_counts, shared)
    gaussians = [
        Gaussian(mean, scale, model.compute_covariance(e, ridge, prior_row_count))
        for e, mean in enumerate(means)
    ]
    if len(gaussians) == 1:
        return ImputerFit(ridge, n_iter, gaussians, gaussians[0])
    pooled_mean = np.average(means, 0, model.counts)
    offsets = means - pooled_mean
    pooled_scale = np.sqrt(scale**2 + np.average(offsets**2, 0, model.counts))
    pooled_ridge = ridge * (scale / pooled_scale) ** 2 + MIN_SHRINKAGE
    covariance = model.pool_domains(factors / pooled_scale, offsets / pooled_scale, pooled_ridge)
    return ImputerFit(ridge, n_iter, gaussians, Gaussian(pooled_mean, pooled_scale, covariance))
