import numpy as np
import pytest
from numpy.testing import assert_allclose

import anchorpca_native as ap
from anchorpca_native import reference
from helpers import (
    compute_subspace_distance,
    make_diagonal_moments,
    make_random_domains,
    make_random_rotation,
)


@pytest.mark.usefixtures("each_instruction_set")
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
def test_loss_equals_lower_bound_at_tied_eigenvalues(rng, objective, normalize, loss):
    for rotation_matrix in (None, make_random_rotation(rng, 2)):
        model = ap.WorstCasePCA(1, objective=objective, normalize=normalize)
        model.fit(make_diagonal_moments([4, 1], [1, 2], rotation=rotation_matrix))
        assert_allclose([model.loss_, model.lower_bound_], loss, rtol=0, atol=1e-9)


def test_duality_gap_is_reported_without_a_warning():
    directions = [[np.cos(angle), np.sin(angle)] for angle in np.radians([0, 60, 120])]
    moments = ap.DomainMoments.from_covariances([np.outer(u, u) for u in directions])
    model = ap.WorstCasePCA(1, objective="variance").fit(moments)
    assert_allclose([model.loss_, model.lower_bound_], [-1 / 4, -1 / 2], rtol=0, atol=1e-8)


def test_tied_axes_get_equal_explained_variance():
    model = ap.WorstCasePCA(2, objective="variance").fit(make_diagonal_moments(*np.eye(20)))
    assert_allclose([model.loss_, model.lower_bound_], -0.1, rtol=0, atol=1e-9)


@pytest.mark.parametrize("objective", ["variance", "reconstruction", "regret"])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("dominant_variance", [1e8, 1e10, 1e12])
def test_dominant_shared_direction_does_not_change_the_optimum(
    rng, objective, normalize, dominant_variance
):
    # The fraction of the second component's squared length that lies along the second axis.
    expected = 1 / 4 if (objective, normalize) == ("variance", False) else 3 / 4
    atol = 1e-14 * dominant_variance
    for axes in (np.eye(3), make_random_rotation(rng, 3)):
        covariances = axes * [[[dominant_variance, 4, 1]], [[dominant_variance, 1, 2]]] @ axes.T
        options = {"objective": objective, "normalize": normalize}
        model = ap.WorstCasePCA(2, **options).fit(ap.DomainMoments.from_covariances(covariances))
        reference_fit = reference.worst_case_pca(reference.Moments(covariances), 2, **options)
        for components in (model.components_, reference_fit.components):
            assert_allclose(np.sum((components @ axes[:, 1]) ** 2), expected, rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("objective", "expected"), [("variance", -3), ("reconstruction", 7 / 4), ("regret", 7 / 4)]
)
def test_unnormalized_loss_is_accurate_beside_a_high_variance_domain(objective, expected):
    moments = make_diagonal_moments([1e12, 0, 0], [0, 4, 1], [0, 1, 2])
    model = ap.WorstCasePCA(2, objective=objective, normalize=False).fit(moments)
    assert_allclose([model.loss_, model.lower_bound_], expected, rtol=1e-8)


@pytest.mark.parametrize("objective", ["variance", "reconstruction", "regret"])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("n_features", "n_components"), [(16, 9), (24, 3)])
def test_axis_aligned_domains_reach_the_lower_bound(objective, normalize, n_features, n_components):
    # The losses depend only on the projector's diagonal, so by Schur-Horn the duality gap is 0.
    noise = 1e-3 * np.random.default_rng(0).random((n_features, n_features))
    model = ap.WorstCasePCA(n_components, objective=objective, normalize=normalize)
    model.fit(make_diagonal_moments(*(np.eye(n_features) + noise)))
    assert model.loss_ == pytest.approx(model.lower_bound_, rel=1e-8)
    assert_allclose((model.components_**2).sum(axis=0), n_components / n_features, atol=0.01)


def test_gas_solution_has_zero_duality_gap(gas):
    X, batch = gas["X"], gas["batch"]
    model = ap.WorstCasePCA(20, scale=True).fit(X[batch <= 6], domains=batch[batch <= 6])
    assert model.loss_ == pytest.approx(0.0177097, abs=5e-8)
    assert 0 <= model.loss_ - model.lower_bound_ < 1e-8
    ratios = 100 * model.evaluate(X, domains=batch).explained_variance_ratio
    assert_allclose([ratios[:6].mean(), ratios[6:].mean()], [98.02, 75.62], atol=0.005)


@pytest.mark.parametrize("objective", ["variance", "reconstruction", "regret"])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("counts", "n_features", "n_components"),
    [([90] * 3, 12, 3), ([12, 15, 9], 50, 4), ([30] * 45, 9, 5), ([30] * 2, 4, 4)],
)
def test_loss_and_bound_match_their_definitions_and_the_reference(
    rng, counts, n_features, n_components, objective, normalize
):
    domains = make_random_domains(rng, counts, n_features)
    model = ap.WorstCasePCA(n_components, objective=objective, normalize=normalize).fit(domains)
    covariances = np.array([np.cov(X.T) for X in domains])
    traces = np.trace(covariances, axis1=1, axis2=2)
    top_variances = np.linalg.eigvalsh(covariances)[:, -n_components:].sum(axis=1)
    offsets = {"variance": 0, "reconstruction": traces, "regret": top_variances}[objective]
    divisors, loss_unit = (traces, 1) if normalize else (1, traces.max())
    W, weights = model.components_, model.domain_weights_
    assert_allclose(W @ W.T, np.eye(n_components), atol=1e-12)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    losses = (offsets - np.einsum("ki,eij,kj->e", W, covariances, W)) / divisors
    mixture = np.tensordot(weights / divisors, covariances, 1)
    bound = np.sum(weights * offsets / divisors) - np.linalg.eigvalsh(mixture)[-n_components:].sum()
    assert_allclose(
        [model.loss_, model.lower_bound_], [losses.max(), bound], rtol=0, atol=1e-12 * loss_unit
    )

    expected = reference.worst_case_pca(
        domains, n_components, objective=objective, normalize=normalize
    )
    assert model.lower_bound_ >= expected.lower_bound - 1e-9 * loss_unit
    assert model.loss_ <= expected.loss + 1e-7 * loss_unit


def test_single_domain_matches_pca(rng):
    (X,) = make_random_domains(rng, [50], 7)
    with pytest.warns(ap.SingleDomainWarning):
        model = ap.WorstCasePCA(3).fit(X)
    assert compute_subspace_distance(model.components_, reference.pca(X, 3).components) < 1e-10


def test_zero_variance_error_names_the_domain(rng):
    with pytest.raises(ValueError, match="Domain 'constant' has no variance"):
        ap.WorstCasePCA().fit({"constant": np.ones((9, 3)), "varying": rng.normal(size=(9, 3))})
