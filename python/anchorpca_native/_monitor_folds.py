"""The training rows of a `DriftMonitor`, and their split into folds."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from ._base.types import Array
from ._input.containers import get_row_index, is_dask
from ._input.folds import check_folds
from ._input.groups import check_groups, is_matrix_collection, label_matrices
from ._input.label_values import make_label_array
from ._input.labels import encode_labels
from ._input.matrix import MatrixView, check_matrix
from ._input.parameters import check_integer
from ._input.responses import check_responses
from ._input.row_subsets import stack_rows, take_rows
from ._moments import DomainMoments
lazy from ._io.dask_folds import DaskRows


class _MemoryRows:
    """A matrix in memory, with the interface of `DaskRows`."""

    def __init__(self, X: Any) -> None:
        self._X = X
        self._matrix = check_matrix(X)
        self.n_samples = self._matrix.n_samples

    def map_rows(self, map_matrix: Callable[[MatrixView], Any]) -> Any:
        return map_matrix(self._matrix)

    def take_rows(self, rows: Array) -> Any:
        return take_rows(self._X, rows)


class TrainingRows(NamedTuple):
    """X is in memory or on Dask. y and the labels are in memory."""

    X: Any  # `_MemoryRows` or `DaskRows`. Naming the latter here would import Dask.
    y: Array | None
    # Row i has the label `labels[group_indices[i]]`. `labels` is None if no labels were given.
    labels: Array | None
    group_indices: Array

    @property
    def n_samples(self) -> int:
        """The row count of X."""
        return len(self.group_indices)

    def take_labels(self, rows: Array) -> Array | None:
        """Return the labels of these rows."""
        return None if self.labels is None else self.labels[self.group_indices[rows]]


class Fold(NamedTuple):
    """Ascending row indices."""

    training: Array
    held_out: Array


def check_training_rows(X: Any, y: Any, domains: Any) -> TrainingRows:
    """Validate one matrix with optional labels, or a list or dict of in-memory matrices."""
    if isinstance(X, DomainMoments):
        raise TypeError("Control limits are quantiles over rows, so X cannot be a DomainMoments.")
    if is_matrix_collection(X):
        check_groups(X, domains)
        matrices = label_matrices(X, domains)
        counts = [check_matrix(matrix).n_samples for matrix in matrices.values()]
        return check_training_rows(stack_rows(list(matrices.values())), y, None)._replace(
            labels=make_label_array(list(matrices)),
            group_indices=np.repeat(np.arange(len(counts)), counts),
        )
    source: _MemoryRows | DaskRows
    if is_dask(X):
        source = DaskRows(X, {"y": y, "domains": domains})
        y, domains, row_index = source.load_input("y"), source.load_input("domains"), None
    else:
        source, row_index = _MemoryRows(X), get_row_index(X)
    y = None if y is None else check_responses(y, source.n_samples, row_index)
    if domains is None:
        return TrainingRows(source, y, None, np.zeros(source.n_samples, np.intp))
    encoded = encode_labels(domains, source.n_samples, "domains", row_index)
    return TrainingRows(source, y, make_label_array(encoded.labels), encoded.get_group_indices())


def check_fold_count(cv: Any, n_samples: int) -> int | None:
    """Return None if `cv` is a splitter or an iterable of splits."""
    if (hasattr(cv, "split") or np.iterable(cv)) and not isinstance(cv, (str, bytes)):
        return None
    fold_count = check_integer("cv", cv, min_value=2)
    if fold_count > n_samples:
        raise ValueError(f"cv={fold_count} must not exceed n_samples={n_samples}.")
    return fold_count


def split_by_key(keys: Array, group_indices: Array, fold_count: int) -> Iterator[Fold]:
    """Assign the rows to the folds in turn, in the order of their domain and then their key."""
    fold_indices = np.empty(len(keys), np.intp)
    order = np.argsort(keys)
    groups = group_indices.astype(np.min_scalar_type(group_indices.max()))  # For a radix sort.
    order = order[np.argsort(groups[order], kind="stable")]
    fold_indices[order] = np.arange(len(keys)) % fold_count
    for index in range(fold_count):
        yield Fold(np.flatnonzero(fold_indices != index), np.flatnonzero(fold_indices == index))


def split_with_splitter(cv: Any, rows: TrainingRows) -> Iterator[Fold]:
    """Yield the folds of a splitter, which gets the domains as its groups if it takes any."""
    groups = None
    is_routed = hasattr(cv, "get_metadata_routing")
    takes_groups = not is_routed or get_routing_for_object(cv).consumes("split", ["groups"])
    if rows.labels is not None and takes_groups:
        groups = rows.labels[rows.group_indices]
    # A splitter takes only the row count from X.
    folds = check_folds(cv, rows.n_samples, np.empty((rows.n_samples, 0)), rows.y, groups)
    for index, row_set in enumerate(folds.held_out):
        held_out = _expand_row_set(row_set)
        if folds.training:
            yield Fold(_expand_row_set(folds.training[index]), held_out)
        else:
            yield Fold(np.delete(np.arange(rows.n_samples), held_out), held_out)


def _expand_row_set(rows: range | Array) -> Array:
    return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows.astype(np.intp)
