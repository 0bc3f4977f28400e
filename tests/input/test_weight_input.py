"""The forms of `sample_weight`, its errors, and weighted moments as values and in files."""

import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import anchorpca_native as ap
from helpers import assert_same_moments

X = np.random.default_rng(0).normal(size=(24, 3))
LABELS = np.repeat(["a", "b", "c"], 8)
WEIGHTS = np.arange(24) % 4
EXPECTED = ap.DomainMoments.from_data(X.repeat(WEIGHTS, axis=0), LABELS.repeat(WEIGHTS))
CALLS = [
    lambda X, weights: ap.AnchorPCA().fit(X, domains=LABELS, sample_weight=weights),
    lambda X, weights: ap.PCA().fit(X, sample_weight=weights),
    lambda X, weights: ap.PCR().fit(X, np.arange(24.0), weights),
    lambda X, weights: ap.PCRCV().fit(X, np.arange(24.0), sample_weight=weights),
    lambda X, weights: ap.SIR().fit(X, np.arange(24.0), weights),
    lambda X, weights: ap.PCR().fit(np.eye(3), [1, 2, 3]).score(X, np.arange(24.0), weights),
]
each_call = pytest.mark.parametrize("call", CALLS)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Series,
        pl.Series,
        np.float32,
        lambda weights: pd.array(weights, "Int64"),
        lambda weights: weights[:, None],
        lambda weights: np.repeat(weights.astype(float), 2)[::2],
        lambda weights: np.where(weights == 0, -0.0, weights),
    ],
)
def test_every_container_gives_the_same_moments(convert):
    assert_same_moments(ap.DomainMoments.from_data(X, LABELS, convert(WEIGHTS)), EXPECTED)


def test_a_number_is_the_weight_of_every_row():
    unweighted = ap.DomainMoments.from_data(X, LABELS)
    for rows in (X, da.from_array(X, chunks=(10, 3))):
        assert_same_moments(ap.DomainMoments.from_data(rows, LABELS, 2), unweighted + unweighted)


@pytest.mark.parametrize("convert", [np.asarray, lambda X: da.from_array(X, chunks=(5, 3))])
def test_a_dict_of_weights_is_matched_by_key_and_a_list_by_position(convert):
    matrices = {label: convert(X[label == LABELS]) for label in "bca"}
    weights = {label: WEIGHTS[label == LABELS] for label in "cab"}
    assert_same_moments(ap.DomainMoments.from_data(matrices, sample_weight=weights), EXPECTED)
    assert_same_moments(ap.DomainMoments.from_chunks([(matrices, None, weights)]), EXPECTED)
    assert_same_moments(
        ap.DomainMoments.from_data([convert(X), X[:5], X[5:]], None, [WEIGHTS, None, 2]),
        ap.DomainMoments.from_data([X.repeat(WEIGHTS, axis=0), X[:5], X[5:].repeat(2, axis=0)]),
    )


@pytest.mark.parametrize(
    ("matrices", "weights", "error", "message"),
    [
        ([X, X], np.ones(48), ValueError, "each of the 2 matrices of X, got 48"),
        ([X, X], [WEIGHTS, WEIGHTS[1:]], ValueError, r"Domain 1: sample_weight .* got \(23,\)"),
        ([X, X], [WEIGHTS, 0], ValueError, "Domain 1: sample_weight is zero for every row"),
        ({"a": X, "b": X}, [WEIGHTS, WEIGHTS], TypeError, "must be a dict"),
        ({"a": X, "b": X}, {"a": WEIGHTS}, ValueError, "no entry for domain 'b'"),
        ({"a": X, "b": X}, {"a": 1, "z": 1}, ValueError, "the key 'z'"),
        ({"a": X, "b": X}, {"a": 1, "b": -WEIGHTS}, ValueError, r"Domain 'b': .*\(row 1\)"),
        ({"a": X, "b": X}, {"a": 1, "b": 1 / 48}, ValueError, "Domain 'b' .* sum to 0.5.* mean 1"),
        (EXPECTED, WEIGHTS, ValueError, "Moments hold no rows"),
    ],
)
def test_invalid_weights_of_a_collection_name_the_domain(matrices, weights, error, message):
    with pytest.raises(error, match=message):
        ap.AnchorPCA().fit(matrices, sample_weight=weights)


@each_call
@pytest.mark.parametrize("value", [-1, np.nan, np.inf, 1e200, None])
def test_an_invalid_weight_names_its_row(call, value):
    with pytest.raises(ValueError, match=r"sample_weight must be finite.*\(row 13\)"):
        call(X, [*[1] * 13, value, *[1] * 10])


@each_call
def test_an_invalid_weight_on_dask_names_its_row(call):
    weights = da.from_array(np.where(np.arange(24) == 13, -1, 1), chunks=10)
    with pytest.raises(ValueError, match=r"Block 1: sample_weight.*row 3|^sample_weight.*row 13"):
        call(da.from_array(X, chunks=(10, 3)), weights)


@each_call
@pytest.mark.parametrize("rows", [X, da.from_array(X, chunks=(10, 3))])
def test_weights_that_are_all_zero_raise(call, rows):
    with pytest.raises(ValueError, match="sample_weight is zero for every row"):
        call(rows, np.zeros(24))


@pytest.mark.parametrize("call", CALLS[:-1])
def test_a_weight_sum_below_two_raises_and_advises_rescaling(call):
    with pytest.raises(ValueError, match="rescale sample_weight to mean 1"):
        call(X, np.full(24, 1 / 24))


@each_call
def test_a_permuted_index_raises(call):
    with pytest.raises(ValueError, match="index of sample_weight is a permutation"):
        call(pd.DataFrame(X), pd.Series(WEIGHTS)[::-1])


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("repeat_count", [1, 20])
def test_nan_in_a_row_of_weight_zero_raises(convert, repeat_count):
    rows = np.tile(X, repeat_count)
    rows[4, 2] = np.nan
    with pytest.raises(ValueError, match=r"contains NaN \(row 4, column 2\)"):
        ap.PCA().fit(convert(rows), sample_weight=WEIGHTS)


def test_weighted_squares_that_overflow_raise():
    with pytest.raises(ValueError, match="weighted squares would overflow"):
        ap.DomainMoments.from_data(X * 1e140, sample_weight=1e100)


def test_a_row_of_weight_zero_does_not_hide_rounded_integers():
    integers = np.r_[0, 2**60 + np.arange(5)][:, None]
    with pytest.raises(ValueError, match="differences are lost"):
        ap.PCA().fit(integers, sample_weight=[0, 1, 1, 1, 1, 1])


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_weighted_moments_round_trip_in_format_version_2(tmp_path, repeat_count):
    rows = np.tile(X, repeat_count)
    moments = ap.DomainMoments.from_data(rows, LABELS, WEIGHTS / 3).update(rows, ["d"] * 24)
    moments.save(tmp_path / "moments.npz")
    with np.load(tmp_path / "moments.npz") as archive:
        assert json.loads(str(archive["header"]))["version"] == 2
        assert_array_equal(archive["counts"], [6, 6, 6, 24])
        assert archive["weight_sums"].tolist() == pytest.approx([4, 4, 4, 0])
    assert_same_moments(ap.DomainMoments.load(tmp_path / "moments.npz"), moments)
    assert_same_moments(pickle.loads(pickle.dumps(moments)), moments)


def test_moments_without_weights_are_saved_in_format_version_1(tmp_path):
    EXPECTED.save(tmp_path / "moments.npz")
    with np.load(tmp_path / "moments.npz") as archive:
        assert json.loads(str(archive["header"]))["version"] == 1


@pytest.mark.parametrize("weight_sums", [[1.0, -1.0, 1.0], [1.0, np.nan, 1.0], [1.0]])
def test_a_file_with_invalid_weight_sums_raises(tmp_path, weight_sums):
    ap.DomainMoments.from_data(X, LABELS, WEIGHTS).save(tmp_path / "moments.npz")
    with np.load(tmp_path / "moments.npz") as archive:
        np.savez(tmp_path / "damaged.npz", **{**archive, "weight_sums": weight_sums})
    with pytest.raises(ValueError, match="damaged: its arrays are inconsistent"):
        ap.DomainMoments.load(tmp_path / "damaged.npz")


def test_a_pickle_of_a_newer_format_version_raises():
    with pytest.raises(ValueError, match="version 3, which is newer"):
        ap.DomainMoments().__setstate__(EXPECTED.__getstate__() | {"version": 3})


def test_partial_sums_of_many_domains_are_independent_values(rng):
    labels = [*range(300), *rng.integers(0, 300, 100).tolist()]
    chunks = [(rng.normal(size=(3, 2)), [label] * 3) for label in labels]
    totals = [ap.DomainMoments()]
    for chunk in chunks:
        totals.append(totals[-1] + ap.DomainMoments.from_data(*chunk))
    totals[200].update(*chunks[0])
    assert totals[200].counts.tolist() == [6] + [3] * 199
    for count in (199, 201, 350, 400):
        assert_same_moments(totals[count], ap.DomainMoments.from_chunks(chunks[:count]))
