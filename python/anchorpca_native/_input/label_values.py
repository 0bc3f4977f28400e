"""Normalisation, comparison and sorting of the values that label domains and columns."""

import datetime
from collections.abc import Container, Hashable, Iterable
from typing import Any

import numpy as np

from .._base.types import Array

PLAIN_TYPES = frozenset({str, int, bool, bytes})


def normalize_label(label: Any) -> Any:
    """Return the same label as a Python value, so that it is equal across containers.

    Times with a time zone become UTC. Times finer than a microsecond become NumPy scalars.
    """
    if type(label) in PLAIN_TYPES:
        return label
    if isinstance(label, tuple):
        return tuple(map(normalize_label, label))
    if isinstance(label, np.generic):
        if label.dtype.kind in "mM" and isinstance(label.item(), int):
            microseconds = label.astype(f"{label.dtype.kind}8[us]")
            return microseconds.item() if microseconds == label else label
        return label.item()
    if isinstance(label, datetime.datetime) and label.tzinfo is not None:
        # Python compares a repeated local time unequal to every time in another zone.
        utc: Any = label.astimezone(datetime.UTC)
        is_coarse_timestamp = getattr(utc, "nanosecond", None) == 0
        return utc.to_pydatetime() if is_coarse_timestamp else utc
    if isinstance(label, (datetime.datetime, datetime.timedelta)) and hasattr(label, "to_numpy"):
        return normalize_label(label.to_numpy())
    return label


def is_missing(label: Any) -> bool:
    """Whether `label` is None, NaN, NaT or pandas' NA, or a tuple that contains one."""
    if isinstance(label, tuple):
        return any(map(is_missing, label))
    is_reflexive = label == label
    return label is None or not isinstance(is_reflexive, (bool, np.bool_)) or not is_reflexive


def get_comparison_key(label: Any) -> Any:
    """Return a value under which a date equals its midnight, and all missing labels are equal."""
    if type(label) is datetime.date:
        return datetime.datetime.combine(label, datetime.time())
    if isinstance(label, tuple):
        return tuple(map(get_comparison_key, label))
    return None if is_missing(label) else label


def _replace_midnights(label: Any) -> Any:
    if type(label) is datetime.datetime and label == get_comparison_key(label.date()):
        return label.date()
    return tuple(map(_replace_midnights, label)) if isinstance(label, tuple) else label


def match_label(label: Hashable, labels: Container[Hashable]) -> Hashable:
    """Return the form in which `labels` holds `label`, or `label` itself if it is absent.

    pandas has no date dtype, so a date and its midnight are the same label.
    """
    if type(label) in PLAIN_TYPES or label in labels:
        return label
    forms = (get_comparison_key(label), _replace_midnights(label))
    return next((form for form in forms if form in labels), label)


def sort_labels(labels: Iterable[Any]) -> list[Hashable]:
    """Return the labels sorted, or in the given order if they are not comparable."""
    given: list[Any] = list(labels)
    try:
        return sorted(given)
    except TypeError:
        # Dates, times and NumPy's nanosecond times are comparable only after conversion.
        is_naive_time = (
            isinstance(label, (datetime.date, np.datetime64)) and not getattr(label, "tzinfo", None)
            for label in given
        )
        if not all(is_naive_time):
            return given
        return [given[i] for i in np.argsort(list(map(np.datetime64, given)), kind="stable")]


def make_label_array(labels: list[Hashable]) -> Array:
    """Return an array whose entries equal the labels, with a native dtype where one fits."""
    if set(map(type, labels)) in ({int}, {str}, {float}, {bool}):
        array = np.array(labels)
        if array.tolist() == labels:
            return array
    return np.fromiter(labels, dtype=object, count=len(labels))
