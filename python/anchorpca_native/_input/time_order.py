"""The time order of domain labels, for forward validation."""

import datetime
import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .containers import get_ordered_categories
from .label_values import get_comparison_key, sort_labels
from .labels import list_labels

_DIGITS = re.compile(r"(\d+)")
_DECIMAL = re.compile(r"[-+]?\d+(\.\d+)?")
_YEARS = range(1000, 10_000)


def get_time_order(labels: Sequence[Hashable], domains: Any) -> list[int]:
    """Return the indices of `labels` from earliest to latest. `domains` is where they came from."""
    categories = get_ordered_categories(domains)
    keys: list[Any] | None
    if categories is None:
        keys = _compute_time_keys(labels)
    else:
        ranks = {get_comparison_key(label): i for i, label in enumerate(list_labels(categories))}
        keys = [ranks.get(get_comparison_key(label)) for label in labels]
    if keys is None or None in keys or len(set(keys)) < len(labels):
        raise ValueError(
            f"cv='forward' needs the time order of the domains, which the labels {labels[:5]} do "
            "not determine. Pass domains as numbers, dates or an ordered categorical, or pass X "
            "as a list of matrices in time order."
        )
    return sorted(range(len(labels)), key=keys.__getitem__)


def _compute_time_keys(labels: Sequence[Any]) -> list[Any] | None:
    """Return sort keys, or None if the order is not certain."""
    if len(labels) == 1:
        return [0]
    if all(isinstance(label, (Real, Decimal, np.timedelta64)) for label in labels):
        return list(labels)
    if all(isinstance(label, bytes) for label in labels):
        return _compute_text_keys([label.decode("latin-1") for label in labels])
    if all(isinstance(label, str) for label in labels):
        return _compute_text_keys(labels)
    if all(isinstance(label, tuple) for label in labels):
        return _compute_field_keys(labels)
    if all(map(_is_time, labels)):
        has_zones = {getattr(label, "tzinfo", None) is not None for label in labels}
        are_durations = {isinstance(label, datetime.timedelta) for label in labels}
        if len(has_zones) == len(are_durations) == 1:
            ranks = {label: rank for rank, label in enumerate(sort_labels(labels))}
            return [ranks[label] for label in labels]
    return None


def _is_time(label: Any) -> bool:
    is_period_or_interval = hasattr(label, "start_time") or hasattr(label, "left")
    return is_period_or_interval or isinstance(
        label, (datetime.date, datetime.time, datetime.timedelta, np.datetime64)
    )


def _compute_text_keys(labels: Sequence[str]) -> list[Any] | None:
    """Natural order, for labels that differ only in their numbers."""
    if all(map(_DECIMAL.fullmatch, labels)) and any(label[0] == "-" for label in labels):
        return list(map(Decimal, labels))
    parts = [_DIGITS.split(label) for label in labels]
    if len({tuple(part[::2]) for part in parts}) > 1:
        return None
    fields = [part[1::2] for part in parts]
    # After a point, 9 and 10 can be decimals or version numbers, whose orders differ.
    for separator, digits in zip(parts[0][:-1:2], zip(*fields, strict=True), strict=True):
        if separator == "." and len(set(map(len, digits))) > 1:
            return None
    return _compute_field_keys([tuple(map(int, numbers)) for numbers in fields])


def _compute_field_keys(labels: Sequence[tuple[Any, ...]]) -> list[Any] | None:
    """Several fields may vary only if they run from the most significant down, as in 2024-03."""
    if len(set(map(len, labels))) > 1:
        return None
    fields = list(zip(*labels, strict=True))
    varying = [field for field in fields if len(set(field)) > 1]
    starts_with_year = all(
        isinstance(first, datetime.date) or (isinstance(first, int) and first in _YEARS)
        for first in fields[0]
    )
    if not varying or (len(varying) > 1 and not starts_with_year):
        return None
    keys = []
    for field in varying:
        distinct = list(dict.fromkeys(field))
        if (distinct_keys := _compute_time_keys(distinct)) is None:
            return None
        keys.append(list(map(dict(zip(distinct, distinct_keys, strict=True)).get, field)))
    return list(zip(*keys, strict=True))
