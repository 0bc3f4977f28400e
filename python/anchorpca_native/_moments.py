"""The count, mean and scatter of each domain, from which every linear method is fitted."""

import os
import threading
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from tqdm.auto import tqdm

from . import _core
from ._base.errors import InputErrorTranslator, prefix_error
from ._base.layered_map import LayeredMap
from ._base.types import Array
from ._input.columns import Columns, merge_columns
from ._input.covariances import check_covariances
from ._input.groups import Groups, check_groups, contains_dask, split_chunk
from ._input.label_values import match_label, normalize_label, sort_labels
from ._input.weights import make_zero_weight_error
from ._io.archive import VERSION, StoredMoments, read_archive, write_archive
lazy from ._io.dask import map_reduce_groups

_MIN_MERGE_BYTES = 200_000
_NO_COLUMNS = Columns(0)


class DomainMoments:
    """The count, mean and scatter of each domain's rows.

    Moments merge exactly, so they can be accumulated chunk by chunk, on several machines or at
    several sites. Every multi-domain estimator, and `PCA`, fits from them. `DomainMoments()` is
    empty, and `a + b` holds the rows of both.

    Examples
    --------
    >>> import numpy as np, anchorpca_native as ap
    >>> rng = np.random.default_rng(0)
    >>> moments = ap.DomainMoments()
    >>> for _ in range(3):
    ...     moments = moments.update(rng.normal(size=(4, 3)), domains=["a", "b", "a", "b"])
    >>> moments.labels, moments.counts
    (['a', 'b'], array([6, 6]))
    """

    def __init__(self) -> None:
        # The mapping and its values are immutable, so objects may share them.
        self._domains: LayeredMap[Hashable, _core.Moments] = LayeredMap()
        self._columns = _NO_COLUMNS
        # By process ID: a lock that another thread holds during a fork is never released in the
        # child.
        self._locks: dict[int, threading.Lock] = {}

    @classmethod
    def _create(cls, domains: dict[Hashable, _core.Moments], columns: Columns) -> Self:
        moments = cls()
        if domains:
            moments._domains, moments._columns = LayeredMap(domains), columns
        return moments

    @classmethod
    def _from_groups(cls, groups: Groups) -> Self:
        with groups.translate_errors():
            parts = zip(groups.labels, _core.accumulate(groups.blocks), strict=True)
        return cls._create({label: part for label, part in parts if part.count}, groups.columns)

    @classmethod
    def from_data(cls, X: Any, domains: Any = None, sample_weight: Any = None) -> DomainMoments:
        """Read rows once, in place.

        Parameters
        ----------
        X : matrix of shape (n_samples, n_features), or a list or dict of matrices
            Arrays, memory maps, sparse matrices, data frames, or Dask arrays and frames.
        domains : array-like of shape (n_samples,), optional
            One hashable label per row of a single matrix. Without it, all rows are in domain 0.
        sample_weight : array-like of shape (n_samples,), or a list or dict like X, optional
            The frequency of each row: 2 equals a repeated row and 0 a removed one.
        """
        if isinstance(X, DomainMoments):
            if domains is not None:
                raise ValueError("Moments carry their own labels, so domains must be None.")
            if sample_weight is not None:
                raise ValueError(
                    "Moments hold no rows to weight, so sample_weight must be None. Pass it to "
                    "DomainMoments.from_data."
                )
            return cls._create(X._domains.to_dict(), X._columns)
        if type(X) is not np.ndarray and contains_dask(X):
            return map_reduce_groups(
                X, domains, DomainMoments._from_groups, merge_moments, sample_weight
            )
        return cls._from_groups(check_groups(X, domains, sample_weight, min_samples=0))

    @classmethod
    def from_chunks(cls, chunks: Iterable[Any], progress: bool = False) -> Self:
        """Accumulate moments from an iterable, holding one chunk at a time.

        Parameters
        ----------
        chunks : iterable
            Each item is a matrix, a pair `(matrix, labels)`, a dict of matrices by label, or the
            three arguments `(X, domains, sample_weight)` of `from_data`.
        progress : bool
            Show a progress bar, which needs the `progress` extra.
        """
        # A merge copies the accumulated moments, so chunks are buffered until they are as large.
        moments = cls()
        pending: list[DomainMoments] = []
        remaining_bytes = _MIN_MERGE_BYTES
        columns = None
        for index, chunk in enumerate(tqdm(chunks, unit="chunk") if progress else chunks):
            try:
                part = cls.from_data(*split_chunk(chunk))
                if part._domains:
                    columns = merge_columns(columns or part._columns, part._columns, "The new data")
            except (TypeError, ValueError) as error:
                raise prefix_error(error, f"Chunk {index}") from error
            pending.append(part)
            remaining_bytes -= part._estimate_bytes()
            if remaining_bytes < 0:
                moments._merge_in_place(pending)
                pending, remaining_bytes = [], max(_MIN_MERGE_BYTES, moments._estimate_bytes())
        moments._merge_in_place(pending)
        return moments

    def _estimate_bytes(self) -> int:
        return sum(part.nbytes for part in self._domains.to_dict().values()) + 1000

    @classmethod
    def from_covariances(
        cls,
        covariances: Any,
        counts: ArrayLike | None = None,
        means: ArrayLike | None = None,
        labels: Iterable[Hashable] | None = None,
    ) -> Self:
        """Create moments from covariances that were computed elsewhere.

        Parameters
        ----------
        covariances : array-like of shape (n_domains, n_features, n_features), or a dict by label
            Symmetric and positive semidefinite, with divisor n - 1.
        counts : array-like of shape (n_domains,), optional
            The row count of each domain. Without them, domains count as equal and large, and
            cannot be merged with more rows.
        means : array-like of shape (n_domains, n_features), optional
            Zero by default.
        labels : iterable, optional
            0, 1, ... by default.
        """
        return cls._create(*check_covariances(covariances, counts, means, labels))

    def update(self, X: Any, domains: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, in any form that `from_data` takes. If the call fails, nothing is added."""
        self._merge_in_place([DomainMoments.from_data(X, domains, sample_weight)])
        return self

    def __add__(self, other: DomainMoments) -> DomainMoments:
        if not isinstance(other, DomainMoments):
            return NotImplemented
        total = DomainMoments()
        total._domains, total._columns = self._domains, self._columns
        total._merge_in_place([other])
        return total

    def __radd__(self, other: int) -> DomainMoments:
        """Lets `sum` start from 0."""
        return merge_moments([self]) if isinstance(other, int) and other == 0 else NotImplemented

    @classmethod
    def _merge(cls, parts: Iterable[DomainMoments]) -> Self:
        total = cls()
        total._merge_in_place(parts)
        return total

    def _merge_in_place(self, others: Iterable[DomainMoments]) -> None:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            columns = self._columns
            example = self._domains.get_any_value()
            parts: dict[Hashable, list[_core.Moments]] = {}
            for other in others:
                domains = other._domains.to_dict()
                if not domains:
                    continue
                first = next(iter(domains.values()))
                if example is None:
                    example, columns = first, other._columns
                if (example.count is None) != (first.count is None):
                    raise ValueError(
                        "Moments with counts cannot be merged with moments without counts."
                    )
                columns = merge_columns(columns, other._columns, "The new data")
                for label, part in domains.items():
                    if label not in parts:
                        label = match_label(match_label(label, parts), self._domains)
                    existing = [self._domains[label]] if label in self._domains else []
                    parts.setdefault(label, existing).append(part)
            shared = {label: group for label, group in parts.items() if len(group) > 1}
            changes = {label: group[0] for label, group in parts.items()}
            if shared:
                if example is not None and example.count is None:
                    label = next(iter(shared))
                    raise ValueError(f"Domain {label!r} cannot be merged without counts.")
                changes.update(zip(shared, _core.combine_each(list(shared.values())), strict=True))
            self._columns = columns
            self._domains = self._domains.merge(changes)

    def select(self, labels: Iterable[Hashable]) -> Self:
        """Return the moments of these domains alone."""
        if isinstance(labels, (str, bytes)) or not isinstance(labels, Iterable):
            raise TypeError(f"select takes a list of labels, such as [{labels!r}].")
        selected = map(self._find_label, labels)
        return self._create({label: self._domains[label] for label in selected}, self._columns)

    def _find_label(self, label: Hashable) -> Hashable:
        own_label = match_label(normalize_label(label), self._domains)
        if own_label not in self._domains:
            raise ValueError(f"There is no domain {label!r}; the first are {self.labels[:10]}.")
        return own_label

    @property
    def labels(self) -> list[Hashable]:
        """Sorted, or in order of first appearance if they cannot be sorted."""
        return sort_labels(self._domains)

    @property
    def counts(self) -> Array | None:
        """The row count of each domain, of shape (n_domains,); None if they were not given.

        If any rows came with `sample_weight`, these are the sums of the weights, as floats.
        """
        return self._get_group_moments().counts

    @property
    def means(self) -> Array:
        """Of shape (n_domains, n_features)."""
        return _core.stack_means(self._get_group_moments().moments)

    @property
    def n_features(self) -> int:
        """The number of columns; 0 while there are no rows."""
        return self._columns.n_features

    @property
    def feature_names(self) -> Array | None:
        """The column labels, if the rows came from a data frame."""
        labels = self._columns.labels
        return None if labels is None else np.fromiter(labels, dtype=object)

    def covariance(self, label: Hashable) -> Array:
        """Return one domain's covariance, with divisor n - 1."""
        moments = self._domains[self._find_label(label)]
        with InputErrorTranslator(None, [label]):
            return _core.compute_covariance(moments)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` file without pickles. If that fails, an existing file is unchanged."""
        write_archive(path, self._export_domains(), self._columns)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote."""
        moments = cls()
        moments._import_domains(*read_archive(path))
        return moments

    def _export_domains(self) -> dict[Hashable, StoredMoments]:
        # If n_samples <= n_features, the input rows can be recovered from the scatter factor.
        # Rotate it to its eigenbasis before serialization.
        domains = self._domains.to_dict()
        parts = _core.canonicalize_factors(list(domains.values()))
        return {
            label: StoredMoments(part.count or 0, part.storage, part.is_factored, part.weight_sum)
            for label, part in zip(domains, parts, strict=True)
        }

    def _import_domains(self, stored: Mapping[Hashable, Any], labels: Any) -> None:
        column_labels = None if labels is None else list(labels)
        domains: dict[Hashable, _core.Moments] = {}
        for label, record in stored.items():
            count, storage, is_factored, weight_sum = StoredMoments(*record)
            part = _core.Moments(
                count=count or None, storage=storage, is_factored=is_factored, weight_sum=weight_sum
            )
            # Version 0.1.0 stored labels that were not normalised, and may hold one label twice.
            label = match_label(normalize_label(label), domains)
            if label in domains:
                (part,) = _core.combine_each([[domains[label], part]])
            domains[label] = part
            self._columns = Columns(storage.shape[1], column_labels)
        self._domains = LayeredMap(domains)

    def __getstate__(self) -> dict[str, Any]:
        records = {label: tuple(part) for label, part in self._export_domains().items()}
        return {"version": VERSION, "records": records, "names": self.feature_names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Version 1 has no "version" key, and its records have no weight sum.
        if state.get("version", 1) > VERSION:
            raise ValueError(
                f"The pickled DomainMoments have format version {state['version']}, which is "
                f"newer than this release reads ({VERSION}). Upgrade anchorpca-native."
            )
        DomainMoments.__init__(self)
        self._import_domains(state["records"], state["names"])

    def __len__(self) -> int:
        return len(self._domains)

    def __repr__(self) -> str:
        counts = self.counts
        size = "unknown rows" if counts is None else f"{counts.sum()} rows"
        if counts is not None and counts.dtype.kind == "f":
            size = f"total weight {counts.sum():g}"
        return f"DomainMoments({len(self)} domains, {size}, {self.n_features} features)"

    def _get_group_moments(self) -> GroupMoments:
        domains = self._domains.to_dict()
        labels = sort_labels(domains)
        return GroupMoments(labels, [domains[label] for label in labels], self._columns)


class _BoundedMoments(DomainMoments):
    """Moments that keep the bounds of each feature between Dask workers, for `OutlierWarning`."""

    def __getstate__(self) -> dict[str, Any]:
        bounds = [part.get_bounds() for part in self._domains.to_dict().values()]
        return super().__getstate__() | {"bounds": bounds}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        parts = zip(self._domains.to_dict().items(), state["bounds"], strict=True)
        self._domains = LayeredMap({label: part.with_bounds(item) for (label, part), item in parts})


@dataclass(slots=True)
class GroupMoments:
    """Moments in label order, with their rows if those are in memory."""

    labels: list[Hashable]
    moments: list[_core.Moments]
    columns: Columns
    groups: Groups | None = None

    @property
    def counts(self) -> Array | None:
        """The row counts, or the weight sums if any domain has weights. None if unknown."""
        counts = [part.weight_sum or part.count for part in self.moments]
        dtype = np.float64 if float in map(type, counts) else np.int64
        return None if None in counts else np.array(counts, dtype=dtype)

    def reorder(self, indices: list[int]) -> GroupMoments:
        """Return the moments, without their rows, in the order of `indices`."""
        labels = [self.labels[index] for index in indices]
        return GroupMoments(labels, [self.moments[index] for index in indices], self.columns)

    def translate_errors(self) -> InputErrorTranslator:
        """Return a context in which the core's errors name the domain and the column."""
        if self.groups is not None:
            return self.groups.translate_errors()
        return InputErrorTranslator(self.columns.labels, self.labels)


def check_groups_or_moments(
    X: Any, domains: Any, sample_weight: Any = None
) -> Groups | GroupMoments:
    """Return in-memory rows as views. Moments and Dask input give moments alone."""
    if type(X) is np.ndarray or not (isinstance(X, DomainMoments) or contains_dask(X)):
        return check_groups(X, domains, sample_weight)
    if isinstance(X, DomainMoments):
        moments = DomainMoments.from_data(X, domains, sample_weight)
    else:
        moments = map_reduce_groups(
            X, domains, _BoundedMoments._from_groups, _BoundedMoments._merge, sample_weight
        )
    data = moments._get_group_moments()
    if not data.labels:
        raise ValueError("X holds no rows.") if sample_weight is None else make_zero_weight_error()
    return data


def compute_moments(
    data: Groups | GroupMoments,
    n_components: int | None = None,
    *,
    group_solve_count: int = 1,
    pooled_solve_count: int = 0,
    precision: str = "double",
    check_solve_count: float = 0.0,
) -> GroupMoments:
    """Return the moments of each domain.

    A caller that needs only the top `n_components` eigenpairs gives the number of eigenproblems
    that it solves per domain and on sums of domains. The scatters may then be implicit.
    `check_solve_count` is the cost, in eigenproblems, of checking single-precision moments.
    """
    if isinstance(data, GroupMoments):
        return data
    with data.translate_errors():
        if n_components is None:
            moments = _core.accumulate(
                data.blocks, precision=precision, check_solve_count=check_solve_count
            )
        else:
            moments = _core.accumulate_for_eigensolver(
                data.blocks,
                n_components=n_components,
                group_solve_count=group_solve_count,
                pooled_solve_count=pooled_solve_count,
                precision=precision,
                check_solve_count=check_solve_count,
            )
    # Implicit moments refer to the rows, which `data` keeps alive.
    return GroupMoments(data.labels, moments, data.columns, data)


def merge_moments(parts: Iterable[DomainMoments]) -> DomainMoments:
    """Return the moments of the rows of all `parts`."""
    return DomainMoments._merge(parts)
