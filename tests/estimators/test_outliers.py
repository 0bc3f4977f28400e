"""`trim_outliers` and `OutlierWarning`."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import anchorpca_native as ap
from anchorpca_native import _core, reference
from helpers import make_random_domains, stack_domains

ESTIMATORS = [ap.AnchorPCA(3), ap.AnchorPCACV(3), ap.WorstCasePCA(3), ap.PCA(3)]
CONTAINERS = {
    "array": np.asarray,
    "frame": pd.DataFrame,
    "csr": scipy.sparse.csr_array,
    "csc": scipy.sparse.csc_array,
    "dask": lambda X: da.from_array(X, chunks=(70, -1)),
    "sparse dask": lambda X: da.from_array(X, chunks=(170, -1)).map_blocks(scipy.sparse.csr_array),
}


def fit(estimator, X, labels, sample_weight=None, **parameters):
    options = {} if isinstance(estimator, ap.PCA) else {"domains": labels}
    return clone(estimator).set_params(**parameters).fit(X, sample_weight=sample_weight, **options)


@pytest.fixture
def clean(rng):
    X, labels = stack_domains(make_random_domains(rng, [150, 90, 120], 8))
    order = rng.permutation(len(X))
    return X[order] * (rng.random(X.shape) < 0.7) * np.logspace(0, 1, 8), labels[order]


@pytest.fixture
def corrupted(rng, clean):
    X, labels = clean
    X[::20] += 400 * rng.normal(size=X[::20].shape)
    return X, labels


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_trimmed_fit_equals_the_fit_on_the_retained_rows(corrupted, estimator, scale):
    X, labels = corrupted
    model = fit(estimator, X, labels, trim_outliers=2.5, scale=scale)
    domains = None if isinstance(estimator, ap.PCA) else labels
    outliers = reference.find_outliers(X, domains, 2.5, scale=scale)
    assert_array_equal(model.outlier_indices_, outliers)
    assert set(range(0, len(X), 20)) <= set(outliers)
    expected = fit(estimator, np.delete(X, outliers, 0), np.delete(labels, outliers), scale=scale)
    assert len(expected.outlier_indices_) == 0
    for name in ("components_", "scale_", "mean_", "explained_variance_", "cv_scores_"):
        assert_allclose(getattr(model, name, 0), getattr(expected, name, 0), atol=1e-7)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("container", CONTAINERS)
def test_trimming_with_weights_equals_repeated_rows_in_every_container(
    rng, corrupted, container, scale
):
    X, labels = corrupted
    weights = rng.integers(0, 4, len(X))
    rows = np.repeat(np.arange(len(X)), weights)
    estimator = ap.AnchorPCA(3, trim_outliers=True, scale=scale)
    model = fit(estimator, CONTAINERS[container](X), labels, weights)
    outliers = reference.find_outliers(X[rows], labels[rows], scale=scale)
    assert_array_equal(model.outlier_indices_, np.unique(rows[outliers]))
    assert_allclose(model.components_, fit(estimator, X[rows], labels[rows]).components_, atol=1e-9)


@pytest.mark.parametrize("container", ["array", "dask"])
@pytest.mark.parametrize("estimator", [ap.AnchorPCA(3), ap.PCA(3)], ids=repr)
def test_outliers_of_a_dict_are_counted_through_its_matrices(corrupted, estimator, container):
    X, labels = (values[np.argsort(corrupted[1], kind="stable")] for values in corrupted)
    matrices = {label: CONTAINERS[container](X[labels == label]) for label in (2, 0, 1)}
    model = fit(estimator, matrices, None, trim_outliers=True)
    expected = fit(estimator, X, labels, trim_outliers=True)
    assert_array_equal(model.outlier_indices_, expected.outlier_indices_)
    assert_allclose(model.components_, expected.components_, atol=1e-9)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("container", ["array", "csr"])
def test_fill_values_of_several_magnitudes_are_trimmed(clean, container, scale):
    X, labels = clean
    rows = np.flatnonzero(labels == 0)[:4]
    X[rows, np.arange(4)] = [1e140, 1e100, 9.97e36, -1e15]
    model = fit(ap.AnchorPCA(3), CONTAINERS[container](X), labels, trim_outliers=True, scale=scale)
    assert set(rows) <= set(model.outlier_indices_)
    assert len(model.outlier_indices_) < 20


def test_repeated_fill_values_in_one_column_are_trimmed_after_scaling(clean):
    X, _ = clean
    X[:5, 0] = [1e140, 1e100, 9.97e36, -1e15, 1e7]
    model = ap.PCA(3, scale=True, trim_outliers=True).fit(X)
    assert set(range(5)) <= set(model.outlier_indices_)


@pytest.mark.parametrize("offset", [0, 0.1, 1e8])
def test_zero_mad_retains_every_row(offset):
    X = np.vstack([np.tile([[1, 0], [-1, 0], [0, 1], [0, -1]], (9, 1)), [[3, 0], [-3, 0]]]) + offset
    assert len(ap.PCA(1, trim_outliers=True).fit(X).outlier_indices_) == 0


@pytest.mark.parametrize(
    ("fraction", "deviation"), [(0, 0), (0.01, 30), (0.05, 30), (0.05, 3), (0.15, 30)]
)
def test_trimming_keeps_the_explained_variance_of_later_gas_batches(rng, gas, fraction, deviation):
    is_source, labels = gas["batch"] <= 6, gas["batch"]
    X = (gas["X"] - gas["X"][is_source].mean(axis=0)) / gas["X"][is_source].std(axis=0)
    is_target = ~is_source & (np.arange(len(X)) != 9871)
    sources = X[is_source]
    rows = rng.permutation(len(sources))[: round(fraction * len(sources))]
    sources[rows] += deviation * rng.normal(size=(len(rows), X.shape[1]))
    model = fit(ap.AnchorPCA(20), sources, labels[is_source], trim_outliers=True)
    assert model.score(X[is_target], domains=labels[is_target]) >= 0.925


@pytest.mark.parametrize(
    ("value", "error"),
    [(0, ValueError), (-1, ValueError), (np.nan, ValueError), ("yes", TypeError)],
)
def test_invalid_cutoff_is_rejected(clean, value, error):
    with pytest.raises(error, match="trim_outliers must be"):
        fit(ap.AnchorPCA(), *clean, trim_outliers=value)


def test_trimming_rejects_moments_and_locates_nan(clean):
    with pytest.raises(ValueError, match="trim_outliers needs rows"):
        ap.AnchorPCA(trim_outliers=True).fit(ap.DomainMoments.from_data(*clean))
    clean[0][17, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN \(row 17, column 2\)"):
        fit(ap.AnchorPCA(), *clean, trim_outliers=True)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("estimator", ESTIMATORS[::3], ids=repr)
def test_dominant_row_gives_a_warning_that_names_it(clean, estimator, container):
    X, labels = clean
    X[211, 3] = 1e4
    subject = "X" if isinstance(estimator, ap.PCA) else f"domain {labels[211]}"
    with pytest.warns(
        ap.OutlierWarning, match=rf"Row 211 holds 9\d% of the variance of {subject},"
    ) as record:
        fit(estimator, CONTAINERS[container](X), labels)
    assert record[0].filename == __file__


@pytest.mark.parametrize("container", ["array", "dask"])
def test_warning_names_the_matrix_of_a_dict(rng, container):
    matrices = {name: rng.normal(size=(100, 4)) for name in "abc"}
    matrices["b"][81, 0] = matrices["c"][3, 1] = 1e3
    with pytest.warns(ap.OutlierWarning, match=r"Row 81 of X\['b'\] .* 1 more"):
        ap.AnchorPCA().fit({name: CONTAINERS[container](X) for name, X in matrices.items()})


@pytest.mark.parametrize("seed", range(24))
def test_warning_is_given_exactly_above_half_of_the_variance(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_features = rng.choice([29, 30, 200]), rng.choice([3, 250])
    center, scale = rng.choice([True, False], 2).tolist()
    X = rng.normal(size=(n_samples, n_features)) * (rng.random(n_features) < 0.7) + 0.1
    weights = rng.uniform(0.9, 1.1, n_samples) if seed % 2 else np.ones(n_samples)
    X[rng.integers(n_samples)] *= np.sqrt(n_samples * rng.uniform(0.5, 2))
    with warnings.catch_warnings(record=True, action="always") as record:
        model = ap.PCA(1, center=center, scale=scale).fit(X, sample_weight=weights)
    squares = (((X - model.mean_) / model.scale_) ** 2).sum(axis=1)
    is_dominated = (np.minimum(weights, 1) * squares).max() > 0.5 * (weights @ squares)
    assert len(record) == (is_dominated and weights.sum() >= 30)


@pytest.mark.parametrize("container", ["array", "csr", "dask"])
@pytest.mark.parametrize("estimator", ESTIMATORS[::3], ids=repr)
def test_ordinary_rows_are_not_searched_for_a_dominant_one(
    clean, monkeypatch, estimator, container
):
    monkeypatch.delattr(_core, "find_dominant_rows")
    assert len(fit(estimator, CONTAINERS[container](clean[0]), clean[1]).outlier_indices_) == 0


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_scaled_trimming_does_not_depend_on_the_unit_of_a_rare_feature(rng, unit):
    X = np.column_stack([rng.normal(size=(900, 8)), np.arange(900) < 15])
    model = ap.PCA(2, scale=True, trim_outliers=True).fit(X * np.r_[np.ones(8), unit])
    assert_array_equal(model.outlier_indices_, reference.find_outliers(X, scale=True))
