"""Additive component analysis: manifolds that are sums of smooth curves."""

import warnings
from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from . import _core
from ._additive_progress import show_progress_bars
from ._base.reduction import UNUSED_WEIGHTS, Reduction
from ._base.types import Array
from ._input.containers import is_dask
from ._input.matrix import MatrixView, check_matrix, check_training_matrix
from ._input.parameters import check_integer, check_nonnegative, check_optional_integer
from ._input.seeds import draw_seed
lazy from ._io.dask_matrix import DaskMatrix
lazy from ._io.dask_samples import draw_samples

type Layers = list[dict[str, Array]]

# For batch_size=None, if a Dask collection is larger than one sample.
_DASK_BATCH_SIZE = 512


class ACA(Reduction):
    """PCA with curves instead of lines: a row is a mean plus one smooth curve of each latent.

    Parameters
    ----------
    n_components : int or tuple of int
        The number of latents. A tuple stacks layers from the narrowest out: `(2, 8)` maps 2
        latents to 8, and those to the features. Only a stack can model interactions.
    smoothing : float
        The weight of the curves' roughness, free of units and of the number of rows.
        Infinity gives PCA's subspace.
    n_knots : int
        Knots of each cubic spline, placed at quantiles of its latent. Ties leave fewer.
    latent_penalty : float
        The weight of each row's squared latents, which keeps them near the fitted range.
    batch_size : int, optional
        Learn from random batches of this many rows. It is faster from about 100,000 rows.
    max_iter : int
        The iteration limit of each stage. With batches, one iteration is a round of them that
        covers about 8,192 rows.
    tol : float
        Stop when an iteration lowers the loss by less than this fraction. 0 runs all `max_iter`.
    random_state : int, RandomState or Generator, optional
        Chooses the batches, and the samples of a Dask collection. Nothing else is random.
    verbose : bool
        Show progress bars, which need the `progress` extra.

    Attributes
    ----------
    layers_ : list of dict
        The narrowest first. Each holds the arrays "mean", "scales" (standard deviations),
        "knot_counts", and the curves' "knots" and "coefficients" end to end. A curve with K knots
        has K + 2 rows of coefficients. The last layer also holds "principal_axes", from which
        `transform` starts outliers.
    mean_ : ndarray of shape (n_features,)
        The last layer's mean: that of the rows, or with batches an estimate of it.
    n_components_ : int
        The number of latents that `transform` returns.
    latent_penalty_ : float
        The penalty that `fit` used, and that `transform` and `partial_fit` keep using. It is less
        than `latent_penalty` if PCA leaves under 1% of the variance, or if `fit` had to lower it
        to reach PCA's error.
    loss_curve_ : list of float
        The loss per row after each iteration of the last stage, then one for each `partial_fit`.
    n_iter_ : int
        The length of `loss_curve_`.
    n_samples_seen_ : int
        The rows learnt from, counted each time that a batch holds them.

    Examples
    --------
    >>> import anchorpca_native as ap
    >>> X, clean, _ = ap.datasets.make_surface(random_state=0)
    >>> model = ap.ACA(n_components=2).fit(X)
    >>> denoised = model.inverse_transform(model.transform(X))
    >>> denoised.shape, round(model.score(X), 3)
    ((2000, 3), 0.999)
    """

    __metadata_request__score: ClassVar = UNUSED_WEIGHTS

    layers_: Layers
    mean_: Array
    n_components_: int
    latent_penalty_: float
    loss_curve_: list[float]
    n_iter_: int
    n_samples_seen_: int

    def __init__(
        self,
        n_components: int | Sequence[int] = 2,
        *,
        smoothing: float = 1e-4,
        n_knots: int = 20,
        latent_penalty: float = 0.01,
        batch_size: int | None = None,
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.smoothing = smoothing
        self.n_knots = n_knots
        self.latent_penalty = latent_penalty
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on a matrix of shape (n_samples, n_features). `y` is ignored."""
        if is_dask(X):
            return self._fit_on_dask(X, reset=True)
        return self._fit(check_training_matrix(X), reset=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more rows, as one batch or in batches of `batch_size`.

        On an unfitted model this is `fit`.
        """
        if is_dask(X):
            return self._fit_on_dask(X, reset=not hasattr(self, "layers_"))
        if not hasattr(self, "layers_"):
            return self._fit(check_training_matrix(X), reset=True)
        return self._fit(self._check_new_matrix(X), reset=False)

    def transform(self, X: Any) -> Any:
        """Return the latents of each row, of shape (n_samples, n_components_).

        float32 stays float32, and a Dask array or frame gives a lazy Dask array.
        """
        self._require_fitted()
        if type(X) is not np.ndarray:
            self._check_transform_input(X)
        return self._map_rows(partial(_encode, self.layers_, self.latent_penalty_), X)

    def inverse_transform(self, X: Any) -> Any:
        """Return the manifold's points at these latents, of shape (n_samples, n_features)."""
        self._require_fitted()
        return self._map_rows(partial(_decode, self.layers_), X, takes_scores=True)

    def tangents(self, Z: Any) -> Array:
        """Return the derivatives of `inverse_transform`: (n_samples, n_components_, n_features)."""
        self._require_fitted()
        latents = check_matrix(Z, "Z")
        self._check_score_columns(latents.columns, "Z")
        with latents.translate_errors("Z"):
            return _core.compute_tangents(self.layers_, latents.blocks, latents.is_float32)

    def curves(self, points: int | ArrayLike = 100, *, layer: int = -1) -> tuple[Array, Array]:
        """Evaluate each curve of one layer. With the layer's mean, they add up to its outputs.

        Parameters
        ----------
        points : int, or array-like of shape (n_points,) or (n_curves, n_points)
            The number of evenly spaced points from each curve's first knot to its last, or the
            values of the latents themselves.
        layer : int
            An index into `layers_`. The last layer's outputs are the features.

        Returns
        -------
        points : ndarray of shape (n_curves, n_points)
        values : ndarray of shape (n_curves, n_points, n_outputs)
        """
        self._require_fitted()
        layer_count = len(self.layers_)
        if check_integer("layer", layer, -layer_count) >= layer_count:
            raise ValueError(f"layer must be below {layer_count}, the layer count, got {layer}.")
        arrays = self.layers_[layer]
        grid = _make_grid(points, arrays["knots"], arrays["knot_counts"])
        return grid, _core.evaluate_curves(arrays, grid)

    def reconstruction_error(self, X: Any) -> Any:
        """Return each row's squared distance from `inverse_transform(transform(X))`."""
        return self._compute_distances(X)[:, 0].copy()

    def score(self, X: Any, y: Any = None) -> float:
        """Return the explained fraction of the rows' squared distance from `mean_`: at most 1."""
        unexplained, total = np.asarray(self._compute_distances(X).mean(axis=0)).tolist()
        return 1 - unexplained / total if total > 0 else float(unexplained == 0)

    def _compute_distances(self, X: Any) -> Any:
        self._require_fitted()
        return self._map_rows(partial(_compute_distances, self.layers_, self.latent_penalty_), X)

    def _fit_on_dask(self, X: Any, *, reset: bool) -> Self:
        matrix = DaskMatrix(X, {})
        if not reset:
            self._check_columns(matrix.columns)
        model = copy(self)  # A sample that fails must leave `self` unchanged.
        for index, sample in enumerate(draw_samples(matrix, partial(draw_seed, self.random_state))):
            if self.batch_size is None and sample.n_samples < matrix.n_samples:
                model.batch_size = _DASK_BATCH_SIZE
            model._fit(sample, reset=reset and index == 0)
        model.batch_size = self.batch_size
        self.__dict__ = dict(vars(model))
        return self

    def _fit(self, X: MatrixView, *, reset: bool) -> Self:
        options = self._check_options(X, reset)
        if not reset:
            options["layers"] = self.layers_
            options["rows_seen"] = self.n_samples_seen_
            options["fitted_latent_penalty"] = self.latent_penalty_
        with X.translate_errors(), show_progress_bars(bool(self.verbose)) as report_loss:
            fields = _core.fit_additive(X.blocks, progress=report_loss, **options)
        if not fields["converged"] and options["tol"] > 0:
            warnings.warn(
                f"The loss was still falling after max_iter={options['max_iter']} iterations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        losses = fields["losses"] if reset else self.loss_curve_ + fields["losses"]
        attributes = {
            "layers_": fields["layers"],
            "mean_": fields["layers"][-1]["mean"],
            "n_components_": options["widths"][0],
            "latent_penalty_": fields["latent_penalty"],
            "loss_curve_": losses,
            "n_iter_": len(losses),
            "n_samples_seen_": fields["rows_seen"],
        }
        self._set_fitted(attributes, X.columns if reset else self._columns)
        return self

    def _check_options(self, X: MatrixView, reset: bool) -> dict[str, Any]:
        widths, n_features = _check_widths(self.n_components), X.columns.n_features
        if reset and X.n_samples < 2:
            raise ValueError("ACA needs at least 2 samples to start from, but X has 1 sample.")
        if widths[-1] > n_features:
            raise ValueError(
                f"n_components={self.n_components!r} must not exceed n_features={n_features}."
            )
        if not reset and widths != [len(layer["scales"]) for layer in self.layers_]:
            raise ValueError(
                f"n_components has changed to {self.n_components!r} since the last fit. Call fit."
            )
        batch_size = check_optional_integer("batch_size", self.batch_size)
        return {
            "widths": widths,
            "smoothing": check_nonnegative("smoothing", self.smoothing, allow_infinity=True),
            "n_knots": check_integer("n_knots", self.n_knots, 2),
            "latent_penalty": check_nonnegative("latent_penalty", self.latent_penalty),
            "batch_size": batch_size or 0,
            "max_iter": check_integer("max_iter", self.max_iter),
            "tol": check_nonnegative("tol", self.tol),
            "seed": draw_seed(self.random_state) if batch_size else 0,
        }

    @property
    def _n_features_out(self) -> int:
        self._require_fitted()
        return self.n_components_


def _encode(layers: Layers, latent_penalty: float, X: MatrixView) -> Array:
    with X.translate_errors():
        return _core.encode(layers, X.blocks, latent_penalty, X.is_float32)


def _decode(layers: Layers, latents: MatrixView) -> Array:
    with latents.translate_errors():
        return _core.decode(layers, latents.blocks, latents.is_float32)


def _compute_distances(layers: Layers, latent_penalty: float, X: MatrixView) -> Array:
    """Each row's squared distance from the manifold (column 0) and from the mean (column 1)."""
    with X.translate_errors():
        return np.array(_core.compute_squared_distances(layers, X.blocks, latent_penalty)).T


def _check_widths(n_components: Any) -> list[int]:
    is_stack = isinstance(n_components, (tuple, list)) or np.ndim(n_components) == 1
    given = n_components if is_stack else [n_components]
    widths = [check_integer("n_components", width) for width in given]
    if not widths or widths != sorted(widths):
        raise ValueError(
            f"n_components must list the layers from the narrowest out, got {n_components!r}."
        )
    return widths


def _make_grid(points: Any, knots: Array, knot_counts: Array) -> Array:
    """Return the latents at which to evaluate the curves, with one row per curve."""
    curve_count = len(knot_counts)
    if np.ndim(points) == 0:
        ends = np.cumsum(knot_counts)
        point_count = check_integer("points", points, 2)
        return np.linspace(knots[ends - knot_counts], knots[ends - 1], point_count, axis=1)
    grid = np.asarray(points, dtype=np.float64)
    if grid.shape[:-1] not in ((), (curve_count,)) or not np.isfinite(grid).all():
        raise ValueError(
            f"points must be finite, of shape (n_points,) or ({curve_count}, n_points), got "
            f"shape {grid.shape}."
        )
    return np.array(np.broadcast_to(grid, (curve_count, grid.shape[-1])))
