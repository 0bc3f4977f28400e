"""Encoding of one label per row as small integer codes."""

import datetime
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._base.types import Array
from .containers import check_row_alignment, read_column
from .containers.model import Column
from .label_values import PLAIN_TYPES, is_missing, match_label, normalize_label, sort_labels
from .numbers import find_first_positive_rows


@dataclass(slots=True)
class EncodedLabels:
    """Row i has the label `labels[group_of_code[codes[i]]]`."""

    labels: list[Hashable]
    codes: Array
    group_of_code: list[int]
    # The first row of each code.
    first_rows: Array

    def __getitem__(self, rows: slice) -> EncodedLabels:
        codes, first_rows = _core.factorize(self.codes[rows])
        groups = [self.group_of_code[code] for code in self.codes[rows][first_rows].tolist()]
        index_of_group = {group: index for index, group in enumerate(sorted(groups))}
        labels = [self.labels[group] for group in index_of_group]
        return EncodedLabels(labels, codes, [index_of_group[g] for g in groups], first_rows)

    def drop_zero_weight_labels(self, weights: Array | None) -> EncodedLabels:
        """Remove the labels whose rows all have weight 0, unless no label would remain.

        Those rows join group 0, to which they add nothing.
        """
        if weights is None or weights[self.first_rows].all():
            return self
        # Nearly always a row shortly after a label's first one has a positive weight.
        nearby = np.minimum(self.first_rows[:, None] + np.arange(32), len(weights) - 1)
        is_witness = (self.codes[nearby] == self.codes[nearby[:, :1]]) & (weights[nearby] > 0)
        if is_witness.any(axis=1).all():
            return self
        codes = self.codes[find_first_positive_rows(self.codes, weights)].tolist()
        groups = sorted({self.group_of_code[code] for code in codes})
        if not groups:
            return self
        index_of_group = {group: index for index, group in enumerate(groups)}
        return EncodedLabels(
            [self.labels[group] for group in groups],
            self.codes,
            [index_of_group.get(group, 0) for group in self.group_of_code],
            self.first_rows,
        )

    def get_group_indices(self) -> Array:
        """Return each row's index into `labels`."""
        return np.array(self.group_of_code, dtype=np.intp)[self.codes]


def encode_labels(
    values: Any, n_samples: int, name: str = "domains", row_index: Any = None
) -> EncodedLabels:
    """Validate one label per row of X, whose pandas index, if it has one, is `row_index`."""
    check_row_alignment(row_index, values, name)
    return encode_column(read_column(values, name), n_samples, name)


def encode_column(column: Column, n_samples: int, name: str) -> EncodedLabels:
    """Find the distinct labels of a column in one pass."""
    keys = column.values.astype(object) if column.values.dtype.kind in "TV" else column.values
    if keys.ndim != 1:
        raise ValueError(f"{name} must hold one value per row, got shape {keys.shape}.")
    if len(keys) != n_samples:
        raise ValueError(f"{name} has {len(keys)} labels, but X has {n_samples} rows.")
    if column.missing is not None:
        raise _make_missing_label_error(name, int(column.missing.argmax()))
    try:
        codes, first_rows = _core.factorize(keys)
    except TypeError as error:
        raise TypeError(f"The labels in {name} must be hashable: {error}.") from None
    if column.decode is None:
        distinct = list_labels(Column(keys[first_rows], is_utc=column.is_utc))
    else:
        distinct = list_labels(column.decode(first_rows))
    if not PLAIN_TYPES.issuperset(map(type, distinct)):
        distinct = _merge_equal_labels(distinct, first_rows, name)
    if len(distinct) == 1:
        return EncodedLabels(distinct, codes, [0], first_rows)
    labels = sort_labels(dict.fromkeys(distinct))
    index_of_label = {label: index for index, label in enumerate(labels)}
    group_of_code = list(map(index_of_label.__getitem__, distinct))
    if len(labels) == len(distinct):
        return EncodedLabels(labels, codes, group_of_code, first_rows)
    # Equal labels had different bytes, as 0.0 and -0.0 do.
    group_indices = np.array(group_of_code, dtype=np.min_scalar_type(len(labels)))[codes]
    return EncodedLabels(labels, group_indices, list(range(len(labels))), first_rows)


def _merge_equal_labels(labels: list[Hashable], rows: Array, name: str) -> list[Hashable]:
    seen: set[Hashable] = set()
    merged = []
    for row, label in zip(rows.tolist(), labels, strict=True):
        if is_missing(label):
            raise _make_missing_label_error(name, row)
        merged.append(match_label(label, seen))
        seen.add(merged[-1])
    return merged


def _make_missing_label_error(name: str, row: int) -> ValueError:
    return ValueError(f"{name} has a missing label (None, NaN, NA or masked) in row {row}.")


def list_labels(column: Column) -> list[Hashable]:
    """Return the normalised values of a column that is not dictionary-encoded."""
    values = column.values
    if values.dtype.kind not in "mMO":
        return values.tolist()  # type: ignore[no-any-return]
    labels = list(map(normalize_label, values))
    return list(map(_attach_utc, labels)) if column.is_utc else labels


def _attach_utc(time: Any) -> Any:
    return time.replace(tzinfo=datetime.UTC) if isinstance(time, datetime.datetime) else time
