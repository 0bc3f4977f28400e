"""Validation of multi-domain input: a labelled matrix, or a list or dict of matrices."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .._base.errors import InputErrorTranslator, prefix_error
from .._base.types import GroupedBlocks
from .columns import Columns, merge_columns
from .containers import get_row_index, is_dask, is_mapping
from .label_values import is_missing, match_label, normalize_label, sort_labels
from .labels import EncodedLabels, encode_labels
from .matrix import check_matrix, check_training_matrix
from .numbers import check_integer_precision
from .weights import check_weights, require_positive_weight


@dataclass(slots=True)
class Groups:
    """In-memory rows, grouped by domain. The labels are sorted."""

    labels: list[Hashable]
    blocks: GroupedBlocks
    columns: Columns
    is_labelled: bool = True

    def translate_errors(self) -> InputErrorTranslator:
        """Return a context in which the core's errors name the domain and the column."""
        return InputErrorTranslator(self.columns.labels, self.labels if self.is_labelled else None)


def is_matrix_collection(X: Any) -> bool:
    """Whether X is a list or dict of matrices rather than one matrix."""
    if isinstance(X, (list, tuple)):
        return len(X) > 0 and (len(getattr(X[0], "shape", ())) == 2 or _is_nested_list(X[0]))
    return type(X) is not np.ndarray and is_mapping(X)


def split_chunk(chunk: Any) -> tuple[Any, ...]:
    """Return the X, `domains` and `sample_weight` that an item of `from_chunks` holds."""
    if not isinstance(chunk, (tuple, list)) or len(chunk) not in (2, 3):
        return (chunk,)
    starts_with_matrix = is_matrix_collection(chunk) or is_mapping(chunk[0])
    # Three matrices are three domains.
    is_tuple = starts_with_matrix and not is_matrix_collection(chunk[2:])
    return tuple(chunk) if is_tuple else (chunk,)


def _is_nested_list(item: Any) -> bool:
    return isinstance(item, (list, tuple)) and len(item) > 0 and np.ndim(item[0]) == 1


def contains_dask(X: Any) -> bool:
    """Whether X is a Dask collection, or a list or dict of matrices that includes one."""
    if is_matrix_collection(X):
        return any(map(is_dask, X.values() if is_mapping(X) else X))
    return is_dask(X)


def label_matrices(X: Any, domains: Any) -> dict[Hashable, Any]:
    """Return a list or dict of matrices as a dict with sorted labels."""
    if domains is not None:
        raise ValueError(
            "domains labels the rows of one matrix. To label several matrices, pass a dict of them."
        )
    if not is_mapping(X):
        return dict(enumerate(X))
    if not X:
        raise ValueError("X holds no domains.")
    matrices: dict[Hashable, Any] = {}
    for key, matrix in X.items():
        if is_missing(key):
            raise ValueError(f"X has the missing label {key!r} among its keys.")
        label = match_label(normalize_label(key), matrices)
        if label in matrices:
            raise ValueError(f"X has two keys that both mean the label {label!r}.")
        matrices[label] = matrix
    return {label: matrices[label] for label in sort_labels(matrices)}


def match_weights_to_matrices(
    X: Any, labels: list[Hashable], sample_weight: Any
) -> dict[Hashable, Any]:
    """Return the unvalidated weights of each matrix of a list or dict X that has these `labels`."""
    if sample_weight is None or isinstance(sample_weight, Real):
        return dict.fromkeys(labels, sample_weight)
    if is_mapping(sample_weight):
        weights = dict.fromkeys(labels)
        missing_labels = weights.copy()
        for key, values in sample_weight.items():
            label = match_label(normalize_label(key), missing_labels)
            if label not in missing_labels:
                raise ValueError(
                    f"sample_weight has the key {key!r}, which matches no matrix of X."
                )
            weights[label] = values
            del missing_labels[label]
        for label in missing_labels:
            raise ValueError(
                f"sample_weight has no entry for domain {label!r}. Give it None for weights of 1."
            )
        return weights
    is_sequence = isinstance(sample_weight, (list, tuple, np.ndarray))
    if is_mapping(X) or not is_sequence:
        raise TypeError(
            f"X is a {type(X).__name__} of matrices, so sample_weight must be a "
            f"{'dict' if is_mapping(X) else 'list'} with the weights of each matrix, got "
            f"{type(sample_weight).__name__}."
        )
    if len(sample_weight) != len(labels):
        raise ValueError(
            f"sample_weight must hold one array of weights for each of the {len(labels)} matrices "
            f"of X, got {len(sample_weight)} entries."
        )
    return dict(zip(labels, sample_weight, strict=True))


def check_groups(
    X: Any, domains: Any, sample_weight: Any = None, *, min_samples: int = 1
) -> Groups:
    """Return views of the rows of each domain. Without labels, all rows are in domain 0.

    `min_samples` is 1, or 0 to accept a matrix without a row of positive weight.
    """
    is_part = min_samples == 0
    if is_matrix_collection(X):
        matrices = label_matrices(X, domains)
        weights = match_weights_to_matrices(X, list(matrices), sample_weight)
        return _check_matrices(matrices, weights, is_part)
    if domains is None:
        matrix = check_training_matrix(X, sample_weight, is_part=is_part)
        return Groups([0], GroupedBlocks([matrix.make_table()]), matrix.columns, is_labelled=False)
    matrix = check_matrix(X, min_samples=min_samples)
    encoded, row_index = domains, get_row_index(X)
    if not isinstance(domains, EncodedLabels):
        encoded = encode_labels(domains, matrix.n_samples, "domains", row_index)
    matrix.weights = check_weights(sample_weight, matrix.n_samples, row_index)
    if not is_part:
        require_positive_weight(matrix.weights)
    check_integer_precision(
        matrix.blocks,
        matrix.columns.describe_column,
        encoded.codes,
        encoded.first_rows,
        matrix.weights,
    )
    encoded = encoded.drop_zero_weight_labels(matrix.weights)
    blocks = GroupedBlocks([matrix.make_table()], encoded.codes, encoded.group_of_code)
    return Groups(encoded.labels, blocks, matrix.columns)


def _check_matrices(
    matrices: dict[Hashable, Any], weights: dict[Hashable, Any], is_part: bool
) -> Groups:
    tables = []
    columns = None
    for label, X in matrices.items():
        try:
            matrix = check_training_matrix(X, weights[label], is_part=is_part)
        except (TypeError, ValueError) as error:
            raise prefix_error(error, f"Domain {label!r}") from error
        if columns != matrix.columns:
            columns = merge_columns(columns or matrix.columns, matrix.columns, f"Domain {label!r}")
        tables.append(matrix.make_table())
    assert columns is not None
    return Groups(list(matrices), GroupedBlocks(tables), columns)
