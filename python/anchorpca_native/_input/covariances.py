"""Validation of covariances, counts and means that were computed elsewhere."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from .. import _core
from .._base.errors import InputErrorTranslator
from .columns import Columns, merge_columns, normalize_column_labels
from .containers import get_row_index
from .label_values import get_comparison_key, is_missing, normalize_label
from .matrix import MatrixView, check_feature_vector, check_matrix


def check_covariances(
    covariances: Any, counts: Any, means: Any, labels: Iterable[Hashable] | None
) -> tuple[dict[Hashable, _core.Moments], Columns]:
    """Return the moments of each label, and the columns."""
    if isinstance(covariances, Mapping):
        if labels is not None:
            raise ValueError("labels must be None if covariances is a dict, which has its own.")
        labels, covariances = list(covariances), list(covariances.values())
    elif len(getattr(covariances, "shape", ())) == 2:
        covariances = [covariances]
    given = list(covariances)
    if not given:
        raise ValueError("covariances holds no domains.")
    labels = _check_labels(range(len(given)) if labels is None else labels, len(given))
    matrices = [_check_covariance(*pair) for pair in zip(given, labels, strict=True)]
    columns = matrices[0].columns
    for label, matrix in zip(labels, matrices, strict=True):
        columns = merge_columns(columns, matrix.columns, f"Domain {label!r}")
    if hasattr(means, "shape") and len(means.shape) == 2 and not isinstance(means, np.ndarray):
        merge_columns(columns, check_matrix(means, "means").columns, "means")
    all_counts = _match_to_labels("counts", counts, labels)
    all_means = _match_to_labels("means", means, labels)

    moments = {}
    for group, (label, matrix) in enumerate(zip(labels, matrices, strict=True)):
        mean = np.zeros(columns.n_features)
        if means is not None:
            mean = check_feature_vector(all_means[group], f"The mean of domain {label!r}", columns)
        with InputErrorTranslator(columns.labels, labels):
            moments[label] = _core.moments_from_covariance(
                matrix.to_numpy().T,
                mean,
                count=None if counts is None else _check_count(all_counts[group], label),
                precision=float(np.finfo(np.float32 if matrix.is_float32 else np.float64).eps),
                group=group,
            )
    return moments, columns


def _check_covariance(covariance: Any, label: Hashable) -> MatrixView:
    shape = np.shape(covariance)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            f"Domain {label!r} has a covariance of shape {shape}, which is not square."
        )
    matrix = check_matrix(covariance, "covariances")
    index, names = get_row_index(covariance), matrix.columns.labels
    row_labels = None if index is None else normalize_column_labels(index.tolist())
    if row_labels and names and row_labels != names and set(row_labels) == set(names):
        raise ValueError(
            f"Domain {label!r} has a covariance whose index is in another order than its columns."
        )
    return matrix


def _check_labels(given: Iterable[Hashable], domain_count: int) -> list[Hashable]:
    labels = list(map(normalize_label, given))
    if len(labels) != domain_count:
        raise ValueError(f"labels has {len(labels)} entries for {domain_count} covariances.")
    if any(map(is_missing, labels)):
        raise ValueError(f"labels has a missing label (None, NaN or NA): {labels}.")
    if len(set(map(get_comparison_key, labels))) != domain_count:
        raise ValueError(f"labels must be distinct, got {labels}.")
    return labels


def _match_to_labels(name: str, values: Any, labels: list[Hashable]) -> list[Any]:
    """Return one entry per label. Dicts and indexed objects are matched by label."""
    if values is None:
        return []
    keys = list(map(get_comparison_key, labels))
    if (index := get_row_index(values)) is not None:
        own = index.tolist()
        if own != list(range(len(own))) or set(own) == set(keys):
            values = dict(zip(own, np.asarray(values), strict=True))
    if isinstance(values, Mapping):
        by_key = {get_comparison_key(normalize_label(key)): value for key, value in values.items()}
        if set(by_key) != set(keys):
            raise ValueError(f"{name} has other labels than the covariances: {list(values)}.")
        return [by_key[key] for key in keys]
    if np.isscalar(values):
        return [values] * len(labels)
    entries = list(values if isinstance(values, (list, tuple)) else np.asarray(values))
    if len(entries) != len(labels):
        raise ValueError(f"{name} has {len(entries)} entries for {len(labels)} covariances.")
    return entries


def _check_count(count: Any, label: Hashable) -> int:
    if not float(count).is_integer():
        raise ValueError(f"Domain {label!r} has the count {count}, which is not an integer.")
    if not 2 <= count < 2**62:
        raise ValueError(
            f"Domain {label!r} has the count {count}; 1 sample or fewer has no covariance."
        )
    return int(count)
