"""The same values give the same result, dtype, labels and error in every container."""

import datetime
import decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import anchorpca_native as ap
from containers import CATEGORICALS, COLUMN_MATRICES, LAZY_MATRICES, MATRICES, VECTORS

ALL_MATRICES = MATRICES | LAZY_MATRICES
LABEL_CONTAINERS = VECTORS | COLUMN_MATRICES | CATEGORICALS
LABEL_KINDS = {
    "integers": lambda codes: codes * 10**12 - 5,
    "floats": lambda codes: codes / 4,
    "strings": lambda codes: np.char.add("site ", codes.astype(str)).astype(object),
    "times": lambda codes: np.datetime64("2024-03-01T06", "us") + codes.astype("m8[h]"),
    "nanoseconds": lambda codes: np.datetime64("2024-03-01", "ns") + codes.astype("m8[ns]"),
    "durations": lambda codes: codes.astype("m8[ms]"),
}
seeds = st.integers(0, 2**32 - 1)
# On both sides of every row count at which an adapter changes its route.
row_counts = st.sampled_from([30, 1200, 2600, 10_050])


def make_matrix(rng, n_samples, dtype):
    return (rng.normal(size=(n_samples, 4)) * [40, 20, 10, 5]).astype(dtype)


@pytest.mark.parametrize("container", ALL_MATRICES)
@settings(max_examples=8)
@given(seeds, row_counts, st.sampled_from([np.float64, np.float32, np.int16, np.int64]))
def test_matrix_container_changes_neither_values_nor_dtypes(container, seed, n_samples, dtype):
    rng = np.random.default_rng(seed)
    X, domains = make_matrix(rng, n_samples, dtype), rng.permutation(np.arange(n_samples) % 3)
    converted = ALL_MATRICES[container](X)
    expected_model = ap.AnchorPCA(2).fit(X, domains=domains)
    model = ap.AnchorPCA(2).fit(converted, domains=domains)
    assert_allclose(model.components_, expected_model.components_, atol=1e-10)
    for method in ("transform", "reconstruction_error"):
        actual, expected = getattr(model, method)(converted), getattr(expected_model, method)(X)
        assert actual.dtype == np.asarray(actual).dtype == expected.dtype
        assert_allclose(np.asarray(actual), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("container", MATRICES)
@pytest.mark.parametrize("n_samples", [30, 10_050])
def test_nan_is_reported_at_the_same_row_in_every_container(rng, container, n_samples):
    X = make_matrix(rng, n_samples, float)
    X[17, 1] = np.nan
    column = r"(1|'x1'|'embedding\[1\]')"
    with pytest.raises(ValueError, match=rf"Input X contains NaN \(row 17, column {column}\)"):
        ap.PCA().fit(MATRICES[container](X))


@pytest.mark.parametrize(
    "make_frame",
    [
        lambda values: pd.DataFrame({"a": 1.5, "b": pd.array(values, "Int64")}),
        lambda values: pd.DataFrame({"a": 1.5, "b": pd.array(values, "int8[pyarrow]")}),
        lambda values: pd.DataFrame({"a": 1.5, "b": pd.Series(values, dtype=object)}),
        lambda values: pd.DataFrame({"a": 1.5, "b": pd.Categorical(values)}),
        lambda values: pl.DataFrame({"a": 1.5, "b": pl.Series(values, dtype=pl.Int128)}),
        lambda values: pl.DataFrame({"a": 1.5, "b": pl.Series(values).cast(pl.Boolean)}),
        lambda values: pl.DataFrame({"a": 1.5, "b": pl.Series(values).cast(pl.Decimal(9, 2))}),
        lambda values: pa.table({"a": [1.5] * 4, "b": values}),
    ],
)
def test_null_is_reported_as_nan_and_other_values_are_numbers(make_frame):
    assert ap.PCA(1).fit(make_frame([0, 1, 1, 0])).mean_.tolist() == [1.5, 0.5]
    with pytest.raises(ValueError, match=r"contains NaN \(row 2, column 'b'\)"):
        ap.PCA(1).fit(make_frame([0, 1, None, 0]))


@pytest.mark.parametrize("n_samples", [30, 2600, 10_050])
@pytest.mark.parametrize("library", [pd, pl])
def test_mixed_dtypes_give_the_same_dtype_and_rank_at_any_row_count(rng, library, n_samples):
    first, second = rng.normal(size=(2, n_samples))
    columns = {"a": first, "b": second, "sum": first + second}
    columns = {name: values.astype(np.float32) for name, values in columns.items()}
    frame = library.DataFrame({**columns, "d": rng.integers(0, 9, n_samples, np.int16)})
    model = ap.PCR().fit(frame, first)
    assert model.n_components_ == 3
    assert model.transform(frame).dtype == np.float64


@pytest.mark.parametrize("container", LABEL_CONTAINERS)
@pytest.mark.parametrize("kind", LABEL_KINDS)
@settings(max_examples=3)
@given(seeds, st.sampled_from([30, 1200]))
def test_label_container_changes_neither_domains_nor_folds(container, kind, seed, n_samples):
    rng = np.random.default_rng(seed)
    X, codes = make_matrix(rng, n_samples, float), rng.permutation(np.arange(n_samples) % 3)
    values = LABEL_KINDS[kind](codes)
    labels, y = LABEL_CONTAINERS[container](values), rng.normal(size=n_samples)
    moments, expected = ap.DomainMoments.from_data(X, labels), ap.DomainMoments.from_data(X, values)
    assert list(map(repr, moments.labels)) == list(map(repr, expected.labels))
    assert_array_equal(moments.means, ap.DomainMoments.from_data(X, codes).means)
    assert_array_equal(
        ap.PCRCV(cv=3).fit(X, y, groups=labels).cv_rmse_,
        ap.PCRCV(cv=3).fit(X, y, groups=codes).cv_rmse_,
    )


@pytest.mark.parametrize("container", VECTORS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_response_container_leaves_the_regression_unchanged(rng, container, dtype):
    X = make_matrix(rng, 60, float)
    y = (X[:, 0] + 9 * rng.normal(size=60)).astype(dtype)
    model, converted = ap.PCR(2).fit(X, y), VECTORS[container](y)
    assert_array_equal(ap.PCR(2).fit(X, converted).coef_, model.coef_)
    assert model.score(X, converted) == model.score(X, y)


@pytest.mark.parametrize("container", MATRICES)
def test_several_responses_may_be_in_any_matrix_container(rng, container):
    X, Y = make_matrix(rng, 60, float), make_matrix(rng, 60, float)
    assert_allclose(ap.PCR().fit(X, MATRICES[container](Y)).coef_, ap.PCR().fit(X, Y).coef_)


@pytest.mark.parametrize("container", VECTORS | COLUMN_MATRICES)
@pytest.mark.parametrize("kind", ["integers", "floats", "times", "durations"])
def test_numbers_and_times_are_sliced_by_rank_in_every_container(rng, container, kind):
    X = make_matrix(rng, 200, float)
    ranks = X[:, 1].argsort().argsort()
    y = LABEL_CONTAINERS[container](LABEL_KINDS[kind](ranks))
    assert_array_equal(ap.SIR(1).fit(X, y).components_, ap.SIR(1).fit(X, ranks).components_)


def test_large_integers_and_decimals_are_sliced_by_rank(rng):
    X = make_matrix(rng, 200, float)
    ranks = X[:, 1].argsort().argsort()
    expected = ap.SIR(1).fit(X, ranks).components_
    zoned = pd.to_datetime(ranks, unit="h", utc=True).tz_convert("Europe/Zurich")
    for y in (ranks + 2**60, list(map(decimal.Decimal, ranks.tolist())), zoned, list(zoned)):
        assert_array_equal(ap.SIR(1).fit(X, y).components_, expected)


@pytest.mark.parametrize("container", VECTORS)
def test_times_are_neither_features_nor_regression_responses(rng, container):
    X, times = make_matrix(rng, 30, float), np.arange(30).astype("M8[us]")
    with pytest.raises(ValueError, match="y is not numeric: it holds times"):
        ap.PCR().fit(X, VECTORS[container](times))


@pytest.mark.parametrize(
    "container", ["fortran", "rows", "pandas", "pandas arrow", "polars", "arrow table", "xarray"]
)
def test_a_matrix_of_times_raises_in_every_container(container):
    with pytest.raises(ValueError, match="is not numeric: it holds times"):
        ap.PCA().fit(MATRICES[container](np.arange(60).reshape(20, 3).astype("M8[us]")))


@pytest.mark.parametrize("argument", ["domains", "groups", "y"])
@pytest.mark.parametrize(
    "convert", [list, pd.Series, pd.Categorical, pl.Series, pa.array, pd.Index]
)
def test_a_missing_label_raises_with_its_row_in_every_argument(rng, argument, convert):
    X, labels = make_matrix(rng, 30, float), convert(["a", "b", "c", "a", None] * 6)
    calls = {
        "domains": lambda: ap.AnchorPCA().fit(X, domains=labels),
        "groups": lambda: ap.PCRCV(cv=2).fit(X, X[:, 0], groups=labels),
        "y": lambda: ap.SIR().fit(X, labels),
    }
    with pytest.raises(ValueError, match=f"{argument} has a missing label .* in row 4"):
        calls[argument]()


def test_tuple_groups_give_the_same_folds_as_their_codes(rng):
    X, codes = make_matrix(rng, 60, float), np.arange(60) % 4
    groups = [("site", code) for code in codes]
    expected = ap.PCRCV(cv=2).fit(X, X[:, 3], groups=codes).cv_rmse_
    assert_array_equal(ap.PCRCV(cv=2).fit(X, X[:, 3], groups=groups).cv_rmse_, expected)


def test_equal_instants_merge_across_zones_and_containers(rng):
    # The second and third are the two 02:30s of the night when daylight saving time ends.
    utc = pd.date_range("2024-10-26 23:30", periods=3, freq="h", tz="UTC").repeat(2)
    local = pd.Series(utc.tz_convert("Europe/Zurich"))
    forms = [utc, local, list(local), pl.from_pandas(local), pa.array(local), pd.Categorical(local)]
    moments = ap.DomainMoments.from_chunks((rng.normal(size=(6, 2)), form) for form in forms)
    assert moments.labels == utc.unique().to_pydatetime().tolist()
    assert moments.counts.tolist() == [12] * 3


def test_a_date_and_its_midnight_are_one_label(rng):
    days = np.datetime64("2024-03-01") + (np.arange(6) % 3).astype("m8[D]")
    forms = [days, pd.Series(days), pl.Series(days), pa.array(days), days.tolist()]
    for ordered_forms in (forms, forms[1:]):
        moments = ap.DomainMoments.from_chunks((rng.normal(size=(6, 2)), f) for f in ordered_forms)
        assert moments.counts.tolist() == [2 * len(ordered_forms)] * 3
        assert len(moments.select([pd.Timestamp("2024-03-01"), datetime.date(2024, 3, 2)])) == 2


class AnnData:
    """Like the class of that name, it has a shape and returns itself when it is indexed."""

    shape = (30, 4)

    def __len__(self):
        return 30

    def __getitem__(self, index):
        raise AssertionError("A conversion that indexes an AnnData never ends.")


@pytest.mark.parametrize(
    ("X", "advice"),
    [
        (AnnData(), "Pass its X attribute"),
        ([AnnData(), AnnData()], "Pass its X attribute"),
        ((row for row in np.eye(3)), "from_chunks"),
        (pd.DataFrame(np.eye(3)).groupby(0), "the grouping column as domains"),
        (pl.DataFrame(np.eye(3)).group_by("column_0"), "the grouping column as domains"),
        (xr.Dataset({"a": ("row", np.ones(3))}), "one of its variables"),
        (np.ones((3, 4, 5)), r"pass list\(X\)"),
        (xr.DataArray(np.ones((3, 4, 5))), "Expected 2D array"),
        (da.ones((3, 4, 5)), "Expected 2D array"),
        (pd.Series([1.0, 2.0]), "Reshape your data"),
        ("data.csv", "2D array or a data frame, got str"),
        (None, "2D array or a data frame, got NoneType"),
    ],
)
def test_an_object_that_is_not_a_matrix_raises_with_advice(X, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        ap.AnchorPCA().fit(X)


@pytest.mark.parametrize("container", ALL_MATRICES)
@pytest.mark.parametrize("n_samples", [30, 10_050])
def test_integers_that_float64_cannot_distinguish_raise(container, n_samples):
    X = np.arange(3 * n_samples).reshape(-1, 3) % 7 + [0, 2**60, 0]
    with pytest.raises(ValueError, match=r"Column .*1.* differences are lost"):
        ap.PCA().fit(ALL_MATRICES[container](X))


@pytest.mark.parametrize(
    "X",
    [
        [[0.5, 2**60 + index] for index in range(9)],
        pd.DataFrame({"a": 0.5, "b": 2**60 + np.arange(9)}),
        pl.DataFrame({"a": 0.5, "b": pl.Series([2**100 + i for i in range(9)], dtype=pl.Int128)}),
    ],
)
def test_large_integers_raise_beside_float_columns(X):
    with pytest.raises(ValueError, match="differences are lost"):
        ap.PCA().fit(X)


def test_large_integers_raise_in_one_domain_and_in_y():
    small = np.arange(40).reshape(20, 2) % 7
    with pytest.raises(ValueError, match="differences are lost"):
        ap.AnchorPCA(1).fit(np.vstack([small, small + 2**60]), domains=np.arange(40) // 20)
    with pytest.raises(ValueError, match="differences are lost"):
        ap.PCR().fit(small, small[:, 0] + 2**60)


def test_nanosecond_timestamps_and_large_constants_are_ordinary_features():
    seconds = np.arange(100)
    X = np.c_[1_700_000_000 * 10**9 + seconds * 10**9 + 1, np.full(100, 2**60 + 1)]
    assert_allclose(ap.PCA().fit(X).explained_variance_, [seconds.var(ddof=1) * 1e18, 0])
