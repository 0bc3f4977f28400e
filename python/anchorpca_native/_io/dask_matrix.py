"""A Dask matrix and its row-wise inputs, for fits that make several passes over the blocks."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import dask
import numpy as np

from .._base.errors import InputErrorTranslator, prefix_error
from .._base.types import Array
from .._input.columns import Columns, merge_columns
from .._input.containers import is_dask
from .._input.containers.dask import (
    RowInput,
    check_index_alignment,
    concatenate_blocks,
    count_rows,
    has_shuffle,
    make_literal,
    split_rows,
    zip_row_blocks,
)
from .._input.folds import RowSet
from .._input.matrix import check_matrix, check_training_matrix
from .._input.weights import check_weights, require_positive_weight
from .dask import attach_labels, reduce_tasks


class DaskMatrix:
    """The row blocks of X, aligned with `inputs`, which are Dask collections or in memory.

    Set `needs_row_order` if one pass uses row positions from another. The order of the rows after
    a shuffle differs between runs, so shuffled blocks are then persisted. The input
    "sample_weight" becomes the `weights` of the blocks that `map_reduce` passes on.
    """

    def __init__(self, X: Any, inputs: dict[str, Any], *, needs_row_order: bool = False) -> None:
        rows = split_rows(X)
        empty = check_matrix(rows.empty_block, min_samples=0)
        self._block_columns = empty.columns
        self.columns = attach_labels(empty.columns, rows.column_labels)
        self._inputs = inputs
        lazy_inputs = {}
        for name, values in inputs.items():
            if is_dask(values):
                lazy_inputs[name] = RowInput(values)
            else:
                check_index_alignment(X, values, name)
        self._lazy_names = list(lazy_inputs)
        self._blocks = zip_row_blocks(X, lazy_inputs)
        self._is_shuffled = needs_row_order and has_shuffle(self._blocks[0])
        if self._is_shuffled:
            self._blocks = list(dask.persist(*self._blocks, optimize_graph=False))
        self._known_lengths = None if np.isnan(rows.lengths).any() else rows.lengths

    @cached_property
    def row_ranges(self) -> list[range]:
        """The rows of each block. Unknown chunk sizes take one pass over the blocks."""
        lengths = self._known_lengths or dask.compute(*map(_count_block_rows, self._blocks))
        return [range(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]

    @property
    def n_samples(self) -> int:
        """The row count of X."""
        return self.row_ranges[-1].stop

    def translate_errors(self) -> InputErrorTranslator:
        """Return a context in which the core's errors name this matrix's columns."""
        return InputErrorTranslator(self.columns.labels)

    def load_input(self, name: str) -> Any:
        """Return an input in memory, in the order of the rows of X."""
        values = self._inputs[name]
        if not is_dask(values):
            return values
        if self._known_lengths and not self._is_shuffled:
            return concatenate_blocks(dask.compute(*split_rows(values, name).blocks))
        get_part = dask.delayed(partial(_get_input_part, self._lazy_names, name))
        parts = dask.compute(*map(get_part, range(len(self._blocks)), self._blocks, strict=True))
        # `_get_input_part` has checked that these are the row counts of X.
        self._known_lengths = tuple(part.shape[0] for part in parts)
        return concatenate_blocks(parts)

    def load_weights(self) -> Array | None:
        """Return the validated input "sample_weight" in memory, if there is one."""
        if self._inputs.get("sample_weight") is None:
            return None
        weights = check_weights(self.load_input("sample_weight"), self.n_samples)
        require_positive_weight(weights)
        return weights

    @cached_property
    def _block_weights(self) -> list[Any]:
        if self._inputs.get("sample_weight") is None:
            return [None] * len(self._blocks)
        return self.split_input("sample_weight", check_weights)

    def split_input(self, name: str, check: Callable[[Any, int], Any]) -> list[Any]:
        """Return each block's part of an input. `check` validates it if it is in memory."""
        if name not in self._lazy_names:
            return self.split_values(check(self._inputs[name], self.n_samples))
        return list(map(dask.delayed(itemgetter(1 + self._lazy_names.index(name))), self._blocks))

    def split_values(self, values: Any) -> list[Any]:
        """Return each block's part of an in-memory array with one entry per row."""
        return [make_literal(values[rows.start : rows.stop]) for rows in self.row_ranges]

    def split_row_sets(self, row_sets: Sequence[RowSet]) -> list[Any]:
        """Return for each block a list of the row sets, as indices into that block."""
        return [
            make_literal([_intersect_rows(row_set, rows) for row_set in row_sets])
            for rows in self.row_ranges
        ]

    def map_reduce[Result](
        self,
        map_block: Callable[..., Result],
        reduce_results: Callable[[list[Result]], Result],
        *arguments: list[Any],
    ) -> Result:
        """Call `map_block` with each nonempty block and its entry of each list in `arguments`.

        The calls and the reduction, which keeps the order of the blocks, run on the workers.
        """
        call = dask.delayed(
            partial(_map_block, map_block, self._block_columns, self.columns, self._lazy_names)
        )
        indices = range(len(self._blocks))
        tasks = list(map(call, indices, self._blocks, self._block_weights, *arguments, strict=True))
        result: Result | None = reduce_tasks(tasks, partial(_reduce_nonempty, reduce_results))
        if result is None:
            require_rows(0, self.columns)
        return result  # type: ignore[return-value]


def require_rows(n_samples: int, columns: Columns) -> None:
    """Raise the `ValueError` of an in-memory matrix without rows if `n_samples` is 0."""
    if n_samples == 0:
        check_matrix(np.empty((0, columns.n_features)))


def _count_block_rows(block: Any) -> Any:
    return dask.delayed(count_rows)(block[0])


def _intersect_rows(row_set: RowSet, rows: range) -> RowSet:
    if isinstance(row_set, range):
        start, stop = max(row_set.start, rows.start), min(row_set.stop, rows.stop)
        return range(start - rows.start, stop - rows.start) if start < stop else range(0)
    first, last = np.searchsorted(row_set, [rows.start, rows.stop])
    return (row_set[first:last] - rows.start).astype(np.uint32)


def _check_row_counts(names: list[str], index: int, block: tuple[Any, ...]) -> None:
    expected, *counts = map(count_rows, block)
    for name, count in zip(names, counts, strict=True):
        if count != expected:
            raise ValueError(f"Block {index}: {name} has {count} rows, but X has {expected}.")


def _get_input_part(names: list[str], name: str, index: int, block: tuple[Any, ...]) -> Any:
    _check_row_counts(names, index, block)
    return block[1 + names.index(name)]


def _map_block[Result](
    map_block: Callable[..., Result],
    block_columns: Columns,
    columns: Columns,
    input_names: list[str],
    index: int,
    block: tuple[Any, ...],
    weights: Any,
    *arguments: Any,
) -> Result | None:
    _check_row_counts(input_names, index, block)
    if count_rows(block[0]) == 0:
        return None
    try:
        matrix = check_training_matrix(block[0], weights, is_part=True)
        merge_columns(block_columns, matrix.columns, "X")
        with InputErrorTranslator(columns.labels):
            return map_block(matrix, *arguments)
    except (TypeError, ValueError) as error:
        raise prefix_error(error, f"Block {index}") from None


def _reduce_nonempty[Result](
    reduce_results: Callable[[list[Result]], Result], results: Sequence[Result | None]
) -> Result | None:
    nonempty = [result for result in results if result is not None]
    return reduce_results(nonempty) if nonempty else None
