"""Imputation of missing values under one Gaussian per domain."""

from collections.abc import Hashable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags

from . import _core
from ._base.reduction import Reduction
from ._base.types import Array
from ._input.containers import get_row_index, is_dask
from ._input.label_values import make_label_array, match_label
from ._input.labels import EncodedLabels, encode_labels
from ._input.matrix import MatrixView
from ._input.missing import check_incomplete_groups, check_incomplete_matrix
from ._input.parameters import check_auto_or_nonnegative, check_integer, check_nonnegative
from ._input.seeds import draw_seed
lazy from ._io.dask_gather import gather_incomplete_groups
lazy from ._io.dask_labelled import map_labelled_rows

_POOLED_INDEX = -1


class GaussianImputer(OneToOneFeatureMixin, Reduction):
    """Replace each missing value by its conditional mean under a Gaussian of the row's domain.

    The Gaussians are fitted by expectation maximisation (EM). NaN, pandas' NA, nulls and masked
    values are missing. Observed values are returned unchanged.

    Parameters
    ----------
    shrinkage : "auto" or float
        The multiple of each feature's variance that is added to the diagonal of the covariance
        that the domains share. `"auto"` minimises the error on observed values that `fit` holds
        out.
    max_iter : int
        The largest number of EM iterations after the regularisation has been selected.
    tol : float
        EM stops when the root mean square change of the imputed values is at most this many
        standard deviations.
    random_state : int, RandomState, Generator or None
        Selects the held-out values.

    Attributes
    ----------
    shrinkage_ : float
        The shrinkage that was used.
    n_iter_ : int
        The number of EM iterations after the regularisation was selected.
    domains_ : ndarray of shape (n_domains,)
        The sorted labels that `fit` was given. It is empty if there were none.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.arange(50.0)
    >>> imputer = GaussianImputer().fit(np.column_stack([x, 2 * x + 1]))
    >>> imputer.transform([[10, np.nan], [np.nan, 7]]).round(2).tolist()
    [[10.0, 21.0], [3.0, 7.0]]
    """

    __metadata_request__fit: ClassVar = {"domains": True}
    __metadata_request__transform: ClassVar = {"domains": True}

    shrinkage_: float
    n_iter_: int
    domains_: Array
    _pooled_gaussian: dict[str, Array]
    _domain_gaussians: dict[str, Array]
    _gaussian_of_label: dict[Hashable, int]

    def __init__(
        self,
        *,
        shrinkage: float | str = "auto",
        max_iter: int = 20,
        tol: float = 1e-3,
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
    ) -> None:
        self.shrinkage = shrinkage
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, domains: Any = None) -> Self:
        """Fit one Gaussian per domain, and one to all rows.

        Parameters
        ----------
        X : dense matrix of shape (n_samples, n_features), or list or dict of matrices
            Each feature needs an observed value in some row. A Dask matrix is loaded into memory.
        y : ignored
            Present so that the estimator can be used in a pipeline.
        domains : array-like of shape (n_samples,), optional
            One hashable label per row, in any order, if `X` is a single matrix.
        """
        shrinkage = check_auto_or_nonnegative("shrinkage", self.shrinkage)
        max_iter = check_integer("max_iter", self.max_iter)
        tol = check_nonnegative("tol", self.tol)
        if is_dask(X):
            groups = gather_incomplete_groups(X, domains, _check_gathered_memory)
        else:
            groups = check_incomplete_groups(X, domains)
        seed = draw_seed(self.random_state)
        with groups.translate_errors():
            fields = _core.fit_imputer(
                groups.blocks, shrinkage=shrinkage, max_iter=max_iter, tol=tol, seed=seed
            )
        labels = groups.labels if groups.is_labelled else []
        attributes = {
            "shrinkage_": fields["shrinkage"],
            "n_iter_": fields["n_iter"],
            "domains_": make_label_array(labels),
            "_pooled_gaussian": fields["pooled"],
            "_domain_gaussians": fields["domains"],
            "_gaussian_of_label": dict(zip(labels, fields["gaussian_of_group"], strict=False)),
        }
        self._set_fitted(attributes, groups.columns)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, domains: Any = None) -> Any:
        """Return `fit(X, domains=domains).transform(X, domains=domains)`, for one matrix."""
        self._check_transform_input(X)
        return self.fit(X, domains=domains).transform(X, domains=domains)

    def transform(self, X: Any, *, domains: Any = None) -> Any:
        """Return a copy of X in which each missing value is replaced by its conditional mean.

        Parameters
        ----------
        X : dense matrix of shape (n_samples, n_features)
            float32 stays float32, and a Dask array or frame gives a lazy Dask array.
        domains : array-like of shape (n_samples,), optional
            One label per row. Without labels, and for a label that `fit` did not see, rows use the
            Gaussian of all training rows.
        """
        self._require_fitted()
        self._check_transform_input(X)
        impute = partial(
            _impute, self._pooled_gaussian, self._domain_gaussians, self._gaussian_of_label
        )
        if is_dask(X):
            return map_labelled_rows(
                X, domains, self._check_columns, impute, check_block=check_incomplete_matrix
            )
        matrix = check_incomplete_matrix(X)
        self._check_columns(matrix.columns)
        if domains is None:
            return impute(matrix, None)
        return impute(matrix, encode_labels(domains, matrix.n_samples, "domains", get_row_index(X)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = False
        return tags


def _check_gathered_memory(n_samples: int, n_features: int) -> None:
    # The gathered rows stay in memory beside the core's copy.
    _core.check_imputer_memory(2 * n_samples, n_features, 1)


def _impute(
    pooled_gaussian: dict[str, Array],
    domain_gaussians: dict[str, Array],
    gaussian_of_label: dict[Hashable, int],
    X: MatrixView,
    domains: EncodedLabels | None,
) -> Array:
    gaussian_of_row = np.empty(0, np.intp)
    if domains is not None:
        labels = (match_label(label, gaussian_of_label) for label in domains.labels)
        indices = [gaussian_of_label.get(label, _POOLED_INDEX) for label in labels]
        gaussian_of_row = np.array(indices, np.intp)[domains.get_group_indices()]
    with X.translate_errors():
        return _core.impute(
            X.blocks, pooled_gaussian, domain_gaussians, gaussian_of_row, X.is_float32
        )
