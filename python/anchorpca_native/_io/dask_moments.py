"""Moments of [X, y] in a form that Dask can send between processes and merge."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base.types import Array


@dataclass(slots=True)
class PartialMoments:
    """The moments, by group index, of the groups that have rows in some blocks."""

    moments: dict[int, _core.Moments]
    # The relative rounding error of each column of X.
    column_epsilons: Array

    def __post_init__(self) -> None:
        self.moments = {group: part for group, part in self.moments.items() if part.count}

    def __reduce__(self) -> tuple[Any, ...]:
        # The rows of a group with n_samples <= n_features can be recovered from its factor, unless
        # that is rotated to its eigenbasis.
        rotated = _core.canonicalize_factors(list(self.moments.values()))
        parts = [(part.count, part.storage, part.is_factored, part.weight_sum) for part in rotated]
        return _restore_moments, (list(self.moments), parts, self.column_epsilons)


def _restore_moments(
    groups: list[int], parts: list[tuple[int, Array, bool, float | None]], column_epsilons: Array
) -> PartialMoments:
    moments = (_core.restore_moments(*part, n_features=len(column_epsilons)) for part in parts)
    return PartialMoments(dict(zip(groups, moments, strict=True)), column_epsilons)


def merge_partial_moments(results: Sequence[PartialMoments]) -> PartialMoments:
    """Return the moments of each group over all `results`."""
    parts = defaultdict(list)
    for result in results:
        for group, moments in result.moments.items():
            parts[group].append(moments)
    return PartialMoments(
        dict(zip(parts, _core.combine_each(list(parts.values())), strict=True)),
        np.max([result.column_epsilons for result in results], axis=0),
    )
