"""Lazy results stay aligned with their frame, stay lazy, and read only the columns in use."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import anchorpca_native as ap
from helpers import assert_same_moments

FEATURES = list("abcd")
OPERATIONS = {
    "none": lambda frame: frame,
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort": lambda frame: frame.sort_values("key"),
    "set_index": lambda frame: frame.set_index("key"),
    "merge": lambda frame: frame.merge(
        dd.from_pandas(pd.DataFrame({"key": range(50)}), npartitions=3), on="key", broadcast=False
    ),
}


@pytest.fixture
def frame(rng):
    sites = rng.integers(0, 3, 600)
    X = rng.normal(size=(600, 4)) * [4, 3, 2, 1] + 10 * sites[:, None]
    keys = rng.integers(0, 50, 600)
    return pd.DataFrame(X, columns=FEATURES).assign(site=sites, key=keys, unused=1.0)


@pytest.fixture
def parquet_frame(frame, tmp_path):
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path)
    return dd.read_parquet(tmp_path)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_rows_and_lazy_scores_stay_aligned_with_labels(frame, parquet_frame, operation):
    lazy = OPERATIONS[operation](parquet_frame)
    assert_same_moments(
        ap.DomainMoments.from_data(lazy[FEATURES], lazy.site),
        ap.DomainMoments.from_data(frame[FEATURES], frame.site),
    )
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ap.PCA(3), ap.AnchorPCA(2))
        expected = pipeline.fit(frame[FEATURES], domains=frame.site)[1].domain_means_
        for _ in range(2):  # The row order after a shuffle differs between runs.
            actual = pipeline.fit(lazy[FEATURES], domains=lazy.site)[1].domain_means_
            assert_allclose(actual, expected, atol=1e-9)


def test_only_the_parquet_columns_in_use_are_read(frame, parquet_frame, monkeypatch):
    columns_read = set()
    read = pq.ParquetFile.read

    def record_columns(self, columns=None, **options):
        columns_read.update(columns or frame.columns)
        return read(self, columns=columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", record_columns)
    model = ap.AnchorPCA().fit(parquet_frame[FEATURES], domains=parquet_frame.site)
    assert_allclose(model.transform(parquet_frame[FEATURES]), model.transform(frame[FEATURES]))
    shuffled = parquet_frame.shuffle("key")
    model.fit(shuffled[FEATURES], domains=shuffled.site)
    assert columns_read & set(frame.columns) == {*FEATURES, "site", "key"}


def test_labels_with_a_permuted_index_raise(frame):
    lazy = dd.from_pandas(frame, npartitions=6)
    reordered = dd.from_pandas(frame.iloc[::-1], npartitions=6, sort=False)
    for labels in (frame.site, lazy.site):
        with pytest.raises(ValueError, match="permutation"):
            ap.AnchorPCA().fit(reordered[FEATURES], domains=labels)


@pytest.mark.parametrize("estimator", [ap.PCA, ap.AnchorPCA, ap.ACA])
def test_set_output_raises_instead_of_loading_the_result(frame, estimator):
    X = frame[FEATURES].to_numpy()
    model = estimator(2).fit(X, **({"domains": frame.site} if estimator is ap.AnchorPCA else {}))
    with sklearn.config_context(transform_output="polars"), pytest.raises(ValueError, match="Dask"):
        model.transform(da.from_array(X))
    with pytest.raises(ValueError, match="set_output"):
        model.set_output(transform="pandas").transform(da.from_array(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_every_block_has_the_declared_dtype_also_if_it_is_empty(frame, dtype):
    X = frame[FEATURES].to_numpy().astype(dtype)
    lazy, model = da.from_array(X, chunks=((0, 100, 0, 500), 4)), ap.PCR(2).fit(X, frame.key)
    for method in (model.transform, model.predict, model.reconstruction_error):
        result = method(lazy)
        block_dtypes = {block.compute().dtype for block in result.to_delayed().ravel()}
        assert block_dtypes == {result.dtype} == {method(X).dtype}
        assert_allclose(result.compute(), method(X), rtol=1e-6)


def test_heavy_tail_factors_are_estimated_on_dask(rng):
    data = ap.datasets.make_domains(300, random_state=0)
    X = data.X / np.sqrt(rng.chisquare(5, (len(data.X), 1)) / 5)
    expected = ap.find_invariant_subspace(X, 5, domains=data.domains, scale=True)
    actual = ap.find_invariant_subspace(
        da.from_array(X, chunks=(250, -1)), 5, domains=data.domains, scale=True
    )
    assert expected.kurtosis.min() > 1.3
    assert_allclose(actual.kurtosis, expected.kurtosis, rtol=1e-9)
    assert_allclose(actual.tests, expected.tests, rtol=1e-6, atol=1e-12)
