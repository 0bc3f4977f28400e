import copy
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_equal
from sklearn.exceptions import NotFittedError

import anchorpca_native as ap

MULTI_DOMAIN = [ap.AnchorPCA, ap.AnchorPCACV, ap.WorstCasePCA]
SLICED = [ap.SIR, ap.SAVE, ap.DirectionalRegression]
SUPERVISED = [ap.PCR, ap.PCRCV, *SLICED]
LINEAR = [*MULTI_DOMAIN, ap.PCA, *SUPERVISED]

X = np.random.default_rng(0).normal(size=(60, 4))
Y = X @ [1, 2, 3, 4]
SITES = np.array(["a", "b", "c"] * 20)
FRAME = pd.DataFrame(X, columns=["w", "x", "y", "z"])


def fit_estimator(model, X, y=Y):
    return model.fit(X, domains=SITES) if type(model) in MULTI_DOMAIN else model.fit(X, y)


def replace_value(values, index, value):
    result = copy.deepcopy(values)
    result[index] = value
    return result


def assert_raises(message, error_type=ValueError):
    return pytest.raises(error_type, match=re.escape(message))


@pytest.mark.parametrize("estimator", LINEAR)
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e160, "overflow")]
)
def test_invalid_value_error_gives_its_location_and_leaves_the_fit_unchanged(
    estimator, value, cause
):
    model = fit_estimator(estimator(), FRAME)
    original_state = copy.deepcopy(vars(model))
    invalid_frame = pd.DataFrame(replace_value(X, (7, 2), value), columns=FRAME.columns)
    subject = "Domain 'b'" if estimator in MULTI_DOMAIN else "Input X"
    with pytest.raises(ValueError, match=rf"{subject} contains .*{cause}.* \(row 7, column 'y'\)"):
        fit_estimator(model, invalid_frame)
    assert_equal(vars(model), original_state)
    for name in {"transform", "reconstruction_error", "predict"} & set(dir(model)):
        with pytest.raises(ValueError, match=rf"{cause}.* \(row 7, column 'y'\)"):
            getattr(model, name)(invalid_frame)


@pytest.mark.parametrize("estimator", LINEAR)
@pytest.mark.parametrize("data", [X, np.tile(X, 20)], ids=["tall", "wide"])
@pytest.mark.parametrize("unit", [1e-155, 1e-200])
def test_values_whose_squares_underflow_raise(estimator, data, unit):
    with assert_raises("below the minimum 1e-290"):
        fit_estimator(estimator(), data * unit)


def test_underflowing_column_raises_only_when_it_is_scaled():
    data = X * [1, 1e-170, 1, 1]
    assert np.abs(fit_estimator(ap.AnchorPCA(), data).components_[:, 1]).max() < 1e-12
    with assert_raises("below the minimum 1e-290 for float64 arithmetic; rescale X (column 1)"):
        fit_estimator(ap.AnchorPCA(scale=True), data)


@pytest.mark.parametrize(
    "labels",
    [
        replace_value(SITES.tolist(), 5, None),
        replace_value(SITES.tolist(), 5, np.nan),
        replace_value(np.arange(60.0) % 3, 5, np.nan),
        replace_value(pd.Series(SITES), 5, None),
        replace_value(pd.Series(SITES, dtype="category"), 5, None),
        replace_value(pd.Series(np.arange(60) % 3, dtype="Int64"), 5, pd.NA),
        replace_value((np.arange(60) % 3).astype("M8[ns]"), 5, np.datetime64("NaT", "ns")),
        pl.Series(replace_value(SITES.tolist(), 5, None)),
        pl.Series(replace_value([1, 2, 3] * 20, 5, None)),
        np.ma.masked_array(SITES, np.arange(60) == 5),
    ],
)
def test_missing_label_error_gives_its_row(labels):
    with pytest.raises(ValueError, match=r"missing .*in row 5"):
        ap.AnchorPCA().fit(X, domains=labels)


@pytest.mark.parametrize(
    ("data", "labels", "error_type", "message"),
    [
        (X, SITES[:-1], ValueError, "domains has 59 labels, but X has 60 rows"),
        (X, replace_value(SITES, 9, "d"), ValueError, "Domain 'd' has only 1 sample"),
        (X, "site", TypeError, "one value per row, got 'str'"),
        (X, np.tile(SITES, (2, 1)).T, ValueError, "shape (60, 2)"),
        (X, [[1]] * 60, TypeError, "must be hashable"),
        ([X, X], [0, 1], ValueError, "pass a dict"),
        ([X, X[:, :3]], None, ValueError, "Domain 1 has 3 features, but 4 are expected"),
        ([X, X[:0]], None, ValueError, "Domain 1: Found array with 0 sample"),
        ({}, None, ValueError, "no domains"),
        (ap.DomainMoments(), None, ValueError, "no rows"),
        (ap.DomainMoments.from_data(X), SITES, ValueError, "carry their own labels"),
        (
            [FRAME, FRAME.iloc[:, ::-1]],
            None,
            ValueError,
            "Domain 1 has other feature names than expected: another order",
        ),
        ([pd.DataFrame(X), pd.DataFrame(X).iloc[:, ::-1]], None, ValueError, "another order"),
        (
            [FRAME, FRAME.rename(columns={"w": "v"})],
            None,
            ValueError,
            "unexpected ['v'], missing ['w']",
        ),
        (FRAME.assign(site=SITES), SITES, ValueError, "Column 'site' of X is not numeric"),
        (FRAME.assign(day=np.arange(60).astype("M8[D]")), SITES, ValueError, "Column 'day'"),
        (
            pl.DataFrame({"a": X[:, 0], "day": np.arange(60).astype("M8[D]")}),
            SITES,
            ValueError,
            "Column 'day'",
        ),
        (X.astype(int).astype("M8[D]"), SITES, TypeError, "holds times"),
        (pl.LazyFrame(X), SITES, TypeError, "collect method first"),
        (np.ma.masked_array(X, X[3, 1] == X), SITES, ValueError, "masked value (row 3, column 1)"),
        (X + 1j, SITES, ValueError, "Complex data"),
        (X[:, 0], SITES, ValueError, "Expected 2D array"),
        (scipy.sparse.coo_array(X[:, 0]), SITES, ValueError, "Expected 2D array"),
        (scipy.sparse.csr_array(X + 1j), SITES, ValueError, "Complex data"),
    ],
)
def test_malformed_domains_raise(data, labels, error_type, message):
    with assert_raises(message, error_type):
        ap.AnchorPCA().fit(data, domains=labels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"counts": [10, 10.5]}, "Domain 'b' has the count 10.5, which is not an integer"),
        ({"counts": [10, 1]}, "1 sample"),
        ({"counts": [10]}, "counts has 1 entries for 2"),
        ({"means": [[0, 0], [0, np.nan]]}, "The mean of domain 'b' must hold 2 finite numbers"),
        ({"means": [[0], [0]]}, "The mean of domain 'a' must hold 2"),
        ({"labels": ["a", "a"]}, "distinct"),
        ({"second": [[1, 0.5], [0, 1]]}, "Domain 'b' has a covariance that is not symmetric"),
        (
            {"second": [[1, 2], [2, 1]]},
            "Domain 'b' has a covariance that is not positive semidefinite",
        ),
        ({"second": [[1e6, 2], [2, 1e-6]]}, "not positive semidefinite"),
        (
            {"second": [[1, 0], [0, np.inf]]},
            "NaN, infinity or a value that would overflow (row 1, column 1)",
        ),
        ({"second": [[1, 0]]}, "not square"),
        ({"second": np.eye(3)}, "Domain 'b' has 3 features, but 2 are expected"),
    ],
)
def test_invalid_covariances_raise(arguments, message):
    arguments = {"labels": ["a", "b"], **arguments}
    with assert_raises(message):
        ap.DomainMoments.from_covariances(
            [np.eye(2), arguments.pop("second", np.eye(2))], **arguments
        )


@pytest.mark.parametrize(
    ("model", "error_type", "message"),
    [
        (ap.AnchorPCA(0), ValueError, "n_components must be at least 1"),
        (ap.AnchorPCA(5), ValueError, "n_components=5 must be between 1 and n_features=4"),
        (ap.AnchorPCA(2.5), ValueError, "n_components must be an integer or a fraction"),
        (ap.AnchorPCA(True), TypeError, "n_components must be an integer"),
        (ap.AnchorPCA(penalty=-1), ValueError, "penalty must be >= 0"),
        (ap.AnchorPCA(penalty=np.nan), ValueError, "penalty must be >= 0"),
        (ap.AnchorPCA(penalty="inf"), TypeError, "penalty must be a number"),
        (ap.AnchorPCA(block_tol="none"), ValueError, "block_tol must be 'auto' or a number"),
        (
            ap.AnchorPCA(weighting="rows"),
            ValueError,
            "weighting must be one of 'uniform', 'observations'",
        ),
        (ap.AnchorPCA(scale="False"), TypeError, "scale must be True or False"),
        (ap.AnchorPCACV(cv=5), ValueError, "cv must be one of 'leave-one-out', 'forward'"),
        (ap.AnchorPCACV(penalties=[]), ValueError, "penalties must be a list"),
        (ap.AnchorPCACV(penalties=[1, -1]), ValueError, "penalties must be >= 0"),
        (ap.WorstCasePCA(objective="mean"), ValueError, "objective must be one of"),
        (ap.PCA(1.5), ValueError, "a fraction between 0 and 1"),
        (ap.PCA(solver="svd"), ValueError, "solver must be one of"),
        (ap.PCA(0.5, solver="alternating"), ValueError, "needs a count of components"),
        (ap.PCR(5), ValueError, "n_features=4"),
        (ap.PCR(alpha=np.inf), ValueError, "alpha must be finite"),
        (ap.PCRCV(cv=1), ValueError, "cv must be at least 2"),
        (ap.PCRCV(cv=61), ValueError, "n_samples=60"),
        (ap.PCRCV(cv=[([0, 1], [60])]), ValueError, "row indices from 0 to 59"),
        (ap.PCRCV(selection="best"), ValueError, "selection must be one of"),
        (ap.SIR(n_slices=1), ValueError, "n_slices must be at least 2"),
        (ap.SIR(n_slices=None), ValueError, "slice of its own"),
        (ap.SIR(ridge=-1), ValueError, "ridge must be finite and >= 0"),
        (ap.SAVE("auto"), TypeError, "n_components must be an integer"),
    ],
)
def test_invalid_parameter_error_names_the_parameter(model, error_type, message):
    with assert_raises(message, error_type):
        fit_estimator(model, X)


@pytest.mark.parametrize(
    ("options", "message"), [({"alpha": 1}, "between 0 and 1"), ({"n_draws": 1}, "0 or at least 2")]
)
def test_invalid_parameter_of_the_invariance_test_raises(options, message):
    with assert_raises(message):
        ap.find_invariant_subspace(X, 2, domains=SITES, **options)


@pytest.mark.parametrize("estimator", SUPERVISED)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.full(60, 14.62), "y is constant"),
        (replace_value(Y, 3, np.nan), "Input y contains NaN (row 3)"),
        (replace_value(Y, 3, np.inf), "Input y contains infinity"),
        (Y[:-1], "y has 59 rows, but X has 60"),
        (None, "requires y"),
        (Y * 1e-170, "below the minimum 1e-290"),
    ],
)
def test_invalid_response_raises(estimator, y, message):
    with assert_raises(message):
        estimator().fit(X, y)


def test_labelled_vectors_with_mismatched_labels_raise():
    with assert_raises("another order"):
        ap.DomainMoments.from_covariances([FRAME.cov()], means=[FRAME.mean()[::-1]])
    with assert_raises("another order"):
        ap.pcr_excess_risk(FRAME, FRAME.mean()[::-1], 1)
    with assert_raises("counts has other labels"):
        ap.DomainMoments.from_covariances(
            {"x": np.eye(2), "z": np.eye(2)}, pd.Series({"y": 5, "x": 9})
        )


def test_fitted_model_raises_on_incompatible_input():
    model = fit_estimator(ap.AnchorPCA(), FRAME)
    for method in (model.transform, model.fit_transform):
        with assert_raises("takes one matrix", TypeError):
            method([FRAME, FRAME])
    with assert_raises("mean must hold 4 finite numbers"):
        model.transform(FRAME, mean=[0, 0])
    with assert_raises("X has 4 columns, but AnchorPCA has 2 components"):
        model.inverse_transform(X)
    with assert_raises("another order"):
        model.evaluate({"new": FRAME.iloc[:, ::-1]})
    with assert_raises("Domain 'new' has no variance"):
        model.score({"new": FRAME * 0})
    with pytest.raises(NotFittedError):
        ap.AnchorPCA().evaluate(X)


def test_warning_raised_as_an_error_leaves_the_fit_unchanged():
    model = fit_estimator(ap.AnchorPCA(), X)
    original_state = copy.deepcopy(vars(model))
    with pytest.raises(ap.SingleDomainWarning):
        model.fit(X[:, :3])
    assert_equal(vars(model), original_state)


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.PCA, ap.PCR, ap.SAVE])
@pytest.mark.parametrize("shape", [(2_000_000, 1_000_000), (100_000, 10_000_000)])
def test_memory_error_gives_the_required_size(estimator, shape):
    with pytest.raises(MemoryError, match=r"needs \d+\.\d GB"):
        estimator().fit(np.broadcast_to(1.0, shape), np.arange(shape[0]) % 3)
