"""The `precision` parameter: when float32 is used, and how far it may change a result."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import anchorpca_native as ap
from helpers import compute_subspace_distance, make_random_rotation, stack_domains

TOLERANCE = 1e-4
K, P = 4, 32
CHECKED = [
    ap.PCA(K),
    ap.PCA(0.8),
    ap.PCR(K),
    ap.AnchorPCA(K),
    ap.AnchorPCA(K, penalty=0.3),
    ap.AnchorPCA(K, scale=True),
    ap.WorstCasePCA(K),
    ap.SIR(2),
    ap.SAVE(2, n_slices=3),
    ap.DirectionalRegression(2, n_slices=3),
]
CROSS_VALIDATED = [ap.AnchorPCACV(K), ap.PCRCV(K)]


@pytest.fixture(autouse=True)
def try_single_precision_on_small_input(monkeypatch):
    monkeypatch.setattr(ap._worst_case, "_CHECK_SOLVE_COUNT", 0)


def fit(estimator, X, y, labels, precision="auto"):
    model = clone(estimator).set_params(precision=precision)
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, domains=labels) if hasattr(model, "weighting") else model.fit(X, y)


def make_exact_rows(rng, row_count, variances, axes):
    """Returns rows whose sample covariance has exactly these eigenpairs."""
    rows = rng.standard_normal((row_count, len(variances)))
    rows -= rows.mean(axis=0)
    rows = rows @ np.linalg.inv(np.linalg.cholesky(np.cov(rows.T))).T
    return (rows * np.sqrt(variances)) @ axes.T


def make_domains(rng, row_count, gap=0.5):
    """Three domains that share two axes. `gap` is the relative one after eigenvalue K."""
    variances = 0.6 ** np.arange(P) + 0.01 * np.linspace(1, 0.5, P)
    variances[K:] *= (1 - gap) * variances[K - 1] / variances[K]
    shared = make_random_rotation(rng, P)
    domains = []
    for _ in range(3):
        axes = shared.copy()
        axes[:, 2:8] = axes[:, 2:8] @ make_random_rotation(rng, 6)
        domains.append(make_exact_rows(rng, row_count, variances, axes))
    return stack_domains(domains)


def make_response(rng, X):
    scores = (X[:, :2] - X[:, :2].mean(axis=0)) / X[:, :2].std(axis=0)
    return scores[:, 0] + 0.5 * (scores[:, 1] + 1) ** 2 + 0.1 * rng.standard_normal(len(X))


def assert_within_tolerance(model, expected):
    assert compute_subspace_distance(model.components_, expected.components_) <= TOLERANCE
    name = "eigenvalues_" if hasattr(expected, "ridge_") else "explained_variance_"
    count = len(expected.components_)
    assert_allclose(getattr(model, name)[:count], getattr(expected, name)[:count], rtol=TOLERANCE)
    for name in ("block_sizes_", "invariant_dim_"):
        assert_array_equal(getattr(model, name, 0), getattr(expected, name, 0))


@pytest.fixture(scope="module")
def tall():
    rng = np.random.default_rng(0)
    X, labels = make_domains(rng, 60_000)
    return X.astype(np.float32), make_response(rng, X), labels


@pytest.mark.parametrize("estimator", CHECKED, ids=repr)
def test_auto_uses_single_precision_for_well_conditioned_float32(tall, estimator):
    model = fit(estimator, *tall)
    expected = fit(estimator, *tall, "double")
    assert (model.precision_, expected.precision_) == ("single", "double")
    assert not np.array_equal(model.components_, expected.components_)
    assert_within_tolerance(model, expected)


@pytest.mark.parametrize("estimator", CHECKED + CROSS_VALIDATED, ids=repr)
def test_float64_input_uses_single_precision_only_on_request(tall, estimator):
    X, y, labels = (values[::10] for values in tall)
    X = X.astype(np.float64)
    model, expected = (fit(estimator, X, y, labels, name) for name in ("auto", "double"))
    assert model.precision_ == "double"
    assert_array_equal(model.transform(X), expected.transform(X))
    single = fit(estimator, X, y, labels, "single")
    assert single.precision_ == "single"
    assert 0 < compute_subspace_distance(single.components_, expected.components_) < 1e-3


DISTORTIONS = {
    "mixed_units": lambda rng, X: X * np.logspace(0, rng.uniform(1, 12), P) * 1e-6,
    "offset": lambda rng, X: X + 1e4,
    "collinear": lambda rng, X: X[:, :1] + 10 ** rng.uniform(-4, -0.5) * X,
    "duplicate_columns": lambda rng, X: np.tile(X[:, : rng.choice([2, 4, 16])], P)[:, :P],
    "binary": lambda rng, X: 0.3 * (rng.uniform(0, 0.5) < X),
    "large": lambda rng, X: X * 10 ** rng.uniform(15, 37),
    "small": lambda rng, X: X * 10 ** rng.uniform(-40, -15),
}


@pytest.mark.parametrize("kind", DISTORTIONS)
@pytest.mark.parametrize("seed", range(2))
def test_auto_stays_within_its_tolerance(kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    X, labels = make_domains(rng, 12_000)
    y = make_response(rng, X)
    X = DISTORTIONS[kind](rng, X).astype(np.float32)
    for estimator in CHECKED:
        expected = fit(estimator, X, y, labels, "double")
        assert_within_tolerance(fit(estimator, X, y, labels), expected)


@pytest.mark.parametrize("gap", 10.0 ** np.arange(-8, 0))
def test_auto_repeats_in_double_precision_for_a_near_tie_at_k(gap):
    X, labels = make_domains(np.random.default_rng(1), 4000, gap)
    X = X.astype(np.float32)
    for estimator, rows in ((ap.AnchorPCA(K), X), (ap.PCA(K), X[:4000])):
        model = fit(estimator, rows, None, labels)
        assert_within_tolerance(model, fit(estimator, rows, None, labels, "double"))
        if not 1e-5 < gap < 0.1:
            assert model.precision_ == ("single" if gap == 0.1 else "double")


@pytest.mark.parametrize("distance", [-1e-9, 1e-9, 1e-2])
def test_auto_repeats_in_double_precision_at_a_block_boundary(tall, distance):
    spectrum = fit(ap.AnchorPCA(K), *tall, "double").agreement_spectrum_
    estimator = ap.AnchorPCA(K, block_tol=spectrum[0] - spectrum[K] + distance)
    model = fit(estimator, *tall)
    assert model.precision_ == ("single" if distance == 1e-2 else "double")
    assert_within_tolerance(model, fit(estimator, *tall, "double"))


def test_auto_repeats_in_double_precision_at_the_variance_fraction(tall):
    fraction = fit(ap.PCA(K), *tall, "double").explained_variance_ratio_.sum()
    for offset, count in ((-1e-10, K), (1e-10, K + 1)):
        model = fit(ap.PCA(fraction + offset), *tall)
        assert (model.precision_, model.n_components_) == ("double", count)


@pytest.mark.parametrize(
    "estimator", [ap.PCA(), ap.PCR(), ap.AnchorPCA(20), ap.WorstCasePCA(20), ap.SIR()]
)
def test_single_precision_does_not_mistake_rounding_for_variance(tall, estimator):
    X, y, labels = (values[::50] for values in tall)
    X = np.hstack([X[:, :16], -X[:, :16]])
    model = fit(estimator, X, y, labels, "single")
    assert model.precision_ == "double"
    assert_array_equal(model.components_, fit(estimator, X, y, labels, "double").components_)


@pytest.mark.parametrize("method", ["transform", "inverse_transform", "predict"])
def test_new_float32_rows_are_multiplied_in_the_precision_of_the_fit(rng, method):
    X = (rng.normal(size=(500, 40)) + 1e4).astype(np.float32)
    y = rng.normal(size=(500, 12))
    auto, double = (
        ap.PCR(12, precision=name).fit(X.astype(float), y) for name in ("auto", "double")
    )
    if method == "inverse_transform":
        X = 1e4 * double.transform(X)
    double.set_params(precision="auto")
    actual, expected = getattr(auto, method)(X), getattr(double, method)(X)
    assert actual.dtype == expected.dtype
    assert_array_equal(actual, getattr(auto, method)(np.asfortranarray(X)))
    assert_array_equal(expected, getattr(auto, method)(X.astype(float)).astype(expected.dtype))
    assert 0 < np.abs(actual - expected).max() < 1e-6 * np.abs(expected).max()


@pytest.mark.parametrize("precision", ["auto", "double"])
def test_both_precisions_are_bit_identical_at_any_thread_count(rng, precision):
    X = (rng.normal(size=(9000, 270)) / np.arange(1, 271)).astype(np.float32)
    labels = rng.choice(3, len(X))
    results = []
    for thread_count in (1, 2, 3, 16, 64):
        original_limit = ap._core.limit_threads(thread_count)
        try:
            with threadpool_limits(thread_count, user_api="openmp"):
                assert ap._core.thread_count() == thread_count
                models = [fit(m, X, None, labels, precision) for m in (ap.PCA(K), ap.AnchorPCA(K))]
                results.append(np.hstack([model.transform(X) for model in models]))
        finally:
            ap._core.limit_threads(original_limit)
        assert {model.precision_ for model in models} == {precision.replace("auto", "single")}
        assert_array_equal(results[-1], results[0])


@pytest.mark.parametrize("estimator", [*CHECKED[1:4], *CHECKED[6:8], *CROSS_VALIDATED], ids=repr)
def test_unknown_precision_is_rejected(tall, estimator):
    with pytest.raises(ValueError, match=r"precision must be one of .* got 'float32'"):
        fit(estimator, *tall, "float32")
