"""Dask arrays and frames as lists of row blocks that stay aligned with each other."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
lazy import dask.dataframe as dd
lazy from dask.dataframe.dask_expr._expr import are_co_aligned
lazy from dask.dataframe.dispatch import concat

from . import check_row_alignment, get_row_index, is_dask, unwrap_array


class RowInput(NamedTuple):
    """An input with one entry per row of X, such as `domains`."""

    values: Any
    # Validates in-memory values, given the row count. The result must support slicing.
    check: Callable[[Any, int], Any] = lambda values, _: values


class RowBlocks(NamedTuple):
    """A Dask matrix as delayed blocks of whole rows."""

    blocks: list[Any]
    # The row count of each block, which is NaN if unknown.
    lengths: tuple[Any, ...]
    # An in-memory matrix without rows that has the dtypes of the blocks.
    empty_block: Any
    # Set if the blocks themselves carry no labels.
    column_labels: list[Any] | None = None


def split_rows(collection: Any, name: str = "X") -> RowBlocks:
    """Return the row blocks of a Dask matrix or vector."""
    collection, labels = unwrap_array(collection)
    if not isinstance(collection, da.Array):
        if not isinstance(collection, (dd.DataFrame, dd.Series)):
            kind = type(collection).__name__
            raise TypeError(f"{name} must be a Dask array or data frame, got {kind}.")
        lengths = (np.nan,) * collection.npartitions
        return RowBlocks(_get_partitions(collection), lengths, collection._meta)
    if collection.ndim != 2 and (name == "X" or collection.ndim != 1):
        raise ValueError(f"Expected 2D array for {name}, got shape {collection.shape}.")
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    empty_block = np.empty((0, *collection.shape[1:]), collection.dtype)
    # Optimisation renames tasks, so a shuffle that X shares with its labels would run twice.
    blocks = list(collection.to_delayed(optimize_graph=False).ravel())
    return RowBlocks(blocks, collection.chunks[0], empty_block, labels)


def _get_partitions(frame: Any) -> list[Any]:
    # The row order after a shuffle differs between runs, so all users of the frame must share
    # its unoptimised tasks. Otherwise `simplify` drops unused columns; unlike `optimize`, it
    # does not fuse partitions.
    operations = (type(node).__name__ for node in frame.expr.lower_completely().walk())
    if not any("Shuffle" in name or "P2P" in name for name in operations):
        frame = frame.simplify()
    return list(frame.to_delayed(optimize_graph=False))


def _is_frame(value: Any) -> bool:
    return is_dask(value) and hasattr(value, "divisions")


def _make_tuple(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def zip_row_blocks(X: Any, inputs: dict[str, RowInput]) -> list[Any]:
    """Return a delayed tuple for each row block of X: the block, then its part of each input."""
    frames = [X, *(values for values, _ in inputs.values())]
    if all(map(_is_frame, frames)) and are_co_aligned(*(frame.expr for frame in frames)):
        # As one expression they share every shuffle, so unused columns can still be dropped.
        joint = dd.map_partitions(
            _make_tuple, *frames, meta=X._meta, enforce_metadata=False, transform_divisions=False
        )
        return list(joint.simplify().to_delayed(optimize_graph=False))
    rows = split_rows(X)
    parts = [_split_like(X, rows, name, row_input) for name, row_input in inputs.items()]
    return [dask.delayed(_make_tuple)(*blocks) for blocks in zip(rows.blocks, *parts, strict=True)]


def _split_like(X: Any, rows: RowBlocks, name: str, row_input: RowInput) -> list[Any]:
    values, lengths = row_input.values, rows.lengths
    check_index_alignment(X, values, name)
    if not is_dask(values):
        if np.isnan(lengths).any():
            lengths = dask.compute(*map(dask.delayed(count_rows), rows.blocks))
        checked, ends = row_input.check(values, sum(lengths)), np.cumsum(lengths)
        return [
            make_literal(checked[end - length : end])
            for length, end in zip(lengths, ends, strict=True)
        ]
    own = split_rows(values, name)
    is_unknown = np.isnan(own.lengths).any() or np.isnan(lengths).any()
    if own.lengths == lengths or (is_unknown and len(own.lengths) == len(lengths)):
        return own.blocks
    if is_unknown:
        raise ValueError(f"{name} has {len(own.lengths)} partitions, but X has {len(lengths)}.")
    if sum(own.lengths) != sum(lengths):
        raise ValueError(f"{name} has {sum(own.lengths)} rows, but X has {sum(lengths)} rows.")
    return split_rows(unwrap_array(values)[0].rechunk({0: lengths}), name).blocks


def count_rows(block: Any) -> int:
    """Return the row count of a computed block. `len` raises for a sparse one."""
    return int(block.shape[0])


def concatenate_blocks(blocks: Sequence[Any]) -> Any:
    """Join computed blocks in their own container, which keeps masks and categorical dtypes."""
    nonempty = [block for block in blocks if count_rows(block)] or blocks[:1]
    if not isinstance(nonempty[0], np.ndarray):
        return concat([block.reset_index(drop=True) for block in nonempty], uniform=True)
    is_masked = any(map(np.ma.is_masked, nonempty))
    return np.ma.concatenate(nonempty) if is_masked else np.concatenate(nonempty)


def has_shuffle(block: Any) -> bool:
    """Whether the graph of a delayed block has a step whose row order differs between runs."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in block.__dask_graph__()}
    return any(word in name.lower() for name in names for word in ("shuffle", "p2p", "hash-join"))


def make_literal(value: Any) -> Any:
    """Return a delayed object whose result is `value`."""
    # Inside a partial, Dask does not mistake tuple and string labels for tasks and keys.
    return dask.delayed(partial(_get_first, value))()


def _get_first(*values: Any) -> Any:
    return values[0]


def check_index_alignment(X: Any, values: Any, name: str) -> None:
    """`check_row_alignment` for a Dask X. It loads the indices only if both have one."""
    if not all(_is_frame(item) or get_row_index(item) is not None for item in (X, values)):
        return
    row_index, other = (
        item.index.compute() if _is_frame(item) else get_row_index(item) for item in (X, values)
    )
    check_row_alignment(row_index, other.to_frame()[[]], name)
