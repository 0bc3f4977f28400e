import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

import anchorpca_native as ap
from anchorpca_native import reference
from helpers import assert_same_results, compute_angle_in_degrees, make_random_domains, read_table

METHODS = {
    ap.SIR: reference.sir,
    ap.SAVE: reference.save,
    ap.DirectionalRegression: reference.directional_regression,
}


def make_regression_data(rng, n_samples, n_features):
    (X,) = make_random_domains(rng, [n_samples], n_features)
    return X * rng.uniform(0.1, 10, n_features), X[:, 0] + X[:, 1] ** 2 / 5 + rng.normal(
        size=n_samples
    )


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("estimator", METHODS)
@pytest.mark.parametrize(
    ("shape", "ridge"),
    [((3000, 9), "auto"), ((150, 33), "auto"), ((150, 33), 0), ((45, 120), "auto")],
)
def test_fit_matches_the_reference(rng, estimator, shape, ridge):
    X, y = make_regression_data(rng, *shape)
    model = estimator(3, n_slices=6, ridge=ridge).fit(X, y)
    expected = METHODS[estimator](X, y, 3, n_slices=6, ridge=ridge)
    assert_same_results(model, expected, skip=["dimension_tests"])
    assert_allclose(model.transform(X), (X - X.mean(axis=0)) @ model.components_.T, atol=1e-10)
    if estimator is ap.SIR:
        tests = [list(vars(test).values()) for test in expected.dimension_tests]
        assert_allclose(model.dimension_tests_, tests, rtol=1e-7)


@settings(max_examples=200)
@given(
    st.lists(st.integers(0, 4) | st.integers(0, 40), min_size=8, max_size=90), st.integers(3, 12)
)
def test_slices_match_the_reference_with_tied_responses(values, n_slices):
    y = np.array([*values, -1])
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    model = ap.SIR(1, n_slices=n_slices).fit(X, y)
    assert_array_equal(model.slice_counts_, np.bincount(reference.slice_labels(y, n_slices)))


@pytest.mark.parametrize("estimator", METHODS)
def test_tied_responses_give_the_same_components_in_any_row_order(rng, estimator):
    X, y = make_regression_data(rng, 500, 6)
    y, order = y.round(), rng.permutation(500)
    expected = estimator().fit(X, y).components_
    assert_allclose(estimator().fit(X[order], y[order]).components_, expected, atol=1e-10)


def make_factorial_design():
    """Return X with identity correlation, and y that is even and symmetric in three features."""
    X = np.array(list(itertools.product([-1.0, 0, 1], repeat=5)))
    return X * [0.1, 3, 7, 1, 0.3] + 0.7, (X[:, :3] ** 2).sum(axis=1)


@pytest.mark.filterwarnings("ignore::anchorpca_native.LowRankWarning")
@pytest.mark.parametrize("estimator", METHODS)
@pytest.mark.parametrize("n_components", [2, 4])
@pytest.mark.parametrize("design", ["factorial", "collinear", "wide", "wide one-hot"])
def test_tied_eigenvalues_give_the_same_components_in_any_row_order(
    rng, estimator, n_components, design
):
    X, y = make_factorial_design()
    ridge = "auto"
    if design == "collinear":
        X = np.column_stack([X, X[:, :2] @ [1, 2], np.ones(len(X))])
    elif design == "wide":  # Without a ridge, the whitened rows form a regular simplex.
        X, y, ridge = make_random_domains(rng, [24], 60)[0], np.arange(24) % 6, 0
    elif design == "wide one-hot":
        X, y = np.tile(np.eye(24), 2), np.arange(24) % 6
    expected = METHODS[estimator](X, y, n_components, ridge=ridge)
    for _ in range(3):
        order = rng.permutation(len(X))
        model = estimator(n_components, ridge=ridge).fit(X[order], y[order])
        assert_allclose(model.components_, expected.components, rtol=0, atol=1e-9)


@pytest.mark.filterwarnings("ignore::anchorpca_native.LowRankWarning")
@pytest.mark.parametrize("estimator", METHODS)
@pytest.mark.parametrize("ridge", [0, 1e9])
def test_eigenvalues_that_are_zero_within_rounding_are_exactly_zero(estimator, ridge):
    X, y = make_factorial_design()
    nonzero_count = 0 if estimator is ap.SIR else 3
    model, reference_fit = estimator(ridge=ridge).fit(X, y), METHODS[estimator](X, y, ridge=ridge)
    for eigenvalues in (model.eigenvalues_, reference_fit.eigenvalues):
        assert_array_equal(eigenvalues != 0, np.arange(5) < nonzero_count)
    # Each slice is a copy of X, so no method has a nonzero eigenvalue.
    model = estimator(ridge=ridge).fit(np.tile(X, (3, 1)), np.repeat([0, 1, 2], len(X)))
    assert_array_equal(model.eigenvalues_, np.zeros(5))


def test_small_distinct_eigenvalues_are_not_treated_as_ties():
    # Slices 2j and 2j + 1 have means of plus and minus offsets[j] along feature j.
    offsets = np.array([1, 1e-4, 2e-4, 3e-4])
    means = np.kron(np.diag(offsets), [[1], [-1]])
    X = (means[:, None] + np.vstack([np.eye(4), -np.eye(4)])).reshape(64, 4)
    y = np.repeat(np.arange(8), 8)
    for components in (ap.SIR(4).fit(X, y).components_, reference.sir(X, y, 4).components):
        assert_allclose(components, np.eye(4)[[0, 3, 2, 1]], rtol=0, atol=1e-6)


@pytest.mark.parametrize("estimator", METHODS)
def test_memory_is_checked_before_the_rows_are_read(estimator):
    # Reading any row would raise ValueError.
    X = np.broadcast_to(np.nan, (500_001, 200_000))
    with pytest.raises(MemoryError, match=r"\d+\.\d GB"):
        estimator().fit(X, np.arange(len(X)) % 3)


@pytest.mark.parametrize("n_slices", [2, 3, 10])
def test_tie_group_larger_than_a_slice_is_a_separate_slice(rng, n_slices):
    model = ap.SIR(1, n_slices=n_slices).fit(rng.normal(size=(100, 3)), [0, 1, 2] + [9] * 97)
    assert model.slice_counts_[-1] == 97


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: np.array([f"c{v:02}" for v in y]),
        lambda y: [f"c{v:02}" for v in y],
        lambda y: pd.Series([f"c{v:02}" for v in y]),
        lambda y: pl.Series([f"c{v:02}" for v in y]),
        pd.Categorical,
        lambda y: pd.DataFrame({"y": pd.Categorical(y)}),
    ],
)
def test_labels_get_one_slice_each(rng, convert):
    X, y = rng.normal(size=(300, 4)), rng.integers(0, 15, 300)
    expected = ap.SIR(n_slices=None).fit(X, y)
    assert_array_equal(expected.slice_counts_, np.bincount(y))
    assert_allclose(ap.SIR().fit(X, convert(y)).components_, expected.components_)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        pd.Series,
        pl.Series,
        lambda y: y[:, None],
        lambda y: y.astype(object),
        lambda y: y.astype("M8[D]"),
        lambda y: pd.DataFrame({"category_strength": y}),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(pd.to_datetime(y, unit="D", utc=True)),
    ],
)
def test_numbers_are_sliced_in_any_container(rng, convert):
    X, y = rng.normal(size=(300, 4)), rng.permutation(300)
    assert_allclose(ap.SIR().fit(X, convert(y)).components_, ap.SIR().fit(X, y).components_)


def test_constant_and_collinear_columns_are_dropped(rng):
    X, y = make_regression_data(rng, 900, 4)
    padded_X = np.column_stack([1e12 * X, 1e12 * (X[:, 0] - X[:, 1]), np.full(900, 14.62)])
    model = ap.SIR().fit(padded_X, y)
    assert_allclose(model.eigenvalues_, ap.SIR().fit(X, y).eigenvalues_)
    assert_array_equal(model.components_[:, -1], 0)


def test_float32_rounding_does_not_increase_the_rank(rng):
    X, y = make_regression_data(rng, 900, 3)
    collinear_X = X @ rng.normal(size=(3, 7)) + 1e4
    model = ap.SIR().fit(collinear_X.astype(np.float32), y)
    assert_allclose(model.eigenvalues_, ap.SIR().fit(X, y).eigenvalues_, atol=1e-4)


def test_sir_returns_fewer_components_than_slices(rng):
    X, y = make_regression_data(rng, 200, 5)
    with pytest.warns(ap.LowRankWarning, match="1 of the 3 .* 2 slices"):
        assert ap.SIR(3).fit(X, y > np.median(y)).components_.shape == (1, 5)


def test_automatic_n_components_follows_the_dimension_test(rng):
    X = rng.normal(size=(3000, 8))
    two_index_y = X[:, 0] / (0.5 + (X[:, 1] + 1.5) ** 2) + 0.2 * rng.normal(size=3000)
    assert ap.SIR("auto").fit(X, two_index_y).n_components_ == 2
    assert ap.SIR("auto").fit(X, rng.normal(size=3000)).n_components_ == 1
    with pytest.raises(ValueError, match="n_samples > 2 \\* n_features"):
        ap.SIR("auto").fit(X[:16], two_index_y[:16])


def test_only_second_moment_methods_detect_symmetric_dependence(rng):
    X = rng.normal(size=(2000, 10))
    y = X[:, 0] ** 2 + X[:, 1] + 0.1 * rng.normal(size=2000)
    sir, *others = (
        compute_angle_in_degrees(m().fit(X, y).components_, np.eye(10, 2)) for m in METHODS
    )
    assert sir > 60
    assert max(others) < 10


def test_eigenvalues_match_the_r_package_dr(data_directory):
    ais, banknotes = (
        read_table(data_directory / "ais.csv"),
        read_table(data_directory / "banknote.csv"),
    )
    sir = ap.SIR(n_slices=11).fit(ais[:, :-1], ais[:, -1]).eigenvalues_[:4]
    assert_allclose(sir, [0.957661631, 0.245041613, 0.107075941, 0.090413047], rtol=0, atol=1e-9)
    save = ap.SAVE().fit(banknotes[:, :-1], banknotes[:, -1]).eigenvalues_[:4]
    assert_allclose(save, [0.87239404, 0.42288351, 0.12792117, 0.03771284], rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "n_slices", "ridge", "angle"),
    [
        ("base", 10, 1e-6, 34.7),
        ("base", 5, 1e-6, 71.6),
        ("base", 20, 1e-6, 37.3),
        ("base", 40, 1e-6, 40.8),
        ("noise030", 10, 1e-6, 51.9),
        ("noise005", 10, 1e-6, 82.4),
        ("noise005", 10, 0.1, 57.5),
        ("symmetric", 10, 1e-6, 81.3),
    ],
)
def test_subspace_angles_match_expected_values_on_the_demonstration_data(
    demo, name, n_slices, ridge, angle
):
    model = ap.SIR(n_slices=n_slices, ridge=ridge).fit(demo[f"{name}_X"], demo[f"{name}_y"])
    assert compute_angle_in_degrees(model.components_, demo[f"{name}_loadings"]) == pytest.approx(
        angle, abs=0.05
    )


def test_sir_lowers_and_pca_raises_nearest_neighbour_error(demo):
    X, y = demo["base_X"], demo["base_y"]
    sir, pca = ap.SIR(ridge=1e-6).fit(X, y), ap.PCA(2).fit(X)
    assert_allclose(sir.eigenvalues_[:4], [0.770, 0.195, 0.072, 0.057], atol=5e-4)
    assert compute_angle_in_degrees(pca.components_, demo["base_loadings"]) == pytest.approx(
        79.9, abs=0.05
    )
    errors = [
        cross_val_predict(KNeighborsRegressor(5), Z, y, cv=LeaveOneOut()) - y
        for Z in (X, pca.transform(X), sir.transform(X))
    ]
    assert_allclose(np.sqrt(np.mean(np.square(errors), axis=1)), [3.355, 4.463, 2.414], atol=5e-4)


def test_the_automatic_ridge_handles_spectra_with_more_features_than_rows(data_directory):
    table = read_table(data_directory / "gasoline.csv")
    model = ap.SIR(1, n_slices=5).fit(table[:50, 1:], table[:50, 0])
    assert abs(np.corrcoef(model.transform(table[50:, 1:])[:, 0], table[50:, 0])[0, 1]) > 0.95
