"""Execution on Dask: reductions run on the workers, and row-wise results stay lazy."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import batched
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from .._base.errors import prefix_error
from .._base.types import Array
from .._input.columns import Columns, merge_columns, normalize_column_labels
from .._input.containers import is_dask, unwrap_array
from .._input.containers.dask import RowInput, split_rows, zip_row_blocks
from .._input.groups import (
    Groups,
    check_groups,
    is_matrix_collection,
    label_matrices,
    match_weights_to_matrices,
)
from .._input.labels import encode_labels
from .._input.matrix import MatrixView, check_matrix
from .._input.weights import check_weights

_FAN_IN = 8


def map_reduce_groups[Result](
    X: Any,
    domains: Any,
    map_groups: Callable[[Groups], Result],
    reduce_results: Callable[[Sequence[Result]], Result],
    sample_weight: Any = None,
) -> Result:
    """Apply `map_groups` to each row block on its worker, and reduce the results in a tree."""
    sources: list[tuple[Any, Any, list[Hashable]]] = [(X, sample_weight, [])]
    if is_matrix_collection(X):
        matrices = label_matrices(X, domains)
        all_weights = match_weights_to_matrices(X, list(matrices), sample_weight)
        sources = [(matrix, all_weights[key], [key]) for key, matrix in matrices.items()]
    tasks = []
    for matrix, weights, keys in sources:
        inputs = {} if domains is None else {"domains": RowInput(domains, encode_labels)}
        if weights is not None:
            inputs["sample_weight"] = RowInput(weights, check_weights)
        try:
            blocks = (
                zip_row_blocks(matrix, inputs)
                if is_dask(matrix)
                else [(matrix, *(item.values for item in inputs.values()))]
            )
        except (TypeError, ValueError) as error:
            raise (prefix_error(error, f"Domain {keys[0]!r}") if keys else error) from None
        call = partial(_map_block_groups, map_groups, keys, unwrap_array(matrix)[1], list(inputs))
        tasks += [delayed(call)(index, block) for index, block in enumerate(blocks)]
    return reduce_tasks(tasks, reduce_results)


def reduce_tasks[Result](
    tasks: list[Any], reduce_results: Callable[[Sequence[Result]], Result]
) -> Result:
    """Reduce delayed results in a tree that keeps their order, and compute its root."""
    while len(tasks) > 1:
        tasks = [delayed(reduce_results)(batch) for batch in batched(tasks, _FAN_IN, strict=False)]
    result: Result = tasks[0].compute()
    return result


def _map_block_groups[Result](
    map_groups: Callable[[Groups], Result],
    keys: list[Hashable],
    column_labels: list[Any] | None,
    input_names: list[str],
    index: int,
    block: tuple[Any, ...],
) -> Result:
    X, inputs = block[0], dict(zip(input_names, block[1:], strict=True))
    weights = inputs.get("sample_weight")
    if keys:
        X, weights = dict.fromkeys(keys, X), dict.fromkeys(keys, weights)
    try:
        groups = check_groups(X, inputs.get("domains"), weights, min_samples=0)
        groups.columns = attach_labels(groups.columns, column_labels)
        return map_groups(groups)
    except (TypeError, ValueError) as error:
        raise prefix_error(error, f"Block {index}") from None


def attach_labels(columns: Columns, labels: list[Any] | None) -> Columns:
    """Return `columns` with the labels that a Dask matrix holds outside its blocks, if any."""
    return columns if labels is None else Columns(len(labels), normalize_column_labels(labels))


def map_rows(
    X: Any, check_columns: Callable[[Columns], None], map_matrix: Callable[[MatrixView], Array]
) -> Any:
    """Return a lazy array of `map_matrix`'s results, with one block per row block of X."""
    rows = split_rows(X)
    empty = check_matrix(rows.empty_block, min_samples=0, min_features=0)
    check_columns(attach_labels(empty.columns, rows.column_labels))
    meta = map_matrix(empty)
    call = delayed(partial(_map_block_rows, map_matrix, empty.columns, meta), pure=False)
    parts = [
        da.from_delayed(call(index, block), (length, *meta.shape[1:]), meta=meta)
        for index, (block, length) in enumerate(zip(rows.blocks, rows.lengths, strict=True))
    ]
    return da.concatenate(parts, allow_unknown_chunksizes=True)


def _map_block_rows(
    map_matrix: Callable[[MatrixView], Array], columns: Columns, meta: Array, index: int, block: Any
) -> Array:
    try:
        matrix = check_matrix(block, min_samples=0, min_features=0)
        merge_columns(columns, matrix.columns, "X")
        return np.asarray(map_matrix(matrix), meta.dtype)
    except (TypeError, ValueError) as error:
        raise prefix_error(error, f"Block {index}") from None
