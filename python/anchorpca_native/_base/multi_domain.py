"""The input handling and the evaluation that the multi-domain estimators share."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._input.columns import merge_columns
from .._input.groups import Groups, is_matrix_collection
from .._input.label_values import make_label_array, normalize_label
from .._input.matrix import check_feature_vector
from .._input.parameters import check_boolean, check_choice, check_precision
from .._moments import GroupMoments, check_groups_or_moments, compute_moments
from .._outliers.training_input import TrainingInput
from .._outliers.trimming import check_trim_outliers
from .._report import DomainReport
from .errors import SingleDomainWarning
from .linear import OrthonormalReduction
from .types import Array

# Validates the input of `fit`. That can read all rows, so it follows the parameter checks.
type LoadInput = Callable[[], Groups | GroupMoments]


class MultiDomainReduction(OrthonormalReduction):
    """A reduction that is fitted on, and evaluated by, each domain's moments."""

    __metadata_request__fit: ClassVar = {"domains": True}
    __metadata_request__score: ClassVar = {"domains": True}

    center: bool
    scale: bool
    weighting: str
    whiten: bool
    trim_outliers: bool | float
    outlier_indices_: Array
    domains_: Array
    domain_means_: Array
    _is_centered: bool

    def _solve(
        self, load_input: LoadInput, domains: Any, options: _core.DomainOptions, precision: str
    ) -> tuple[GroupMoments, dict[str, Any]]:
        """Validate the other parameters, compute the moments and return the fitted attributes."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, *, domains: Any = None, sample_weight: Any = None) -> Self:
        """Fit on several domains.

        Parameters
        ----------
        X : matrix of shape (n_samples, n_features), list or dict of matrices, or DomainMoments
            The rows of all domains.
        y : ignored
            Present so that the estimator can be used in a pipeline.
        domains : array-like of shape (n_samples,), optional
            One hashable label per row, in any order, if `X` is a single matrix.
        sample_weight : array-like of shape (n_samples,), or a list or dict like X, optional
            The frequency of each row: 2 equals a repeated row and 0 a removed one.
        """
        weighting = check_choice("weighting", self.weighting, ("uniform", "observations"))
        center, scale = check_boolean("center", self.center), check_boolean("scale", self.scale)
        whiten = check_boolean("whiten", self.whiten)
        options = _core.DomainOptions(
            center=center,
            scale=scale,
            weigh_by_count=weighting == "observations",
        )
        precision = check_precision(self.precision)
        cutoff = check_trim_outliers(self.trim_outliers)
        training = TrainingInput(X, domains, sample_weight, cutoff, scale=scale)
        try:
            data, attributes = self._solve(training.load, domains, options, precision)
        except _core.InsufficientPrecision:
            data = None
        # Outside the handler, whose traceback keeps the single-precision moments alive.
        if data is None:
            data, attributes = self._solve(training.load, domains, options, "double")
        is_single = any(part.relative_error for part in data.moments)
        attributes.update(precision_="single" if is_single else "double", _precision=precision)
        if len(data.labels) == 1:
            warnings.warn(
                f"{type(self).__name__} was given one domain, so the result is plain PCA. "
                "Pass the label of each row as domains=.",
                SingleDomainWarning,
                stacklevel=2,
            )
        if _core.may_have_dominant_row(data.moments, attributes["scale_"], center=center):
            training.check_for_dominant_row(attributes["scale_"], center=center)
        attributes["outlier_indices_"] = training.outlier_indices
        attributes["_whitening"] = attributes["_unwhitening"] = None
        if whiten:
            projection = attributes["components_"], attributes["mean_"], attributes["scale_"]
            attributes["_whitening"], attributes["_unwhitening"] = _core.whiten_components(
                data.moments, *projection, center=center
            )
        attributes["domains_"] = make_label_array(data.labels)
        attributes["domain_means_"] = _core.stack_means(data.moments)
        attributes["_is_centered"] = center
        self._set_fitted(attributes, data.columns)
        return self

    def _migrate_from_0_1(self, state: dict[str, Any]) -> dict[str, Any]:
        state["_is_centered"] = bool(state["center"])
        state.update(outlier_indices_=np.empty(0, np.intp), _whitening=None, _unwhitening=None)
        state["domains_"] = make_label_array(list(map(normalize_label, state["domains_"])))
        return super()._migrate_from_0_1(state)

    def fit_transform(
        self, X: Any, y: Any = None, *, domains: Any = None, sample_weight: Any = None
    ) -> Any:
        """Return `fit(X, ...).transform(X)`, for one matrix."""
        self._check_transform_input(X)
        return self.fit(X, domains=domains, sample_weight=sample_weight).transform(X)

    def transform(self, X: Any, *, mean: ArrayLike | None = None) -> Any:
        """Return the scores of each row, of shape (n_samples, n_components).

        Parameters
        ----------
        X : matrix of shape (n_samples, n_features)
            float32 stays float32, and a Dask array or frame gives a lazy Dask array.
        mean : array-like of shape (n_features,), optional
            What to subtract instead of `mean_`, such as a new instrument's own offset.
        """
        self._require_fitted()
        if mean is None:
            return self._transform(X, self.mean_)
        return self._transform(X, check_feature_vector(mean, "mean", self._columns))

    def score(
        self, X: Any, y: Any = None, *, domains: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the unweighted mean over the given domains of the explained-variance ratio.

        The domains may be seen or unseen. They and the weights take any form that `fit` takes.
        """
        data = self._check_new_domains(X, domains, sample_weight)
        source = data.moments if isinstance(data, GroupMoments) else data.blocks
        with data.translate_errors():
            ratios = _core.compute_explained_variance_ratios(
                source, *self._get_projection(), center=self._is_centered
            )
        if isinstance(data, Groups) and not data.is_labelled and len(self.domains_) > 1:
            warnings.warn(
                "score got no domain labels, so it treats all rows as one domain. Pass domains=; "
                "under GridSearchCV, also set sklearn.set_config(enable_metadata_routing=True).",
                SingleDomainWarning,
                stacklevel=2,
            )
        return float(ratios.sum() / len(ratios))

    def evaluate(self, X: Any, *, domains: Any = None, sample_weight: Any = None) -> DomainReport:
        """Report the variance that the subspace explains in each domain, and the domain's drift.

        The domains may be seen or unseen. They and the weights take any form that `fit` takes.
        """
        data = compute_moments(
            self._check_new_domains(X, domains, sample_weight), self._n_features_out
        )
        fractions = rows = None
        with data.translate_errors():
            columns = _core.evaluate(
                data.moments, *self._get_projection(), center=self._is_centered
            )
            if data.groups is not None:
                centers = _core.stack_means(data.moments) * self._is_centered
                max_squares, totals, rows = _core.find_dominant_rows(
                    data.groups.blocks, centers, self.scale_
                )
                fractions = max_squares / totals
        return DomainReport(
            make_label_array(data.labels),
            data.counts,
            **columns,
            largest_row_share=fractions,
            largest_row=rows,
        )

    def _check_new_domains(self, X: Any, domains: Any, sample_weight: Any) -> Groups | GroupMoments:
        self._require_fitted()
        data = check_groups_or_moments(X, domains, sample_weight)
        # As in a merge, a collection of domains may leave its columns unlabelled.
        if isinstance(data, Groups) and not is_matrix_collection(X):
            self._check_columns(data.columns)
        else:
            merge_columns(self._columns, data.columns, "X")
        return data
