"""Lazy row-wise results on Dask that depend on the domain label of each row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from .._base.errors import prefix_error
from .._base.types import Array
from .._input.columns import Columns, merge_columns
from .._input.containers import get_row_index
from .._input.containers.dask import RowInput, split_rows, zip_row_blocks
from .._input.labels import EncodedLabels, encode_labels
from .._input.matrix import MatrixView, check_matrix
from .dask import attach_labels

type LabelledMap = Callable[[MatrixView, EncodedLabels | None], Array]


def map_labelled_rows(
    X: Any,
    domains: Any,
    check_columns: Callable[[Columns], None],
    map_matrix: LabelledMap,
    *,
    check_block: Callable[..., MatrixView] = check_matrix,
) -> Any:
    """Return a lazy array of `map_matrix`'s results, with one block per row block of X.

    `domains` is None, in memory or a Dask collection. `map_matrix` gets each nonempty block and its
    labels, which are None if `domains` is. It is also called once, immediately, with a matrix
    without rows and None, to find the dtype and the column count of the result. `check_block` takes
    the arguments of `check_matrix`.
    """
    rows = split_rows(X)
    empty = check_block(rows.empty_block, min_samples=0, min_features=0)
    check_columns(attach_labels(empty.columns, rows.column_labels))
    meta = map_matrix(empty, None)
    inputs = {} if domains is None else {"domains": RowInput(domains, encode_labels)}
    blocks = zip_row_blocks(X, inputs)
    call = delayed(partial(_map_block, check_block, map_matrix, empty.columns, meta), pure=False)
    # Dropping unused columns may repartition a frame, whose lengths are unknown in any case.
    lengths = rows.lengths if len(rows.lengths) == len(blocks) else (np.nan,) * len(blocks)
    parts = [
        da.from_delayed(call(index, block), (length, *meta.shape[1:]), meta=meta)
        for index, (block, length) in enumerate(zip(blocks, lengths, strict=True))
    ]
    return da.concatenate(parts, allow_unknown_chunksizes=True)


def _map_block(
    check_block: Callable[..., MatrixView],
    map_matrix: LabelledMap,
    columns: Columns,
    meta: Array,
    index: int,
    block: tuple[Any, ...],
) -> Array:
    X, labels = (*block, None)[:2]
    try:
        matrix = check_block(X, min_samples=0, min_features=0)
        merge_columns(columns, matrix.columns, "X")
        if labels is not None and not isinstance(labels, EncodedLabels):
            labels = encode_labels(labels, matrix.n_samples, "domains", get_row_index(X))
        return np.asarray(map_matrix(matrix, labels), meta.dtype) if matrix.n_samples else meta
    except (TypeError, ValueError) as error:
        raise prefix_error(error, f"Block {index}") from None
