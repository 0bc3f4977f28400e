"""Bounded random samples of the rows of a Dask matrix, from which ACA draws its batches."""

from collections.abc import Callable, Iterator

import numpy as np

from .. import _core
from .._base.types import Array
from .._input.folds import RowSet
from .._input.matrix import MatrixView, check_matrix
from .dask_matrix import DaskMatrix, require_rows

# Of all samples together. Mini-batch fits in memory usually converge within this many rows.
_MAX_TOTAL_ROWS = 2**17
# Of one sample, unless that leaves fewer than _MIN_SAMPLE_ROWS rows: 128 MiB of float64.
_MAX_SAMPLE_VALUES = 2**24
_MIN_SAMPLE_ROWS = 2**13


def draw_samples(X: DaskMatrix, draw_seed: Callable[[], int]) -> Iterator[MatrixView]:
    """Yield disjoint samples that each cover all of X, so that sorted rows cause no bias.

    A matrix within the limits is its own only sample. Each sample takes one pass over the blocks,
    which validates every row.
    """
    require_rows(X.n_samples, X.columns)
    max_rows = max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // X.columns.n_features)
    total_rows = min(X.n_samples, _MAX_TOTAL_ROWS)
    row_sets: list[RowSet] = [range(X.n_samples)]
    if min(max_rows, total_rows) < X.n_samples:
        rng = np.random.default_rng(draw_seed())
        edges = np.arange(total_rows + 1) * X.n_samples // total_rows
        rows = rng.permutation(rng.integers(edges[:-1], edges[1:]))
        row_sets = list(map(np.sort, np.array_split(rows, -(-total_rows // max_rows))))
    for row_set in row_sets:
        sample = check_matrix(X.map_reduce(_gather_rows, np.vstack, X.split_row_sets([row_set])))
        sample.columns = X.columns
        yield sample


def _gather_rows(X: MatrixView, row_sets: list[RowSet]) -> Array:
    rows = _core.gather_rows(X.blocks, row_sets[0])
    return rows.astype(np.float32) if X.is_float32 else rows
