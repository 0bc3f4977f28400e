"""pyarrow arrays, tables and record batches."""

from typing import Any

lazy import pyarrow as pa

from .model import Column, Frame, make_object_column


def read_frame(table: Any) -> Frame | None:
    """Return None unless `table` is a table or a record batch."""
    if not isinstance(table, (pa.Table, pa.RecordBatch)):
        return None
    return Frame(table.column_names, [_read_array(array) for array in table.columns])


def read_column(array: Any) -> Column | None:
    """Return None unless `array` is an array or a chunked array."""
    return _read_array(array) if isinstance(array, (pa.Array, pa.ChunkedArray)) else None


def _read_array(array: Any) -> Column:
    if isinstance(array, pa.ChunkedArray):
        is_one_chunk = array.num_chunks == 1
        array = array.chunk(0) if is_one_chunk else array.unify_dictionaries().combine_chunks()
    dtype, types = array.type, pa.types
    if types.is_string(dtype) or types.is_large_string(dtype):
        return _read_array(array.dictionary_encode())
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if types.is_dictionary(dtype):
        return _read_dictionary(array, missing)
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if missing is not None:
            array = array.fill_null(pa.scalar(0).cast(dtype))
        return Column(array.to_numpy(zero_copy_only=False), missing)
    is_time = types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype)
    if is_time or types.is_floating(dtype):
        is_utc = getattr(dtype, "tz", None) is not None
        return Column(array.to_numpy(zero_copy_only=False), is_utc=is_utc)
    if types.is_fixed_size_list(dtype) and missing is None:
        items, shape = _read_array(array.flatten()), (len(array), dtype.list_size)
        if items.decode is None and items.missing is None and items.values.ndim == 1:
            return Column(items.values.reshape(shape))
    if types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype):
        return Column(array.to_numpy(zero_copy_only=False))
    return make_object_column(array.to_pylist())


def _read_dictionary(array: Any, missing: Any) -> Column:
    def read_values(values: Any) -> Column:
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        return make_object_column(values.to_pylist()) if is_text else _read_array(values)

    codes = _read_array(array.indices).values
    return Column(
        codes,
        missing,
        decode=lambda rows: read_values(array.dictionary.take(codes[rows])),
        ordered_categories=read_values(array.dictionary) if array.type.ordered else None,
    )
