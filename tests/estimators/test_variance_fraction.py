"""A fractional `n_components` on the multi-domain estimators."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone

import anchorpca_native as ap
from anchorpca_native import reference
from anchorpca_native._input.groups import check_groups
from anchorpca_native._moments import compute_moments
from helpers import assert_same_results, make_diagonal_moments, make_random_domains, stack_domains

ESTIMATORS = [
    ap.AnchorPCA(),
    ap.AnchorPCA(penalty=3, scale=True, weighting="observations"),
    ap.AnchorPCA(softness=0.5, center=False),
    ap.WorstCasePCA(),
]


def fit_components(estimator, n_components, X, domains=None):
    return clone(estimator).set_params(n_components=n_components).fit(X, domains=domains)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(("p", "fraction"), [(9, 0.3), (12, 0.95), (70, 0.85)])
def test_fraction_gives_the_fit_of_the_smallest_sufficient_count(rng, estimator, p, fraction):
    domains = make_random_domains(rng, [20, 25, 22], p)
    model = fit_components(estimator, fraction, domains)
    fits = [fit_components(estimator, k, domains) for k in range(1, model.n_components_ + 1)]
    *smaller_ratios, ratio = (fit.explained_variance_ratio_.sum() for fit in fits)
    assert max(smaller_ratios, default=0) < fraction <= ratio
    assert fits[-1].n_components_ == model.n_components_ == len(model.get_feature_names_out())
    assert_allclose(model.components_, fits[-1].components_, atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"softness": 0.5, "penalty": 2}], ids=str)
def test_anchor_fraction_matches_the_reference(rng, options):
    domains = make_random_domains(rng, [40, 50, 30], 20)
    model = ap.AnchorPCA(0.9, **options).fit(domains)
    expected = reference.anchor_pca(domains, 0.9, **options)
    assert_same_results(model, expected, skip=["agreement_spectrum"])


def test_worst_case_fraction_matches_the_reference(rng):
    domains = make_random_domains(rng, [40, 50], 8)
    model, expected = ap.WorstCasePCA(0.9).fit(domains), reference.worst_case_pca(domains, 0.9)
    assert model.n_components_ == expected.n_components
    assert model.loss_ == pytest.approx(expected.loss, rel=1e-5)


def test_search_continues_beyond_the_count_of_pooled_pca():
    moments = make_diagonal_moments([100, 3, 2, 1], [1, 4, 3, 2], [1, 4, 3, 2])
    assert ap.AnchorPCA(0.7, penalty=0).fit(moments).n_components_ == 1
    # Only one domain has the first axis in its top subspace, so it is selected last.
    assert ap.AnchorPCA(0.7).fit(moments).n_components_ == 4


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.WorstCasePCA])
@pytest.mark.parametrize(
    ("fraction", "expected"), [(1e-300, 1), (0.7, 2), (np.float32(0.71), 3), (1 - 1e-16, 4)]
)
def test_fraction_that_is_reached_exactly_needs_no_further_component(estimator, fraction, expected):
    moments = make_diagonal_moments(*[[0.4, 0.3, 0.2, 0.1, 0]] * 2)
    assert estimator(fraction).fit(moments).n_components_ == expected


def test_data_without_variance_give_one_component():
    with pytest.warns(ap.LowRankWarning, match="n_components=1"):
        assert ap.AnchorPCA(0.9).fit([np.ones((9, 3))] * 2).n_components_ == 1


@pytest.mark.filterwarnings("ignore::anchorpca_native.OutlierWarning")
def test_fraction_works_on_the_implicit_route():
    size, indices = 6000, np.arange(3)
    rows = scipy.sparse.csr_array(([4.0, 3, 1], (indices, indices)), shape=(size, size))
    moments = compute_moments(check_groups([rows, rows], None), 64, pooled_solve_count=8).moments
    assert moments[0].storage.shape[0] == 2  # The mean and its error.
    model = ap.AnchorPCA(0.9).fit([rows, rows])
    assert model.n_components_ == 2
    assert model.explained_variance_ratio_.sum() == pytest.approx(25 / 26, rel=1e-3)


@pytest.mark.parametrize("estimator", [ap.AnchorPCA(), ap.WorstCasePCA()], ids=repr)
def test_auto_precision_repeats_a_fit_whose_ratio_is_near_the_fraction(rng, monkeypatch, estimator):
    monkeypatch.setattr(ap._worst_case, "_CHECK_SOLVE_COUNT", 0)
    deviations = np.sqrt(0.5 ** np.arange(32) + 0.01)
    X, labels = stack_domains([rng.standard_normal((30_000, 32)) * deviations for _ in range(2)])
    X = X.astype(np.float32)
    ratio = fit_components(estimator, 2, X, labels).explained_variance_ratio_.sum()
    assert fit_components(estimator, ratio - 0.01, X, labels).precision_ == "single"
    assert fit_components(estimator, ratio - 1e-6, X, labels).precision_ == "double"


@pytest.mark.parametrize("estimator", [ap.AnchorPCA, ap.WorstCasePCA])
@pytest.mark.parametrize("n_components", [0.0, 1.0, 2.0, -0.5, np.nan])
def test_float_outside_the_unit_interval_raises(estimator, n_components):
    with pytest.raises(ValueError, match=f"fraction between 0 and 1, got {n_components}"):
        estimator(n_components).fit(make_diagonal_moments([3, 2, 1], [3, 2, 1]))


def test_cross_validation_reports_its_count_and_rejects_a_fraction():
    moments = make_diagonal_moments(*[[3, 2, 1]] * 3)
    assert ap.AnchorPCACV(2).fit(moments).n_components_ == 2
    with pytest.raises(TypeError, match=r"n_components must be an integer, got 0\.9"):
        ap.AnchorPCACV(0.9).fit(moments)
