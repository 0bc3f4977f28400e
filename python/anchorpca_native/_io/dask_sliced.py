"""The sliced methods on Dask, from the moments of each slice."""

from functools import partial
from typing import Any

from .. import _core
from .._base.types import Array, GroupedBlocks
from .._input.matrix import MatrixView
from .dask_matrix import DaskMatrix
from .dask_moments import PartialMoments, merge_partial_moments

# The group index of the moments of all rows.
_ALL_ROWS = -1


def fit_sliced_on_dask(
    X: DaskMatrix, codes: Array, slice_of_code: list[int], **options: Any
) -> dict[str, Any]:
    """Return the fields of `_core.fit_sliced`, where row i is in `slice_of_code[codes[i]]`."""
    is_means_only = options["method"] == "sir"
    accumulate = partial(_accumulate_slices, slice_of_code, is_means_only)
    result = X.map_reduce(accumulate, merge_partial_moments, X.split_values(codes))
    slices = [result.moments[index] for index in range(max(slice_of_code) + 1)]
    total = result.moments[_ALL_ROWS] if is_means_only else _core.combine_each([slices])[0]
    return _core.fit_sliced_moments(slices, total, result.column_epsilons, **options)


def _accumulate_slices(
    slice_of_code: list[int], is_means_only: bool, X: MatrixView, codes: Array
) -> PartialMoments:
    block_codes, first_rows = _core.factorize(codes)
    indices = [slice_of_code[code] for code in codes[first_rows].tolist()]
    # Several codes can share a slice, if some have only weights of 0.
    group_of_slice = {index: group for group, index in enumerate(dict.fromkeys(indices))}
    slices = GroupedBlocks([X.make_table()], block_codes, [group_of_slice[i] for i in indices])
    accumulate = _core.accumulate_means if is_means_only else _core.accumulate
    moments = dict(zip(group_of_slice, accumulate(slices), strict=True))
    if is_means_only:
        moments[_ALL_ROWS] = _core.accumulate(GroupedBlocks([X.make_table()]))[0]
    return PartialMoments(moments, _core.get_column_epsilons(X.blocks))
