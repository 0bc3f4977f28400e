"""Converters from NumPy values to every supported container."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr


def make_names(X):
    return [f"x{index}" for index in range(X.shape[1])]


def to_pandas(X):
    return pd.DataFrame(X, columns=make_names(X))


def to_arrow(X):
    return pa.table(dict(zip(make_names(X), X.T, strict=True)))


def to_nullable(values):
    # convert_dtypes would turn whole floats into integers.
    return pd.Series(pd.array(values))


def to_chunked_array(values):
    return pa.chunked_array([values[:7], values[7:]])


MATRICES = {
    "fortran": np.asfortranarray,
    "masked": np.ma.masked_array,
    "rows": list,
    "pandas": to_pandas,
    "pandas blocks": lambda X: pd.concat([to_pandas(X)[[n]] for n in make_names(X)], axis=1),
    "pandas nullable": lambda X: to_pandas(X).apply(lambda column: to_nullable(column.to_numpy())),
    "pandas arrow": lambda X: to_arrow(X).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda X: pl.DataFrame(X, schema=make_names(X), orient="row"),
    "polars array column": lambda X: pl.DataFrame({"embedding": X[:, :-1], "last": X[:, -1]}),
    "polars array series": pl.Series,
    "arrow table": to_arrow,
    "arrow chunks": lambda X: pa.concat_tables([to_arrow(X[:7]), to_arrow(X[7:])]),
    "arrow batch": lambda X: to_arrow(X).to_batches()[0],
    "arrow list column": lambda X: pl.DataFrame({"embedding": X}).to_arrow(),
    "xarray": xr.DataArray,
    "xarray labelled": lambda X: xr.DataArray(X, dims=["row", "x"], coords={"x": make_names(X)}),
}
LAZY_MATRICES = {
    "dask array": lambda X: da.from_array(X, chunks=(len(X) // 3, 2)),
    "dask frame": lambda X: dd.from_pandas(to_pandas(X), npartitions=3),
    "dask nullable": lambda X: dd.from_pandas(MATRICES["pandas nullable"](X), npartitions=3),
    "dask xarray": lambda X: MATRICES["xarray labelled"](X).chunk({"row": len(X) // 3}),
}
VECTORS = {
    "list": list,
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas nullable": to_nullable,
    "pandas arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": to_chunked_array,
    "xarray": xr.DataArray,
}
COLUMN_MATRICES = {
    "column": lambda values: values[:, None],
    "pandas frame": lambda values: pd.DataFrame({"v": values}),
    "polars frame": lambda values: pl.DataFrame({"v": values}),
    "arrow table": lambda values: pa.table({"v": values}),
}
CATEGORICALS = {
    "pandas categorical": pd.Categorical,
    "arrow dictionary": lambda values: to_chunked_array(values).dictionary_encode(),
}
