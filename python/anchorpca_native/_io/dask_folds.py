"""Row subsets and row-wise results of a Dask matrix, for estimators that are refitted on folds."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from .._base.types import Array
from .._input.containers.dask import make_literal, split_rows
from .._input.matrix import MatrixView
from .._input.row_subsets import take_rows
from .dask_matrix import DaskMatrix


class DaskRows(DaskMatrix):
    """A Dask matrix whose rows keep their indices from one pass to the next."""

    def __init__(self, X: Any, inputs: dict[str, Any]) -> None:
        super().__init__(X, inputs, needs_row_order=True)
        self._empty_block = take_rows(split_rows(X).empty_block, slice(None))

    def map_rows(self, map_matrix: Callable[[MatrixView], Any]) -> Any:
        """Return the array, or the tuple of arrays, of a row-wise function, in memory."""
        return self.map_reduce(map_matrix, _concatenate_results)

    def take_rows(self, rows: Array) -> Any:
        """Return a lazy array of the rows with these ascending indices."""
        parts = []
        for block, block_rows in zip(self._blocks, self.row_ranges, strict=True):
            first, last = np.searchsorted(rows, [block_rows.start, block_rows.stop])
            if first < last:
                indices = make_literal(rows[first:last] - block_rows.start)
                shape = (int(last - first), self.columns.n_features)
                parts.append(
                    da.from_delayed(_take_block_rows(block, indices), shape, meta=self._empty_block)
                )
        return da.concatenate(parts)


def _concatenate_results(results: list[Any]) -> Any:
    if isinstance(results[0], tuple):
        return tuple(map(np.concatenate, zip(*results, strict=True)))
    return np.concatenate(results)


def _take_block_rows(block: Any, indices: Any) -> Any:
    return delayed(take_rows)(block[0], indices)
