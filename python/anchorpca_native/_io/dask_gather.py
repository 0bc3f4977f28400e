"""The rows of a Dask matrix in memory, for a fit that keeps a copy of them in any case."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np

from .._base.errors import prefix_error
from .._base.types import Array, GroupedBlocks
from .._input.columns import Columns, merge_columns
from .._input.containers import is_dask
from .._input.containers.dask import (
    RowInput,
    check_index_alignment,
    concatenate_blocks,
    count_rows,
    split_rows,
    zip_row_blocks,
)
from .._input.groups import Groups
from .._input.labels import encode_labels
from .._input.missing import check_incomplete_matrix
from .._input.numbers import check_integer_precision
from .dask import attach_labels
from .dask_matrix import require_rows


def gather_incomplete_groups(
    X: Any, domains: Any, check_shape: Callable[[int, int], None]
) -> Groups:
    """Return `check_incomplete_groups` of the computed input.

    `check_shape` gets the row count and the column count before any block is gathered.
    """
    rows = split_rows(X)
    block_columns = check_incomplete_matrix(rows.empty_block, min_samples=0).columns
    columns = attach_labels(block_columns, rows.column_labels)
    lengths = rows.lengths
    if np.isnan(lengths).any():
        lengths = dask.compute(*map(dask.delayed(count_rows), rows.blocks))
    require_rows(sum(lengths), columns)
    check_shape(sum(lengths), columns.n_features)

    if not is_dask(domains):
        check_index_alignment(X, domains, "domains")
    blocks = zip_row_blocks(X, {"domains": RowInput(domains)} if is_dask(domains) else {})
    convert = dask.delayed(partial(_convert_block, block_columns))
    parts = dask.compute(*map(convert, range(len(blocks)), blocks, strict=True))
    matrix = np.concatenate([part[0] for part in parts])
    if domains is None:
        return Groups([0], GroupedBlocks([[matrix]]), columns, is_labelled=False)
    if is_dask(domains):
        domains = concatenate_blocks([part[1] for part in parts])
    labels = encode_labels(domains, len(matrix))
    grouped = GroupedBlocks([[matrix]], labels.codes, labels.group_of_code)
    return Groups(labels.labels, grouped, columns)


def _convert_block(columns: Columns, index: int, block: tuple[Any, ...]) -> tuple[Array, Any]:
    X, labels = (*block, None)[:2]
    try:
        matrix = check_incomplete_matrix(X, min_samples=0)
        merge_columns(columns, matrix.columns, "X")
        check_integer_precision(matrix.blocks, columns.describe_column)
        if labels is not None and count_rows(labels) != matrix.n_samples:
            raise ValueError(
                f"domains has {count_rows(labels)} labels, but X has {matrix.n_samples} rows."
            )
    except (TypeError, ValueError) as error:
        raise prefix_error(error, f"Block {index}") from None
    return matrix.to_numpy(), labels
