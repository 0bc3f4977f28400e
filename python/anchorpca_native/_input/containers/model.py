"""The library-independent forms to which every container is converted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._base.types import Array


@dataclass(slots=True)
class Column:
    """One value per row, or for a column of fixed-size arrays, one row of values per row."""

    values: Array
    # Marks the rows whose entry of `values` is a placeholder. NaN, NaT and None need no mark.
    missing: Array | None = None
    # Set if `values` holds dictionary codes. Returns the values of the given non-missing rows.
    decode: Callable[[Array], Column] | None = None
    # The categories of an ordered categorical, in their order.
    ordered_categories: Column | None = None
    # Whether datetime64 values are UTC instants rather than naive times.
    is_utc: bool = False


class Frame(NamedTuple):
    """A data frame: one label per column, and the columns as one matrix or separately."""

    labels: list[Any] | None
    content: Array | list[Column]


def make_object_column(values: Iterable[Any]) -> Column:
    """Return a column of Python objects. Tuples and lists stay single values."""
    return Column(np.fromiter(values, dtype=object))
