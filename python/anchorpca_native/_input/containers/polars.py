"""polars frames and series."""

from typing import Any

lazy import polars as pl

from .model import Column, Frame, make_object_column

# Below these row counts, a copy is faster than a view of each column or a cast to codes.
_MAX_COPIED_ROWS = 2500
_MAX_LISTED_STRINGS = 1000


def read_frame(frame: Any) -> Frame | None:
    """Return None unless `frame` is a DataFrame."""
    if not isinstance(frame, pl.DataFrame):
        return None
    dtypes = set(map(type, frame.dtypes))  # The instances are slow to hash.
    if dtypes != {pl.Float64} and dtypes != {pl.Float32}:
        return Frame(frame.columns, [_read_series(series) for series in frame.get_columns()])
    if len(frame) < _MAX_COPIED_ROWS:
        return Frame(frame.columns, frame.to_numpy())
    return Frame(frame.columns, [Column(series.to_numpy()) for series in frame.get_columns()])


def read_column(series: Any) -> Column | None:
    """Return None unless `series` is a Series."""
    return _read_series(series) if isinstance(series, pl.Series) else None


def _read_series(series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_float() or isinstance(dtype, (pl.Date, pl.Datetime, pl.Duration)):
        return Column(series.to_numpy(), is_utc=getattr(dtype, "time_zone", None) is not None)
    if isinstance(dtype, pl.Array) and dtype.inner.is_float():
        return Column(series.to_numpy())
    if isinstance(dtype, pl.List) and dtype.inner.is_float():
        return make_object_column(None if items is None else items.to_numpy() for items in series)
    if isinstance(dtype, (pl.Int128, pl.UInt128)):  # NumPy has no such dtypes.
        narrow = series.cast(pl.Int64, strict=False)
        if narrow.null_count() == series.null_count():
            return _read_series(narrow)
    elif dtype.is_integer() or isinstance(dtype, pl.Boolean):
        if not series.has_nulls():
            return Column(series.to_numpy())
        return Column(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    elif isinstance(dtype, pl.String) and len(series) >= _MAX_LISTED_STRINGS:
        return _read_series(series.cast(pl.Categorical))
    elif isinstance(dtype, (pl.Categorical, pl.Enum)):
        codes = _read_series(series.to_physical())
        codes.decode = lambda rows: make_object_column(series.gather(rows).to_list())
        if isinstance(dtype, pl.Enum):
            codes.ordered_categories = make_object_column(dtype.categories)
        return codes
    return make_object_column(series.to_list())
