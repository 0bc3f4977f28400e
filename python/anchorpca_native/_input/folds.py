"""Validation of cross-validation splits as the row sets that the core takes."""

from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.model_selection import GroupKFold, check_cv

from .._base.types import Array
from .containers import get_row_index
from .label_values import make_label_array
from .labels import encode_labels
from .parameters import check_integer
from .weights import count_expanded_rows

type RowSet = range | Array


class Folds(NamedTuple):
    """The rows of each fold. `training` is empty if `held_out` partitions the rows."""

    held_out: list[RowSet]
    training: list[RowSet]


def is_fold_count(cv: Any) -> bool:
    """Whether `cv` is a number of folds or the default, neither of which depends on y."""
    return cv is None or isinstance(cv, Integral)


def sum_weights(rows: RowSet, weights: Array | None) -> float:
    """Return the weight of a row set, which is its length without weights."""
    if weights is None:
        return len(rows)
    return float(weights[slice(rows.start, rows.stop) if isinstance(rows, range) else rows].sum())


def check_folds(
    cv: Any, n_samples: int, X: Any, y: Array | None, groups: Any, weights: Array | None = None
) -> Folds:
    """Return the splits of a fold count, a scikit-learn splitter or an iterable of index pairs.

    Folds whose held-out rows all have weight 0 are omitted.
    """
    folds = _make_folds(cv, n_samples, X, y, groups, weights)
    if weights is None:
        return folds
    held_out_sums = [sum_weights(rows, weights) for rows in folds.held_out]
    total = sum(held_out_sums)
    indices = [fold for fold, weight in enumerate(held_out_sums) if weight > 0]
    if not indices:
        raise ValueError("sample_weight is zero for every row that cv holds out.")
    for fold in indices:
        weight = total - held_out_sums[fold]
        if folds.training:
            weight = sum_weights(folds.training[fold], weights)
        elif weight < 1e-6 * total:  # The difference has lost its digits.
            weight = sum(held_out_sums[:fold]) + sum(held_out_sums[fold + 1 :])
        if weight < 2 - 1e-12:
            raise ValueError(
                f"Fold {fold} has training weights that sum to {weight:g}, and a covariance needs "
                "2. Weights are frequencies; rescale sample_weight to mean 1."
            )
    return Folds(*([sets[fold] for fold in indices] if sets else [] for sets in folds))


def _make_folds(
    cv: Any, n_samples: int, X: Any, y: Array | None, groups: Any, weights: Array | None
) -> Folds:
    if groups is not None:
        encoded = encode_labels(groups, n_samples, "groups", get_row_index(X))
        groups = encoded.get_group_indices()
        # A custom splitter may read the labels, but scikit-learn's cannot sort tuples.
        label_types = set(map(type, encoded.labels))
        if not is_fold_count(cv) and len(label_types) == 1 and tuple not in label_types:
            groups = make_label_array(encoded.labels)[groups]
    if is_fold_count(cv):
        fold_count = check_integer("cv", 5 if cv is None else cv, min_value=2)
        if groups is None:
            if weights is None:
                return Folds(_make_consecutive_folds(n_samples, fold_count), [])
            return Folds(_make_weighted_folds(weights, fold_count), [])
        # Ignoring the groups would leak them across folds.
        cv = (
            GroupKFold(fold_count)
            if weights is None
            else _split_weighted_groups(groups, weights, fold_count)
        )
    if n_samples >= 2**32:
        raise ValueError(
            f"A splitter requires n_samples < 2**32, got {n_samples}. Pass cv as a fold count."
        )
    return _check_splits(check_cv(cv).split(X, y, groups), n_samples)


def _make_consecutive_folds(n_samples: int, fold_count: int) -> list[RowSet]:
    if fold_count > n_samples:
        raise ValueError(f"cv={fold_count} must not exceed n_samples={n_samples}.")
    size, remainder = divmod(n_samples, fold_count)
    edges = (i * size + min(i, remainder) for i in range(fold_count + 1))
    return [range(start, stop) for start, stop in pairwise(edges)]


def _make_weighted_folds(weights: Array, fold_count: int) -> list[RowSet]:
    """The consecutive folds of the repeated rows, with each edge moved to the nearest row edge."""
    has_zeros = weights.min() == 0
    rows = np.flatnonzero(weights) if has_zeros else range(len(weights))
    if fold_count > len(rows):
        raise ValueError(
            f"cv={fold_count} must not exceed the {len(rows)} rows of positive sample_weight."
        )
    positive = weights[rows] if has_zeros else weights
    ends = positive.cumsum()
    expanded_count = round(count_expanded_rows(len(weights), weights))
    size, remainder = divmod(expanded_count, fold_count)
    edges, index = [0], 0
    for fold in range(1, fold_count):
        target = (fold * size + min(fold, remainder)) * (ends[-1] / expanded_count)
        nearest = min(int(ends.searchsorted(target)), len(rows) - 1)
        nearest += bool(ends[nearest] - target <= positive[nearest] / 2)
        # Every fold needs a row.
        index = min(max(nearest, index + 1), len(rows) - (fold_count - fold))
        edges.append(int(rows[index]))
    return [range(start, stop) for start, stop in pairwise([*edges, len(weights)])]


def _split_weighted_groups(
    groups: Array, weights: Array, fold_count: int
) -> list[tuple[Array, Array]]:
    """The splits of `GroupKFold`, with the weight sum of each group in place of its row count."""
    sums = np.bincount(groups, weights)
    if fold_count > (group_count := np.count_nonzero(sums)):
        raise ValueError(
            f"cv={fold_count} must not exceed the {group_count} groups of positive sample_weight."
        )
    fold_sums, fold_of_group = np.zeros(fold_count), np.empty(len(sums), np.intp)
    for group in np.argsort(sums, kind="stable")[::-1]:
        fold_of_group[group] = fold_sums.argmin()
        fold_sums[fold_of_group[group]] += sums[group]
    fold_of_row = fold_of_group[groups]
    return [(fold_of_row != fold, fold_of_row == fold) for fold in range(fold_count)]


def _check_splits(splits: Iterable[tuple[Any, Any]], n_samples: int) -> Folds:
    held_out: list[RowSet] = []
    training: list[RowSet | None] = []  # None for the complement of the held-out rows.
    held_out_counts = np.zeros(n_samples, dtype=np.intp)
    for fold, split in enumerate(splits):
        train, test = (_check_indices(rows, n_samples) for rows in split)
        if len(train) < 2 or len(test) == 0:
            raise ValueError(
                f"Fold {fold} needs at least 2 training rows and 1 held-out row, got {len(train)} "
                f"and {len(test)}."
            )
        is_used = np.zeros(n_samples, dtype=bool)
        is_used[train] = is_used[test] = True
        is_complement = len(train) + len(test) == n_samples and is_used.all()
        held_out.append(_make_row_set(test))
        training.append(None if is_complement else _make_row_set(train))
        held_out_counts[test] += 1
    if not held_out:
        raise ValueError("cv yielded no splits.")
    if all(rows is None for rows in training) and (held_out_counts == 1).all():
        return Folds(held_out, [])
    return Folds(
        held_out,
        [
            _make_row_set(np.delete(np.arange(n_samples), test)) if train is None else train
            for train, test in zip(training, held_out, strict=True)
        ],
    )


def _check_indices(rows: Any, n_samples: int) -> Array:
    indices = np.asarray(rows)
    if indices.dtype == bool and indices.shape == (n_samples,):
        return np.flatnonzero(indices)
    is_integer = indices.ndim == 1 and indices.dtype.kind in "iu"
    if indices.size and not (is_integer and indices.min() >= 0 and indices.max() < n_samples):
        raise ValueError(f"cv must yield row indices from 0 to {n_samples - 1}, got {indices}.")
    return indices


def _make_row_set(indices: Array) -> RowSet:
    rows = np.sort(indices.astype(np.uint32))
    is_range = rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] != rows[:-1]).all()
    return range(int(rows[0]), int(rows[-1]) + 1) if is_range else rows
