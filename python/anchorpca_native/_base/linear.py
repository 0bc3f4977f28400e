"""The methods that all linear reductions share once they are fitted."""

from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._input.columns import Columns
from .._input.matrix import MatrixView
from .reduction import Reduction
from .types import Array

NO_SCALE = np.empty(0)
# Float32 products have errors of 1e-7 of a row's length, which is 1e-4 of such a component's score.
_MIN_SINGLE_VARIANCE_RATIO = 1e-6


class LinearReduction(Reduction):
    """Scores are `((X - mean_) / scale_) @ components_.T`."""

    precision: str
    components_: Array
    mean_: Array
    precision_: str
    # The parameter at the time of the fit, which applies to new rows.
    _precision: str

    def transform(self, X: Any) -> Any:
        """Return the scores of each row, of shape (n_samples, n_components).

        float32 stays float32, and a Dask array or frame gives a lazy Dask array.
        """
        self._require_fitted()
        return self._transform(X, self.mean_)

    def _transform(self, X: Any, mean: Array) -> Any:
        if type(X) is not np.ndarray:
            self._check_transform_input(X)
        weights, _, scale = self._get_score_map()
        return self._map_rows(partial(_project, weights, mean, scale, self._precision), X)

    def _get_score_map(self) -> tuple[Array, Array, Array]:
        """Return W, mean and scale, which may be empty: scores = ((X - mean) / scale) @ W.T."""
        self._require_fitted()
        return self.components_, self.mean_, NO_SCALE

    def _migrate_from_0_1(self, state: dict[str, Any]) -> dict[str, Any]:
        state.update(precision_="double", _precision="double")
        return super()._migrate_from_0_1(state)

    @property
    def _n_features_out(self) -> int:
        self._require_fitted()
        return len(self.components_)


class OrthonormalReduction(LinearReduction):
    """A reduction whose components are orthonormal, so that scores map back to rows."""

    scale_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    # With whitening, what replaces the components in `transform` and in `inverse_transform`.
    _whitening: Array | None = None
    _unwhitening: Array | None = None

    def _set_fitted(self, attributes: dict[str, Any], columns: Columns) -> None:
        ratios = attributes["explained_variance_ratio_"].tolist()
        if (
            attributes["_precision"] == "auto"
            and min(ratios, default=1) < _MIN_SINGLE_VARIANCE_RATIO
        ):
            attributes["_precision"] = "double"
        super()._set_fitted(attributes, columns)

    def inverse_transform(self, X: Any) -> Any:
        """Return the rows that have these scores, in the original units."""
        components, mean, scale = self._get_projection()
        weights = components if self._unwhitening is None else self._unwhitening
        reconstruct = partial(_reconstruct, weights, mean, scale, self._precision)
        return self._map_rows(reconstruct, X, takes_scores=True)

    def reconstruction_error(self, X: Any) -> Any:
        """Return each row's squared distance from the subspace, in scaled units if `scale=True`."""
        return self._map_rows(partial(_compute_reconstruction_errors, *self._get_projection()), X)

    def _get_score_map(self) -> tuple[Array, Array, Array]:
        components, mean, scale = self._get_projection()
        return components if self._whitening is None else self._whitening, mean, scale

    def _get_projection(self) -> tuple[Array, Array, Array]:
        self._require_fitted()
        return self.components_, self.mean_, self.scale_


def select_row_precision(precision: str, X: MatrixView) -> str:
    """Return the precision of products with X. "auto" follows the dtype of the result."""
    return "double" if precision == "auto" and not X.is_float32 else precision


def _project(components: Array, mean: Array, scale: Array, precision: str, X: MatrixView) -> Array:
    with X.translate_errors():
        return _core.project(
            X.blocks, components, mean, scale, X.is_float32, select_row_precision(precision, X)
        )


def _reconstruct(
    components: Array, mean: Array, scale: Array, precision: str, scores: MatrixView
) -> Array:
    with scores.translate_errors():
        return _core.reconstruct(
            scores.blocks,
            components,
            mean,
            scale,
            scores.is_float32,
            select_row_precision(precision, scores),
        )


def _compute_reconstruction_errors(
    components: Array, mean: Array, scale: Array, X: MatrixView
) -> Array:
    with X.translate_errors():
        return _core.compute_reconstruction_errors(X.blocks, components, mean, scale)
