"""The NumPy reference against published figures, worked examples and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ortho_group
from sklearn.covariance import oas
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from anchorpca_native import reference as ref
from helpers import compute_angle_in_degrees, read_table


@pytest.fixture(scope="module")
def batches(gas):
    return ref.split_domains(gas["X"], gas["batch"])


def make_diagonal_moments(*variances, rotation=None, count=None):
    covariances = np.array([np.diag(v) for v in variances], dtype=float)
    if rotation is not None:
        covariances = rotation @ covariances @ rotation.T
    return ref.Moments(covariances, None if count is None else np.full(len(variances), count))


def test_large_offset_leaves_variances_unchanged():
    X = np.tile([[2.0, 0], [-2, 0], [0, 1], [0, -1]], (5, 1))
    moments = ref.domain_moments([X, X + 1e9, (X + 1e4).astype(np.float32)])
    assert_allclose(moments.covariances, [np.diag([40 / 19, 10 / 19])] * 3)


def test_only_a_constant_column_gets_scale_one(rng):
    X = np.column_stack([np.full(700, 14.62), 1e-12 * rng.normal(size=700)])
    fit = ref.anchor_pca([X[:300], X[300:]], 1, scale=True)
    assert_allclose(fit.scale, [1, X[:, 1].std(ddof=1)])


def test_uncentred_covariance_is_about_zero(rng):
    X = rng.normal(3, 1, (30, 4))
    fit = ref.anchor_pca([X], 2, center=False)
    assert_allclose(fit.explained_variance, np.linalg.eigvalsh(X.T @ X / 29)[:1:-1])
    assert not fit.mean.any()


@pytest.mark.parametrize("k", [10, 20])
@pytest.mark.parametrize("penalty", ["0", "1", "10", "inf"])
def test_gas_ratios_match_the_authors_package(batches, expected, k, penalty):
    published = expected["gas_sources_1_to_6_scaled"][f"k={k}"]
    fit = ref.anchor_pca(batches[:6], k, penalty=float(penalty), scale=True)
    ratios = published["explained_variance_ratio_by_batch"][f"penalty={penalty}"]
    assert_allclose(ref.evaluate(fit, batches).explained_variance_ratio, ratios, rtol=0, atol=1e-8)
    assert fit.block_sizes.tolist() == published["block_sizes"]
    components, _ = ref.anchor_components(batches[:6], k, penalty=float(penalty), scale=True)
    assert_allclose(components, fit.components, atol=1e-10)


def test_one_row_dominates_the_variance_of_gas_batch_nine(gas, batches):
    report = ref.evaluate(ref.anchor_pca(batches[:6], 20, scale=True), batches[8:9])
    assert np.flatnonzero(gas["batch"] == 9)[report.largest_row[0]] == 9871
    assert report.largest_row_share[0] == pytest.approx(0.93, abs=0.005)


def test_report_splits_the_shift_and_finds_the_best_ratio():
    fit = ref.anchor_pca(make_diagonal_moments([3, 2, 1], [3, 2, 1]), 2)
    target = ref.Moments(np.diag([5.0, 1, 4])[None], means=np.array([[3.0, 4, 12]]))
    report = ref.evaluate(fit, target)
    assert_allclose([report.explained_variance_ratio, report.best_ratio], [[0.6], [0.9]])
    assert_allclose([report.shift_inside, report.shift_outside], [[5], [12]])
    assert_allclose(report.agreement, 0.5)


def test_tied_directions_get_equal_weights():
    fit = ref.anchor_pca(make_diagonal_moments([1, 1, 1], [1, 1, 1], [3, 2, 1]), 1, penalty=10)
    assert_allclose(fit.components, [[1, 0, 0]], atol=1e-12)
    assert_allclose(fit.agreement_spectrum, [5 / 9, 2 / 9, 2 / 9])


def test_directions_without_variance_get_no_weight(rng):
    small, large = rng.normal(size=(3, 8)), rng.normal(size=(50, 8))
    fit = ref.anchor_pca([small, large], 5)
    assert fit.agreement_spectrum.sum() == pytest.approx((2 + 5) / 2)
    assert_allclose(ref.anchor_pca([small[::-1], large], 5).components, fit.components, atol=1e-10)


def test_block_within_tolerance_of_zero_includes_the_null_space():
    fit = ref.anchor_pca(
        make_diagonal_moments([3, 0, 2, 0, 0, 0, 0], [0, 3, 2, 0, 0, 0, 0]), 1, block_tol=0.6
    )
    assert fit.block_sizes.tolist() == [7]
    assert_allclose(fit.components, np.eye(7)[[2]], atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_huge_penalty_keeps_the_pooled_tie_break(seed):
    rotation = ortho_group.rvs(4, random_state=seed)
    moments = make_diagonal_moments([5, 9, 1, 0.1], [5, 1, 7, 0.1], rotation=rotation)
    fit = ref.anchor_pca(moments, 2, penalty=1e18)
    assert_allclose(np.abs(fit.components @ rotation), np.eye(2, 4), atol=1e-10)


def test_one_domain_gives_pca(rng):
    X = rng.normal(size=(40, 6))
    assert_allclose(ref.anchor_pca([X], 3).components, ref.pca(X, 3).components, atol=1e-10)


def test_first_block_is_not_necessarily_invariant():
    assert (
        ref.anchor_pca(make_diagonal_moments([3, 1, 1], [1, 3, 1], [1, 1, 3]), 1).invariant_dim == 0
    )
    fit = ref.anchor_pca(
        make_diagonal_moments(*[[5, 10, 1, 0.1]] * 49, [5, 0, 1, 0.1], count=1000), 2
    )
    assert fit.block_sizes.tolist() == [2]
    assert_allclose(fit.invariant_components, [[1, 0, 0, 0]], atol=1e-12)


def test_cross_validated_penalty_explains_86_percent_of_gas_target_variance(batches):
    fit = ref.anchor_pca_cv(batches[:6], 20, scale=True)
    assert fit.cv_scores.shape == (11, 6)
    assert ref.evaluate(fit, batches[6:]).explained_variance_ratio.mean() >= 0.86


def test_forward_validation_is_scale_invariant(rng):
    domains = [rng.normal(size=(40, 5)) * rng.uniform(1, 3, 5) for _ in range(5)]
    fit = ref.anchor_pca_cv(domains, cv="forward")
    rescaled = ref.anchor_pca_cv([1000 * X for X in domains], cv="forward")
    assert_allclose(rescaled.components, fit.components, atol=1e-9)
    first_fold = ref.evaluate(ref.anchor_pca(domains[:2]), domains[2:3])
    assert fit.cv_scores.shape == (11, 3)
    assert_allclose(fit.cv_scores[-1, 0], first_fold.explained_variance_ratio)


@pytest.mark.parametrize(
    ("objective", "normalize", "loss"),
    [
        ("variance", False, -7 / 4),
        ("reconstruction", False, 7 / 4),
        ("regret", False, 3 / 4),
        ("variance", True, -1 / 2),
        ("reconstruction", True, 1 / 2),
        ("regret", True, 3 / 14),
    ],
)
def test_worst_case_attains_its_lower_bound_at_tied_eigenvalues(objective, normalize, loss):
    fit = ref.worst_case_pca(
        make_diagonal_moments([4, 1], [1, 2]), 1, objective=objective, normalize=normalize
    )
    assert_allclose([fit.loss, fit.lower_bound], loss, atol=1e-7)


def test_worst_case_reports_a_nonzero_duality_gap():
    lines = [[np.cos(angle), np.sin(angle)] for angle in np.radians([0, 60, 120])]
    moments = ref.Moments(np.array([np.outer(u, u) for u in lines]))
    fit = ref.worst_case_pca(moments, 1, objective="variance")
    assert_allclose([fit.loss, fit.lower_bound], [-1 / 4, -1 / 2], atol=1e-7)


def test_worst_case_is_proved_optimal_on_gas(batches):
    fit = ref.worst_case_pca(batches[:6], 20, scale=True)
    ratios = 100 * ref.evaluate(fit, batches).explained_variance_ratio
    assert fit.loss == pytest.approx(0.0177097, abs=5e-8)
    assert fit.loss - fit.lower_bound < 1e-8
    assert_allclose([ratios[:6].mean(), ratios[6:].mean()], [98.02, 75.62], atol=0.005)


def test_wald_statistics_match_under_any_rotation(data_directory, expected):
    with np.load(data_directory / "invariance_test.npz") as archive:
        covariances, counts = archive["covariances"], archive["counts"]
    rotation = ortho_group.rvs(10, random_state=0)
    published = expected["invariance_test_k=5"]
    for matrices in (covariances, rotation @ covariances @ rotation.T):
        actual = [ref.invariance_statistic(matrices, counts, 5, row["dim"]) for row in published]
        assert_allclose(actual, [row["statistic"] for row in published], rtol=0, atol=1e-6)
    result = ref.find_invariant_subspace(ref.Moments(covariances, counts), 5)
    assert (result.dim, result.kurtosis) == (2, None)
    assert [test.df for test in result.tests] == [row["df"] for row in published[:4]]


def test_direction_outside_a_top_space_is_rejected():
    result = ref.find_invariant_subspace(
        make_diagonal_moments([3, 1, 2], [3, 1, 2], [1, 3, 2], count=99), 1
    )
    assert (result.dim, result.tests[0].statistic, result.tests[0].p_value) == (0, np.inf, 0)


def test_bootstrap_holds_its_level_where_chi_squared_does_not(rng):
    standard_deviations = np.sqrt([8, 7, 6, 5, 3, 2.5, 2, 1.5, 1, 0.5])
    samples = [
        [rng.normal(size=(50, 10)) * standard_deviations for _ in range(5)] for _ in range(30)
    ]

    def count_rejections(n_draws):
        return sum(ref.find_invariant_subspace(s, 4, n_draws=n_draws).dim < 4 for s in samples)

    assert count_rejections(19) <= 4
    assert count_rejections(0) >= 12


def test_kurtosis_factor_matches_student_rows(rng):
    rows = rng.normal(size=(2, 50_000, 4)) * [4, 3, 2, 1]
    rows[1] /= np.sqrt(rng.chisquare(12, (50_000, 1)) / 12)
    result = ref.find_invariant_subspace(list(rows), 2, n_draws=0)
    assert_allclose(result.kurtosis, [1, (12 - 2) / (12 - 4)], rtol=0.03)


@pytest.mark.parametrize("shape", [(60, 8), (8, 60)])
@pytest.mark.parametrize("n_components", [3, 0.8])
def test_pca_matches_scikit_learn(rng, shape, n_components):
    X = rng.normal(5, 1, shape)
    fit, sklearn_fit = ref.pca(X, n_components), PCA(n_components, svd_solver="full").fit(X)
    assert_allclose(fit.components, sklearn_fit.components_, atol=1e-10)
    assert_allclose(fit.explained_variance, sklearn_fit.explained_variance_)
    assert_allclose(fit.explained_variance_ratio, sklearn_fit.explained_variance_ratio_)
    assert_allclose(ref.alternating_pca(X, fit.n_components).components, fit.components, atol=1e-7)


@pytest.mark.parametrize("shape", [(60, 8), (8, 60)])
@pytest.mark.parametrize("responses", [(), (3,)])
def test_pcr_with_all_components_is_ridge_or_least_squares(rng, shape, responses):
    X, y = rng.normal(5, 1, shape), rng.normal(size=(shape[0], *responses))
    for alpha, model in [(0.0, LinearRegression()), (2.5, Ridge(2.5))]:
        fit = ref.pcr(X, y, alpha=alpha)
        assert_allclose(fit.coef, model.fit(X, y).coef_, atol=1e-10)
        assert_allclose(fit.intercept, model.intercept_, atol=1e-10)


def test_pcr_path_contains_every_smaller_fit(rng):
    X, y = rng.normal(5, [1, 2, 3, 4], (30, 4)), rng.normal(size=30)
    path = ref.pcr(X, y, scale=True)
    scores = PCA(2).fit_transform(X / X.std(axis=0))
    predictions = LinearRegression().fit(scores, y).predict(scores)
    assert_allclose(X @ path.coef_path[1] + path.intercept_path[1], predictions)


def test_pcr_leave_one_out_matches_on_gasoline(data_directory, expected):
    table = read_table(data_directory / "gasoline.csv")[:50]
    fit = ref.pcr_cv(table[:, 1:], table[:, 0], 10, cv=50)
    published = expected["gasoline_first_50_rows_pcr_leave_one_out_rmse_k=1..10"]
    assert_allclose(fit.cv_rmse[1:], published, atol=1e-6)
    assert fit.n_components == 8
    assert ref.pcr_cv(table[:, 1:], table[:, 0], 10, cv=50, selection="one-se").n_components == 4


def test_excess_risk_agrees_with_simulation(rng):
    X, coef = rng.normal(size=(40, 6)) / np.arange(1, 7), rng.normal(size=6)
    exact = ref.pcr_excess_risk(X, coef, 0.25)
    responses = (X @ coef)[:, None] + rng.normal(0, 0.5, (40, 20_000))

    def compute_risk(estimates):
        return np.mean(((estimates - coef) @ X.T) ** 2)

    path = ref.pcr(X, responses, center=False).coef_path
    assert_allclose([compute_risk(0 * coef), *map(compute_risk, path)], exact.risk, rtol=0.02)
    ridge = ref.pcr(X, responses, alpha=40 * exact.ridge_penalty[3], center=False)
    assert compute_risk(ridge.coef) == pytest.approx(exact.ridge_risk[3], rel=0.02)
    assert np.all(np.maximum(exact.risk, exact.ridge_risk) <= exact.bound)


@pytest.mark.parametrize(
    ("y", "n_slices", "counts"),
    [
        (range(11), 3, [3, 3, 5]),
        (range(15), 4, [3, 3, 3, 3, 3]),
        ([0, 1, 2, 2, 3, 4, 5, 6, 7, 8], 3, [4, 3, 3]),
        ([0, 1, 2] + [9] * 97, 3, [3, 97]),
        ([0, 1, 2] + [9] * 97, 10, [1, 1, 1, 97]),
        ([0] + [1] * 9 + [2, 3], 3, [1, 9, 2]),
        (list("abcab"), 2, [2, 2, 1]),
    ],
)
def test_slices_respect_ties(y, n_slices, counts):
    assert_array_equal(np.bincount(ref.slice_labels(list(y), n_slices)), counts)


def test_sliced_eigenvalues_match_the_r_package_dr(data_directory):
    ais, banknotes = (
        read_table(data_directory / "ais.csv"),
        read_table(data_directory / "banknote.csv"),
    )
    sir = ref.sir(ais[:, :-1], ais[:, -1], n_slices=11).eigenvalues[:4]
    assert_allclose(sir, [0.957661631, 0.245041613, 0.107075941, 0.090413047], atol=1e-9)
    save = ref.save(banknotes[:, :-1], banknotes[:, -1]).eigenvalues[:4]
    assert_allclose(save, [0.87239404, 0.42288351, 0.12792117, 0.03771284], atol=1e-8)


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
def test_sir_angles_on_the_demonstration_data(demo, name, n_slices, ridge, angle):
    fit = ref.sir(demo[f"{name}_X"], demo[f"{name}_y"], n_slices=n_slices, ridge=ridge)
    actual = compute_angle_in_degrees(fit.components, demo[f"{name}_loadings"])
    assert actual == pytest.approx(angle, abs=0.05)


def test_sir_lowers_and_pca_raises_the_neighbour_regression_error(demo):
    X, y = demo["base_X"], demo["base_y"]
    sir = ref.sir(X, y, ridge=1e-6)
    assert_allclose(sir.eigenvalues[:4], [0.770, 0.195, 0.072, 0.057], atol=5e-4)
    errors = [
        cross_val_predict(KNeighborsRegressor(5), Z, y, cv=LeaveOneOut()) - y
        for Z in (X, X @ ref.pca(X, 2).components.T, X @ sir.components.T)
    ]
    assert_allclose(np.sqrt(np.mean(np.square(errors), axis=1)), [3.355, 4.463, 2.414], atol=5e-4)


def test_automatic_ridge_handles_more_features_than_rows(data_directory):
    table = read_table(data_directory / "gasoline.csv")
    X, y = table[:50, 1:], table[:50, 0]
    fit = ref.sir(X, y, 1, n_slices=5)
    shrinkage = oas(X / X.std(axis=0))[1]
    assert fit.ridge == pytest.approx(shrinkage / (1 - shrinkage) * (1 - 50 / 4010))
    assert abs(np.corrcoef(table[50:, 1:] @ fit.components[0], table[50:, 0])[0, 1]) > 0.95


def test_only_second_moments_detect_symmetric_dependence(rng):
    X = rng.normal(size=(2000, 10))
    y = X[:, 0] ** 2 + X[:, 1] + 0.1 * rng.normal(size=2000)
    sir, save, directional = (
        compute_angle_in_degrees(method(X, y).components, np.eye(10, 2))
        for method in (ref.sir, ref.save, ref.directional_regression)
    )
    assert sir > 60
    assert max(save, directional) < 10


def test_dimension_test_ignores_the_ridge(rng):
    X = rng.normal(size=(1000, 6))
    y = X[:, 0] / (0.5 + (X[:, 1] + 1.5) ** 2) + 0.1 * rng.normal(size=1000)
    unregularized, regularized = ref.sir(X, y, "auto", ridge=0), ref.sir(X, y, "auto", ridge=3)
    assert unregularized.n_components == regularized.n_components == 2
    assert regularized.dimension_tests[1].df == 5 * 8
    assert regularized.dimension_tests[1].statistic == pytest.approx(
        1000 * unregularized.eigenvalues[1:].sum()
    )


def test_partial_eigensolver_gives_the_same_components(rng):
    X = rng.normal(size=(30, 500))
    assert_allclose(ref.anchor_components([X], 3)[0], ref.pca(X, 3).components, atol=1e-10)
