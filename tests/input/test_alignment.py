"""Columns are matched by label, and rows are never matched against a permuted index."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import anchorpca_native as ap
from anchorpca_native import plot
from containers import MATRICES

X = np.random.default_rng(0).normal(size=(60, 3)) * [3, 2, 1]
SITES = np.arange(60) % 3
COLUMN_LABELS = {
    "default": pd.RangeIndex(3),
    "integers": [400, 410, 420],
    "floats": [0.5, np.nan, 2.5],
    "mixed": ["a", 1, 2.5],
    "tuples": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    "times": pd.date_range("2024-01-01", periods=3, tz="Europe/Zurich"),
    "nanoseconds": pd.to_datetime([1, 2, 3]),
    "durations": pd.to_timedelta([1, 2, 3], unit="s"),
    "periods": pd.period_range("2024-01", periods=3, freq="M"),
    "intervals": pd.interval_range(0, 3),
}


@pytest.fixture(params=COLUMN_LABELS)
def frame(request):
    return pd.DataFrame(X, columns=COLUMN_LABELS[request.param])


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.PCA, ap.PCR, ap.SIR, ap.ACA])
def test_a_pickled_estimator_checks_column_labels_of_any_type(frame, estimator):
    arguments = {"domains": SITES} if estimator is ap.AnchorPCA else {"y": X[:, 0]}
    model = pickle.loads(pickle.dumps(estimator().fit(frame, **arguments)))
    assert_allclose(model.transform(frame), model.transform(X), atol=1e-12)
    for name in {"transform", "predict", "evaluate", "partial_fit"} & set(dir(model)):
        with pytest.raises(ValueError, match="another order"):
            getattr(model, name)(frame.iloc[:, ::-1])


def test_stored_moments_check_column_labels_of_any_type(frame, tmp_path):
    original, reordered = ap.DomainMoments.from_data(frame), frame.iloc[:, ::-1]
    original.save(tmp_path / "moments.npz")
    loaded = ap.DomainMoments.load(tmp_path / "moments.npz")
    for moments in (original, loaded, pickle.loads(pickle.dumps(original))):
        assert moments.update(X).update(frame).counts.tolist()[0] >= 180
        with pytest.raises(ValueError, match="another order"):
            moments.update(reordered)
        with pytest.raises(ValueError, match="another order"):
            moments + ap.DomainMoments.from_data(reordered)
        with pytest.raises(ValueError, match="another order"):
            ap.PCA().fit(moments).transform(reordered)
    with pytest.raises(ValueError, match=r"Chunk 2: .*another order"):
        ap.DomainMoments.from_chunks([X, frame, reordered])


def test_other_numeric_column_labels_raise():
    wide = pd.DataFrame(np.c_[X, X])
    with pytest.raises(ValueError, match=r"unexpected \[3\], missing \[0\]"):
        ap.PCA().fit(wide[[0, 1, 2]]).transform(wide[[1, 2, 3]])


def test_column_names_are_checked_across_libraries():
    model = ap.PCA().fit(MATRICES["polars"](X))
    table, array = MATRICES["arrow table"](X), MATRICES["xarray labelled"](X)
    assert_allclose(model.transform(table), model.transform(array), atol=1e-12)
    for reordered in (table.select([2, 1, 0]), array[:, ::-1], array[:, ::-1].chunk()):
        with pytest.raises(ValueError, match="another order"):
            model.transform(reordered)


def test_reordered_score_columns_raise():
    model = ap.PCA(2).set_output(transform="pandas").fit(X)
    with pytest.raises(ValueError, match="another order"):
        model.inverse_transform(model.transform(X).iloc[:, ::-1])


def test_a_covariance_with_a_permuted_index_raises():
    with pytest.raises(ValueError, match="another order"):
        ap.DomainMoments.from_covariances([MATRICES["pandas"](X).cov().iloc[::-1]])


CALLS = {
    "domains": lambda X, values: ap.AnchorPCA().fit(X, domains=values).components_,
    "update": lambda X, values: ap.DomainMoments().update(X, values).means,
    "regression": lambda X, values: ap.PCR().fit(X, values).coef_,
    "score": lambda X, values: ap.PCR().fit(X, SITES).score(X, values),
    "slices": lambda X, values: ap.SIR().fit(X, values).components_,
    "groups": lambda X, values: ap.PCRCV(cv=3).fit(X, SITES, groups=values).cv_rmse_,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(60),
        pd.Index([f"row {row // 2}" for row in range(60)]),
        pd.MultiIndex.from_product([range(6), range(10)]),
    ],
)
def test_a_permuted_index_raises_and_any_other_is_positional(call, index):
    frame, series = pd.DataFrame(X, index), pd.Series(SITES, index)
    for permuted in (series[::-1], series[::-1].to_frame()):
        with pytest.raises(ValueError, match=r"permutation .*\.loc\[X.index\].*\.to_numpy\(\)"):
            CALLS[call](frame, permuted)
    for positional in (series, series.set_axis(range(100, 160))):
        assert_array_equal(CALLS[call](frame, positional), CALLS[call](frame, SITES))


def test_permuted_xarray_coordinates_raise():
    array = xr.DataArray(X, dims=["cell", "gene"], coords={"cell": np.arange(60)})
    labels = xr.DataArray(SITES, coords={"cell": np.arange(60)})
    with pytest.raises(ValueError, match="permutation"):
        ap.AnchorPCA().fit(array, domains=labels[::-1])


def test_plots_raise_for_a_permuted_index():
    model, frame, series = ap.PCA(2).fit(X), pd.DataFrame(X), pd.Series(SITES)[::-1]
    with pytest.raises(ValueError, match="permutation"):
        plot.scores(model, frame, domains=series)
    with pytest.raises(ValueError, match="permutation"):
        plot.response(model, frame, series)
