"""The input of a fit, with its outliers removed or reported."""

from typing import Any

import numpy as np

from .._base.types import Array
from .._input.groups import Groups, check_groups, contains_dask
from .._moments import DomainMoments, GroupMoments, check_groups_or_moments
from .dominance import warn_about_dominant_row
from .source import RowSource
from .trimming import trim_rows


class TrainingInput:
    """The arguments of a `fit`, which are validated and trimmed once, on first use."""

    def __init__(
        self,
        X: Any,
        domains: Any,
        sample_weight: Any,
        cutoff: float | None,
        *,
        scale: bool,
        is_pooled: bool = False,
    ) -> None:
        # An iterator could be read only once.
        is_iterator = hasattr(domains, "__next__")
        self._arguments = X, list(domains) if is_iterator else domains, sample_weight
        self._cutoff, self._scale, self._is_pooled = cutoff, scale, is_pooled
        self._data: Groups | GroupMoments | None = None
        self.outlier_indices: Array = np.empty(0, np.intp)

    def load(self) -> Groups | GroupMoments:
        """Return the rows in memory, or else their moments, without the outliers."""
        if self._data is None:
            if self._cutoff is None:
                self._data = check_groups_or_moments(*self._arguments)
            else:
                self._data, self.outlier_indices = self._trim(self._cutoff)
        return self._data

    def check_for_dominant_row(self, scale: Array, *, center: bool) -> None:
        """Call this after `load`, and only if the moments cannot rule out a dominant row."""
        if self._cutoff is None and not isinstance(self._arguments[0], DomainMoments):
            groups = self._data if isinstance(self._data, Groups) else None
            source = RowSource(*self._arguments, groups, self._is_pooled)
            warn_about_dominant_row(source, scale, center=center)

    def _trim(self, cutoff: float) -> tuple[Groups | GroupMoments, Array]:
        X = self._arguments[0]
        if isinstance(X, DomainMoments):
            raise ValueError(
                "trim_outliers needs rows, but X is a DomainMoments. Remove the outliers before "
                "computing the moments, or set trim_outliers=False."
            )
        groups = None if contains_dask(X) else check_groups(*self._arguments)
        return trim_rows(
            RowSource(*self._arguments, groups, self._is_pooled), cutoff, scale=self._scale
        )
