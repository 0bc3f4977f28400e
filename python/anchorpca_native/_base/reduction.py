"""The base class of all estimators: fitted state, column checks and lazy results."""

import inspect
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._input.columns import Columns, check_fitted_columns
from .._input.containers import is_dask
from .._input.groups import is_matrix_collection
from .._input.matrix import MatrixView, check_matrix
from .._moments import DomainMoments
from .types import Array
lazy from .._io.dask import map_rows

# A pipeline with metadata routing fails unless the `score` of its last step knows this name.
UNUSED_WEIGHTS = {"sample_weight": None}


class Reduction(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """An estimator that maps each row to a few scores."""

    n_features_in_: int
    _column_labels: list[Hashable] | None

    def _set_fitted(self, attributes: dict[str, Any], columns: Columns) -> None:
        """Replace all fitted state at once, so that a failed `fit` changes nothing."""
        state = {name: value for name, value in vars(self).items() if name[-1] != "_"}
        state.update(attributes, n_features_in_=columns.n_features, _column_labels=columns.labels)
        if columns.has_names():
            state["feature_names_in_"] = np.array(columns.labels, dtype=object)
        self.__dict__ = state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "n_features_in_" in state and "_column_labels" not in state:
            state = self._migrate_from_0_1(dict(state))
        # A parameter that did not exist when the estimator was stored gets its default.
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {
            item.name: item.default for item in parameters if item.default is not item.empty
        }
        super().__setstate__(defaults | state)

    def _migrate_from_0_1(self, state: dict[str, Any]) -> dict[str, Any]:
        """Convert the state of an estimator that version 0.1.0 fitted."""
        names = state.get("feature_names_in_")
        state["_column_labels"] = None if names is None else list(map(str, names))
        return state

    def _require_fitted(self) -> None:
        # scikit-learn's check takes microseconds, so it is called only to raise its error.
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")

    @property
    def _columns(self) -> Columns:
        return Columns(self.n_features_in_, self._column_labels)

    def _check_columns(self, columns: Columns) -> None:
        if columns != (self.n_features_in_, self._column_labels):
            check_fitted_columns(self._columns, columns, type(self).__name__)

    def _check_score_columns(self, columns: Columns, name: str = "X") -> None:
        if columns.n_features != self._n_features_out:
            raise ValueError(
                f"{name} has {columns.n_features} columns, but {type(self).__name__} has "
                f"{self._n_features_out} components."
            )
        if columns.has_names() and columns.labels is not None:
            expected = self.get_feature_names_out().tolist()
            if columns.labels != expected and set(columns.labels) == set(expected):
                raise ValueError(f"{name} has the score columns in another order than {expected}.")

    def _check_new_matrix(self, X: Any) -> MatrixView:
        self._require_fitted()
        matrix = check_matrix(X)
        self._check_columns(matrix.columns)
        return matrix

    def _map_rows(
        self, map_matrix: Callable[[MatrixView], Array], X: Any, *, takes_scores: bool = False
    ) -> Any:
        """Apply a row-wise function, lazily for Dask input. It must not refer to `self`."""
        check_columns = self._check_score_columns if takes_scores else self._check_columns
        if type(X) is not np.ndarray:
            require_one_matrix(X, type(self).__name__)
            if is_dask(X):
                return map_rows(X, check_columns, map_matrix)
        matrix = check_matrix(X, min_features=0 if takes_scores else 1)
        check_columns(matrix.columns)
        return map_matrix(matrix)

    def _check_transform_input(self, X: Any) -> None:
        """Raise unless `transform` can return its result for X in the configured container."""
        require_one_matrix(X, type(self).__name__)
        if is_dask(X):
            own_config = getattr(self, "_sklearn_output_config", {})
            output = own_config.get("transform", get_config()["transform_output"])
            if output != "default":
                raise ValueError(
                    f"set_output(transform={output!r}) would load the result for a Dask collection "
                    "into memory. Use set_output(transform='default'), or compute X first."
                )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


def require_one_matrix(X: Any, estimator_name: str) -> None:
    """Raise `TypeError` for the forms of input that have no row order."""
    if is_matrix_collection(X) or isinstance(X, DomainMoments):
        raise TypeError(
            f"This method of {estimator_name} takes one matrix, got a {type(X).__name__} of "
            "domains."
        )


def name_attributes(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a result of the core under the names of fitted attributes."""
    return {f"{name}_": value for name, value in fields.items()}
