"""Domain and column labels as JSON values."""

import datetime
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
lazy import pandas as pd

from .._input.label_values import normalize_label


class _Codec(NamedTuple):
    class_name: str
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Hashable]


def _encode_numpy_time(time: Any) -> tuple[int, str]:
    return int(time.astype(np.int64)), time.dtype.name


def _decode_numpy_time(value: tuple[int, str]) -> Any:
    return np.array(*value)[()]


# Labels that JSON lacks, by tag. Classes are matched by name so that pandas need not be imported.
_CODECS = {
    "bytes": _Codec("bytes", bytes.hex, bytes.fromhex),
    "date": _Codec("date", datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": _Codec("datetime", datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "datetime64": _Codec("datetime64", _encode_numpy_time, _decode_numpy_time),
    "decimal": _Codec("Decimal", str, Decimal),
    "interval": _Codec(
        "Interval", lambda v: (v.left, v.right, v.closed), lambda v: _make_interval(*v)
    ),
    "period": _Codec(
        "Period", lambda v: (v.ordinal, v.freqstr), lambda v: pd.Period(ordinal=v[0], freq=v[1])
    ),
    "time": _Codec("time", datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": _Codec(
        "timedelta", lambda v: (v.days, v.seconds, v.microseconds), lambda v: datetime.timedelta(*v)
    ),
    "timedelta64": _Codec("timedelta64", _encode_numpy_time, _decode_numpy_time),
    "uuid": _Codec("UUID", str, UUID),
}


def _make_interval(left: Any, right: Any, closed: Any) -> Hashable:
    if isinstance(left, datetime.datetime):
        left, right = pd.Timestamp(left), pd.Timestamp(right)
    elif isinstance(left, datetime.timedelta):
        left, right = pd.Timedelta(left), pd.Timedelta(right)
    interval: Hashable = pd.Interval(left, right, closed)
    return interval


def encode_label(label: Any) -> Any:
    """Return a JSON value: tuples become lists, and other types objects with one key."""
    label = normalize_label(label)
    if label is None or isinstance(label, (str, int, float)):
        return label
    if isinstance(label, tuple):
        return list(map(encode_label, label))
    for base in type(label).__mro__:
        for tag, codec in _CODECS.items():
            if codec.class_name == base.__name__:
                return {tag: encode_label(codec.encode(label))}
    raise TypeError(
        f"The label {label!r} cannot be saved. Use strings, numbers, bytes, times, UUIDs or tuples."
    )


def decode_label(value: Any) -> Any:
    """The inverse of `encode_label`."""
    if isinstance(value, list):
        return tuple(map(decode_label, value))
    if isinstance(value, dict):
        ((tag, content),) = value.items()
        return normalize_label(_CODECS[tag].decode(decode_label(content)))
    return value
