"""What a fitted estimator stores, and that its methods read nothing else."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import anchorpca_native as ap
from helpers import make_diagonal_moments, make_random_domains, stack_domains

X, DOMAINS = stack_domains(make_random_domains(np.random.default_rng(0), [40] * 3, 5))
MULTI_DOMAIN = [ap.AnchorPCA, ap.AnchorPCACV, ap.WorstCasePCA]
OTHERS = [ap.PCA, ap.PCR, ap.PCRCV, ap.SIR, ap.SAVE, ap.DirectionalRegression, ap.ACA]


def compute_outputs(model):
    labels = {"domains": DOMAINS} if type(model) in MULTI_DOMAIN else {}
    calls = {
        "transform": lambda: model.transform(X),
        "inverse_transform": lambda: model.inverse_transform(model.transform(X)),
        "reconstruction_error": lambda: model.reconstruction_error(X),
        "predict": lambda: model.predict(X),
        "coef_path_": lambda: model.coef_path_,
        "score": lambda: model.score(X, X[:, 0], **labels),
        "evaluate": lambda: vars(model.evaluate(X, **labels)),
        "get_feature_names_out": model.get_feature_names_out,
    }
    return {name: call() for name, call in calls.items() if hasattr(model, name)}


@pytest.mark.parametrize("estimator", MULTI_DOMAIN + OTHERS)
def test_set_params_after_fit_changes_no_output(estimator):
    labels = {"domains": DOMAINS} if estimator in MULTI_DOMAIN else {}
    model = estimator().fit(X, X[:, 0], **labels)
    expected = compute_outputs(model)
    model.set_params(**dict.fromkeys(model.get_params()))
    assert_equal(compute_outputs(model), expected)


def test_the_coefficient_path_is_computed_on_access(rng):
    X = rng.normal(size=(200, 60))
    model = ap.PCR(scale=True).fit(X, X[:, :40] + 5)
    assert len(pickle.dumps(model)) < model.coef_path_.nbytes / 10
    shorter = ap.PCR(7, scale=True).fit(X, X[:, :40] + 5)
    assert_allclose(model.coef_path_[6], shorter.coef_, atol=1e-12)
    assert_allclose(model.intercept_path_[6], shorter.intercept_, atol=1e-12)
    assert not hasattr(ap.PCR(), "coef_path_")


@pytest.mark.parametrize("estimator", MULTI_DOMAIN)
def test_observation_weighting_requires_counts(estimator):
    with pytest.raises(ValueError, match="weighting='observations' requires the row count"):
        estimator(1, weighting="observations").fit(make_diagonal_moments([3, 1], [1, 4], [2, 1]))


def test_the_invariance_test_on_moments_requires_assume_gaussian():
    moments = ap.DomainMoments.from_data(X, DOMAINS)
    with pytest.raises(ValueError, match="assume_gaussian=True"):
        ap.find_invariant_subspace(moments, 2)
    from_rows = ap.find_invariant_subspace(X, 2, domains=DOMAINS, assume_gaussian=True)
    assert from_rows.tests == ap.find_invariant_subspace(moments, 2, assume_gaussian=True).tests
    assert from_rows.assumed_gaussian


def test_a_component_with_zero_eigenvalue_warns():
    grid = np.stack(np.meshgrid(*[[-1.0, 0, 1]] * 3), axis=-1).reshape(-1, 3)
    with pytest.warns(ap.LowRankWarning, match="last 1 of the 2 .* eigenvalue 0"):
        ap.SIR().fit(grid, grid[:, 0])
