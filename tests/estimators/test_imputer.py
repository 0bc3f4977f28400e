"""The values that GaussianImputer computes."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier

import anchorpca_native as ap
from anchorpca_native import reference as ref
from incomplete_data import compute_rmse, make_factor_rows, remove_values

# One column count for each form of covariance, with a row count per domain that suits it.
each_form = pytest.mark.parametrize(("n_features", "row_count"), [(21, 150), (261, 25)])


def impute(X, domains=None, **parameters):
    return ap.GaussianImputer(**parameters).fit_transform(X, domains=domains)


@pytest.mark.parametrize(
    ("counts", "n_features", "fraction", "parameters"),
    [
        ([70], 9, 0.3, {}),
        ([60, 3, 40], 13, 0.2, {}),
        ([30, 20], 6, 0.2, {"shrinkage": 0.05, "max_iter": 3, "tol": 0}),
        ([20], 257, 0.5, {"max_iter": 2}),
        ([60, 45], 257, 0.05, {"shrinkage": 0.5, "max_iter": 2}),
    ],
)
def test_results_agree_with_the_reference(rng, counts, n_features, fraction, parameters):
    X, labels = make_factor_rows(rng, counts, n_features, specificity=0.3)
    X[:, 2] = 7
    X = remove_values(rng, X, fraction)
    if len(counts) > 1 and n_features < 257:
        X[labels == 0, 1] = np.nan
    model = ap.GaussianImputer(**parameters).fit(X, domains=labels)
    seed = int.from_bytes(np.random.RandomState(0).bytes(8), "little")
    domains = ref.split_domains(X, labels)
    expected = ref.gaussian_imputer(domains, seed=seed, **parameters)
    assert (model.shrinkage_, model.n_iter_) == (expected.shrinkage, expected.n_iter)
    rows = [gaussian.impute(part) for gaussian, part in zip(expected.domains, domains, strict=True)]
    assert_allclose(model.transform(X, domains=labels), np.vstack(rows), rtol=0, atol=1e-7)
    assert_allclose(model.transform(X), expected.pooled.impute(X), rtol=0, atol=1e-7)


@pytest.mark.usefixtures("each_instruction_set")
def test_one_incomplete_feature_gets_the_least_squares_prediction(rng):
    # This is the maximum-likelihood solution in closed form (Anderson 1957).
    X, _ = make_factor_rows(rng, [200], 7)
    is_missing = X[:, 0] > np.quantile(X[:, 0], 0.7)
    design = np.column_stack([np.ones(200), X[:, :-1]])
    coefficients = np.linalg.lstsq(design[~is_missing], X[~is_missing, -1])[0]
    X[is_missing, -1] = np.nan
    imputed = impute(X, shrinkage=0, max_iter=500, tol=1e-12)
    assert_allclose(imputed[is_missing, -1], design[is_missing] @ coefficients, atol=1e-7)


@pytest.mark.usefixtures("each_instruction_set")
@each_form
def test_error_is_near_the_noise_and_observed_values_are_unchanged(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [row_count] * 3, n_features, specificity=0.2)
    incomplete = remove_values(rng, X)
    incomplete.flags.writeable = False
    imputed = impute(incomplete, labels)
    assert compute_rmse(imputed, X, incomplete) < 0.28
    assert_array_equal(imputed[~np.isnan(incomplete)], X[~np.isnan(incomplete)])


@each_form
def test_row_order_does_not_change_any_bit(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [row_count] * 3, n_features)
    X[:, :2] = X[:, :2].round()
    X = remove_values(rng, X)
    order = rng.permutation(len(X))
    shuffled = ap.GaussianImputer().fit(X[order], domains=labels[order])
    assert_array_equal(shuffled.transform(X, domains=labels), impute(X, labels))
    assert_allclose(impute(X, 2 - labels), impute(X, labels), rtol=0, atol=1e-9)


@each_form
def test_units_and_offsets_do_not_change_the_result(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [row_count] * 3, n_features)
    X = remove_values(rng, X)
    expected = impute(X, labels)
    units = 10.0 ** rng.integers(-170, 140, n_features)
    assert_allclose(impute(X * units, labels) / units, expected, rtol=0, atol=1e-9)
    offsets = 1e9 * rng.normal(size=(3, n_features))[labels]
    assert_allclose(impute(X + offsets, labels) - offsets, expected, rtol=0, atol=1e-5)


@each_form
def test_constant_features_are_imputed_exactly(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [row_count] * 3, n_features)
    X[:, 0], X[:, 1], X[:, 2] = 0, 0.1, 0.7 * labels
    assert_array_equal(impute(remove_values(rng, X), labels)[:, :3], X[:, :3])
    constant = np.full((20, n_features), 0.1)
    assert_array_equal(impute(remove_values(rng, constant)), constant)


@each_form
@pytest.mark.parametrize("shrinkage", ["auto", 0])
def test_collinear_features_are_recovered(rng, n_features, row_count, shrinkage):
    X, labels = make_factor_rows(rng, [row_count] * 3, n_features, noise=0)
    incomplete = remove_values(rng, X)
    assert compute_rmse(impute(incomplete, labels, shrinkage=shrinkage), X, incomplete) < 1e-3


@each_form
def test_independent_features_get_a_large_shrinkage(rng, n_features, row_count):
    X = rng.normal(size=(3 * row_count, n_features))
    assert ap.GaussianImputer().fit(remove_values(rng, X)).shrinkage_ >= 1


@each_form
def test_a_small_domain_borrows_the_shared_covariance(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [6, row_count, row_count], n_features)
    incomplete = remove_values(rng, X)
    assert compute_rmse(impute(incomplete, labels)[:6], X[:6], incomplete[:6]) < 0.35


def test_many_domains_of_two_rows_determine_the_shared_covariance(rng):
    X, labels = make_factor_rows(rng, [2] * 150, 20, offset=10)
    incomplete = X.copy()
    incomplete[::2] = remove_values(rng, X[::2])
    # The difference of two rows has noise of 0.2 * sqrt(2).
    assert compute_rmse(impute(incomplete, labels), X, incomplete) < 0.4


def test_labels_lower_the_error_if_covariances_differ(rng):
    X, labels = make_factor_rows(rng, [200] * 4, 16, specificity=0.5)
    incomplete = remove_values(rng, X)
    errors = [compute_rmse(impute(incomplete, d), X, incomplete) for d in (labels, None)]
    assert errors[0] < 0.6 * errors[1]


@each_form
@pytest.mark.parametrize("observed_count", [0, 3])
def test_a_feature_that_a_domain_lacks_follows_the_other_domains(
    rng, n_features, row_count, observed_count
):
    X, labels = make_factor_rows(rng, [row_count] * 3, n_features, offset=0)
    X[labels == 0] += (
        2 * X[-1]
    )  # A shift mostly along the factors, which predicts the lacking mean.
    incomplete = X.copy()
    incomplete[observed_count:row_count, :3] = np.nan
    assert compute_rmse(impute(incomplete, labels), X, incomplete) < 0.6


@each_form
def test_unrelated_offsets_are_not_amplified_into_a_lacking_feature(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [row_count] * 3, n_features, offset=5, noise=1e-3)
    incomplete = X.copy()
    incomplete[labels == 0, :8] = np.nan
    by_means = np.where(np.isnan(incomplete), np.nanmean(incomplete, axis=0), X)
    error = compute_rmse(impute(incomplete, labels), X, incomplete)
    assert error < 1.1 * compute_rmse(by_means, X, incomplete)


@each_form
def test_large_offsets_of_other_features_do_not_reach_a_lacking_feature(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [row_count] * 3, n_features, offset=0)
    X[:, 2::3] += 1e9 * labels[:, None]
    incomplete = X.copy()
    incomplete[labels == 0, :2] = np.nan
    assert compute_rmse(impute(incomplete, labels), X, incomplete) < 0.6


@each_form
def test_rows_and_domains_without_observed_values_get_means(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [row_count] * 2, n_features)
    padded = np.vstack([np.full((3, n_features), np.nan), X])
    imputed = impute(padded, [-1, -1, 1, *labels])
    expected = [X.mean(axis=0), X.mean(axis=0), X[labels == 1].mean(axis=0)]
    assert_allclose(imputed[:3], expected, rtol=0, atol=1e-12)


@each_form
def test_unseen_labels_use_the_pooled_gaussian(rng, n_features, row_count):
    X, labels = make_factor_rows(rng, [row_count] * 2, n_features)
    X = remove_values(rng, X)
    model = pickle.loads(pickle.dumps(ap.GaussianImputer().fit(X, domains=labels)))
    mixed = model.set_params(shrinkage=9).transform(X, domains=7 * labels)
    assert_allclose(mixed[labels == 1], model.transform(X)[labels == 1], rtol=0, atol=1e-10)
    assert_array_equal(mixed[labels == 0], impute(X, labels)[labels == 0])
    assert_array_equal(model.domains_, [0, 1])


def test_a_shifted_domain_that_lacks_one_of_two_features_gets_the_shared_regression():
    x = np.arange(100.0)
    imputed = impute(np.column_stack([x, np.where(x < 50, 2 * x, np.nan)]), x >= 50)
    assert_allclose(imputed[:, 1], 2 * x, rtol=0.01)


def test_labels_that_are_all_distinct_are_ignored(rng):
    X = remove_values(rng, make_factor_rows(rng, [50], 8)[0])
    assert_array_equal(impute(X, np.arange(50)), impute(X))


def test_smallest_inputs_get_the_observed_means():
    assert_array_equal(impute([[1.0], [np.nan], [3.0]]), [[1], [2], [3]])
    assert_array_equal(impute([[1, np.nan], [np.nan, 2]], ["a", "b"]), [[1, 2], [1, 2]])
    assert_array_equal(ap.GaussianImputer().fit([[1, 2]]).transform([[5, np.nan]]), [[5, 2]])


def test_wide_input_needs_no_square_matrix(rng):
    # One such matrix would take 320 GB.
    X, _ = make_factor_rows(rng, [6], 200_000)
    incomplete = remove_values(rng, X, 0.001)
    model = ap.GaussianImputer(shrinkage=1, max_iter=2).fit(incomplete)
    assert np.isfinite(model.transform(incomplete)).all()
    assert len(pickle.dumps(model)) < 2 * X.nbytes


@pytest.fixture(scope="module")
def standardized_gas(gas):
    is_source = gas["batch"] <= 6
    X = (gas["X"] - gas["X"][is_source].mean(axis=0)) / gas["X"][is_source].std(axis=0)
    anchor = ap.AnchorPCA(20).fit(X[is_source], domains=gas["batch"][is_source])
    return X, is_source, anchor


@pytest.mark.parametrize(("fraction", "min_overlap"), [(0.1, 0.92), (0.3, 0.86)])
def test_gas_subspace_survives_missing_values(rng, gas, standardized_gas, fraction, min_overlap):
    X, is_source, expected = standardized_gas
    labels = gas["batch"][is_source]
    imputed = impute(remove_values(rng, X[is_source], fraction), labels)
    components = ap.AnchorPCA(20).fit(imputed, domains=labels).components_
    assert np.sum((components @ expected.components_.T) ** 2) / 20 >= min_overlap


def test_a_failed_gas_sensor_costs_under_two_points_of_accuracy(gas, standardized_gas):
    X, is_source, anchor = standardized_gas
    imputer = ap.GaussianImputer().fit(X[is_source], domains=gas["batch"][is_source])
    classifier = KNeighborsClassifier().fit(anchor.transform(X[is_source]), gas["gas"][is_source])
    complete, incomplete = X[~is_source], X[~is_source]
    incomplete[:, 8:16] = np.nan  # Of the 16 sensors, this one costs the most.
    expected, actual = (
        classifier.score(anchor.transform(rows), gas["gas"][~is_source])
        for rows in (complete, imputer.transform(incomplete))
    )
    assert actual > expected - 0.02


def test_corn_spectra_are_imputed_accurately(rng, data_directory):
    with np.load(data_directory / "corn.npz") as archive:
        X = archive["X"][archive["instrument"] == 1]
    incomplete = remove_values(rng, X)
    assert compute_rmse(impute(incomplete), X, incomplete) < 0.001
