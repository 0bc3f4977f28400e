"""`whiten`, and the probabilistic model of `PCA`, against scikit-learn."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.decomposition import PCA as ScikitPCA
from sklearn.model_selection import GridSearchCV

import anchorpca_native as ap
from anchorpca_native import reference
from helpers import make_random_domains, stack_domains

ESTIMATORS = [ap.AnchorPCA(4), ap.AnchorPCACV(4), ap.WorstCasePCA(4), ap.PCA(4)]


def fit(estimator, X, labels, sample_weight=None, **parameters):
    options = {} if isinstance(estimator, ap.PCA) else {"domains": labels}
    return clone(estimator).set_params(**parameters).fit(X, sample_weight=sample_weight, **options)


def make_factor_rows(rng, n_samples, n_features, n_factors=3):
    factors = rng.normal(size=(n_samples, n_factors)) @ rng.normal(size=(n_factors, n_features))
    return factors + rng.normal(size=(n_samples, n_features)) * rng.uniform(0.5, 1, n_features) + 3


@pytest.mark.parametrize(("center", "scale"), [(True, False), (True, True), (False, False)])
@pytest.mark.parametrize("n_features", [7, 90])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_whitened_training_scores_have_identity_covariance(
    rng, estimator, n_features, center, scale
):
    X, labels = stack_domains(make_random_domains(rng, [60, 25, 40], n_features))
    model, plain = (
        fit(estimator, X, labels, whiten=whiten, center=center, scale=scale)
        for whiten in (True, False)
    )
    scores = model.transform(X)
    deviations = scores - center * scores.mean(axis=0)
    assert_allclose(deviations.T @ deviations / (len(X) - 1), np.eye(4), atol=1e-10)
    assert_allclose(scores, reference.whiten_scores(plain.transform(X), center=center), atol=1e-9)
    assert_array_equal(model.components_, plain.components_)
    assert_allclose(
        model.inverse_transform(scores), plain.inverse_transform(plain.transform(X)), atol=1e-9
    )
    assert_array_equal(model.set_params(whiten=False).transform(X), scores)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array, da.from_array])
def test_whitening_follows_the_weights_under_a_large_offset(rng, container):
    X, labels = stack_domains(make_random_domains(rng, [60, 25, 40], 7))
    X, weights = X * np.logspace(0, 4, 7) + 1e8, rng.integers(0, 3, len(X))
    model = fit(ap.AnchorPCA(7, whiten=True), container(X), labels, weights)
    assert_allclose(np.cov(model.transform(X).T, fweights=weights), np.eye(7), atol=1e-6)


@pytest.mark.filterwarnings("ignore::anchorpca_native.LowRankWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS[::3], ids=repr)
def test_whitening_gives_zero_along_directions_without_variance(rng, estimator):
    X = np.column_stack([rng.normal(size=(80, 2)) @ rng.normal(size=(2, 3)), np.full(80, 0.3)])
    model = fit(estimator, X, np.arange(80) % 2, whiten=True)
    scores = model.transform(X)
    assert_allclose(np.cov(scores.T), np.diag([1, 1, 0, 0]), atol=1e-9)
    assert_allclose(model.inverse_transform(scores), X, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "count"), [((200, 9), 3), ((200, 9), None), ((12, 30), 5), ((200, 9), 0.9)]
)
def test_probabilistic_model_equals_scikit_learn(rng, shape, count):
    X, new_rows = make_factor_rows(rng, *shape), make_factor_rows(rng, 20, shape[1])
    model, expected = ap.PCA(count, whiten=True).fit(X), ScikitPCA(count, svd_solver="full").fit(X)
    assert model.n_samples_ == expected.n_samples_
    assert_allclose(model.noise_variance_, expected.noise_variance_, rtol=1e-10)
    assert_allclose(model.get_covariance(), expected.get_covariance(), atol=1e-10)
    assert_allclose(model.get_precision(), expected.get_precision(), atol=1e-10)
    assert_allclose(model.score_samples(new_rows), expected.score_samples(new_rows), rtol=1e-10)
    assert_allclose(model.score(new_rows), expected.score(new_rows), rtol=1e-10)
    expected.set_params(whiten=True).fit(X)
    assert_allclose(model.transform(new_rows), expected.transform(new_rows), atol=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_mle_selects_the_count_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    n_features = rng.integers(2, 20)
    X = make_factor_rows(rng, n_features + rng.integers(2, 200), n_features, rng.integers(0, 8))
    expected = ScikitPCA("mle").fit(X)
    for data in (X, ap.DomainMoments.from_data(X)):
        model = ap.PCA("mle").fit(data)
        assert model.n_components_ == expected.n_components_
        assert_allclose(model.components_, expected.components_, atol=1e-8)
        assert_allclose(model.noise_variance_, expected.noise_variance_, rtol=1e-10)
    assert ap.PCA("mle").fit(1e-12 * X).n_components_ == expected.n_components_


def test_mle_gives_the_rank_of_noiseless_rows_and_names_unsupported_input(rng):
    X = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 8))
    assert ap.PCA("mle").fit(X).n_components_ == 3
    with pytest.raises(ValueError, match="requires n_samples >= n_features, got n_samples=8"):
        ap.PCA("mle").fit(X.T)
    with pytest.raises(ValueError, match="requires the row counts"):
        ap.PCA("mle").fit(ap.DomainMoments.from_covariances([np.eye(2)]))
    with pytest.raises(ValueError, match="needs a count of components"):
        ap.PCA("mle", solver="alternating").fit(X)


@pytest.mark.parametrize(
    "container", [np.asarray, scipy.sparse.csr_array, lambda X: da.from_array(X, 30)]
)
def test_scaled_model_is_a_density_in_the_original_units(rng, container):
    X, weights = make_factor_rows(rng, 100, 6) * np.logspace(-1, 1, 6), rng.integers(0, 3, 100)
    model = ap.PCA(2, scale=True).fit(X)
    expected = multivariate_normal(model.mean_, model.get_covariance()).logpdf(X)
    assert_allclose(np.asarray(model.score_samples(container(X))), expected, rtol=1e-9)
    assert_allclose(
        model.score(container(X), sample_weight=weights), np.average(expected, weights=weights)
    )
    assert_allclose(model.get_precision() @ model.get_covariance(), np.eye(6), atol=1e-10)


@pytest.mark.parametrize("shape", [(300, 8), (10, 40)])
def test_tiny_noise_variance_is_not_lost_to_cancellation(rng, shape):
    X = rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1])) + 1e-8 * rng.normal(
        size=shape
    )
    singular_values = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    expected = np.mean(singular_values[2:] ** 2) / (len(X) - 1)
    assert_allclose(ap.PCA(2).fit(X).noise_variance_, expected, rtol=1e-5)


def test_singular_model_has_no_density(rng):
    X = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 8))
    model = ap.PCA(3).fit(X)
    assert model.noise_variance_ == 0
    assert_allclose(model.get_covariance(), np.cov(X.T), atol=1e-10)
    with pytest.raises(ValueError, match="vary in only 3 of 8 directions"):
        model.get_precision()


def test_grid_search_selects_the_count_by_held_out_likelihood(rng):
    X = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 12)) + 0.3 * rng.normal(size=(300, 12))
    search = GridSearchCV(ap.PCA(), {"n_components": [1, 3, 8]}).fit(X)
    assert search.best_params_ == {"n_components": 3}


def test_one_noisy_component_does_not_remove_correlated_ones(rng):
    Z, labels = rng.normal(size=(900, 5)) * [8, 7, 6, 5, 1], np.arange(900) % 3
    X = np.c_[Z[:, :3] + 1000 * labels[:, None], Z[:, 3], Z[:, 3] + 5e-6 * Z[:, 4]]
    model = ap.AnchorPCA(5, whiten=True).fit(X, domains=labels)
    assert_allclose(np.cov(model.transform(X).T), np.eye(5), atol=1e-2)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-6)


def test_whitening_does_not_amplify_float32_rounding(rng):
    X = rng.dirichlet(np.ones(30), 2000).astype(np.float32)
    assert_allclose(ap.PCA(whiten=True).fit_transform(X).std(axis=0, ddof=1), 1, atol=1e-4)


def test_row_of_weight_zero_does_not_affect_the_score(rng):
    X = 1e-6 * rng.normal(size=(100, 4))
    model = ap.PCA(2).fit(X)
    score = model.score(np.r_[X, np.full((1, 4), 1e150)], sample_weight=np.arange(101) < 100)
    assert score == pytest.approx(model.score(X), rel=1e-12)
