"""Validation of matrices and data frames as views that the core reads in place."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.errors import IMPUTER_ADVICE, InputErrorTranslator, NonNumericError
from .._base.types import Array, Blocks, Table
from .columns import Columns, merge_columns, normalize_column_labels
from .containers import get_dimension_count, get_row_index, is_sparse, read_column, read_frame
from .containers.model import Column, Frame
from .numbers import NATIVE_DTYPES, check_integer_precision, convert_to_numbers
from .sparse import convert_sparse
from .weights import attach_weights, check_weights, require_positive_weight

_FLOAT32 = np.dtype(np.float32)
_UNITS = ("sample", "feature")


@dataclass(slots=True)
class MatrixView:
    """A matrix of validated shape and dtypes. The core validates its values as it reads them."""

    blocks: Blocks
    n_samples: int
    columns: Columns
    is_float32: bool
    weights: Array | None = None

    def make_table(self, *responses: Array) -> Table:
        """Return the columns, followed by `responses`, with the weights."""
        return attach_weights([*self.blocks, *responses], self.weights)

    def translate_errors(self, input_name: str = "X") -> InputErrorTranslator:
        """Return a context in which the core's errors name this matrix's columns."""
        return InputErrorTranslator(self.columns.labels, None, input_name)

    def to_numpy(self) -> Array:
        """Return the values as one float64 array, which is a copy unless they already are one."""
        if not isinstance(self.blocks[0], np.ndarray):
            raise TypeError("Sparse data was passed where dense data is required; use toarray().")
        joined = self.blocks[0] if len(self.blocks) == 1 else np.column_stack(self.blocks)
        return np.asarray(joined, np.float64).reshape(self.n_samples, self.columns.n_features)


def check_matrix(
    X: Any, name: str = "X", *, min_samples: int = 1, min_features: int = 1
) -> MatrixView:
    """Return a view of X. Only columns that the core cannot read in place are copied."""
    is_native = type(X) is np.ndarray and X.ndim == 2 and X.dtype in NATIVE_DTYPES
    if is_native and X.size and X.flags.aligned:
        return MatrixView([X], len(X), Columns(X.shape[1]), X.dtype == _FLOAT32)
    if is_sparse(X):
        blocks = [convert_sparse(X, name)]
        matrix = MatrixView(blocks, X.shape[0], Columns(X.shape[1]), X.dtype == _FLOAT32)
    else:
        matrix = convert_frame(read_frame(X, name), name)
    shape = (matrix.n_samples, matrix.columns.n_features)
    for size, minimum, unit in zip(shape, (min_samples, min_features), _UNITS, strict=True):
        if size < minimum:
            raise ValueError(
                f"Found array with {size} {unit}(s) (shape={shape}) while a minimum of {minimum} "
                "is required."
            )
    return matrix


def check_training_matrix(
    X: Any, sample_weight: Any = None, *, is_part: bool = False
) -> MatrixView:
    """`check_matrix` for rows whose variances are about to be computed.

    If `is_part`, X is one block of the input, and may have no rows or only weights of 0.
    """
    matrix = check_matrix(X, min_samples=0 if is_part else 1)
    if sample_weight is not None:
        matrix.weights = check_weights(sample_weight, matrix.n_samples, get_row_index(X))
        if not is_part:
            require_positive_weight(matrix.weights)
    check_integer_precision(matrix.blocks, matrix.columns.describe_column, weights=matrix.weights)
    return matrix


def convert_frame(frame: Frame, name: str) -> MatrixView:
    """Convert every column to numbers. A column of arrays becomes several columns."""
    labels = None if frame.labels is None else normalize_column_labels(frame.labels)
    content = frame.content
    if not isinstance(content, list):
        _check_array_structure(content, name)
        if content.dtype.kind in "biuf" or not content.size:
            block = convert_to_numbers(Column(np.asarray(content)))
            return MatrixView(
                [block], len(block), Columns(block.shape[1], labels), block.dtype == _FLOAT32
            )
        content = [Column(values) for values in np.asarray(content).T]

    blocks = []
    for index, column in enumerate(content):
        try:
            block = convert_to_numbers(column)
        except NonNumericError as error:
            subject = Columns(len(content), labels).describe_column(index, name)
            raise NonNumericError(f"{subject} is not numeric: {error}.") from None
        blocks.append(
            block.reshape(len(block), np.prod(block.shape[1:])) if block.ndim > 2 else block
        )
    n_features = sum(block.shape[1] if block.ndim == 2 else 1 for block in blocks)
    if labels is not None and any(block.ndim == 2 for block in blocks):
        labels = _expand_labels(labels, blocks)
    is_float32 = all(block.dtype == _FLOAT32 for block in blocks)
    return MatrixView(
        blocks, len(blocks[0]) if blocks else 0, Columns(n_features, labels), is_float32
    )


def _check_array_structure(array: Array, name: str) -> None:
    if array.ndim != 2:
        advice = (
            "Reshape your data to (n_samples, n_features)."
            if array.ndim < 3
            else f"Reshape your data to (n_samples, n_features), or pass list({name}) if its "
            "first axis holds domains."
        )
        raise ValueError(f"Expected 2D array for {name}, got shape {array.shape}. {advice}")
    if np.ma.is_masked(array):
        row, column = np.argwhere(np.ma.getmaskarray(array))[0]
        advice = f" {IMPUTER_ADVICE}" if name == "X" else ""
        raise ValueError(f"Input {name} has a masked value (row {row}, column {column}).{advice}")


def _expand_labels(labels: list[Hashable], blocks: Blocks) -> list[Hashable]:
    expanded: list[Hashable] = []
    for label, block in zip(labels, blocks, strict=True):
        expanded += [label] if block.ndim == 1 else [f"{label}[{i}]" for i in range(block.shape[1])]
    return expanded


def check_feature_vector(values: Any, subject: str, columns: Columns) -> Array:
    """Return one finite number per feature. The labels of a series or a frame must match."""
    vector = np.empty(0)
    dimension_count = get_dimension_count(values)
    if dimension_count == 2:
        matrix = check_matrix(values, subject)
        vector = matrix.to_numpy()[0] if matrix.n_samples == 1 else vector
        labels = matrix.columns.labels
    else:
        index = get_row_index(values)
        labels = None if index is None else normalize_column_labels(index.tolist())
        if dimension_count == 1:
            vector = convert_to_numbers(read_column(values, subject))
    if len(vector) != columns.n_features or not np.isfinite(vector).all():
        raise ValueError(
            f"{subject} must hold {columns.n_features} finite numbers, one per feature, got "
            f"{np.isfinite(vector).sum()} in shape {np.shape(values)}."
        )
    merge_columns(columns, Columns(len(vector), labels), subject)
    return vector.astype(np.float64)
