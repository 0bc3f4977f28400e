"""Principal component analysis."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from . import _core
from ._base.linear import OrthonormalReduction
from ._base.reduction import name_attributes, require_one_matrix
from ._base.types import Array, WeightedBlocks
from ._input.columns import Columns, check_fitted_columns
from ._input.component_count import check_count_or_fraction
from ._input.containers import get_row_index, is_dask
from ._input.groups import Groups
from ._input.matrix import MatrixView
from ._input.parameters import check_boolean, check_choice, check_precision
from ._input.weights import check_weights, require_positive_weight
from ._moments import GroupMoments
from ._outliers.source import add_arrays
from ._outliers.training_input import TrainingInput
from ._outliers.trimming import check_trim_outliers
from ._probabilistic import GaussianModel
lazy from ._io.dask import map_reduce_groups

_ROUNDING_TOLERANCE = 1e-13
_SOLVERS = ("auto", "alternating")


class PCA(OrthonormalReduction):
    """The directions of most variance, as accurate as an SVD and without a copy of tall data.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        A count; a fraction of variance between 0 and 1; "mle" for Minka's estimate of the count;
        or None for min(n_samples, n_features).
    center : bool
        Subtract the mean.
    scale : bool
        Divide each feature by its standard deviation.
    solver : {"auto", "alternating"}
        "auto" decomposes the smaller of the scatter and Gram matrices, and makes further passes
        over the rows for variances that those cannot resolve. "alternating" is alternating least
        squares: it forms neither matrix, but reads the rows once per iteration and converges
        slowly without a gap in the spectrum.
    whiten : bool
        Give the scores of the training rows unit variance and no correlation.
    trim_outliers : bool or float
        First remove the rows that lie far from the mean. A number is the cutoff in
        robust standard deviations, and True means 3.
    precision : {"auto", "double", "single"}
        The format of the products over dense rows. "auto" uses float32 for float32 input where
        that is faster and the result is estimated to be within 1e-4 of that in float64.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Orthonormal rows, in the scaled space if `scale=True`.
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted (zeros if `center=False`) and divided by (ones if `scale=False`).
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components_,)
        With divisor n - 1, and as a fraction of the total.
    singular_values_ : ndarray of shape (n_components_,)
        The lengths of the score columns.
    n_components_ : int
        The count that was kept.
    noise_variance_ : float
        The mean variance along the other min(n_samples, n_features) - n_components_ directions.
    n_samples_ : int, float or None
        The number of rows that were fitted, or their weight sum. None for moments without counts.
    outlier_indices_ : ndarray
        The rows that `trim_outliers` removed. Those of a list or dict count through all matrices.
    precision_ : {"double", "single"}
        The precision that the fit used.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> X = np.array([[2, 0], [-2, 0], [0, 1], [0, -1]]) + 1e9
    >>> ap.PCA().fit(X).explained_variance_ratio_
    array([0.8, 0.2])
    """

    singular_values_: Array
    n_components_: int
    noise_variance_: float
    n_samples_: float | None
    outlier_indices_: Array

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        center: bool = True,
        scale: bool = False,
        solver: str = "auto",
        whiten: bool = False,
        trim_outliers: bool | float = False,
        precision: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.scale = scale
        self.solver = solver
        self.whiten = whiten
        self.trim_outliers = trim_outliers
        self.precision = precision

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on a matrix, or on all rows of a `DomainMoments`, a Dask collection or a list.

        `sample_weight` is the frequency of each row: 2 equals a repeated row and 0 a removed one.
        """
        options: dict[str, Any] = {
            **_check_n_components(self.n_components),
            "center": check_boolean("center", self.center),
            "scale": check_boolean("scale", self.scale),
            "alternating": check_choice("solver", self.solver, _SOLVERS) == "alternating",
            "precision": check_precision(self.precision),
        }
        whiten, cutoff = (
            check_boolean("whiten", self.whiten),
            check_trim_outliers(self.trim_outliers),
        )
        training = TrainingInput(
            X, None, sample_weight, cutoff, scale=options["scale"], is_pooled=True
        )
        data = training.load()
        with data.translate_errors():
            source = data.moments if isinstance(data, GroupMoments) else data.blocks
            fields = _core.fit_pca(source, **options)
        if not fields.pop("has_converged"):
            warnings.warn(
                "solver='alternating' reached its iteration limit, because the spectrum is nearly "
                f"flat at n_components={self.n_components}. Use solver='auto'.",
                ConvergenceWarning,
                stacklevel=2,
            )
        if fields.pop("may_have_dominant_row"):
            training.check_for_dominant_row(fields["scale"], center=options["center"])
        if (n_samples := fields["n_samples"]) is not None and n_samples.is_integer():
            fields["n_samples"] = int(n_samples)
        fields.update(
            n_components=len(fields["components"]), outlier_indices=training.outlier_indices
        )
        attributes = name_attributes(fields)
        attributes.update(_precision=options["precision"], _whitening=None, _unwhitening=None)
        if whiten:
            # The scores are already uncorrelated. One without variance stays 0.
            deviations = np.sqrt(fields["explained_variance"])[:, None]
            attributes["_whitening"] = fields["components"] / np.where(
                deviations, deviations, np.inf
            )
            attributes["_unwhitening"] = fields["components"] * deviations
        self._set_fitted(attributes, data.columns)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Return `fit(X, ...).transform(X)`, for one matrix."""
        self._check_transform_input(X)
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def score_samples(self, X: Any) -> Any:
        """Return each row's log-likelihood under probabilistic PCA, lazily for Dask input."""
        model = self._get_gaussian_model()
        model.require_full_rank()
        return self._map_rows(model.compute_log_densities, X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean of `score_samples(X)`."""
        model = self._get_gaussian_model()
        model.require_full_rank()
        require_one_matrix(X, type(self).__name__)
        if is_dask(X):
            sum_densities = partial(_sum_log_densities, model, self._columns)
            total, weight_sum = map_reduce_groups(X, None, sum_densities, add_arrays, sample_weight)
            if weight_sum == 0:
                raise ValueError("X holds no rows of positive weight.")
            return float(total / weight_sum)
        densities = self.score_samples(X)
        weights = check_weights(sample_weight, len(densities), get_row_index(X))
        require_positive_weight(weights)
        total, weight_sum = _sum_weighted(densities, weights)
        return float(total / weight_sum)

    def get_covariance(self) -> Array:
        """Return the covariance under probabilistic PCA, in the original units."""
        return self._get_gaussian_model().compute_covariance()

    def get_precision(self) -> Array:
        """Return the inverse of `get_covariance()`."""
        return self._get_gaussian_model().compute_precision()

    def _get_gaussian_model(self) -> GaussianModel:
        return GaussianModel(
            *self._get_projection(), self.explained_variance_, self.noise_variance_
        )

    def _migrate_from_0_1(self, state: dict[str, Any]) -> dict[str, Any]:
        variances, n_samples, noise_variance = state["explained_variance_"], None, 0.0
        if variances[0] > 0:
            n_samples = round(state["singular_values_"][0] ** 2 / variances[0]) + 1
            residual = variances[0] / state["explained_variance_ratio_"][0] - variances.sum()
            noise_count = min(n_samples, state["n_features_in_"]) - len(variances)
            if noise_count > 0 and residual > _ROUNDING_TOLERANCE * variances.sum():
                noise_variance = float(residual / noise_count)
        state.update(n_samples_=n_samples, noise_variance_=noise_variance)
        state.update(outlier_indices_=np.empty(0, np.intp), _whitening=None, _unwhitening=None)
        return super()._migrate_from_0_1(state)


def _sum_log_densities(model: GaussianModel, columns: Columns, groups: Groups) -> Array:
    """Return the weighted sum of the log-likelihoods of one block, and its weight sum."""
    check_fitted_columns(columns, groups.columns, "PCA")
    table = groups.blocks.tables[0]
    blocks, weights = table if isinstance(table, WeightedBlocks) else (table, None)
    (n_samples,) = _core.count_table_rows(groups.blocks)
    densities = model.compute_log_densities(MatrixView(blocks, n_samples, groups.columns, False))
    return _sum_weighted(densities, weights)


def _sum_weighted(densities: Array, weights: Array | None) -> Array:
    if weights is None:
        return np.array([densities.sum(), len(densities)])
    # A row of weight 0 may have an infinite log-likelihood.
    return np.array([np.where(weights > 0, densities, 0) @ weights, weights.sum()])


def _check_n_components(n_components: Any) -> dict[str, Any]:
    if isinstance(n_components, str):
        check_choice("n_components", n_components, ("mle",))
        return {"select_by_evidence": True}
    return {} if n_components is None else check_count_or_fraction(n_components)
