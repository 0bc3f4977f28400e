"""Restarted Lanczos on the rows, which large sparse and dense input takes instead of a scatter."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import anchorpca_native as ap
from anchorpca_native._input.groups import check_groups
from anchorpca_native._moments import compute_moments
from helpers import compute_subspace_distance
from sparse_matrices import FORMS, make_sparse_values

# A dense scatter matrix of this size would need 320 GB.
HUGE_WIDTH = 200_000


def assert_is_implicit(X, n_components, domains=None, **workload):
    data = compute_moments(check_groups(X, domains), n_components, **workload)
    assert all(part.storage.shape[0] == 2 for part in data.moments)  # The mean and its error.


@pytest.fixture(scope="module")
def values():
    return make_sparse_values(np.random.default_rng(0), 2400, 1500, 0.004)


@pytest.mark.parametrize("form", ["csr", "unsorted csr", "csc", "csc with duplicates", "int64 csr"])
@pytest.mark.parametrize("options", [{}, {"scale": True}])
def test_pca_and_pcr_agree_with_the_dense_fit(values, form, options):
    X, _ = values
    sparse, y = FORMS[form](X), X[:, 2:50] @ np.ones((48, 2)) + X[:, 60:62]
    assert_is_implicit(sparse, 6)
    actual, expected = ap.PCA(6, **options).fit(sparse), ap.PCA(6, **options).fit(X)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "scale_"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-8, atol=1e-9)
    actual, expected = ap.PCR(6, **options).fit(sparse, y), ap.PCR(6, **options).fit(X, y)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-8 * np.abs(expected.coef_).max())


@pytest.mark.parametrize("penalty", [np.inf, 0, 0.5])
@pytest.mark.parametrize(
    "options", [{}, {"scale": True, "weighting": "observations"}, {"block_tol": 0.6}]
)
def test_anchor_pca_and_its_report_agree_with_the_dense_fit(values, penalty, options):
    X, domains = values
    sparse = scipy.sparse.csr_array(X)
    assert_is_implicit(sparse, 3, domains, pooled_solve_count=1)
    actual, expected = (
        ap.AnchorPCA(3, penalty=penalty, **options).fit(rows, domains=domains)
        for rows in (sparse, X)
    )
    for name in ("components_", "explained_variance_", "agreement_", "block_sizes_"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-8, atol=1e-8)
    report = vars(actual.evaluate(sparse, domains=domains))
    for name, column in vars(actual.evaluate(X, domains=domains)).items():
        assert_allclose(report[name], column, rtol=1e-8, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("shape", [(9000, 2500), (900, 9000)])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_csc_agrees_with_csr_in_domains_of_several_tasks(rng, shape, is_shuffled):
    X = scipy.sparse.random_array(shape, density=0.025, format="csr", rng=rng)
    X.data /= 1 + X.indices / 5
    X = scipy.sparse.hstack([X, 1e9 + rng.normal(size=(shape[0], 1))], "csr")
    domains = np.arange(shape[0]) % 2
    domains = domains if is_shuffled else np.sort(domains)
    assert_is_implicit(X.tocsc(), 3, domains)
    actual, expected = (ap.AnchorPCA(3).fit(rows, domains=domains) for rows in (X.tocsc(), X))
    assert_allclose(actual.components_, expected.components_, atol=1e-8)
    assert_allclose(actual.explained_variance_, expected.explained_variance_, rtol=1e-8)


def test_cross_validation_agrees_with_the_dense_fit(values):
    X, domains = values
    sparse, model = scipy.sparse.csr_array(X), ap.AnchorPCACV(2, penalties=[0, 1, np.inf])
    assert_is_implicit(sparse, 2, domains, group_solve_count=2, pooled_solve_count=9)
    expected = model.fit(X, domains=domains).cv_scores_
    assert_allclose(model.fit(sparse, domains=domains).cv_scores_, expected, rtol=1e-8)


SPECTRA = {
    "flat": lambda p: np.linspace(1.01, 1, p),
    "clustered": lambda p: 1 / (1 + np.arange(p) // 15) + 1e-7 * np.linspace(1, 0, p),
    "repeated": lambda p: np.where(np.arange(p) < 18, 3.0, 1 / np.arange(1, p + 1)),
    "fivefold": lambda p: np.where(np.arange(p) < 5, 3.0, 1 / np.arange(1, p + 1)),
    "tied at the cut": lambda p: 1 / (1 + np.arange(p) // 12),
    "equal": np.ones,
    "graded": lambda p: np.maximum(10.0 ** -np.arange(min(p, 30)), 0).tolist() + [0] * (p - 30),
    "low rank": lambda p: np.maximum(3.0 - np.arange(p), 0),
}


def assert_fits_diagonal_covariance(X, variances):
    assert_is_implicit(X, 20)
    model = ap.PCA(20).fit(X)
    V = model.components_.T
    assert_allclose(model.explained_variance_, variances[:20], rtol=1e-9)
    assert_allclose(V.T @ V, np.eye(20), atol=1e-12)
    assert np.abs(variances[:, None] * V - V * variances[:20]).max() < 1e-10 * variances[0]


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("n_features", [1200, 4200])
def test_difficult_spectra_give_the_true_eigenpairs(spectrum, n_features):
    variances = np.asarray(SPECTRA[spectrum](n_features), dtype=float)
    half = scipy.sparse.diags_array(np.sqrt(variances * (2 * n_features - 1) / 2))
    X = scipy.sparse.vstack([half, -half], format="csr")
    assert_fits_diagonal_covariance(X, variances)


@pytest.mark.parametrize("spectrum", SPECTRA)
def test_difficult_spectra_of_wide_input_give_the_true_eigenpairs(spectrum):
    variances = np.r_[SPECTRA[spectrum](400), np.zeros(2600)]
    half = scipy.sparse.diags_array(np.sqrt(variances[:400] * 799 / 2), shape=(400, 3000))
    X = scipy.sparse.vstack([half, -half], format="csr")
    assert_fits_diagonal_covariance(X, variances)


@pytest.mark.parametrize(("n_samples", "form"), [(90, "csr"), (600, "unsorted csr"), (91, "csc")])
@pytest.mark.parametrize("unit", [1, 1e12])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}])
def test_wide_input_agrees_with_the_dense_fit(rng, n_samples, form, unit, options):
    X, _ = make_sparse_values(rng, n_samples, 5000, 0.003)
    X[:, 0] -= 0 if options.get("center", True) else 1e9
    X[:, 2] = unit * rng.normal(size=n_samples)
    sparse, y = FORMS[form](X), 1e6 * X[:, 3:900].sum(axis=1)
    assert_is_implicit(sparse, 5)
    actual, expected = (ap.PCR(5, **options).fit(rows, y) for rows in (sparse, X))
    assert_allclose(actual.explained_variance_, expected.explained_variance_, rtol=1e-8)
    assert_allclose(actual.components_, expected.components_, atol=1e-8)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-8 * np.abs(expected.coef_).max())


def test_a_tie_at_the_cut_shares_its_weight_as_in_the_dense_rule():
    variances = np.r_[9, 4, 4, 4, 1 / np.arange(1, 4197)]
    half = scipy.sparse.diags_array(np.sqrt(variances))
    X = scipy.sparse.vstack([half, -half], format="csr")
    assert_allclose(ap.AnchorPCA(2).fit([X, X]).agreement_spectrum_, [1, 1 / 3, 1 / 3, 1 / 3])


@pytest.mark.parametrize("center", [True, False])
def test_small_columns_survive_beside_a_column_in_other_units(values, center):
    X = values[0][:1000, :800].copy()
    assert_is_implicit(FORMS["csr"](X), 5)
    X[:, 0] = 1e12 * np.arange(len(X))
    actual, expected = (ap.PCA(5, center=center).fit(rows) for rows in (FORMS["csr"](X), X))
    assert_allclose(actual.explained_variance_, expected.explained_variance_, rtol=1e-8)
    assert_allclose(actual.components_, expected.components_, atol=1e-7)


@pytest.fixture(scope="module")
def huge():
    rng = np.random.default_rng(0)
    narrow = scipy.sparse.random_array((HUGE_WIDTH, 150), density=0.005, rng=rng, format="csr")
    narrow = scipy.sparse.csr_array(narrow * (0.98 ** np.arange(150)))
    return narrow, scipy.sparse.csr_array(
        (narrow.data, 1000 * narrow.indices, narrow.indptr), (HUGE_WIDTH, HUGE_WIDTH)
    )


def test_a_matrix_whose_scatter_cannot_exist_is_fitted(huge):
    narrow, wide = huge
    model = ap.PCA(2).fit(wide)
    assert_allclose(
        model.components_[:, :150_000:1000], ap.PCA(2).fit(narrow).components_, atol=1e-8
    )


@pytest.mark.parametrize("model", [ap.WorstCasePCA(), ap.PCA(), ap.PCR(), ap.PCRCV(5), ap.SIR()])
def test_methods_that_need_the_scatter_raise_with_its_size(huge, model):
    labels = np.arange(HUGE_WIDTH) % 3
    with pytest.raises(MemoryError, match=r"needs \d+\.\d GB"):
        model.fit(huge[1], labels, **({"domains": labels} if hasattr(model, "evaluate") else {}))


def test_a_variance_fraction_selects_the_dense_count():
    variances = 1 / np.arange(1, 12_001) ** 1.5
    half = scipy.sparse.diags_array(np.sqrt(variances))
    X = scipy.sparse.vstack([half, -half], format="csr")
    expected = np.searchsorted(np.cumsum(variances) / variances.sum(), 0.93) + 1
    assert expected > 64
    assert ap.PCA(0.93).fit(X).n_components_ == expected


def test_large_dense_input_takes_the_implicit_route(rng):
    left = rng.normal(size=(5500, 3)).astype(np.float32)
    right = np.linalg.qr(rng.normal(size=(5000, 3)))[0].T * [[9], [5], [1]]
    X = left @ right + 1e6
    assert_is_implicit(X, 2)
    model = ap.PCA(2).fit(X)
    _, singular_values, axes = np.linalg.svd(np.linalg.qr(left - left.mean(0, float))[1] @ right, 0)
    assert_allclose(model.singular_values_, singular_values[:2], rtol=1e-9)
    assert compute_subspace_distance(model.components_, axes[:2]) < 1e-8
