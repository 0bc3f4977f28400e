"""`sample_weight` is a frequency: 2 equals a repeated row and 0 a removed one."""

import pickle
from dataclasses import astuple

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, LeaveOneOut, cross_validate
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import anchorpca_native as ap
from anchorpca_native import _core, reference
from anchorpca_native._input.groups import check_groups
from anchorpca_native._moments import compute_moments
from anchorpca_native.reference.moments import WeightedRows
from helpers import (
    assert_same_moments,
    assert_same_results,
    compute_subspace_distance,
    make_random_domains,
    make_rows_with_singular_values,
    stack_domains,
)
from sparse_matrices import make_sparse_values

pytestmark = pytest.mark.filterwarnings("ignore::anchorpca_native.LowRankWarning")

ESTIMATORS = [
    ap.AnchorPCA(3),
    ap.AnchorPCA(3, penalty=2.0, scale=True, weighting="observations", center=False),
    ap.AnchorPCACV(2, penalties=[0, 1, np.inf]),
    ap.WorstCasePCA(1),
    ap.PCA(3, scale=True),
    ap.PCA(0.9, center=False),
    ap.PCA(3, solver="alternating", scale=True),
    ap.PCR(4, alpha=3.0, scale=True),
    ap.PCRCV(6, cv=2, selection="one-se"),
    ap.SIR(n_slices=5),
    ap.SAVE(n_slices=3),
    ap.DirectionalRegression(n_slices=3),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def make_inputs(rng, counts, p):
    """Returns shuffled X, y and labels, and integer weights that include zeros."""
    X, labels = stack_domains(make_random_domains(rng, counts, p))
    order = rng.permutation(len(X))
    y = X[:, 0] + np.sin(X[:, 1]) + rng.normal(size=len(X))
    return X[order], y[order], labels[order], rng.integers(0, 5, len(X))


def fit_clone(estimator, X, y, labels, weights=None):
    if hasattr(estimator, "evaluate"):
        return clone(estimator).fit(X, domains=labels, sample_weight=weights)
    groups = {"groups": labels} if isinstance(estimator, ap.PCRCV) else {}
    return clone(estimator).fit(X, y, sample_weight=weights, **groups)


def repeat_rows(weights, *arrays):
    return [array.repeat(weights, axis=0) for array in arrays]


def assert_same_attributes(actual, expected, tolerance=1e-9):
    for name, value in vars(expected).items():
        if name.endswith("_") and not isinstance(value, str):
            value = np.asarray(value, dtype=float)
            assert np.shape(getattr(actual, name)) == value.shape, name
            scale = np.abs(value[np.isfinite(value)]).max(initial=1)
            # The dual solution of WorstCasePCA is a smooth maximum, whose location its solver
            # resolves only to about the square root of the machine epsilon.
            scale *= 100 if name == "domain_weights_" else 1
            assert_allclose(getattr(actual, name), value, 0, tolerance * scale, err_msg=name)


@each_estimator
@pytest.mark.parametrize(
    ("counts", "p"), [([60, 45, 80], 7), ([14, 20, 16], 70), ([12, 70, 30], 21)]
)
@pytest.mark.parametrize("seed", range(3))
def test_integer_weights_equal_repeated_rows(estimator, counts, p, seed):
    X, y, labels, weights = make_inputs(np.random.default_rng(seed), counts, p)
    expected = fit_clone(estimator, *repeat_rows(weights, X, y, labels))
    layout = (np.asarray, np.asfortranarray, scipy.sparse.csr_array)[seed]
    assert_same_attributes(fit_clone(estimator, layout(X), y, labels, weights), expected)


@each_estimator
@pytest.mark.parametrize("p", [6, 50])
def test_values_in_rows_of_weight_zero_do_not_matter(rng, estimator, p):
    X, y, labels, _ = make_inputs(rng, [40] * 4, p)
    is_kept = (labels != 1) & (np.arange(160) >= 30) & (rng.random(160) < 0.8)
    expected = fit_clone(estimator, X[is_kept], y[is_kept], labels[is_kept])
    X[~is_kept], y[~is_kept] = 1e100, -1e100
    assert_same_attributes(fit_clone(estimator, X, y, labels, is_kept), expected)


@each_estimator
def test_dask_blocks_give_the_result_in_memory(rng, estimator):
    if getattr(estimator, "solver", "") == "alternating":
        estimator = clone(estimator).set_params(solver="auto")
    X, y, labels, weights = make_inputs(rng, [40] * 4, 6)
    weights = 0.7 * weights * (labels != 0) * (np.arange(160) >= 60)
    X[weights == 0] = 1e100
    expected = fit_clone(estimator, X, y, labels, weights)
    lazy = da.from_array(X, chunks=(55, 6))
    for given_weights in (weights, da.from_array(weights, chunks=70)):
        assert_same_attributes(fit_clone(estimator, lazy, y, labels, given_weights), expected)


@pytest.mark.parametrize(
    ("shape", "density"), [((900, 150), 0.02), ((2400, 1500), 0.004), ((500, 3000), 0.01)]
)
@pytest.mark.parametrize("layout", [scipy.sparse.csr_array, scipy.sparse.csc_array])
def test_sparse_routes_equal_repeated_rows(rng, shape, density, layout):
    X, labels = make_sparse_values(rng, *shape, density)
    y, weights = X[:, 2:40].sum(axis=1), rng.integers(0, 4, len(X))
    sparse = scipy.sparse.csr_array(X)
    rows = np.arange(len(X)).repeat(weights)
    X[np.flatnonzero(weights == 0)[:3]] = 1e100
    corrupted = layout(X)
    if shape[1] >= 1500:
        data = compute_moments(check_groups(corrupted, None, weights), 3)
        assert data.moments[0].storage.shape[0] == 2  # An implicit scatter.
    for estimator in (ap.PCA(3, scale=True), ap.PCR(3), ap.AnchorPCA(3)):
        model = fit_clone(estimator, corrupted, y, labels, weights)
        assert_same_attributes(model, fit_clone(estimator, sparse[rows], y[rows], labels[rows]))
    report = vars(model.evaluate(corrupted, domains=labels, sample_weight=weights))
    expected = vars(model.evaluate(sparse[rows], domains=labels[rows]))
    expected["largest_row"] = rows[expected["largest_row"]]
    for name, column in expected.items():
        assert_allclose(report[name], column, rtol=1e-8, err_msg=name)


@pytest.mark.parametrize("p", [6, 90])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_scores_and_reports_equal_those_of_repeated_rows(rng, p, layout):
    X, y, labels, weights = make_inputs(rng, [50] * 3, p)
    model, regression = ap.AnchorPCA(scale=True).fit(X, domains=labels), ap.PCR(3).fit(X, y)
    X[weights == 0] = 1e100
    rows = np.arange(len(X)).repeat(weights)
    assert model.score(layout(X), domains=labels, sample_weight=weights) == pytest.approx(
        model.score(X[rows], domains=labels[rows]), rel=1e-12
    )
    for given_rows in (layout(X), da.from_array(X, chunks=(80, p))):
        assert regression.score(given_rows, y, weights) == pytest.approx(
            regression.score(X[rows], y[rows]), rel=1e-12
        )
    report = vars(model.evaluate(layout(X), domains=labels, sample_weight=weights))
    expected = vars(model.evaluate(X[rows], domains=labels[rows]))
    expected["largest_row"] = rows[expected["largest_row"]]
    for name, column in expected.items():
        assert_allclose(report[name], column, rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("mean_weight", [0.3, 2.5])
def test_fractional_weights_match_the_reference(rng, mean_weight):
    X, y, labels, weights = make_inputs(rng, [90, 70, 110], 6)
    weights = (weights > 0) * rng.exponential(mean_weight, len(X))
    for estimator, expected in [
        (ap.PCA(3, scale=True), reference.pca(X, 3, scale=True, sample_weight=weights)),
        (ap.PCA(2, solver="alternating"), reference.alternating_pca(X, 2, sample_weight=weights)),
        (ap.PCR(3, alpha=2.0), reference.pcr(X, y, 3, alpha=2.0, sample_weight=weights)),
        (ap.PCRCV(), reference.pcr_cv(X, y, sample_weight=weights)),
        (ap.SIR(), reference.sir(X, y, sample_weight=weights)),
        (ap.SAVE(), reference.save(X, y, sample_weight=weights)),
        (ap.DirectionalRegression(), reference.directional_regression(X, y, sample_weight=weights)),
    ]:
        model = estimator.fit(X, y, sample_weight=weights)
        assert_same_results(model, expected, skip=("dimension_tests",))
        if isinstance(model, ap.SIR):
            tests = list(map(astuple, expected.dimension_tests))
            assert_allclose(model.dimension_tests_, tests, rtol=1e-8)

    domains = [WeightedRows(X[labels == e], weights[labels == e]) for e in range(3)]
    matrices, all_weights = map(list, zip(*domains, strict=True))
    model = ap.AnchorPCACV(scale=True).fit(matrices, sample_weight=all_weights)
    expected = reference.anchor_pca_cv(domains, scale=True)
    assert_same_results(model, expected, skip=("agreement_spectrum",))
    report = model.evaluate(matrices, sample_weight=all_weights)
    for name, column in vars(reference.evaluate(expected, domains)).items():
        assert_allclose(getattr(report, name), column, rtol=1e-8, err_msg=name)
    actual = ap.find_invariant_subspace(matrices, 4, sample_weight=all_weights, n_draws=0)
    expected = reference.find_invariant_subspace(domains, 4, n_draws=0)
    assert_allclose(actual.kurtosis, expected.kurtosis, rtol=1e-9)
    assert_allclose(actual.tests, list(map(astuple, expected.tests)), rtol=1e-6)


def test_invariance_test_equals_that_of_repeated_rows(rng):
    data = ap.datasets.make_domains(300, n_components=5, n_shared=2, random_state=0)
    X, labels, weights = data.X, data.domains, rng.integers(0, 3, len(data.X))
    X[weights == 0] = 1e100
    rows = np.arange(len(X)).repeat(weights)
    expected = ap.find_invariant_subspace(X[rows], 5, domains=labels[rows])
    for given_rows in (X, da.from_array(X, chunks=(800, -1))):
        actual = ap.find_invariant_subspace(given_rows, 5, domains=labels, sample_weight=weights)
        assert_allclose(actual.kurtosis, expected.kurtosis, rtol=1e-9)
        assert_allclose(actual.tests, expected.tests, rtol=1e-7)
    moments = ap.DomainMoments.from_data(X, labels, weights)
    assert_allclose(
        ap.find_invariant_subspace(moments, 5, assume_gaussian=True).tests,
        ap.find_invariant_subspace(X[rows], 5, domains=labels[rows], assume_gaussian=True).tests,
        rtol=1e-7,
    )


@given(st.integers(0, 2**32), st.integers(2, 12), st.sampled_from([3, 20, 10_000]))
def test_weighted_slices_equal_those_of_repeated_rows(seed, n_slices, value_count):
    rng = np.random.default_rng(seed)
    for size in (5, 40, 3000):
        y = rng.integers(0, value_count, size).astype(float) ** 5
        weights = rng.geometric(rng.uniform(0.1, 0.7), size) - (np.arange(size) > 0)
        codes, count = _core.slice_responses(y, n_slices=n_slices, weights=weights.astype(float))
        expected, expected_count = _core.slice_responses(y.repeat(weights), n_slices=n_slices)
        assert count == expected_count
        assert_array_equal(codes.repeat(weights), expected)


def test_equal_weights_below_one_give_the_unweighted_slices(rng):
    y = rng.normal(size=1003)
    expected = _core.slice_responses(y, n_slices=10)[0]
    for weight in (0.1, 1 / 3, 0.003):
        codes = _core.slice_responses(y, n_slices=10, weights=np.full(1003, weight))[0]
        assert_array_equal(codes, expected)


@pytest.mark.parametrize("layout", [np.asarray, lambda X: da.from_array(X, chunks=(30, -1))])
def test_a_class_whose_rows_all_have_weight_zero_is_no_slice(rng, layout):
    X, _, labels, weights = make_inputs(rng, [20] * 4, 4)
    y, weights = np.array(list("abcd"))[labels], weights * (labels != 1)
    expected = ap.SAVE().fit(*repeat_rows(weights, X, y))
    assert_same_attributes(ap.SAVE().fit(layout(X), y, weights), expected)


@pytest.mark.parametrize("cv", [4, LeaveOneOut()])
def test_cross_validation_ignores_rows_of_weight_zero(rng, cv):
    X, y, _, weights = make_inputs(rng, [45], 5)
    expected = ap.PCRCV(cv=cv).fit(X[weights > 0], y[weights > 0])
    assert_same_attributes(ap.PCRCV(cv=cv).fit(X, y, sample_weight=weights > 0), expected)


def test_consecutive_folds_equal_those_of_repeated_rows_if_no_row_spans_an_edge(rng):
    X, y, _, _ = make_inputs(rng, [55], 5)
    weights = np.repeat([1, 2, 3], [30, 15, 10])
    expected = ap.PCRCV(cv=3).fit(*repeat_rows(weights, X, y))
    assert_same_attributes(ap.PCRCV(cv=3).fit(X, y, sample_weight=weights), expected)


def test_a_dominant_weight_leaves_no_fold_empty(rng):
    X, y, _, _ = make_inputs(rng, [30], 3)
    weights = np.r_[np.ones(12), 1e4, np.ones(17)]
    expected = reference.pcr_cv(X, y, sample_weight=weights)
    assert_same_results(ap.PCRCV().fit(X, y, sample_weight=weights), expected)


@pytest.mark.parametrize("shape", [(200, 6), (12, 40)])
def test_refinement_passes_resolve_small_weighted_variances(rng, shape):
    X = make_rows_with_singular_values(rng, shape, [1, 1e-3, 1e-6, 1e-8])
    weights = rng.integers(1, 5, len(X))
    rows = X.repeat(weights, axis=0)
    expected = np.linalg.svd(rows - rows.mean(axis=0), compute_uv=False)[:4]
    assert_allclose(ap.PCA(4).fit(X, sample_weight=weights).singular_values_, expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(40_000, 5), (30, 60)])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
def test_extreme_weight_ratios_lose_no_accuracy(rng, shape, layout):
    X = rng.normal(size=shape) + 1e6
    weights = np.ones(len(X))
    weights[-7] = 1e15
    light_count = len(X) // 2
    X[:light_count], weights[:light_count] = 1e60, 1e-200
    centered = X[light_count:] - X[-7]
    centered -= np.average(centered, axis=0, weights=weights[light_count:])
    expected = (centered.T * weights[light_count:]) @ centered / (weights.sum() - 1)
    actual = ap.DomainMoments.from_data(layout(X), sample_weight=weights).covariance(0)
    assert_allclose(actual, expected, rtol=0, atol=1e-11 * expected.max())


@pytest.mark.parametrize(
    "estimator", [ap.PCA(2), ap.PCA(), ap.AnchorPCA(), ap.AnchorPCA(scale=True)]
)
def test_one_row_of_weight_three_is_a_domain_without_variance(rng, estimator):
    X, y, labels = rng.normal(size=(9, 5)), np.zeros(9), np.r_[0, [1] * 8]
    weights = np.r_[3, [int(hasattr(estimator, "evaluate"))] * 8]
    expected = fit_clone(estimator, *repeat_rows(weights, X, y, labels))
    assert_same_attributes(fit_clone(estimator, X, y, labels, weights), expected)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray])
def test_single_precision_products_apply_the_weights(rng, layout):
    X, _, _, weights = make_inputs(rng, [3000], 43)
    X = layout(np.float32(X + 100))
    expected = ap.PCA(3, precision="double").fit(X.repeat(weights, axis=0))
    X[weights == 0] = 1e38
    model = ap.PCA(3, precision="single").fit(X, sample_weight=weights)
    assert model.precision_ == "single"
    assert_allclose(model.explained_variance_, expected.explained_variance_, rtol=1e-5)
    assert_allclose(model.mean_, expected.mean_, rtol=1e-13)
    assert compute_subspace_distance(model.components_, expected.components_) < 1e-5


def test_weighted_results_are_bit_identical_at_any_thread_count(rng):
    X, y, labels, weights = make_inputs(rng, [1500, 100, 900], 140)
    sparse, sparse_labels = make_sparse_values(rng, 2500, 600, 0.01)
    sparse, weights = scipy.sparse.csr_array(sparse), weights * rng.random(len(X))
    results = set()
    original_limit = _core.limit_threads(5)
    try:
        for thread_count in (1, 2, 5):
            with threadpool_limits(thread_count, user_api="openmp"):
                models = [
                    fit_clone(ap.AnchorPCA(3), X, y, labels, weights),
                    fit_clone(ap.PCA(3, precision="single"), X, y, labels, weights),
                    fit_clone(ap.PCRCV(3, cv=3), X, y, labels, weights),
                    fit_clone(ap.SIR(), X, y, labels, weights),
                    fit_clone(ap.AnchorPCA(2), sparse, y, sparse_labels, weights),
                ]
            results.add(pickle.dumps([model.components_ for model in models]))
    finally:
        _core.limit_threads(original_limit)
    assert len(results) == 1


def test_streamed_weighted_moments_equal_those_of_repeated_rows(rng):
    X, _, labels, weights = make_inputs(rng, [8, 40, 100], 12)
    weights[:20], weights[100:] = 0, 1
    expected = ap.DomainMoments.from_data(*repeat_rows(weights, X, labels))
    chunks = [(X[i : i + 20], labels[i : i + 20], weights[i : i + 20]) for i in range(0, 100, 20)]
    chunks.append((X[100:], labels[100:]))
    assert_same_moments(ap.DomainMoments.from_chunks(chunks), expected)
    updated = ap.DomainMoments()
    for chunk in chunks:
        updated.update(*chunk)
    assert_same_moments(updated, expected)


@each_estimator
def test_fit_transform_passes_the_weights_on(rng, estimator):
    X, y, labels, weights = make_inputs(rng, [30] * 3, 5)
    arguments = {"domains": labels} if hasattr(estimator, "evaluate") else {}
    expected = clone(estimator).fit(X, y, sample_weight=weights, **arguments).transform(X)
    actual = clone(estimator).fit_transform(X, y, sample_weight=weights, **arguments)
    assert_array_equal(actual, expected)


def test_weights_are_routed_to_fit_and_score(rng):
    X, y, labels, weights = make_inputs(rng, [30] * 6, 5)
    with sklearn.config_context(enable_metadata_routing=True):
        anchor = ap.AnchorPCA(3).set_fit_request(sample_weight=True)
        regression = ap.PCR().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(anchor, regression)
        pipeline.fit(X, y, domains=labels, sample_weight=weights)
        result = cross_validate(
            clone(anchor).set_score_request(sample_weight=True),
            X,
            cv=GroupKFold(2),
            params={"groups": labels, "domains": labels, "sample_weight": weights},
        )
    repeated = repeat_rows(weights, X, y, labels)
    scores = fit_clone(ap.AnchorPCA(3), *repeated).transform(repeated[0])
    assert_allclose(regression.coef_, ap.PCR().fit(scores, repeated[1]).coef_, rtol=1e-9)
    train, test = next(GroupKFold(2).split(X, groups=labels))
    model = fit_clone(ap.AnchorPCA(3), X[train], None, labels[train], weights[train])
    expected = model.score(X[test], domains=labels[test], sample_weight=weights[test])
    assert result["test_score"][0] == pytest.approx(expected)
