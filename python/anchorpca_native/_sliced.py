"""Sufficient dimension reduction from slices of y: SIR, SAVE and directional regression."""

import warnings
from typing import Any, ClassVar, Self

from scipy.special import chdtrc
from sklearn.utils import Tags

from . import _core
from ._base.errors import LowRankWarning
from ._base.linear import LinearReduction
from ._base.reduction import name_attributes
from ._base.types import Array, GroupedBlocks
from ._input.containers import check_row_alignment, get_row_index, is_dask, read_column
from ._input.labels import encode_column
from ._input.matrix import MatrixView, check_training_matrix
from ._input.parameters import (
    check_auto_or_nonnegative,
    check_integer,
    check_optional_integer,
    check_precision,
)
from ._input.responses import (
    check_slicing_responses,
    convert_ordinal_responses,
    require_responses,
)
from ._invariance import DimensionTest
lazy from ._io.dask_matrix import DaskMatrix, require_rows
lazy from ._io.dask_sliced import fit_sliced_on_dask

_AUTO_TEST_LEVEL = 0.05


class _SlicedReduction(LinearReduction):
    _method: ClassVar[str]
    eigenvalues_: Array
    slice_counts_: Array
    ridge_: float
    n_components_: int

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        n_slices: int | None = 10,
        ridge: float | str = "auto",
        precision: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.n_slices = n_slices
        self.ridge = ridge
        self.precision = precision

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on X of shape (n_samples, n_features) and one response per row: numbers or labels."""
        ridge = check_auto_or_nonnegative("ridge", self.ridge)
        n_slices = check_optional_integer("n_slices", self.n_slices, min_value=2)
        precision = check_precision(self.precision)
        matrix: MatrixView | DaskMatrix
        if is_dask(X):
            matrix = DaskMatrix(X, {"y": y}, needs_row_order=True)
            y = matrix.load_input("y")
            require_rows(matrix.n_samples, matrix.columns)
        else:
            matrix = check_training_matrix(X)
            check_row_alignment(get_row_index(X), y, "y")
        require_responses(y, self)
        n_features = matrix.columns.n_features
        n_components = self._check_n_components(matrix.n_samples, n_features)
        slices = _slice_rows(matrix.n_samples, y, n_slices)
        options: dict[str, Any] = {
            "method": self._method,
            "n_components": n_components or n_features,
            "ridge": ridge,
        }
        with matrix.translate_errors():
            if isinstance(matrix, MatrixView):
                fields = _core.fit_sliced(
                    GroupedBlocks([matrix.blocks], *slices), precision=precision, **options
                )
            else:
                fields = fit_sliced_on_dask(matrix, *slices, **options)
        self._process_tests(fields, fields.pop("test_statistics"), fields.pop("test_degrees"))
        fields["n_components"] = len(fields["components"])
        self._warn_if_low_rank(fields, n_components or fields["n_components"])
        self._set_fitted(name_attributes(fields) | {"_precision": precision}, matrix.columns)
        return self

    def _check_n_components(self, n_samples: int, n_features: int) -> int | None:
        """Return None if the count is chosen from the data."""
        return check_integer("n_components", self.n_components)

    def _process_tests(self, fields: dict[str, Any], statistics: Array, degrees: Array) -> None:
        """Update `fields` from the dimension tests, which only SIR has."""

    def _warn_if_low_rank(self, fields: dict[str, Any], n_components: int) -> None:
        eigenvalues, returned_count = fields["eigenvalues"], fields["n_components"]
        zero_count = int((eigenvalues[:returned_count] == 0).sum())
        if returned_count < n_components:
            message = (
                f"{type(self).__name__} returns {returned_count} of the {n_components} components "
                f"that were asked for: X varies in {len(eigenvalues)} directions, and y has "
                f"{len(fields['slice_counts'])} slices."
            )
        elif zero_count:
            message = (
                f"The last {zero_count} of the {returned_count} components of "
                f"{type(self).__name__} have eigenvalue 0, so y does not determine them."
            )
        else:
            return
        warnings.warn(message, LowRankWarning, stacklevel=3)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _slice_rows(n_samples: int, y: Any, n_slices: int | None) -> tuple[Array, list[int]]:
    """Return a code for each row, and the slice index of each code."""
    if n_samples == 1:
        raise ValueError("X has only 1 sample, and a covariance needs 2.")
    column = read_column(y, "y")
    numbers = None if n_slices is None else convert_ordinal_responses(column)
    if n_slices is None or numbers is None:
        encoded = encode_column(column, n_samples, "y")
        codes, group_of_code = encoded.codes, encoded.group_of_code
        if len(group_of_code) == n_samples:
            raise ValueError("Every value of y is a slice of its own. Pass numbers and n_slices.")
    else:
        numbers = check_slicing_responses(numbers, n_samples)
        codes, slice_count = _core.slice_responses(numbers, n_slices=n_slices)
        group_of_code = list(range(slice_count))
    if len(group_of_code) == 1:
        raise ValueError("y is constant, or too short to slice, so there is nothing to explain.")
    return codes, group_of_code


class SIR(_SlicedReduction):
    """Sliced inverse regression: the directions in which the mean of X depends on y.

    It finds at most one direction fewer than there are slices, and cannot detect symmetric
    dependence such as y = x²; `SAVE` and `DirectionalRegression` can.

    Parameters
    ----------
    n_components : int or "auto"
        "auto" takes the first dimension that the test does not reject at 0.05, and at least 1.
        It needs more than two rows per feature.
    n_slices : int or None
        About this many slices of equal size. Labels, and any y under None, get one slice per value.
    ridge : float or "auto"
        Added to the correlation matrix before whitening. "auto" follows its shrinkage, and falls
        to 0 at ten rows per feature.
    precision : {"auto", "double", "single"}
        The format of the products over dense rows. "auto" uses float32 for float32 input where
        that is faster and the result is estimated to be within 1e-4 of that in float64.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Unit rows in the original coordinates. They are not orthogonal.
    mean_ : ndarray of shape (n_features,)
        The mean of X.
    eigenvalues_ : ndarray
        One for each dimension in which X varies, largest first.
    slice_counts_ : ndarray
        The row count of each slice, in increasing order of y.
    ridge_ : float
        The ridge that was used.
    n_components_ : int
        The count that was kept.
    precision_ : {"double", "single"}
        The precision that the fit used.
    dimension_tests_ : list of DimensionTest
        For dimension 0, 1, ...; empty unless there are more than two rows per feature.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> X = np.random.default_rng(0).normal(size=(2000, 3)) * [10, 1, 1]
    >>> ap.SIR("auto").fit(X, np.exp(X[:, 1])).components_.round(1) + 0
    array([[0., 1., 0.]])
    """

    _method = "sir"
    dimension_tests_: list[DimensionTest]

    def _is_auto(self) -> bool:
        return isinstance(self.n_components, str) and self.n_components == "auto"

    def _check_n_components(self, n_samples: int, n_features: int) -> int | None:
        if not self._is_auto():
            return super()._check_n_components(n_samples, n_features)
        if n_samples <= 2 * n_features:
            raise ValueError(
                "n_components='auto' requires n_samples > 2 * n_features, got "
                f"n_samples={n_samples} and n_features={n_features}."
            )
        return None

    def _process_tests(self, fields: dict[str, Any], statistics: Array, degrees: Array) -> None:
        columns = (statistics.tolist(), degrees.tolist(), chdtrc(degrees, statistics).tolist())
        tests = list(map(DimensionTest, range(len(degrees)), *columns, strict=True))
        fields["dimension_tests"] = tests
        if self._is_auto():
            accepted = (test.dim for test in tests if test.p_value >= _AUTO_TEST_LEVEL)
            count = max(1, next(accepted, len(fields["components"])))
            fields["components"] = fields["components"][:count].copy()


class SAVE(_SlicedReduction):
    """Sliced average variance estimation: the directions in which the variance of X depends on y.

    Parameters and attributes are those of `SIR`, without "auto" and the dimension tests.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> ap.SAVE(1).fit(X, X[:, 1] ** 2).components_.round(1) + 0
    array([[0., 1., 0.]])
    """

    _method = "save"


class DirectionalRegression(_SlicedReduction):
    """Directional regression: the directions in which the mean or variance of X depends on y.

    Parameters and attributes are those of `SIR`, without "auto" and the dimension tests.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> ap.DirectionalRegression(1).fit(X, X[:, 1] ** 2).components_.round(1) + 0
    array([[0., 1., 0.]])
    """

    _method = "directional_regression"
