"""Principal component regression, with a given count or one chosen by cross-validation."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
lazy from sklearn.metrics import r2_score

from . import _core
from ._base.linear import NO_SCALE, OrthonormalReduction, select_row_precision
from ._base.reduction import name_attributes
from ._base.types import Array
from ._input.columns import Columns
from ._input.containers import check_row_alignment, get_row_index, is_dask
from ._input.folds import Folds, check_folds, is_fold_count
from ._input.matrix import MatrixView, check_training_matrix
from ._input.parameters import (
    check_boolean,
    check_choice,
    check_nonnegative,
    check_optional_integer,
    check_precision,
)
from ._input.responses import check_response_variance, check_responses, require_responses
lazy from ._io.dask_matrix import DaskMatrix, require_rows
lazy from ._io.dask_regression import DaskRegression
lazy from ._io.dask_score import compute_r2_on_dask


class _PCRBase(MultiOutputMixin, RegressorMixin, OrthonormalReduction):
    alpha: float
    center: bool
    scale: bool
    coef_: Array
    intercept_: Any
    response_mean_: Any
    n_components_: int
    # The coefficients of the scores, of shape (n_components_, *response_mean_.shape).
    _score_coef: Array

    def predict(self, X: Any) -> Any:
        """Return `X @ coef_.T + intercept_`, computed about the mean so that offsets cancel."""
        return self._map_rows(self._get_predictor(), X)

    def _get_predictor(self) -> Callable[[MatrixView], Array]:
        self._require_fitted()
        return partial(_predict, self.coef_, self.mean_, self.response_mean_, self._precision)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination of `predict(X)`."""
        if is_dask(X):
            predict = self._get_predictor()
            require_responses(y, self)
            matrix = DaskMatrix(X, {"y": y, "sample_weight": sample_weight})
            self._check_columns(matrix.columns)
            return compute_r2_on_dask(matrix, predict, is_weighted=sample_weight is not None)
        row_index = get_row_index(X)
        check_row_alignment(row_index, sample_weight, "sample_weight")
        predictions = self.predict(X)
        y = check_responses(y, len(predictions), row_index)
        return float(r2_score(y, predictions, sample_weight=sample_weight))

    @property
    def coef_path_(self) -> Array:
        """One `coef_` for each count of components, from 1. It is computed on each access."""
        return self._compute_path()[0]

    @property
    def intercept_path_(self) -> Array:
        """One `intercept_` for each count of components, from 1."""
        return self._compute_path()[1]

    def _compute_path(self) -> tuple[Array, Array]:
        projection, response_mean = self._get_projection(), np.atleast_1d(self.response_mean_)
        score_coef = self._score_coef.reshape(self.n_components_, len(response_mean))
        coef, intercepts = _core.compute_pcr_path(*projection, score_coef, response_mean)
        return (coef[:, 0], intercepts[:, 0]) if self.coef_.ndim == 1 else (coef, intercepts)

    def _migrate_from_0_1(self, state: dict[str, Any]) -> dict[str, Any]:
        del state["intercept_path_"]
        increments = np.diff(state.pop("coef_path_"), axis=0, prepend=0) * state["scale_"]
        state["_score_coef"] = np.einsum("k...p,kp->k...", increments, state["components_"])
        return super()._migrate_from_0_1(state)

    def _check_options(self) -> dict[str, Any]:
        return {
            "alpha": check_nonnegative("alpha", self.alpha),
            "center": check_boolean("center", self.center),
            "scale": check_boolean("scale", self.scale),
        }

    def _check_training_data(self, X: Any, y: Any) -> tuple[MatrixView, Array]:
        matrix = check_training_matrix(X)
        require_responses(y, self)
        y = check_responses(y, matrix.n_samples, get_row_index(X))
        check_response_variance(y)
        return matrix, y


def _predict(coef: Array, mean: Array, response_mean: Any, precision: str, X: MatrixView) -> Array:
    with X.translate_errors():
        predictions = _core.project(
            X.blocks,
            coef.reshape(-1, len(mean)),
            mean,
            NO_SCALE,
            False,
            select_row_precision(precision, X),
        )
    predictions += response_mean
    return predictions[:, 0] if coef.ndim == 1 else predictions


def _fit_pcr(
    X: MatrixView, y: Array, n_components: int, precision: str, options: dict[str, Any]
) -> dict[str, Any]:
    with X.translate_errors():
        fields = _core.fit_pcr(
            [*X.blocks, y],
            n_features=X.columns.n_features,
            n_components=n_components,
            precision=precision,
            **options,
        )
    return _make_attributes(fields, y.ndim)


def _make_attributes(fields: dict[str, Any], response_ndim: int) -> dict[str, Any]:
    score_coef = fields.pop("gains")
    if response_ndim == 1:
        score_coef = score_coef[:, 0]
        fields.update({name: fields[name][0] for name in ("coef", "intercept", "response_mean")})
    return {**name_attributes(fields), "n_components_": len(score_coef), "_score_coef": score_coef}


class PCR(_PCRBase):
    """Least squares on the leading principal components, for one response or many.

    Parameters
    ----------
    n_components : int or None
        At most this many; directions without variance are dropped. None keeps all, which is
        minimum-norm least squares.
    alpha : float
        Shrinks each direction by s² / (s² + alpha), s being its singular value. With all
        components this is ridge regression.
    center : bool
        Fit an intercept.
    scale : bool
        Find the components of the standardised features. Coefficients keep the original units.
    precision : {"auto", "double", "single"}
        The format of the products over dense rows. "auto" uses float32 for float32 input where
        that is faster and the result is estimated to be within 1e-4 of that in float64.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_responses, n_features)
        The coefficients.
    intercept_, response_mean_ : float or ndarray of shape (n_responses,)
        The predictions at zero and at `mean_`.
    coef_path_, intercept_path_ : ndarray
        One `coef_` and `intercept_` for each count of components, from 1, computed on access.
    n_components_ : int
        The count that was kept.
    components_, mean_, scale_, explained_variance_, explained_variance_ratio_, precision_
        As for `PCA`.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> X = np.array([[2, 0], [-2, 0], [0, 1], [0, -1]])
    >>> ap.PCR().fit(X, X @ [3, 5]).coef_path_.round(6) + 0
    array([[3., 0.],
           [3., 5.]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 0.0,
        center: bool = True,
        scale: bool = False,
        precision: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.center = center
        self.scale = scale
        self.precision = precision

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on X of shape (n_samples, n_features) and y with one or two dimensions."""
        n_components = check_optional_integer("n_components", self.n_components)
        options, precision = self._check_options(), check_precision(self.precision)
        matrix: MatrixView | DaskMatrix
        if is_dask(X):
            require_responses(y, self)
            matrix = DaskMatrix(X, {"y": y})
            regression = DaskRegression(matrix, options)
            with matrix.translate_errors():
                fields = regression.fit(n_components or matrix.columns.n_features)
            attributes = _make_attributes(fields, regression.response_ndim)
        else:
            matrix, y = self._check_training_data(X, y)
            attributes = _fit_pcr(
                matrix, y, n_components or matrix.columns.n_features, precision, options
            )
        self._set_fitted(attributes | {"_precision": precision}, matrix.columns)
        return self


class PCRCV(_PCRBase):
    """Principal component regression with the count that predicts held-out rows best.

    Centring and scaling are refitted in each fold, from merged moments.

    Parameters
    ----------
    max_components : int or None
        The largest count to try. The path also stops at the rank of X.
    cv : int, scikit-learn splitter, or iterable of (train, test) row indices
        An integer gives consecutive folds, or whole groups if `fit` is given `groups`.
    selection : {"min", "one-se"}
        The count of least error, or the smallest within one standard error of that.
    alpha, center, scale
        As for `PCR`.
    precision : {"auto", "double", "single"}
        As for `PCR`, except that "auto" fits in double precision.

    Attributes
    ----------
    n_components_ : int
        The chosen count, which may be 0. All attributes of `PCR` describe the fit on all rows.
    cv_rmse_ : ndarray
        The root mean squared error over all held-out rows and responses; entry k uses k components.
    cv_rmse_se_ : ndarray
        Its standard error, from the variation between folds.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 6)) * [9, 5, 1, 1, 1, 1]
    >>> y = X[:, 0] + X[:, 1] + rng.normal(size=200)
    >>> ap.PCRCV(selection="one-se").fit(X, y).n_components_
    2
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    cv_rmse_: Array
    cv_rmse_se_: Array

    def __init__(
        self,
        max_components: int | None = None,
        *,
        cv: Any = 5,
        selection: str = "min",
        alpha: float = 0.0,
        center: bool = True,
        scale: bool = False,
        precision: str = "auto",
    ) -> None:
        self.max_components = max_components
        self.cv = cv
        self.selection = selection
        self.alpha = alpha
        self.center = center
        self.scale = scale
        self.precision = precision

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on X and y. `groups`, one label per row, is passed to the splitter."""
        max_components = check_optional_integer("max_components", self.max_components)
        options, precision = self._check_options(), check_precision(self.precision)
        selection = check_choice("selection", self.selection, ("min", "one-se"))
        fit = self._fit_on_dask if is_dask(X) else self._fit_in_memory
        attributes, columns = fit(X, y, groups, max_components, selection, options)
        self._set_fitted(attributes | {"_precision": precision}, columns)
        return self

    def _fit_on_dask(
        self,
        X: Any,
        y: Any,
        groups: Any,
        max_components: int | None,
        selection: str,
        options: dict[str, Any],
    ) -> tuple[dict[str, Any], Columns]:
        require_responses(y, self)
        matrix = DaskMatrix(X, {"y": y, "groups": groups}, needs_row_order=True)
        groups = matrix.load_input("groups")
        y = None if is_fold_count(self.cv) else matrix.load_input("y")
        n_samples, n_features = matrix.n_samples, matrix.columns.n_features
        require_rows(n_samples, matrix.columns)
        y = None if y is None else check_responses(y, n_samples)
        # A splitter takes only the row count from X.
        folds = check_folds(self.cv, n_samples, np.empty((n_samples, 0)), y, groups)
        regression = DaskRegression(matrix, options, folds)
        with matrix.translate_errors():
            errors = regression.cross_validate(min(max_components or n_features, n_features))
            n_components, cv_attributes = _select_component_count(errors, folds, selection)
            fields = regression.fit(n_components)
        return _make_attributes(fields, regression.response_ndim) | cv_attributes, matrix.columns

    def _fit_in_memory(
        self,
        X: Any,
        y: Any,
        groups: Any,
        max_components: int | None,
        selection: str,
        options: dict[str, Any],
    ) -> tuple[dict[str, Any], Columns]:
        matrix, y = self._check_training_data(X, y)
        n_features = matrix.columns.n_features
        # The selection depends on every eigenvalue gap of every fold.
        precision = "single" if self.precision == "single" else "double"
        folds = check_folds(self.cv, matrix.n_samples, X, y, groups)
        with matrix.translate_errors():
            errors = _core.cross_validate_pcr(
                [*matrix.blocks, y],
                n_features=n_features,
                held_out=folds.held_out,
                training=folds.training,
                n_components=min(max_components or n_features, n_features),
                precision=precision,
                **options,
            )
        n_components, cv_attributes = _select_component_count(errors, folds, selection)
        return _fit_pcr(matrix, y, n_components, precision, options) | cv_attributes, matrix.columns


def _select_component_count(
    errors: Array, folds: Folds, selection: str
) -> tuple[int, dict[str, Array]]:
    """Return the selected count and the attributes that describe the held-out errors."""
    rmse = np.sqrt(np.average(errors, axis=0, weights=list(map(len, folds.held_out))))
    fold_std = (errors / np.where(rmse > 0, rmse, 1.0)).std(axis=0, ddof=min(1, len(errors) - 1))
    standard_error = fold_std / (2 * np.sqrt(len(errors)))
    best = rmse.argmin()
    threshold = rmse[best] + (standard_error[best] if selection == "one-se" else 0)
    return int(np.argmax(rmse <= threshold)), {"cv_rmse_": rmse, "cv_rmse_se_": standard_error}
