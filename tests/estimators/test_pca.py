import decimal
import itertools

import numpy as np
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import anchorpca_native as ap
from anchorpca_native import reference
from helpers import (
    assert_same_results,
    compute_subspace_distance,
    make_diagonal_moments,
    make_random_domains,
    make_rows_with_singular_values,
)


@pytest.mark.parametrize("shape", [(300, 17), (17, 17), (18, 17), (25, 300)])
@pytest.mark.parametrize("n_components", [5, 0.9])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("scale", [True, False])
def test_pca_matches_the_reference(rng, shape, n_components, center, scale):
    (X,) = make_random_domains(rng, shape[:1], shape[1])
    options = {"center": center, "scale": scale}
    expected = reference.pca(X, n_components, **options)
    labels = np.arange(len(X)) % 3
    for data in (X, ap.DomainMoments.from_data(X, labels), [X[:1], X[1:]]):
        assert_same_results(ap.PCA(n_components, **options).fit(data), expected)


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("shape", [(400, 20), (21, 300)])
@pytest.mark.parametrize("condition", [1e2, 1e5, 1e7, 1e10])
def test_small_variances_keep_the_accuracy_of_an_svd(rng, shape, condition):
    X = make_rows_with_singular_values(rng, shape, np.geomspace(1, 1 / condition, 20))
    model = ap.PCA(20).fit(X)
    expected = sklearn.decomposition.PCA(20, svd_solver="full").fit(X)
    tolerance = max(1e-8, 1e-14 * condition)
    assert_allclose(model.explained_variance_, expected.explained_variance_, rtol=tolerance)
    assert_allclose(model.components_, expected.components_, atol=tolerance)
    assert_allclose(model.components_ @ model.components_.T, np.eye(20), atol=1e-10)


@pytest.mark.parametrize("shape", [(200, 12), (12, 200)])
def test_collinear_data_get_a_complete_orthonormal_basis(rng, shape):
    X = make_rows_with_singular_values(rng, shape, [5, 4, 3]) + 100
    model = ap.PCA().fit(X)
    assert model.n_components_ == 12
    assert_allclose(model.singular_values_, [5, 4, 3] + [0] * 9)
    assert_allclose(model.components_ @ model.components_.T, np.eye(12), atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(X)), X)


@pytest.mark.parametrize("shape", [(2000, 60), (40, 500), (30, 6)])
@pytest.mark.parametrize("options", [{}, {"center": False}, {"scale": True}])
def test_the_alternating_solver_reaches_the_eckart_young_error(rng, shape, options):
    (X,) = make_random_domains(rng, shape[:1], shape[1])
    model = ap.PCA(5, solver="alternating", **options).fit(X)
    singular_values = np.linalg.svd((X - model.mean_) / model.scale_, compute_uv=False)
    assert model.reconstruction_error(X).sum() == pytest.approx(
        np.sum(singular_values[5:] ** 2), rel=1e-10
    )
    assert_same_results(model, reference.pca(X, 5, **options))


def test_the_alternating_solver_warns_on_a_flat_spectrum(rng):
    X = make_rows_with_singular_values(rng, (60, 40), np.linspace(1.001, 1, 40))
    with pytest.warns(ConvergenceWarning, match="nearly flat"):
        ap.PCA(2, solver="alternating").fit(X)


@pytest.mark.parametrize("max_scale", [1e8, 1e11])
def test_a_high_variance_column_leaves_low_variance_components_accurate(rng, max_scale):
    X = rng.normal(size=(3000, 6)) * [0.1, 0.5, 1, 2, 3, max_scale]
    expected = reference.pca(X, 3).components
    halves = [X[:1000], X[1000:]]
    for data in (X, halves, ap.DomainMoments.from_data(halves)):
        assert_allclose(ap.PCA(3).fit(data).components_, expected, atol=1e-4)
    assert_allclose(ap.PCA(3, solver="alternating").fit(halves).components_, expected, atol=1e-4)
    assert compute_subspace_distance(ap.WorstCasePCA(3).fit(halves).components_, expected) < 0.05


@pytest.mark.parametrize("shape", [(300, 80), (80, 300)])
@pytest.mark.parametrize("small_value", [0, 1e-9])
def test_one_small_singular_value_is_found_among_many_zero_ones(rng, shape, small_value):
    X = make_rows_with_singular_values(rng, shape, [3, 2, 1, small_value])
    assert_allclose(ap.PCA(5).fit(X).singular_values_, [3, 2, 1, small_value, 0], rtol=1e-5)


@pytest.mark.parametrize("shape", [(300, 9), (9, 30)])
@pytest.mark.parametrize("solver", ["auto", "alternating"])
def test_large_constant_columns_leave_variances_unchanged(rng, shape, solver):
    X = rng.normal(size=shape) * 1e100
    X[:, [2, 5]] = 14.62e100
    model = ap.PCA(6, scale=True, solver=solver).fit(X)
    expected = reference.pca(np.delete(X, [2, 5], axis=1), 6, scale=True)
    assert_allclose(model.explained_variance_, expected.explained_variance)
    assert_allclose(model.components_[:, [2, 5]], 0, atol=1e-15)


def test_both_solvers_complete_a_basis_identically(rng):
    X = make_rows_with_singular_values(rng, (200, 8), [5, 4, 3])
    assert_allclose(
        ap.PCA(solver="alternating").fit(X).components_, ap.PCA().fit(X).components_, atol=1e-9
    )


def test_domains_without_counts_have_equal_weights():
    assert_allclose(ap.PCA().fit(make_diagonal_moments([4, 1], [2, 1])).explained_variance_, [3, 1])


def compute_exact_variances(base, mixing):
    """The variances of `base @ mixing`, by Jacobi's method in 150-digit arithmetic."""
    with decimal.localcontext(prec=150):
        to_decimal = np.vectorize(decimal.Decimal, otypes=[object])
        Z = to_decimal(base) @ to_decimal(mixing)
        Z -= Z.sum(axis=0) / len(Z)
        matrix = Z @ Z.T if len(Z) < Z.shape[1] else Z.T @ Z
        tolerance = matrix.trace() * decimal.Decimal("1e-130")
        while np.abs(np.triu(matrix, 1)).max() > tolerance:
            for i, j in itertools.combinations(range(len(matrix)), 2):
                if abs(matrix[i, j]) > tolerance:
                    ratio = (matrix[j, j] - matrix[i, i]) / (2 * matrix[i, j])
                    tangent = (1 / (abs(ratio) + (1 + ratio**2).sqrt())).copy_sign(ratio)
                    rotation = np.array([[1, tangent], [-tangent, 1]]) / (1 + tangent**2).sqrt()
                    matrix[:, [i, j]] = matrix[:, [i, j]] @ rotation
                    matrix[[i, j]] = rotation.T @ matrix[[i, j]]
        values = [float(value) * (value > 10**10 * tolerance) for value in matrix.diagonal()]
    return np.sort(values)[::-1] / (len(Z) - 1)


def make_mixed_unit_data(seed, n_samples, n_base_columns):
    """Correlated columns in units from 1e-15 to 1e15, with collinear and constant ones added."""
    rng = np.random.default_rng(seed)
    identity = np.eye(n_base_columns)
    unitless = rng.normal(size=(n_samples, n_base_columns)) @ (
        identity + rng.normal(size=identity.shape) / (2 * np.sqrt(n_base_columns))
    )
    exponents = np.sort(rng.choice(rng.uniform(-15, 15, 5), n_base_columns))
    exponents[2] = exponents[1]  # Their difference is a column too.
    base = (unitless + rng.normal(0, 10, n_base_columns)) * 10**exponents
    collinear = [1.7 * identity[-1], 0.3 * identity[0], identity[1] - identity[2]]
    mixing = np.column_stack([identity, *collinear, np.zeros(n_base_columns)])
    mixing = mixing[:, rng.permutation(mixing.shape[1])]
    return base @ mixing + 1e17 * ~mixing.any(axis=0), base, mixing


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("n_samples", "n_base_columns"), [(40, 6), (9, 16), (9, 5)])
def test_rank_and_variances_are_accurate_in_mixed_units(seed, n_samples, n_base_columns):
    X, base, mixing = make_mixed_unit_data(seed, n_samples, n_base_columns)
    expected = compute_exact_variances(base, mixing)
    rank = min(n_samples - 1, n_base_columns)
    assert np.count_nonzero(expected) == rank
    models = [
        ap.PCA().fit(X),
        ap.PCA(solver="alternating").fit(X),
        ap.PCA().fit(ap.DomainMoments.from_data(X, np.arange(n_samples) % 2)),
    ]
    for model in models:
        assert_allclose(model.explained_variance_, expected, rtol=1e-6)
        assert_allclose(model.components_ @ model.components_.T, np.eye(len(expected)), atol=1e-10)
        scores = model.transform(X)[:, :rank] / np.sqrt(expected[:rank])
        assert_allclose(np.cov(scores.T), np.eye(rank), atol=1e-6)
    assert_allclose(reference.pca(X).explained_variance, expected, rtol=1e-6)
    assert_allclose(ap.PCA(3).fit(X).explained_variance_, expected[:3], rtol=1e-6)

    y = base @ (1 / base.std(axis=0))
    regression = ap.PCR().fit(X, y)
    assert regression.n_components_ == rank
    assert_allclose(regression.predict(X), y, atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "alternating"])
@pytest.mark.parametrize("shape", [(40, 4), (7, 4)])
def test_a_sum_of_columns_in_different_units_adds_no_rank(rng, solver, shape):
    for _ in range(300):
        base = rng.normal(size=shape) * 10 ** np.sort(rng.uniform(-8, 8, 4))
        X = np.column_stack([base, 0.3 * base[:, 0], base[:, 1] + base[:, 2], 1.7 * base[:, 3]])
        assert np.count_nonzero(ap.PCA(solver=solver).fit(X).explained_variance_) == 4


@pytest.mark.parametrize("seed", range(3))
def test_rank_in_mixed_units_does_not_depend_on_the_row_count(seed):
    X, base, mixing = make_mixed_unit_data(seed, 40, 6)
    repeated = np.repeat(X, 2500, axis=0)
    expected = compute_exact_variances(base, mixing) * 39 * 2500 / (len(repeated) - 1)
    for data in (repeated, ap.DomainMoments.from_data(repeated)):
        assert_allclose(ap.PCA().fit(data).explained_variance_, expected, rtol=1e-6)
    actual = ap.PCA(solver="alternating").fit(repeated).explained_variance_
    assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(400, 60), (30, 60)])
@pytest.mark.parametrize("solver", ["auto", "alternating"])
def test_collinear_timestamps_leave_the_other_variances_unchanged(rng, shape, solver):
    features = rng.normal(size=shape) * 1e-6 / np.arange(1, 61)
    start = 1.7e18 + 3e11 * np.arange(shape[0])
    X = np.column_stack([start, features, start / 1000])
    design = np.vander(np.arange(shape[0]), 2)
    residuals = features - design @ np.linalg.lstsq(design, features)[0]
    model = ap.PCA(6, solver=solver).fit(X)
    assert_allclose(model.singular_values_[1:], np.linalg.svdvals(residuals)[:5], rtol=1e-8)


@pytest.mark.parametrize("shape", [(600, 300), (40, 300)])
@pytest.mark.parametrize("solver", ["auto", "alternating"])
def test_a_large_offset_adds_no_rank(rng, shape, solver):
    X = make_rows_with_singular_values(rng, shape, [5, 4, 3]) + rng.uniform(1e6, 2e6, shape[1])
    assert_allclose(ap.PCA(5, solver=solver).fit(X).singular_values_, [5, 4, 3, 0, 0], rtol=1e-7)


@pytest.mark.parametrize("n_constant_columns", [0, 30])
@pytest.mark.parametrize(("fraction", "expected"), [(0.8 - 1e-9, 1), (0.8, 1), (0.8 + 1e-9, 2)])
def test_a_variance_fraction_that_is_met_exactly_is_reached(n_constant_columns, fraction, expected):
    X = np.tile([[2.0, 0], [-2, 0], [0, 1], [0, -1]], (5, 1))
    X = np.pad(X, [(0, 0), (0, n_constant_columns)])
    for factor in np.geomspace(1e-9, 1e9, 40):
        assert reference.pca(X * factor, fraction).n_components == expected
        for data in (X * factor, ap.DomainMoments.from_data(X * factor)):
            assert ap.PCA(fraction).fit(data).n_components_ == expected
