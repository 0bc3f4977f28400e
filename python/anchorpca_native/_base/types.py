"""The plain values that are passed to the core."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

type Array = NDArray[Any]

# Matrices and vectors with equal row counts, whose columns together form one table. The first may
# be a `_core.SparseBlock`.
type Blocks = list[Any]


class WeightedBlocks(NamedTuple):
    """A table with one validated weight per row, as a contiguous float64 array."""

    blocks: Blocks
    weights: Array


type Table = Blocks | WeightedBlocks


class GroupedBlocks(NamedTuple):
    """One table per group, or one table whose row i is in group `group_of_code[codes[i]]`."""

    tables: list[Table]
    codes: Array | None = None
    group_of_code: list[int] | None = None
