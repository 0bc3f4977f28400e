import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anchorpca_native as ap
from helpers import assert_same_moments

pytestmark = pytest.mark.usefixtures("each_instruction_set")


def assert_matches_numpy(moments, X, labels):
    X = np.asarray(X, dtype=np.float64)
    assert moments.labels == np.unique(labels).tolist()
    for e, label in enumerate(moments.labels):
        rows = X[labels == label]
        assert moments.counts[e] == len(rows)
        assert_allclose(moments.means[e], rows.mean(axis=0), atol=1e-12)
        if len(rows) > 1:
            expected = np.atleast_2d(np.cov(rows.T))
            assert_allclose(moments.covariance(label), expected, atol=1e-12 * expected.max())


@pytest.mark.parametrize(
    "p", [1, 2, 3, 5, 7, 8, 9, 15, 17, 23, 24, 25, 33, 48, 49, 97, 256, 257, 290]
)
def test_moments_match_numpy_at_block_size_boundaries(rng, p):
    counts = [2, 3, 7, 8, 9, 16, 17, 127, 128, 129, 257, max(p - 1, 1), p, p + 1, 1025]
    labels = np.repeat(np.arange(len(counts)), counts)
    X = rng.normal(size=(len(labels), p)) + 3
    assert_matches_numpy(ap.DomainMoments.from_data(X, labels), X, labels)


def make_unaligned_copy(X):
    buffer = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    buffer[:] = X
    return buffer


def make_mixed_frame(X):
    dtypes = [np.float64, np.float32, np.int16, "Float64"]
    return pd.DataFrame({f"x{j}": pd.Series(x).astype(dtypes[j % 4]) for j, x in enumerate(X.T)})


LAYOUTS = {
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "fortran float32": lambda X: np.asfortranarray(X, np.float32),
    "float16": lambda X: X.astype(np.float16),
    "int8": lambda X: X.astype(np.int8),
    "int64": lambda X: np.asfortranarray(X, np.int64),
    "uint16": lambda X: X.astype(np.uint16),
    "strided rows": lambda X: np.repeat(X, 2, axis=0)[::2],
    "strided columns": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": make_unaligned_copy,
    "lists": lambda X: X.tolist(),
    "pandas": pd.DataFrame,
    "mixed pandas": make_mixed_frame,
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p"), [(41, 19), (10_003, 19)])
def test_every_layout_gives_the_same_moments(rng, layout, n, p):
    X = rng.integers(0, 100, size=(n, p)).astype(float)
    shuffled = rng.integers(0, 3, n)
    for labels in (shuffled, np.sort(shuffled)):
        assert_matches_numpy(ap.DomainMoments.from_data(LAYOUTS[layout](X), labels), X, labels)


@pytest.mark.parametrize("n_labels", [2, 300, 66_000])
def test_many_shuffled_labels_give_the_correct_groups(rng, n_labels):
    labels = rng.permutation(np.arange(140_000) % n_labels)
    X = rng.normal(size=(len(labels), 2))
    moments = ap.DomainMoments.from_data(X, labels)
    assert_array_equal(moments.counts, np.bincount(labels))
    assert_allclose(moments.means[:, 1], np.bincount(labels, X[:, 1]) / moments.counts, atol=1e-14)
    assert_allclose(moments.covariance(1), np.cov(X[labels == 1].T), atol=1e-13)


@pytest.mark.parametrize(("offset", "dtype"), [(0, float), (1e9, float), (1e4, np.float32)])
def test_large_offset_leaves_variances_unchanged(offset, dtype):
    X = (np.tile([[2, 0], [-2, 0], [0, 1], [0, -1]], (5, 1)) + offset).astype(dtype)
    covariance = ap.DomainMoments.from_data(X).covariance(0)
    assert_allclose(covariance, np.diag([40 / 19, 10 / 19]), atol=1e-14)


def test_outlier_in_the_first_row_does_not_reduce_accuracy(rng):
    X = rng.normal(size=(5000, 3))
    X[0, 0] = 1e9
    assert_allclose(ap.DomainMoments.from_data(X).covariance(0), np.cov(X.T), rtol=1e-9)


@pytest.mark.parametrize("p", [4, 40])
def test_any_chunking_and_merge_order_give_the_same_moments_under_drifting_means(rng, p):
    X = rng.normal(size=(600, p)) + 1e9 + np.linspace(0, 5, 600)[:, None]
    labels = rng.integers(0, 4, 600)
    labels[-12:] = 9
    split_indices = [1, 2, 5, 5, 30, 200, 201, 590]
    chunks = list(zip(np.split(X, split_indices), np.split(labels, split_indices), strict=True))
    expected = ap.DomainMoments.from_data(X, labels)
    assert_allclose(expected.covariance(0), np.cov((X[labels == 0] - 1e9).T), atol=1e-12)
    assert_same_moments(ap.DomainMoments.from_chunks(chunks), expected)
    parts = [ap.DomainMoments.from_data(*chunks[i]) for i in rng.permutation(len(chunks))]
    assert_same_moments(sum(parts[:4]) + sum(parts[4:]), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize(("n", "p"), [(5, 11), (300, 11), (300, 270)])
def test_invalid_value_is_located_at_any_index(rng, value, n, p):
    for row, column in [(0, 0), (n - 1, p - 1), (n // 2, 8)]:
        X = rng.normal(size=(n, p))
        X[row, column] = value
        for layout in (X, np.asfortranarray(X)):
            with pytest.raises(ValueError, match=f"row {row}, column {column}"):
                ap.DomainMoments.from_data(layout)
