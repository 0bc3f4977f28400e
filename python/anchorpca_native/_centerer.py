"""Removal of each domain's offset."""

import warnings
from collections.abc import Hashable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from . import _core
from ._base.errors import SingleDomainWarning
from ._base.reduction import Reduction, require_one_matrix
from ._base.types import Array, GroupedBlocks
from ._domain_means import (
    DomainMeans,
    GroupMean,
    combine_means,
    compute_domain_means,
    merge_domain_means,
)
from ._input.columns import Columns, merge_columns
from ._input.containers import get_row_index, is_dask
from ._input.groups import is_matrix_collection
from ._input.label_values import make_label_array, match_label, sort_labels
from ._input.labels import EncodedLabels, encode_labels
from ._input.matrix import MatrixView, check_matrix
from ._input.parameters import check_choice
from ._moments import DomainMoments
lazy from ._io.dask_labelled import map_labelled_rows

_MAX_LISTED_DOMAINS = 10
_ROUTING_ADVICE = (
    "Pass the label of each row as domains=; in a Pipeline, also set "
    "sklearn.set_config(enable_metadata_routing=True)."
)


class _Offsets(NamedTuple):
    """For each domain, what is subtracted from its rows, and beside it what is then added.

    Two steps leave a feature that is constant within each domain exactly constant.
    """

    index_of_label: dict[Hashable, int]
    values: Array


class DomainCenterer(OneToOneFeatureMixin, Reduction):
    """Moves the mean of each domain to the training mean, which removes additive offsets.

    Use it only if the domains sample the same population. Where they differ in class composition
    or in mean response, their means carry signal, and centring removes it.

    Parameters
    ----------
    unseen : {"error", "estimate"}
        What `transform` does with a domain that neither `fit` nor `partial_fit` has registered:
        raise `ValueError`, or take its mean from the rows being transformed. That requires at
        least two rows of the domain, and makes the result for each row depend on the others.

    Attributes
    ----------
    domains_ : ndarray of shape (n_domains,)
        The labels of the registered domains, sorted.
    domain_means_ : ndarray of shape (n_domains, n_features)
        The mean of each domain.
    domain_counts_ : ndarray of shape (n_domains,)
        The number of rows in each of those means.
    mean_ : ndarray of shape (n_features,)
        The mean of all rows that were passed to `fit`.

    Examples
    --------
    >>> import anchorpca_native as ap
    >>> centerer = ap.DomainCenterer().fit([[0], [2], [10], [12]], domains=["a", "a", "b", "b"])
    >>> centerer = centerer.partial_fit([[99], [101]], domains=["c", "c"])
    >>> centerer.transform([[2], [12], [101]], domains=["a", "b", "c"]).ravel()
    array([7., 7., 7.])
    """

    __metadata_request__fit: ClassVar = {"domains": True}
    __metadata_request__partial_fit: ClassVar = {"domains": True}
    __metadata_request__transform: ClassVar = {"domains": True}
    __metadata_request__inverse_transform: ClassVar = {"domains": True}

    domains_: Array
    domain_means_: Array
    domain_counts_: Array
    mean_: Array
    _domain_mean_errors: Array
    _estimates_unseen: bool
    _is_labelled: bool

    def __init__(self, *, unseen: str = "error") -> None:
        self.unseen = unseen

    def fit(self, X: Any, y: Any = None, *, domains: Any = None) -> Self:
        """Compute the mean of each domain and the mean of all rows.

        Parameters
        ----------
        X : matrix of shape (n_samples, n_features), list or dict of matrices, or DomainMoments
            The rows of all domains.
        y : ignored
            Present so that the estimator can be used in a pipeline.
        domains : array-like of shape (n_samples,), optional
            One hashable label per row, in any order, if `X` is a single matrix.
        """
        options = self._check_options()
        data = compute_domain_means(X, domains)
        is_labelled = _has_labels(X, domains)
        if not is_labelled:
            warnings.warn(
                f"DomainCenterer got no domain labels, so all rows are in domain 0. "
                f"{_ROUTING_ADVICE}",
                SingleDomainWarning,
                stacklevel=2,
            )
        mean = combine_means(list(data.means.values())).storage[0].copy()
        self._set_means(data, {**options, "mean_": mean, "_is_labelled": is_labelled})
        return self

    def partial_fit(self, X: Any, y: Any = None, *, domains: Any = None) -> Self:
        """Register new domains, and add rows to the means of registered ones.

        `mean_` stays unchanged, so a model that was trained on the output stays valid. On an
        unfitted estimator this is `fit`, whose arguments it takes.
        """
        if not hasattr(self, "n_features_in_"):
            return self.fit(X, domains=domains)
        options = self._check_options()
        is_labelled = _has_labels(X, domains)
        if self._is_labelled and not is_labelled:
            raise _make_missing_domains_error("partial_fit")
        if is_matrix_collection(X) or isinstance(X, DomainMoments):
            # As in a merge, a collection of domains may leave its columns unlabelled.
            data = compute_domain_means(X, domains)
        else:
            data = compute_domain_means(X, domains, self._check_columns)
        storage = np.stack([self.domain_means_, self._domain_mean_errors], axis=1)
        means = map(GroupMean, self.domain_counts_.tolist(), storage, strict=True)
        registered = DomainMeans(
            dict(zip(self.domains_.tolist(), means, strict=True)), self._columns
        )
        merged = merge_domain_means([registered, data])._replace(columns=self._columns)
        self._set_means(merged, {**options, "mean_": self.mean_, "_is_labelled": is_labelled})
        return self

    def fit_transform(self, X: Any, y: Any = None, *, domains: Any = None) -> Any:
        """Return `fit(X, domains=domains).transform(X, domains=domains)`, for one matrix."""
        self._check_transform_input(X)
        if domains is not None and not is_dask(X):
            # Encoded once, for both passes.
            domains = encode_labels(domains, check_matrix(X).n_samples, "domains", get_row_index(X))
        self.fit(X, domains=domains)
        return self._shift_rows(X, domains, self._get_offsets())

    def transform(self, X: Any, *, domains: Any = None) -> Any:
        """Return each row minus the mean of its domain, plus `mean_`.

        Parameters
        ----------
        X : matrix of shape (n_samples, n_features)
            float32 stays float32, a sparse matrix gives a dense array, and a Dask array or frame
            gives a lazy Dask array.
        domains : array-like of shape (n_samples,)
            One label per row. It may be omitted if it was omitted in `fit`.
        """
        self._require_fitted()
        self._check_transform_input(X)
        if domains is not None or not self._is_labelled:
            should_estimate = self._estimates_unseen and domains is not None
            return self._shift_rows(X, domains, self._get_offsets(), should_estimate)
        if not self._estimates_unseen:
            raise _make_missing_domains_error("transform")
        warnings.warn(
            f"transform got no domain labels, so it treats all rows as one unseen domain. "
            f"{_ROUTING_ADVICE}",
            SingleDomainWarning,
            stacklevel=3,  # scikit-learn wraps `transform` for `set_output`.
        )
        return self._shift_rows(X, None, _Offsets({}, np.empty((0, 2 * len(self.mean_)))), True)

    def inverse_transform(self, X: Any, *, domains: Any = None) -> Any:
        """Return each row with the offset of its domain, which must be registered, added back."""
        self._require_fitted()
        require_one_matrix(X, type(self).__name__)
        if domains is None and self._is_labelled:
            raise _make_missing_domains_error("inverse_transform")
        offsets = self._get_offsets()
        offsets = offsets._replace(values=np.roll(offsets.values, len(self.mean_), axis=1))
        return self._shift_rows(X, domains, offsets, is_inverse=True)

    def _check_options(self) -> dict[str, Any]:
        unseen = check_choice("unseen", self.unseen, ("error", "estimate"))
        return {"_estimates_unseen": unseen == "estimate"}

    def _set_means(self, data: DomainMeans, attributes: dict[str, Any]) -> None:
        labels = sort_labels(data.means)
        means = [data.means[label] for label in labels]
        attributes["domains_"] = make_label_array(labels)
        attributes["domain_counts_"] = np.array([mean.row_count for mean in means])
        attributes["domain_means_"] = np.array([mean.storage[0] for mean in means])
        attributes["_domain_mean_errors"] = np.array([mean.storage[1] for mean in means])
        self._set_fitted(attributes, data.columns)

    def _get_offsets(self) -> _Offsets:
        index_of_label = {label: index for index, label in enumerate(self.domains_.tolist())}
        values = np.hstack([self.domain_means_, self.mean_ - self._domain_mean_errors])
        return _Offsets(index_of_label, values)

    def _shift_rows(
        self,
        X: Any,
        domains: Any,
        offsets: _Offsets,
        should_estimate: bool = False,
        *,
        is_inverse: bool = False,
    ) -> Any:
        def check_columns(columns: Columns) -> None:
            # Without `set_output`, the output of `transform` has no column labels.
            if is_inverse and columns.labels is None:
                columns = columns._replace(labels=self._column_labels)
            self._check_columns(columns)

        if is_dask(X):
            if should_estimate:
                offsets = self._add_unseen_offsets(offsets, X, domains)
            return map_labelled_rows(X, domains, check_columns, partial(_subtract_offsets, offsets))
        matrix = check_matrix(X)
        check_columns(matrix.columns)
        if domains is not None and not isinstance(domains, EncodedLabels):
            domains = encode_labels(domains, matrix.n_samples, "domains", get_row_index(X))
        if should_estimate and (domains is None or None in _find_indices(offsets, domains.labels)):
            offsets = self._add_unseen_offsets(offsets, X, domains)
        return _subtract_offsets(offsets, matrix, domains)

    def _add_unseen_offsets(self, offsets: _Offsets, X: Any, domains: Any) -> _Offsets:
        data = compute_domain_means(X, domains, partial(merge_columns, self._columns, subject="X"))
        index_of_label, values = dict(offsets.index_of_label), [offsets.values]
        for label, (row_count, (mean, error)) in data.means.items():
            if match_label(label, index_of_label) in index_of_label:
                continue
            if row_count < 2:
                subject = "X" if domains is None else f"domain {label!r}"
                raise ValueError(
                    f"unseen='estimate' requires at least 2 rows of an unseen domain, but "
                    f"{subject} has 1 sample. Register the domain with partial_fit."
                )
            index_of_label[label] = len(index_of_label)
            values.append(np.hstack([mean, self.mean_ - error]))
        return _Offsets(index_of_label, np.vstack(values))


def _has_labels(X: Any, domains: Any) -> bool:
    return domains is not None or is_matrix_collection(X) or isinstance(X, DomainMoments)


def _make_missing_domains_error(method_name: str) -> ValueError:
    return ValueError(
        f"DomainCenterer was fitted with domain labels, but {method_name} got domains=None. "
        f"{_ROUTING_ADVICE}"
    )


def _find_indices(offsets: _Offsets, labels: list[Hashable]) -> list[int | None]:
    index_of_label = offsets.index_of_label
    return [index_of_label.get(match_label(label, index_of_label)) for label in labels]


def _subtract_offsets(offsets: _Offsets, X: MatrixView, domains: EncodedLabels | None) -> Array:
    """Without `domains`, all rows get the first offset."""
    rows = GroupedBlocks([X.blocks])
    if domains is not None:
        indices: list[Any] = _find_indices(offsets, domains.labels)
        if None in indices:
            raise ValueError(
                f"domains has the label {domains.labels[indices.index(None)]!r}, which is not "
                f"registered; the first are {list(offsets.index_of_label)[:_MAX_LISTED_DOMAINS]}. "
                "Register it with partial_fit. For transform alone, unseen='estimate' also works."
            )
        rows = GroupedBlocks([X.blocks], domains.codes, [indices[g] for g in domains.group_of_code])
    with X.translate_errors():
        return _core.subtract_offsets(rows, offsets.values, as_float32=X.is_float32)
